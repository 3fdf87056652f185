"""Reads ADF, the container of older CGNS files, whose nodes point at each other by address."""

import math
from pathlib import Path
from typing import IO, Literal

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_claimed_size, check_not_truncated

_BLOCK, _POINTER, _NAME, _TAG = 4096, 12, 32, 4
_TYPES = {
    **{f"{letter}{size}": f"{letter.lower()}{size}" for letter in "IU" for size in (4, 8)},
    **{"R4": "f4", "R8": "f8", "X4": "c8", "X8": "c16", "C1": "S1", "B1": "u1", "LK": "S1"},
}


class AdfFile:
    """An open ADF file, which gives its root node and checked access to its bytes."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self.path = file, path
        self._size = path.stat().st_size
        header = self.read(0, 186)
        # Version A writes addresses and sizes in hexadecimal, and B in binary.
        self._hexadecimal = header[25:26] == b"A"
        if header[100:101] not in (b"B", b"L"):
            raise SampleError(f"{path.name} has Cray's or unknown numbers. Run cgnsconvert on it")
        self.byte_order: Literal["big", "little"] = "big" if header[100:101] == b"B" else "little"
        self.read(self.address(header[146:158]), 0)
        self.root = AdfNode(self, self.address(header[134:146]))

    def read(self, start: int, size: int, tag: bytes = b"") -> bytes:
        """Return `size` bytes from `start`, which must begin with `tag`."""
        check_not_truncated(self.path, self._size, start + size)
        self._file.seek(start)
        data = self._file.read(size)
        if not data.startswith(tag):
            raise SampleError(f"{self.path.name} is damaged at byte {start:,}")
        return data

    def number(self, data: bytes) -> int:
        """Decode an integer in this file's notation."""
        return int(data, 16) if self._hexadecimal else int.from_bytes(data, self.byte_order)

    def address(self, pointer: bytes) -> int:
        """Convert a pointer, which is a block and an offset in it, to a byte offset."""
        return self.number(pointer[:8]) * _BLOCK + self.number(pointer[8:])

    def entries(self, start: int, tag: bytes, count: int, size: int) -> list[bytes]:
        """Return a table's rows, which follow its tag and the address of its end."""
        table = self.read(start, _TAG + _POINTER + count * size, tag)[_TAG + _POINTER :]
        return [table[offset : offset + size] for offset in range(0, len(table), size)]


class AdfNode:
    """One node of an ADF file. Its value and children are read on demand."""

    def __init__(self, file: AdfFile, address: int) -> None:
        self._file, self._header = file, file.read(address, 246, b"NoDe")
        self.name, self.label, self._type = (self._text(start) for start in (4, 36, 96))

    def _text(self, start: int) -> str:
        text = self._header[start : start + _NAME].partition(b"\0")[0]
        return text.decode(errors="surrogateescape").rstrip()

    def link(self) -> tuple[str, str] | None:
        """Return the file and the node path that this node links to, or None."""
        if self._type != "LK" or (value := self.value()) is None:
            return None
        file, _, path = value.tobytes().decode(errors="surrogateescape").partition(">")
        return file, path.rstrip("\0")

    def children(self) -> list["AdfNode"]:
        """Return the nodes below this one."""
        file, count = self._file, int(self._header[68:76], 16)
        if not count:
            return []
        table = file.entries(file.address(self._header[84:96]), b"SNTb", count, _NAME + _POINTER)
        return [AdfNode(file, file.address(entry[_NAME:])) for entry in table]

    def value(self) -> Array | None:
        """Read the node's array, or return None if it has none."""
        file, header = self._file, self._header
        offsets = range(130, 130 + 8 * int(header[128:130], 16), 8)
        shape = [file.number(header[offset : offset + 8]) for offset in offsets]
        if self._type == "MT" or not shape:
            return None
        if self._type.upper() not in _TYPES:
            raise SampleError(
                f'"{self.name}" in {file.path.name} has the unknown type {self._type}'
            )
        dtype = np.dtype(_TYPES[self._type.upper()])
        count, start = int(header[226:230], 16), file.address(header[230:242])
        starts = [start] * count
        if count > 1:
            table = file.entries(start, b"DCtb", count, 2 * _POINTER)
            starts = [file.address(entry[:_POINTER]) for entry in table]
        check_claimed_size(file.path, math.prod(shape), f'values of "{self.name}"', dtype.itemsize)
        chunks, wanted = [], math.prod(shape) * dtype.itemsize
        for start in starts:
            end = file.address(file.read(start, _TAG + _POINTER, b"DaTa")[_TAG:])
            start += _TAG + _POINTER
            chunks.append(file.read(start, max(min(end - start, wanted), 0)))
            wanted -= len(chunks[-1])
        if wanted:
            raise SampleError(f'{file.path.name} lacks values of "{self.name}"')
        stored = dtype.newbyteorder(">" if file.byte_order == "big" else "<")
        return np.frombuffer(b"".join(chunks), stored).astype(dtype).reshape(shape, order="F")
