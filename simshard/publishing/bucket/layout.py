"""The names of a dataset's objects in a bucket, which are those that a remote reader tries."""

import re
from collections.abc import Iterable

from simshard.model.manifest import StoredFile
from simshard.remote.store import RETIRED, retired_path
from simshard.store.names import is_shard_file, is_single_tar

FOLDERS = ("versions", "data", "index", ".simshard")
RETENTION = ".simshard/retention.json"
PROBE = ".simshard/probe-"


def object_of(file: StoredFile) -> str:
    """Return the name of a file's object. It follows the content, so no version replaces it."""
    return retired_path(file) if is_single_tar(file.path) else file.path


def versions_among(paths: Iterable[str]) -> list[int]:
    """Return the versions that have their copy of the manifest among the paths, oldest first."""
    found = (re.fullmatch(r"versions/(\d{6,})\.json", path, re.ASCII) for path in paths)
    return sorted(int(each[1]) for each in found if each)


def is_prunable(path: str) -> bool:
    """Return whether this is a shard's file or a probe. No other object is ever deleted."""
    is_single = re.fullmatch(rf"{re.escape(RETIRED)}/data/[0-9a-f]{{32}}\.tar", path)
    return (
        bool(is_single) or path.startswith(PROBE) or is_shard_file(path.removeprefix(f"{RETIRED}/"))
    )
