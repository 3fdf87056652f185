"""The settings that a dataset was ingested with, so that its maintenance needs only its folder.

They stay local. Anyone may have written them, so no code that they name is ever run.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, model_validator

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
_SOURCE_KEYS |= {"finished", "problem", "hub", "bucket"}
# These are saved with a source only to be compared, since the checks name code.
_COMPARED_KEYS = {"checks", "retention"}
_FILE_PATHS = TypeAdapter(tuple[Path, Path])


class SavedSettings(Record):
    """The content of `settings.json`."""

    upkeep: dict[str, Any] = {}
    sources: dict[str, dict[str, Any]] = {}  # by origin
    recipes: dict[str, SavedRecipes] = {}  # by origin

    @model_validator(mode="after")
    def _can_be_loaded(self) -> Self:
        _as_config(DatasetConfig, self.upkeep, _DATASET_KEYS, Path("/"))
        for source in self.sources.values():
            saved_config(source, Path("/"), with_checks=True)
        return self


def _as_config(model: type[Model], saved: dict[str, Any], keys: set[str], output: Path) -> Model:
    given = {key: saved[key] for key in keys & saved.keys()}
    return validated(model, given | {"output": output}, "the saved settings")


def saved_config(source: dict[str, Any], output: Path, with_checks: bool = False) -> Config:
    """Return one of the saved `sources` as a configuration of the dataset in `output`."""
    keys = _SOURCE_KEYS | (_COMPARED_KEYS if with_checks else set())
    config = _as_config(Config, source, keys, output)
    if not (paths := source.get("file")):
        return config
    # The dataset may have been moved or copied, alone or together with the file.
    absolute, from_output = _FILE_PATHS.validate_python(paths)
    beside = Path(os.path.normpath(config.output / from_output))
    return config.from_file(beside if os.path.isfile(beside) else absolute)  # noqa: PTH113


def _as_source(config: Config, old: dict[str, Any]) -> dict[str, Any]:
    """Return what is saved of an ingest, given what was saved of the last from the same runs."""
    keys = _SOURCE_KEYS | _COMPARED_KEYS
    source = config.model_dump(mode="json", include=keys)
    if "finished" not in config.model_fields_set:
        source["finished"] = None
    if config.file:
        source["file"] = [str(config.file), os.path.relpath(config.file, config.output)]
    else:
        # The file stays the dataset's own for as long as nothing is saved that it lacks.
        shaping = keys - {"hub", "bucket", "read_timeout", *Encoding.model_fields}
        if not old or any(source[key] != old.get(key, source[key]) for key in shaping):
            source["file"] = None
        elif "file" in old:
            source["file"] = old["file"]
    # Only the file that named a destination can say that there is none any more.
    is_own = config.file and old and saved_config(old, config.output).file == config.file
    if not (config.destination or is_own):
        source |= {key: old.get(key) for key in ("hub", "bucket")}
    return source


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
        sources=old.sources | {origin: _as_source(config, old.sources.get(origin, {}))},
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
    return [saved_config(source, folder.root) for source in sources]


def saved_recipes(folder: LocalStore) -> dict[str, SavedRecipes]:
    """Return the latest recipe of each folder of runs, by origin."""
    return SETTINGS.read(folder).recipes
