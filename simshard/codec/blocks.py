"""Holds the bytes of a sample's arrays until they are written: in memory, or else in a spool."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from sys import byteorder
from tempfile import TemporaryFile
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from simshard.codec.checksums import CHUNK, checksum
from simshard.model.lazy_array import LazyArray
from simshard.model.tree import Array, Node

# Booleans, numbers, strings and dates: whatever is the same value wherever its bytes go.
STORABLE_KINDS = "biufcSUmM"
# A sample whose arrays take less than this never touches the disk.
MAX_HELD_BYTES = 64 << 20
_MIN_SPOOLED_BYTES = 1024
_LITTLE = "<|=" if byteorder == "little" else "<|"


class ArrayBlock(NamedTuple):
    """An array that goes into a member."""

    array: Array
    raw: Array  # its little-endian bytes
    xxh3: str


def block_of(array: Array, fortran: bool) -> ArrayBlock:
    """Lay an array out as little-endian bytes in the given order, and checksum them."""
    raw = little_endian(array).ravel("F" if fortran else "C").view(np.uint8)
    return ArrayBlock(array, raw, checksum(raw))


def little_endian(array: Array) -> Array:
    """Return the array itself if it is little-endian, and otherwise a copy that is."""
    dtype = array.dtype
    return array if dtype.byteorder in _LITTLE else array.astype(dtype.newbyteorder("<"))


def is_fortran(array: Array) -> bool:
    """Return whether an array is stored by column."""
    return array.ndim > 1 and array.flags.fnc


class SpooledBlock(LazyArray):
    """An array in a spool. It stands for the array in a tree, and for its block in a member.

    It is read anew each time, so that going through a sample does not load it all.
    """

    def __init__(self, file: BinaryIO, block: ArrayBlock) -> None:
        """Append a block to the spool's file."""
        super().__init__(block.array.shape, block.array.dtype, self.__array__)
        self.xxh3, self.fortran = block.xxh3, is_fortran(block.array)
        self._file, self._offset = file, file.seek(0, 2)
        file.write(block.raw.data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        stored = self.raw.view(self.dtype.newbyteorder("<"))
        array = stored.reshape(self.shape, order="F" if self.fortran else "C")
        return np.asarray(array, self.dtype if dtype is None else dtype)

    @property
    def array(self) -> Array:
        return np.asarray(self)

    @property
    def raw(self) -> Array:
        raw = np.empty(self.nbytes, np.uint8)
        self._file.seek(self._offset)
        # What is missing or altered here fails the read-back, since the checksum is from before.
        self._file.readinto(raw.data)  # type: ignore[attr-defined]
        return raw


Block = ArrayBlock | SpooledBlock


def bytes_of(contents: Iterable[Any]) -> Iterator[Any]:
    """Yield a member's buffers, and read those that are in a spool one at a time."""
    return (piece.raw if isinstance(piece, SpooledBlock) else piece for piece in contents)


class Spool(ExitStack):
    """Collects one sample's steps, and moves their arrays to a file once they take much memory.

    The file has no name, so a crash leaves nothing behind. Without a `folder` for it, all stays in
    memory.
    """

    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        self._folder = folder
        self._file: BinaryIO | None = None
        self._spooled: dict[tuple[Any, ...], SpooledBlock] = {}
        self._held: list[Node] = []  # the nodes whose arrays are in memory
        self._held_bytes = 0
        self._latest: dict[str, Array] = {}  # of those arrays, the last at each path

    def add(self, node: Node, above: str = "") -> Node:
        """Take in a step's tree, and return the copy of it that `make_room` may change.

        An array that equals the one of the step before is replaced by that, so that a mesh which
        every step repeats is in memory once.
        """
        name, value, children, label = node
        path = f"{above}/{name}"
        copy = [name, value, [self.add(child, path) for child in children], label]
        is_plain = type(value) is np.ndarray and value.dtype.kind in STORABLE_KINDS
        if is_plain and value.nbytes >= _MIN_SPOOLED_BYTES:
            if path not in self._latest or not are_same(self._latest[path], value):
                self._latest[path] = value
                self._held_bytes += value.nbytes
            copy[1] = self._latest[path]
            self._held.append(copy)
        return copy

    def make_room(self) -> None:
        """Before another step is read, spool the earlier ones if they take too much memory."""
        if self._folder and self._held_bytes > MAX_HELD_BYTES:
            distinct = {id(value): value for _, value, _, _ in self._held}
            spooled = {key: self._spool(block_of(a, is_fortran(a))) for key, a in distinct.items()}
            for node in self._held:
                node[1] = spooled[id(node[1])]
            self._held, self._held_bytes, self._latest = [], 0, {}

    def keep(self, block: ArrayBlock) -> Block:
        """Return a block that encoding has made, or its stand-in if memory is used up."""
        self._held_bytes += block.raw.size
        has_room = not self._folder or (not self._spooled and self._held_bytes <= MAX_HELD_BYTES)
        return block if has_room else self._spool(block)

    def _spool(self, block: ArrayBlock) -> SpooledBlock:
        key = block.xxh3, block.array.dtype.str, block.array.shape, is_fortran(block.array)
        if key not in self._spooled:
            if self._file is None:
                self._file = self.enter_context(TemporaryFile(dir=self._folder))  # noqa: SIM115
            self._spooled[key] = SpooledBlock(self._file, block)
        return self._spooled[key]


def are_same(one: Array, other: Array) -> bool:
    """Return whether two arrays are the same bit for bit, and in the same order."""
    forms = {(array.dtype.str, array.shape, is_fortran(array)) for array in (one, other)}
    if one is other or len(forms) > 1:
        return one is other
    order = "F" if is_fortran(one) else "C"
    bits, others = (np.ravel(array, order).view(np.uint8) for array in (one, other))  # type: ignore[call-overload]
    # In chunks, so that two steps of a field are told apart at once.
    chunks = (slice(start, start + CHUNK) for start in range(0, bits.size, CHUNK))
    return all(np.array_equal(bits[chunk], others[chunk]) for chunk in chunks)
