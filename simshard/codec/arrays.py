"""From a description's features to their arrays, checked."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.checksums import checksum
from simshard.codec.description import FeatureInfo, MemberInfo
from simshard.codec.flatten import STORABLE_KINDS
from simshard.model.errors import DamageError
from simshard.model.tree import Array

# (member, offset in it, size) -> those bytes
Fetch = Callable[[int, int, int], Array]
# An array's slot, its block in the member, and its dtype, shape and order as it was given.
_Stored = tuple[int, int, str, list[int], bool]
# Neighbours in one member: their feature's path, the member's number, and the arrays.
_Stretch = tuple[str, int, list[_Stored]]

# From here on, a second thread saves more than it costs to start.
_TWO_THREADS_BYTES = 4 << 20
# Small enough to share the work evenly, and large enough that the GIL seldom changes hands.
_PIECE_BYTES = 1 << 21


class ReadPlan:
    """Which arrays to load, each into a numbered slot. Slot 0 stands for no value. It serves any
    sample with the same outline."""

    def __init__(self) -> None:
        self.inline: list[Array | None] = [None]  # by slot
        self.stretches: list[_Stretch] = []

    def add(self, feature: FeatureInfo, places: Iterable[int]) -> dict[int | None, int]:
        """The slot of each of some increasing places in the feature's list of arrays."""
        slots: dict[int | None, int] = {None: 0}
        following = None
        for place in places:
            info = feature["arrays"][place]
            slots[place] = slot = len(self.inline)
            dtype, shape, fortran = info["dtype"], info["shape"], "fortran" in info
            if "hex" in info:
                self.inline.append(_inline(info["hex"], dtype, fortran, *shape))
                continue
            self.inline.append(None)
            if following != (info["member"], info["block"]):
                self.stretches.append((feature["path"], info["member"], []))
            self.stretches[-1][2].append((slot, info["block"], dtype, shape, fortran))
            following = info["member"], info["block"] + 1
        return slots


class ArrayLoader(NamedTuple):
    """Of one sample. `in_pieces` lets two threads share the fetching, in more and smaller reads."""

    members: list[MemberInfo]
    fetch: Fetch
    verify: bool
    in_pieces: bool = False

    def load(self, wanted: ReadPlan) -> list[Any]:
        """By slot."""
        arrays = [each if each is None else each.copy("K") for each in wanted.inline]
        pieces = sorted(self._pieces(wanted.stretches), reverse=True) if self.in_pieces else []
        if sum(size for size, _ in pieces) >= _TWO_THREADS_BYTES:
            # The largest go first, so that both end at about the same time.
            _in_two_threads(partial(self._load, arrays), [piece for _, piece in pieces])
        else:
            self._load(arrays, wanted.stretches)
        return arrays

    def _pieces(self, stretches: list[_Stretch]) -> Iterator[tuple[int, _Stretch]]:
        for path, number, stored in stretches:
            first = size = 0
            for count, each in enumerate(stored, 1):
                size += self.members[number]["blocks"][each[1]][1]
                if size >= _PIECE_BYTES or count == len(stored):
                    yield size, (path, number, stored[first:count])
                    first, size = count, 0

    def _load(self, arrays: list[Any], stretches: Iterable[_Stretch]) -> None:
        members, fetch, verify, _ = self
        for path, number, stored in stretches:
            member = members[number]
            blocks = member["blocks"]
            start, last = blocks[stored[0][1]][0], blocks[stored[-1][1]]
            raw = fetched = fetch(number, start, last[0] + last[1] - start)
            for slot, block, dtype, shape, fortran in stored:
                offset, size, xxh3 = blocks[block]
                if len(stored) > 1:
                    raw = fetched[offset - start : offset - start + size]
                if verify and checksum(raw) != xxh3:
                    raise DamageError(f'"{path}" does not match its checksum')
                arrays[slot] = _typed(raw, dtype, shape, fortran, member["fortran"])


def _in_two_threads(load: Callable[[Iterator[_Stretch]], None], stretches: list[_Stretch]) -> None:
    """Reading and checksums both release the GIL. No thread outlives the call, so the caller
    can still fork."""
    left = iter(stretches)
    failures: list[BaseException] = []

    def work() -> None:
        try:
            load(left)
        except BaseException as error:
            failures.append(error)
            stretches.clear()

    helper = threading.Thread(target=work, name="simshard-read")
    with suppress(RuntimeError):  # where no more threads are allowed, this one does it all
        helper.start()
    work()
    if helper.ident:
        helper.join()
    if failures:
        raise failures[0]


@lru_cache(1024)
def _inline(digits: str, dtype: str, fortran: bool, *shape: int) -> Array:
    """Most of them recur in every sample, and a copy is the quickest way to make an array."""
    return _typed(bytes.fromhex(digits), dtype, shape, fortran, fortran)


def _typed(raw: Any, name: str, shape: Sequence[int], fortran: bool, stored_fortran: bool) -> Array:
    dtype, little = _dtypes(name)
    array: Array | None
    try:
        array = np.ndarray(shape, little, raw, 0, None, "F" if stored_fortran else "C")
    except (TypeError, ValueError):
        array = None
    if array is None or array.nbytes != len(raw) or -1 in shape:
        raise DamageError(f"an array of {len(raw):,} bytes claims the shape {shape}")
    if dtype is little and fortran == stored_fortran:
        return array
    return np.asarray(array, dtype, order="F" if fortran else "C")


@lru_cache
def _dtypes(name: str) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """As it was given, and as it is stored."""
    dtype = np.dtype(name)
    if dtype.kind not in STORABLE_KINDS:
        raise DamageError(f"an array claims the dtype {dtype}, which is never stored")
    return dtype, dtype.newbyteorder("<") if dtype.str[0] == ">" else dtype
