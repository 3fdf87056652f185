"""The settings that a dataset was ingested with, so that its maintenance needs only its folder.

They stay local. Anyone may have written them, so no code that they name is ever run.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simshard.config.loader import load_config, validated
from simshard.config.settings import Config, DatasetConfig, Encoding
from simshard.config.sources import SourceConfig
from simshard.model.errors import DamageError
from simshard.model.manifest import Recipe, Record
from simshard.store.catalog.recipes import SavedRecipes, recipe_settings
from simshard.store.local import LocalStore

SETTINGS_FILE = "settings.json"
_DATASET_KEYS = {"shard_size", "shard_samples", "retention"}
_SOURCE_KEYS = {*SourceConfig.model_fields, *Encoding.model_fields, "splits", "read_timeout"}


class _SavedSettings(Record):
    upkeep: dict[str, Any] = {}
    sources: dict[str, dict[str, Any]] = {}  # by origin
    recipes: dict[str, SavedRecipes] = {}  # by origin


def _read(folder: LocalStore) -> _SavedSettings:
    try:
        return _SavedSettings.model_validate_json((folder.private / SETTINGS_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return _SavedSettings()
    except ValidationError:
        raise folder.damaged_record(SETTINGS_FILE) from None


def save_settings(
    folder: LocalStore, config: Config, origin: str, ingested: Mapping[str, SavedRecipes]
) -> None:
    """Record an ingest's settings, and its recipe for each origin that its runs have had."""
    old, recipes = _read(folder), saved_recipes(folder)
    for each, now in ingested.items():
        before = recipes.get(each, now)
        # The reader of the first settings had no checksum, and counts as what is first seen.
        settings, code = before.assumed.settings, now.latest.code
        first = {name: code[name] for name in code if name == settings.get("reader")}
        update = {
            "assumed": Recipe(settings=settings, code=first | before.assumed.code),
            "parent": now.parent or before.parent,
            "moved_to": None if each == origin else origin,
        }
        recipes[each] = now.model_copy(update=update)
    upkeep = _DATASET_KEYS - (set() if config.chosen_retention else {"retention"})
    new = _SavedSettings(
        upkeep=config.model_dump(mode="json", include=upkeep),
        sources=old.sources | {origin: config.model_dump(mode="json", include=_SOURCE_KEYS)},
        recipes=recipes,
    )
    if new != old:
        folder.write(folder.private / SETTINGS_FILE, new.model_dump_json(indent=1).encode())


def load_dataset_config(target: Path) -> DatasetConfig:
    """Load the settings from a configuration file, or those saved in a dataset's folder.

    A path that is neither is an error, since it is most likely mistyped.
    """
    folder = LocalStore(target)
    if target.is_file() or (target.suffix in (".yaml", ".yml") and not folder.root.exists()):
        return load_config(target)
    folder.committed()
    given = {key: value for key, value in _read(folder).upkeep.items() if key in _DATASET_KEYS}
    return validated(
        DatasetConfig, given | {"output": folder.root}, str(folder.private / SETTINGS_FILE)
    )


def config_for_repair(target: Path) -> DatasetConfig:
    """Load the settings as `load_dataset_config` does, or the defaults if damage prevents that."""
    try:
        return load_dataset_config(target)
    except DamageError:
        return DatasetConfig(output=LocalStore(target).root)


def saved_source_configs(folder: LocalStore) -> list[Config]:
    """Return the saved settings of each folder of runs that was ingested."""
    return [_as_config(folder, each) for each in _read(folder).sources.values()]


def saved_recipes(folder: LocalStore) -> dict[str, SavedRecipes]:
    """Return the recipes of each folder of runs, by origin. Older files have only its settings."""
    saved = _read(folder)
    recipes = dict(saved.recipes)
    for origin in saved.sources.keys() - recipes.keys():
        recipe = Recipe(settings=recipe_settings(_as_config(folder, saved.sources[origin])))
        recipes[origin] = SavedRecipes(assumed=recipe, latest=recipe)
    return recipes


def _as_config(folder: LocalStore, saved: dict[str, Any]) -> Config:
    given = {key: saved[key] for key in _SOURCE_KEYS & saved.keys()}
    return validated(Config, given | {"output": folder.root}, str(folder.private / SETTINGS_FILE))
