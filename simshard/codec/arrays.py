"""Loads a sample's arrays from its members, and checks them."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.blocks import STORABLE_KINDS
from simshard.codec.checksums import checksum
from simshard.codec.description import FeatureInfo, MemberInfo
from simshard.model.errors import DamageError
from simshard.model.tree import Array

# Takes a member's number, an offset in it and a size, and returns those bytes.
Fetch = Callable[[int, int, int], Array]

# From this size on, a second thread saves more than it costs to start.
_TWO_THREADS_BYTES = 4 << 20
# Small enough to share the work evenly, and large enough that the GIL seldom changes hands.
_PIECE_BYTES = 1 << 21


class _StoredArray(NamedTuple):
    """Where one array is in its member, and the form in which it was given."""

    slot: int
    block: int
    dtype: str
    shape: list[int]
    fortran: bool


class MemberRange(NamedTuple):
    """Arrays that are neighbours in one member, and so are fetched with one read."""

    path: str
    member: int
    arrays: list[_StoredArray]


class ReadPlan:
    """The arrays to load, each into a numbered slot. Slot 0 stands for no value.

    One plan serves every sample that has the same outline.
    """

    def __init__(self) -> None:
        # For each slot, its array if the description itself holds that.
        self.inline: list[Array | None] = [None]
        self.ranges: list[MemberRange] = []

    def add(self, feature: FeatureInfo, indices: Iterable[int]) -> dict[int | None, int]:
        """Plan to load the feature's arrays at these increasing indices, and return their slots."""
        slots: dict[int | None, int] = {None: 0}
        following = None
        for index in indices:
            info = feature["arrays"][index]
            slots[index] = slot = len(self.inline)
            dtype, shape, fortran = info["dtype"], info["shape"], "fortran" in info
            if "hex" in info:
                self.inline.append(_inline_array(info["hex"], dtype, fortran, *shape))
                continue
            self.inline.append(None)
            if following != (info["member"], info["block"]):
                self.ranges.append(MemberRange(feature["path"], info["member"], []))
            self.ranges[-1].arrays.append(_StoredArray(slot, info["block"], dtype, shape, fortran))
            following = info["member"], info["block"] + 1
        return slots


class ArrayLoader(NamedTuple):
    """Loads the arrays of one sample.

    `in_pieces` lets two threads share the fetching, in more and smaller reads.
    """

    members: list[MemberInfo]
    fetch: Fetch
    verify: bool
    in_pieces: bool = False

    def load(self, plan: ReadPlan) -> list[Any]:
        """Return the array of each of the plan's slots."""
        arrays = [each if each is None else each.copy("K") for each in plan.inline]
        pieces = list(self._pieces(plan.ranges)) if self.in_pieces else []
        if sum(size for size, _ in pieces) >= _TWO_THREADS_BYTES:
            # The largest go first, so that both threads end at about the same time.
            pieces.sort(key=itemgetter(0), reverse=True)
            _in_two_threads(partial(self._load, arrays), [piece for _, piece in pieces])
        else:
            self._load(arrays, plan.ranges)
        return arrays

    def _pieces(self, ranges: list[MemberRange]) -> Iterator[tuple[int, MemberRange]]:
        """Cut long ranges between their arrays, and yield each piece with its size."""
        for path, member, stored in ranges:
            first = piece_size = 0
            for count, array in enumerate(stored, 1):
                _, size, _ = self.members[member]["blocks"][array.block]
                piece_size += size
                if piece_size >= _PIECE_BYTES or count == len(stored):
                    yield piece_size, MemberRange(path, member, stored[first:count])
                    first, piece_size = count, 0

    def _load(self, arrays: list[Any], ranges: Iterable[MemberRange]) -> None:
        members, fetch, verify, _ = self
        for path, number, stored in ranges:
            member = members[number]
            blocks = member["blocks"]
            start, _, _ = blocks[stored[0].block]
            last_offset, last_size, _ = blocks[stored[-1].block]
            raw = fetched = fetch(number, start, last_offset + last_size - start)
            for slot, block, dtype, shape, fortran in stored:
                offset, size, xxh3 = blocks[block]
                if len(stored) > 1:
                    raw = fetched[offset - start : offset - start + size]
                if verify and checksum(raw) != xxh3:
                    raise DamageError(f'"{path}" does not match its checksum')
                arrays[slot] = _array_from(
                    raw, dtype, shape, fortran, member["fortran"], member["dtype"][0] == ">"
                )


def _in_two_threads(
    load: Callable[[Iterator[MemberRange]], None], ranges: list[MemberRange]
) -> None:
    """Share the ranges between this thread and one more.

    Reading and checksums both release the GIL. No thread outlives the call, so the caller can still
    fork.
    """
    remaining = iter(ranges)
    failures: list[BaseException] = []

    def work() -> None:
        try:
            load(remaining)
        except BaseException as error:
            failures.append(error)
            ranges.clear()

    helper = threading.Thread(target=work, name="simshard-read")
    with suppress(RuntimeError):  # where no more threads are allowed, this one does it all
        helper.start()
    work()
    if helper.ident:
        helper.join()
    if failures:
        raise failures[0]


@lru_cache(1024)
def _inline_array(digits: str, dtype: str, fortran: bool, *shape: int) -> Array:
    """Decode an array that the description holds in hex. Most recur in every sample."""
    return _array_from(bytes.fromhex(digits), dtype, shape, fortran, fortran)


def _array_from(
    raw: Any,
    dtype_name: str,
    shape: Sequence[int],
    fortran: bool,
    stored_fortran: bool,
    is_big_endian: bool = False,
) -> Array:
    """View stored bytes as the array that was given. Another byte or axis order takes a copy."""
    dtype, little_endian = _given_and_stored_dtype(dtype_name)
    stored_dtype = dtype if is_big_endian else little_endian
    array: Array | None
    try:
        array = np.ndarray(shape, stored_dtype, raw, 0, None, "F" if stored_fortran else "C")
    except (TypeError, ValueError):
        array = None
    if array is None or array.nbytes != len(raw) or -1 in shape:
        raise DamageError(f"an array of {len(raw):,} bytes claims the shape {shape}")
    if dtype is stored_dtype and fortran == stored_fortran:
        return array
    return np.asarray(array, dtype, order="F" if fortran else "C")


@lru_cache
def _given_and_stored_dtype(name: str) -> tuple[np.dtype[Any], np.dtype[Any]]:
    dtype = np.dtype(name)
    if dtype.kind not in STORABLE_KINDS:
        raise DamageError(f"an array claims the dtype {dtype}, which is never stored")
    return dtype, dtype.newbyteorder("<") if dtype.str[0] == ">" else dtype
