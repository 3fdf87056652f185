"""Finds ordinary WebDataset shards by pattern or in a folder, and their splits by their names."""

import glob
import os
import re
from collections.abc import Iterable
from itertools import islice, takewhile
from pathlib import Path

from braceexpand import braceexpand

from simshard.model.errors import UsageError
from simshard.model.ordering import natural
from simshard.model.split_names import folder_split, split_words
from simshard.store.names import is_shard_file

_MAX_SHARDS = 1_000_000
# How many folders deep a folder of shards is searched.
MAX_DEPTH = 3
OWN_SHARDS = (
    "These look like shards of a simshard dataset. As ordinary shards they give raw members, and "
    "lack any shared mesh. Give the folder with manifest.json instead."
)


def is_tar_name(name: str) -> bool:
    """Return whether a name, or a pattern for names, ends like a shard's."""
    return name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def is_own_shard(name: str) -> bool:
    """Return whether a shard is named as simshard names its own."""
    return re.search(r"-\d{6,}-[0-9a-f]{16}\.tar$", name) is not None


def expand_braces(pattern: str) -> list[str]:
    """Return the names that a pattern such as `shards-{000..099}.tar` stands for."""
    try:
        names = list(islice(braceexpand(pattern, escape=False), _MAX_SHARDS + 1))
    except ValueError:
        raise UsageError("The pattern's braces are not balanced.") from None
    if len(names) > _MAX_SHARDS:
        raise UsageError(f"The pattern names more than {_MAX_SHARDS:,} shards.")
    return names


def names_shards(path: Path) -> bool:
    """Return whether a local path is one shard, or a pattern for shards."""
    if os.path.exists(path):  # noqa: PTH110 (a pattern may be too long for a name)
        return path.is_file() and is_tar_name(path.name)
    return is_tar_name(expand_braces(str(path))[0])


def local_shards(path: Path) -> tuple[Path, list[Path]]:
    """Return the folder that a path or pattern starts from, and its shards, in order.

    A shard that is named outright or by braces may be missing.
    """
    if os.path.isdir(path):  # noqa: PTH112
        names = (file.relative_to(path).as_posix() for file in _files_below(path, MAX_DEPTH))
        return path, [path / name for name in shards_among(names)]
    if os.path.exists(path):  # noqa: PTH110
        return path.parent, [path]
    root = Path(*takewhile(lambda name: not re.search(r"[{*?]", name), path.parent.parts))
    files: list[Path] = []
    for name in expand_braces(str(path)):
        found = sorted(glob.glob(name), key=natural) if re.search(r"[*?]", name) else []  # noqa: PTH207
        files += map(Path, found or [name])
    return root, files


def shards_among(names: Iterable[str]) -> list[str]:
    """Return the shards among a folder's relative paths, in order.

    What is left of a simshard dataset without its manifest has none.
    """
    names = [name for name in names if "/." not in f"/{name}"]
    return [] if any(map(is_shard_file, names)) else sorted(filter(is_tar_name, names), key=natural)


def _files_below(folder: Path, depth: int) -> Iterable[Path]:
    for path in folder.glob("[!.]*"):
        if not path.is_dir():
            yield path
        elif depth:
            yield from _files_below(path, depth - 1)


def split_of_shard(path: str) -> str | None:
    """Return the split that a shard's folder or name says: `test` for `test/0.tar`, `test-0.tar`.

    `path` starts with the name of the folder that all the shards are in.
    """
    folders, _, name = path.rpartition("/")
    words = set(split_words(name))
    return folder_split(folders) or (words.pop() if len(words) == 1 else None)
