"""The settings that a dataset was ingested with, so that its upkeep needs only its folder.

They stay local. Anyone may have written them, so no code that they name is ever run.
"""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simshard.config.loader import load_config, validated
from simshard.config.settings import Config, Encoding, Upkeep
from simshard.config.sources import Sourcing
from simshard.model.errors import DamageError
from simshard.model.manifest import Record
from simshard.store.local import Folder

_FILE = "settings.json"
_OF_UPKEEP = {"shard_size", "shard_samples", "retention"}
_OF_SOURCES = {*Sourcing.model_fields, *Encoding.model_fields, "splits", "read_timeout"}


class _Recipe(Record):
    upkeep: dict[str, Any] = {}
    sources: dict[str, dict[str, Any]] = {}  # by origin


def _read(folder: Folder) -> _Recipe:
    try:
        return _Recipe.model_validate_json((folder.private / _FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return _Recipe()
    except ValidationError:
        raise DamageError(f"{folder.private / _FILE} is damaged. Delete it.") from None


def remember(folder: Folder, origin: str, config: Config) -> None:
    old = _read(folder)
    new = _Recipe(
        upkeep=config.model_dump(mode="json", include=_OF_UPKEEP),
        sources=old.sources | {origin: config.model_dump(mode="json", include=_OF_SOURCES)},
    )
    if new != old:
        folder.write(folder.private / _FILE, new.model_dump_json(indent=1).encode())


def upkeep_of(target: Path) -> Upkeep:
    """From a configuration file, or from a dataset's folder."""
    if target.is_file():
        return load_config(target)
    folder = Folder(target)
    given = {key: value for key, value in _read(folder).upkeep.items() if key in _OF_UPKEEP}
    return validated(Upkeep, given | {"output": folder.root}, str(folder.private / _FILE))


def remembered_sources(folder: Folder) -> list[Config]:
    name = str(folder.private / _FILE)
    return [
        validated(Config, {k: source.get(k) for k in _OF_SOURCES} | {"output": folder.root}, name)
        for source in _read(folder).sources.values()
    ]
