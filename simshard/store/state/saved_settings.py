"""The settings that a dataset was ingested with, so that its maintenance needs only its folder.

They stay local. Anyone may have written them, so no code that they name is ever run.
"""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simshard.config.loader import load_config, validated
from simshard.config.settings import Config, DatasetConfig, Encoding
from simshard.config.sources import SourceConfig
from simshard.model.errors import DamageError
from simshard.model.manifest import Record
from simshard.store.local import LocalStore

_FILE = "settings.json"
_DATASET_KEYS = {"shard_size", "shard_samples", "retention"}
_SOURCE_KEYS = {*SourceConfig.model_fields, *Encoding.model_fields, "splits", "read_timeout"}


class _SavedSettings(Record):
    upkeep: dict[str, Any] = {}
    sources: dict[str, dict[str, Any]] = {}  # by origin


def _read(folder: LocalStore) -> _SavedSettings:
    try:
        return _SavedSettings.model_validate_json((folder.private / _FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return _SavedSettings()
    except ValidationError:
        raise DamageError(f"{folder.private / _FILE} is damaged. Delete it.") from None


def save_settings(folder: LocalStore, origin: str, config: Config) -> None:
    """Record an ingest's settings, beside those of other folders of runs."""
    old = _read(folder)
    new = _SavedSettings(
        upkeep=config.model_dump(mode="json", include=_DATASET_KEYS),
        sources=old.sources | {origin: config.model_dump(mode="json", include=_SOURCE_KEYS)},
    )
    if new != old:
        folder.write(folder.private / _FILE, new.model_dump_json(indent=1).encode())


def load_dataset_config(target: Path) -> DatasetConfig:
    """Load the settings from a configuration file, or those saved in a dataset's folder."""
    if target.is_file():
        return load_config(target)
    folder = LocalStore(target)
    given = {key: value for key, value in _read(folder).upkeep.items() if key in _DATASET_KEYS}
    return validated(DatasetConfig, given | {"output": folder.root}, str(folder.private / _FILE))


def saved_source_configs(folder: LocalStore) -> list[Config]:
    """Return the saved settings of each folder of runs that was ingested."""
    name = str(folder.private / _FILE)
    saved = _read(folder).sources.values()
    given = ({key: each[key] for key in _SOURCE_KEYS & each.keys()} for each in saved)
    return [validated(Config, each | {"output": folder.root}, name) for each in given]
