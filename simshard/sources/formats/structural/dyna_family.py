"""Finds the files of an LS-DYNA `d3plot` family, and where its states lie in them."""

import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.mirror.folders import readable_start

# In words of 4 or of 8 bytes: the type of file at 11, the version at 14, NDIM at 15, ICODE at 17.
_CONTROL_WORDS = (
    rb".{44}(?:%b)(?:\0{2}|\xff{2}).{8}(?:\0{4}|.{3}[?-G])"
    rb"[\x02-\x09]\0{3}.{4}[\x02\x06]\0{3}"
    rb"|.{88}(?:%b)(?:\0{6}|\xff{6}).{16}(?:\0{8}|.{7}[?@])"
    rb"[\x02-\x09]\0{7}.{8}[\x02\x06]\0{7}"
)
D3PLOT_MARK = _CONTROL_WORDS % ((rb"\x01\0|\xe9\x03|\xff\xff",) * 2)
# Of any type, such as d3eigv, d3part or d3thdt.
DATABASE_MARK = _CONTROL_WORDS % ((rb"..",) * 2)
_END_MARKER = -999999.0
_BLOCK_BYTES = 2048
_NUMBER = r"(0[1-9]|[1-9]\d+)"


class Piece(NamedTuple):
    """A file that ends with an end marker, after any full files whose data runs on into it."""

    sizes: dict[Path, int]
    length: int  # the bytes before the marker

    def read(self, start: int, length: int) -> Array:
        """Return bytes of the files as if they were one."""
        data, done = np.empty(length, np.uint8), 0
        for path, size in self.sizes.items():
            if (wanted := min(size - start, length - done)) > 0:
                with path.open("rb") as file:
                    file.seek(start)
                    if file.readinto(data[done : done + wanted].data) < wanted:
                        raise SampleError(f"{path.name} was cut short while it was read")
                done += wanted
            start = max(start - size, 0)
        return data

    def starts(self, first: int, state_bytes: int) -> range:
        """Return where its states start, from `first` on. They must end at the marker."""
        starts = range(first, self.length, state_bytes)
        *full, path = self.sizes
        is_exact = first + len(starts) * state_bytes == self.length
        # Only the mesh, or one state, runs on into other files.
        if full and not (is_exact and len(starts) == (first == 0)):
            raise cut_short(min(full, key=self.sizes.__getitem__))
        if not is_exact:
            raise SampleError(
                f"{path.name} does not hold whole states of {state_bytes:,} bytes: it is damaged, "
                "belongs to another run, or has a kind of output that is not read"
            )
        # The solver pads a file to whole blocks, and lasso pads only its last state.
        size = sum(self.sizes.values())
        if size % _BLOCK_BYTES and (not starts or (size - starts[-1]) % _BLOCK_BYTES):
            raise cut_short(path)
        return starts


def cut_short(path: Path) -> SampleError:
    """Return the error for a file of the family that lacks its end."""
    return SampleError(
        f"{path.name} is cut short: it does not end with LS-DYNA's end marker and padding"
    )


def family(path: Path) -> list[Path]:
    """Return the other files of the family that `path` begins, with those of adapted meshes."""
    adapted = adapted_meshes(path)
    stems = "|".join(re.escape(first.name) for first in (path, *adapted))
    return sorted({*adapted, *_siblings(path, f"(?:{stems}){_NUMBER}")})


def adapted_meshes(path: Path) -> list[Path]:
    """Return the first file of each later mesh of an adaptive run, such as `d3plotaa`."""
    found = []
    for other in _siblings(path, re.escape(path.name) + "[a-z]{2}"):
        with readable_start(other).open("rb") as file:
            if other.name == f"{path.name}aa" or re.match(D3PLOT_MARK, file.read(256), re.S):
                found.append(other)
    return found


def _siblings(path: Path, pattern: str) -> list[Path]:
    # Names are matched before they become paths, since a flat folder may hold a whole campaign.
    names = filter(re.compile(pattern).fullmatch, os.listdir(path.parent))  # noqa: PTH208
    return sorted(file for file in map(path.with_name, names) if file.is_file())


def pieces_of(path: Path, word: np.dtype) -> Iterator[Piece]:
    """Yield the pieces of the family in order. Raise `SampleError` if a file is cut or missing."""
    waiting = {path, *_siblings(path, re.escape(path.name) + _NUMBER)}
    sizes: dict[Path, int] = {}
    for number in count():
        file = path.with_name(f"{path.name}{number:02}") if number else path
        if not waiting:
            break
        if file not in waiting:
            raise SampleError(f"{file.name} is missing, though later files of its family are there")
        waiting.remove(file)
        size = file.stat().st_size
        if (end := _marker_in(file, size, word)) is not None:
            yield Piece(sizes | {file: size}, sum(sizes.values()) + end)
            sizes = {}
        elif not size or size % _BLOCK_BYTES:
            raise cut_short(file)
        else:
            sizes[file] = size
    if sizes:
        raise SampleError(f"{cut_short([*sizes][-1])}. Or {file.name} is missing")


def _marker_in(path: Path, size: int, word: np.dtype) -> int | None:
    """Return where a file's end marker starts, if only zeros follow it."""
    end, step = size - size % word.itemsize, 8 * _BLOCK_BYTES
    with path.open("rb") as file:
        for start in reversed(range(0, end, step)):
            file.seek(start)
            words = np.frombuffer(file.read(min(step, end - start)), word)
            if (filled := np.flatnonzero(words.view(f"i{word.itemsize}"))).size:
                last = int(filled[-1])
                return start + last * word.itemsize if words[last] == _END_MARKER else None
    return None
