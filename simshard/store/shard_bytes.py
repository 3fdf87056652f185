"""Reads ranges of an open shard, exactly or not at all."""

import os
import weakref
from collections.abc import Mapping, Sequence
from io import FileIO, RawIOBase
from typing import Any

import numpy as np

from simshard.model.errors import DamageError
from simshard.model.tree import Array

# A size is only a description's word. Room for more than this is made only once the last byte has
# been seen.
TRUSTED_BYTES = 1 << 28
_BEYOND_ANY_FILE = 1 << 62
# Up to this size, copying a sample's members costs less than a read for each.
_ONE_READ_BYTES = 1 << 18

# Ranges of a shard that are in memory already, by their offsets.
HeldRanges = Mapping[int, Array]


class ShardBytes:
    """The bytes of an open, unbuffered tar. Nothing is checked against a checksum here.

    With `closes`, the file is closed once nothing refers to this object. `is_parallel` says
    whether it pays to share a large read between threads.
    """

    def __init__(self, file: RawIOBase, closes: bool = False) -> None:
        self.file = file
        self._descriptor = file.fileno() if isinstance(file, FileIO) else None
        self.is_parallel = self._descriptor is not None
        if closes:
            weakref.finalize(self, file.close)

    def buffering(self, start: int, end: int) -> "ShardBytes":
        """Return the same bytes, made ready for many reads that cover this range."""
        if self.is_parallel and end - start <= _ONE_READ_BYTES:
            return HeldBytes(self, {start: self.read(start, end - start)})
        return self

    def read(self, offset: int, size: int) -> Array:
        """Return exactly this range, or raise `DamageError`."""
        _check_range(offset, size)
        if size > TRUSTED_BYTES:
            self.read(offset + size - 1, 1)
        raw = np.empty(size, np.uint8)
        filled = 0
        while filled < size:
            rest: Any = raw[filled:] if filled else raw
            if self._descriptor is not None:
                count = os.preadv(self._descriptor, [rest], offset + filled)
            else:
                self.file.seek(offset + filled)
                count = self.file.readinto(rest.data) or 0
            if not count:
                raise cut_short(offset + size)
            filled += count
        return raw

    def read_into(self, offset: int, buffers: Sequence[Array]) -> None:
        """Fill the buffers in turn from `offset` on. From a local file, that takes no copy."""
        size = sum(map(len, buffers))
        is_direct = self.is_parallel and 0 <= offset < _BEYOND_ANY_FILE
        if is_direct and os.preadv(self._descriptor, buffers, offset) == size:  # type: ignore[arg-type]
            return
        rest = self.read(offset, size)
        for buffer in buffers:
            buffer[:], rest = rest[: len(buffer)], rest[len(buffer) :]


class HeldBytes(ShardBytes):
    """An open shard of which some ranges are taken from memory."""

    def __init__(self, data: ShardBytes, held: HeldRanges) -> None:
        super().__init__(data.file)
        self._data, self._held, self.is_parallel = data, held, False

    def read(self, offset: int, size: int) -> Array:
        for start, content in self._held.items():
            if 0 <= (first := offset - start) <= first + size <= len(content):
                # A copy, so that keeping one array does not keep the whole sample.
                return content[first : first + size].copy()
        return self._data.read(offset, size)


class MappedBytes(ShardBytes):
    """A tar that lies in memory or is mapped into it, whose ranges are views without a copy."""

    def __init__(self, content: Any) -> None:
        super().__init__(RawIOBase())
        self._content = np.frombuffer(content, np.uint8)

    def read(self, offset: int, size: int) -> Array:
        _check_range(offset, size)
        if size and offset + size > len(self._content):
            raise cut_short(offset + size)
        return self._content[offset : offset + size]


def cut_short(end: int) -> DamageError:
    """Return the error for a shard that has fewer than `end` bytes."""
    return DamageError(f"the shard is cut short: it ends before byte {end:,}")


def _check_range(offset: int, size: int) -> None:
    if not 0 <= offset <= offset + size < _BEYOND_ANY_FILE:
        raise DamageError(f"it claims {size:,} bytes at byte {offset:,}")
