"""Lists the variables of a MATLAB file before version 7.3, and checks the sizes that they claim.

SciPy's `whosmat` fails on a file with an object, and `loadmat` makes room for whatever is claimed.
"""

import math
import struct
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from simshard.sources.formats.damage import DEFLATE_RATIO, check_claimed_size, check_not_truncated

_FILE_HEADER = 128
_PEEK = 4096  # more than the header of any variable takes
_MATRIX, _COMPRESSED = 14, 15
_STRUCT, _SPARSE, _OPAQUE = 2, 5, 17
_KINDS = {4: "text", **dict.fromkeys(range(6, 16), "numbers")}
_VERSION_4_BYTES = (8, 4, 4, 2, 2, 1)


class MatVariable(NamedTuple):
    """A variable, whose values are not read yet."""

    name: str
    shape: tuple[int, ...]
    kind: str  # numbers, text, struct or other
    alone: bytes = b""  # for a struct, a file that holds only this variable


def variables_of(path: Path) -> Iterator[MatVariable]:
    """Yield a file's variables, or raise `ValueError` if it cannot hold them."""
    with path.open("rb") as file:
        # Version 5 starts with text.
        yield from (_in_version_4 if 0 in file.read(4) else _in_version_5)(file, path)


def _in_version_4(file: IO[bytes], path: Path) -> Iterator[MatVariable]:
    end, size = 0, path.stat().st_size
    while file.seek(end) < size:
        header = file.read(20)
        order = "<" if header[1:4] == bytes(3) else ">"
        code, rows, columns, is_complex, name_bytes = struct.unpack(f"{order}5I", header)
        machine, precision, form = code // 1000, code % 1000 // 10, code % 10
        if machine != (order == ">") or precision >= len(_VERSION_4_BYTES) or form > 2:
            raise ValueError(f"a matrix has the unknown type {code}")
        count = rows * columns * (2 if is_complex and form != 2 else 1)
        check_claimed_size(path, count, "values", _VERSION_4_BYTES[precision])
        end += 20 + name_bytes + count * _VERSION_4_BYTES[precision]
        check_not_truncated(path, size, end)
        name = file.read(name_bytes).strip(b"\0").decode("latin-1")
        yield MatVariable(name, (rows, columns), ("numbers", "text", "other")[form])


def _in_version_5(file: IO[bytes], path: Path) -> Iterator[MatVariable]:
    end, size = _FILE_HEADER, path.stat().st_size
    check_not_truncated(path, size, end)
    file.seek(0)
    file_header = file.read(end)
    order = "<" if file_header.endswith(b"IM") else ">"
    while (start := file.seek(end)) < size:
        tag, length = struct.unpack(f"{order}2I", file.read(8))
        check_not_truncated(path, size, end := start + 8 + length)
        is_compressed = tag == _COMPRESSED
        data = _element(file, range(start, end), is_compressed, _PEEK)
        (claimed,) = struct.unpack_from(f"{order}4xI", data)
        check_claimed_size(path, claimed, "bytes", 1 / DEFLATE_RATIO if is_compressed else 1)
        code, shape, name = next(_matrices(data, claimed + _PEEK, order))
        if code in _KINDS:
            deque(_parts(data, claimed + _PEEK, order), maxlen=0)
        if code == _STRUCT and math.prod(shape) == 1:
            data = _element(file, range(start, end), is_compressed)
            deque(_matrices(data, len(data), order), maxlen=0)
            yield MatVariable(name, shape, "struct", file_header + data)
        elif name:  # the one without a name is MATLAB's own store for objects
            yield MatVariable(name, shape, _KINDS.get(code, "other"))


def _element(file: IO[bytes], span: range, is_compressed: bool, at_most: int = 0) -> bytes:
    """Return a variable's element with its tag, or only its first `at_most` bytes."""
    span = span[8:] if is_compressed else span
    file.seek(span.start)
    data = file.read(len(span[: at_most or None]))
    if not is_compressed:
        return data
    return zlib.decompressobj().decompress(data, at_most) if at_most else zlib.decompress(data)


def _matrices(data: bytes, size: int, order: str) -> Iterator[tuple[int, tuple[int, ...], str]]:
    """Yield the class, shape and name of each matrix in an element of `size` bytes, at any depth.

    `data` is the element's start. Nothing in it may claim more than those bytes.
    """
    parts = _parts(data, size, order)
    for tag, _ in parts:
        if tag != _MATRIX:
            continue
        (_, flags), (_, second), (_, third) = islice(parts, 3)
        code = struct.unpack_from(f"{order}I", flags)[0] & 0xFF
        if code == _OPAQUE:  # an object, which has no shape
            yield code, (), bytes(second).decode("latin-1")
            continue
        shape = struct.unpack(f"{order}{len(second) // 4}i", second)
        if code != _SPARSE and not 0 <= (count := math.prod(shape)) <= max(size, _PEEK):
            raise ValueError(f"it claims {count:,} values, which their variable cannot hold")
        yield code, shape, bytes(third).decode("latin-1")


def _parts(data: bytes, size: int, order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield each tag with its bytes. Those of a matrix follow it as parts of their own."""
    view, start = memoryview(data), 0
    while start + 8 <= len(data):
        tag, length = struct.unpack_from(f"{order}2I", data, start)
        start += 8
        if tag >> 16:  # up to four bytes share the tag's eight
            yield tag & 0xFFFF, view[start - 4 : start][: tag >> 16]
        elif tag == _MATRIX:
            yield tag if length else 0, view[:0]
        elif start + length > size:
            raise ValueError(f"it claims {length:,} bytes, which their variable cannot hold")
        else:
            yield tag, view[start : start + length]
            start += length + -length % 8
