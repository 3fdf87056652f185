"""Finds the files of an LS-DYNA `d3plot` family, and where its states lie in them."""

import math
import os
import re
from collections.abc import Iterator
from itertools import count, pairwise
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
END_MARKER = -999999.0
_BLOCK_BYTES = 2048
_NUMBER = r"(0[1-9]|[1-9]\d+)"

_LOG_ERROR = 1e-4  # of a time with five digits
_LOGGED_TIME = re.compile(rb" t +(\d\.\d+E[-+]\d+) dt +\S+ +write d3plot file")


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
            raise _cut_short(min(full, key=self.sizes.__getitem__))
        if not is_exact:
            raise SampleError(
                f"{path.name} does not hold whole states of {state_bytes:,} bytes: it is damaged, "
                "belongs to another run, or has a kind of output that is not read"
            )
        # The solver pads a file to whole blocks, and lasso pads only its last state.
        size = sum(self.sizes.values())
        if size % _BLOCK_BYTES and (not starts or (size - starts[-1]) % _BLOCK_BYTES):
            raise _cut_short(path)
        return starts


class State(NamedTuple):
    """A state's time, and where it lies."""

    time: float
    piece: Piece
    start: int


def _cut_short(path: Path) -> SampleError:
    """Return the error for a file of the family that lacks its end."""
    return SampleError(
        f"{path.name} is cut short: it does not end with LS-DYNA's end marker and padding"
    )


def family(path: Path) -> list[Path]:
    """Return the other files of the family that `path` begins, with its log and later meshes."""
    adapted = adapted_meshes(path)
    stems = "|".join(re.escape(first.name) for first in (path, *adapted))
    return sorted({*adapted, *_logs(path), *_siblings(path, f"(?:{stems}){_NUMBER}")})


def _logs(path: Path) -> list[Path]:
    """Return the solver's `messag`, or the `mes0000` of its first rank, under the job's name."""
    job = path.name.removesuffix("d3plot")
    return [log for end in ("messag", "mes0000") if (log := path.with_name(job + end)).is_file()]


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
            raise _cut_short(file)
        else:
            sizes[file] = size
    if sizes:
        raise SampleError(f"{_cut_short([*sizes][-1])}. Or {file.name} is missing")


def states_of(pieces: list[Piece], first: int, state_bytes: int, word: np.dtype) -> list[State]:
    """Return the states from byte `first` on. Raise `SampleError` unless they are one whole run."""
    states = [
        State(float(piece.read(start, word.itemsize).view(word)[0]), piece, start)
        for piece in pieces
        for start in piece.starts(first if piece is pieces[0] else 0, state_bytes)
    ]
    path, *others = (file for piece in pieces for file in piece.sizes)
    missing = f"{path.name}{len(others) + 1:02} is missing"
    if not states:
        raise SampleError(f"{path.name} has no states: {missing}")
    for log in _logs(path):
        text = log.read_bytes()
        logged = [float(time) for time in _LOGGED_TIME.findall(text)]
        # A restart begins a new log. One with other times is of another run, and says nothing.
        own = [state for state in states if logged and state.time >= logged[0] * (1 - _LOG_ERROR)]
        if not own or not all(map(_is_at, own, logged)):
            continue
        if logged[len(own) :]:
            raise SampleError(
                f"{missing}: {log.name} lists states up to t={logged[-1]:g}, and the files end at "
                f"t={own[-1].time:g}. To read only those that are there, move {log.name} away"
            )
        later = own[len(logged) :]
        if not later:
            return states
        if b"t e r m i n a t i o n" in text and not (
            later[0].start or _is_at(later[0], logged[-1])
        ):
            raise _left_over(later[0], f"{log.name} ends the run at t={logged[-1]:g}")
    for last, state in pairwise(states):
        if state.time < last.time and not state.start:
            raise _left_over(state, f"the file before it ends at t={last.time:g}")
    return states


def _is_at(state: State, time: float) -> bool:
    return math.isclose(state.time, time, rel_tol=_LOG_ERROR)


def _left_over(state: State, why: str) -> SampleError:
    return SampleError(
        f"{next(iter(state.piece.sizes)).name} is left from an earlier run: it starts at "
        f"t={state.time:g}, but {why}. Move it and the files after it away"
    )


def _marker_in(path: Path, size: int, word: np.dtype) -> int | None:
    """Return where a file's end marker starts, if only zeros follow it."""
    end, step = size - size % word.itemsize, 8 * _BLOCK_BYTES
    with path.open("rb") as file:
        for start in reversed(range(0, end, step)):
            file.seek(start)
            words = np.frombuffer(file.read(min(step, end - start)), word)
            if (filled := np.flatnonzero(words.view(f"i{word.itemsize}"))).size:
                last = int(filled[-1])
                return start + last * word.itemsize if words[last] == END_MARKER else None
    return None
