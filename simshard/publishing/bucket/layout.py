"""The names of a dataset's objects in a bucket, which are those that a remote reader tries."""

import re
from collections.abc import Container, Iterable

from simshard.model.manifest import StoredFile
from simshard.remote.store import RETIRED, SPARE, places_of
from simshard.store.names import is_shard_file

FILE_FOLDERS = ("data", "index", ".simshard")
CLAIMS = ".simshard/pruning.json"
RETENTION = ".simshard/retention.json"
PROBE = ".simshard/probe-"


def object_of(file: StoredFile, avoided: Container[str] = ()) -> str:
    """Return the name of a file's object: the usual one, or the spare one if that is `avoided`.

    Both follow the content, so no version replaces the object.
    """
    usual, spare = places_of(file)[-2:]
    return spare if usual in avoided else usual


def stored_objects(files: Iterable[StoredFile], listing: Container[str]) -> list[str]:
    """Return the names of the files' objects. Where a spare is listed, the usual one may go."""
    names = (places_of(file)[-2:] for file in files)
    return [spare if spare in listing else usual for usual, spare in names]


def shared_name(path: str) -> str:
    """Return what the usual and the spare name of a file's object have in common."""
    return path.removeprefix(f"{RETIRED}/").removesuffix(SPARE)


def versions_among(paths: Iterable[str]) -> list[int]:
    """Return the versions that have their copy of the manifest among the paths, oldest first."""
    found = (re.fullmatch(r"versions/(\d{6,})\.json", path, re.ASCII) for path in paths)
    return sorted(int(match[1]) for match in found if match)


def is_prunable(path: str) -> bool:
    """Return whether this is a shard's file or a probe. No other object is ever deleted."""
    single = rf"{re.escape(RETIRED)}/data/[0-9a-f]{{32}}\.tar({re.escape(SPARE)})?"
    is_single = re.fullmatch(single, path) is not None
    return is_single or path.startswith(PROBE) or is_shard_file(path.removeprefix(f"{RETIRED}/"))
