"""Finds ordinary WebDataset shards by pattern or in a folder, and their splits by their names."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile
from pathlib import Path

from braceexpand import braceexpand

from simshard.model.errors import UsageError
from simshard.model.ordering import natural
from simshard.model.split_names import folder_split, split_words
from simshard.model.wording import listed
from simshard.store.names import is_shard_file

_MAX_SHARDS = 1_000_000
# Those that cannot be read count too, so that they give an error and are not passed over.
TAR_SUFFIX = re.compile(r"\.(tar(\.(gz|bz2|xz|zst|lz4))?|tgz|txz|tbz2)$", re.I)
OWN_SHARDS = (
    "These look like shards of a simshard dataset. As ordinary shards they give raw members, and "
    "lack any shared mesh. Give the folder with manifest.json instead."
)


def is_tar_name(name: str) -> bool:
    """Return whether a name, or a pattern for names, ends like a shard's."""
    return TAR_SUFFIX.search(name) is not None


def shard_in_command(url: str) -> str | None:
    """Return the word of a `pipe:` command that names a shard, if one does."""
    return next(filter(is_tar_name, re.split(r"""[\s'"?;|<]""", url.removeprefix("pipe:"))), None)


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
        names = (file.relative_to(path).as_posix() for file in _files_below(path, set()))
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

    Those of a simshard dataset in it, or of what is left of one, do not count.
    """
    names = [name for name in names if "/." not in f"/{name}"]
    tails = {name: "/".join(name.split("/")[-3:]) for name in names}
    datasets = tuple(
        {name.removesuffix(tail) for name, tail in tails.items() if is_shard_file(tail)}
    )
    return sorted((n for n in names if is_tar_name(n) and not n.startswith(datasets)), key=natural)


def _files_below(folder: Path, seen: set[Path]) -> Iterable[Path]:
    """Yield the files, without going through a link to a folder that was `seen` already."""
    if (real := folder.resolve()) not in seen:
        seen.add(real)
        for path in sorted(folder.glob("[!.]*"), key=Path.is_symlink):
            yield from _files_below(path, seen) if path.is_dir() else [path]


def splits_of_shards(paths: Sequence[str], remedy: str) -> list[str | None]:
    """Return the split that each shard's name or folder says. If none says one, all are None.

    Each path starts with the name of the folder that all are in, which gives way to the names below
    it. A shard whose split is in doubt raises `UsageError`, whose message ends with `remedy`.
    """
    named = [_splits_named(path.partition("/")[2] or path) for path in paths]
    top = folder_split(paths[0].partition("/")[0]) if paths else None
    if top and all(own <= {top} for own in named):
        return [top] * len(paths)
    if not any(named):
        return [None] * len(paths)
    if unclear := [path for path, own in zip(paths, named, strict=True) if len(own) != 1]:
        raise UsageError(
            f"Other shards name their split, but these name none or several: {listed(unclear, 3)}. "
            f"Rename them, or {remedy}."
        )
    return [own.pop() for own in named]


def _splits_named(path: str) -> set[str]:
    """Return the splits that a shard's name and its innermost such folder say."""
    folders, _, name = path.rpartition("/")
    by_folder, by_name = folder_split(folders), set(split_words(name))
    if by_folder is None:
        return by_name
    return {by_folder} if by_folder in by_name else {by_folder, *by_name}
