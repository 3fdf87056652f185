"""The settings that a dataset was ingested with, so that its maintenance needs only its folder.

They stay local. Anyone may have written them, so no code that they name is ever run.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from simshard.config.loader import Model, load_config, validated
from simshard.config.settings import Config, DatasetConfig, Encoding
from simshard.config.sources import SourceConfig
from simshard.model.errors import DamageError
from simshard.model.manifest import Record
from simshard.store.catalog.recipes import SavedRecipes
from simshard.store.local import LocalStore
from simshard.store.state.file import StateFile

_DATASET_KEYS = {"shard_size", "shard_samples", "retention"}
_SOURCE_KEYS = {*SourceConfig.model_fields, *Encoding.model_fields, "splits", "read_timeout"}


class SavedSettings(Record):
    """The content of `settings.json`."""

    upkeep: dict[str, Any] = {}
    sources: dict[str, dict[str, Any]] = {}  # by origin
    recipes: dict[str, SavedRecipes] = {}  # by origin

    @model_validator(mode="after")
    def _can_be_loaded(self) -> Self:
        _as_config(DatasetConfig, self.upkeep, _DATASET_KEYS, Path("/"))
        for source in self.sources.values():
            _as_config(Config, source, _SOURCE_KEYS, Path("/"))
        return self


def _as_config(model: type[Model], saved: dict[str, Any], keys: set[str], output: Path) -> Model:
    given = {key: saved[key] for key in keys & saved.keys()}
    return validated(model, given | {"output": output}, "the saved settings")


SETTINGS = StateFile[SavedSettings](
    "settings.json",
    SavedSettings,
    empty=SavedSettings(),
    holds="the settings of earlier ingests: their runs, splits, shard size and retention",
    without_it="a command that is not given your configuration file uses the defaults, so new runs "
    "may go to other splits, and compact prunes only by a retention that you give",
)


def save_settings(
    folder: LocalStore, config: Config, origin: str, ingested: Mapping[str, SavedRecipes]
) -> None:
    """Record an ingest's settings, and its recipe for each origin that its runs have had."""
    old = SETTINGS.require(folder)
    recipes = dict(old.recipes)
    for earlier, now in ingested.items():
        parent = now.parent or recipes.get(earlier, now).parent
        moved_to = None if earlier == origin else origin
        recipes[earlier] = now.model_copy(update={"parent": parent, "moved_to": moved_to})
    upkeep = _DATASET_KEYS - (set() if config.chosen_retention else {"retention"})
    new = SavedSettings(
        upkeep=config.model_dump(mode="json", include=upkeep),
        sources=old.sources | {origin: config.model_dump(mode="json", include=_SOURCE_KEYS)},
        recipes=recipes,
    )
    if new != old:
        SETTINGS.write(folder, new)


def load_dataset_config(target: Path) -> DatasetConfig:
    """Load the settings from a configuration file, or those saved in a dataset's folder.

    A path that is neither is an error, since it is most likely mistyped.
    """
    folder = LocalStore(target)
    if target.is_file() or (target.suffix in (".yaml", ".yml") and not folder.root.exists()):
        return load_config(target)
    folder.committed()
    return _as_config(DatasetConfig, SETTINGS.require(folder).upkeep, _DATASET_KEYS, folder.root)


def config_for_repair(target: Path) -> DatasetConfig:
    """Load the settings as `load_dataset_config` does, or the defaults if damage prevents that."""
    try:
        return load_dataset_config(target)
    except DamageError:
        return DatasetConfig(output=LocalStore(target).root)


def saved_source_configs(folder: LocalStore) -> list[Config]:
    """Return the saved settings of each folder of runs that was ingested."""
    sources = SETTINGS.read(folder).sources.values()
    return [_as_config(Config, source, _SOURCE_KEYS, folder.root) for source in sources]


def saved_recipes(folder: LocalStore) -> dict[str, SavedRecipes]:
    """Return the latest recipe of each folder of runs, by origin."""
    return SETTINGS.read(folder).recipes
