"""Reads the arrays of a VTK XML file, each by itself and straight into its final form."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.lazy_array import LazyArray
from simshard.model.meshes.pieces import GHOSTS
from simshard.model.meshes.shapes import index_dtype
from simshard.model.meshes.zones import MAX_COMPONENTS
from simshard.model.tree import Array, as_characters
from simshard.sources.formats.damage import TEXT_BYTES, check_claimed_size
from simshard.sources.formats.lazy_sample import NameNote
from simshard.sources.formats.vtk.xml_bytes import (
    Base64,
    DataError,
    FileRanges,
    best_ratio,
    binary_chunks,
    text_chunks,
)
from simshard.sources.formats.vtk.xml_file import XmlFile

_NUMBERS = {
    f"{kind}{bits}": np.dtype(f"{kind.lower()}{bits}")
    for kind in ("Int", "UInt", "Float")
    for bits in (8, 16, 32, 64)
    if kind != "Float" or bits >= 32
}
_BYTE = np.dtype(np.uint8)


class XmlArray:
    """One `DataArray` of a file, which is not read yet."""

    def __init__(self, file: XmlFile, tag: Element, name: str) -> None:
        self.name, self._file, self._tag = name, file, tag
        self.components = max(int(tag.get("NumberOfComponents") or 1), 1)
        self._type = tag.get("type", "").strip()
        form = tag.get("format", "appended" if "offset" in tag.attrib else "ascii").strip().lower()
        self._is_text, self._is_inline = form == "ascii", form == "binary"
        if self._type not in (*_NUMBERS, "String", "Bit"):
            raise self._error(f'has the type "{self._type}", which is not one of VTK\'s')

    @property
    def component_names(self) -> str | None:
        """Return the names of its components on a line each, if it names any."""
        named = {
            int(key.removeprefix("ComponentName")): " ".join(name.split())
            for key, name in self._tag.attrib.items()
            if key.startswith("ComponentName")
        }
        return "\n".join(named.get(n, "") for n in range(self.components)) if named else None

    def check_claim(self, count: int) -> None:
        """Raise `SampleError` if the file is too small for `count` tuples of this array."""
        size = _NUMBERS[self._type].itemsize if self._type in _NUMBERS else 1 / 8
        self._check_room(count * self.components, "values", size)

    def field(self, count: int) -> Any:
        """Return its values at `count` points or cells. Numbers come as a `LazyArray`."""
        self.check_claim(count)
        shape = self._shape(count)
        if self._type == "String":
            return np.array(self._strings(count), str).reshape(shape)
        if self._type == "Bit":
            return self._bits(count).reshape(shape)
        # Each component becomes an array of its own, and then needs no copy.
        by_column = self.components <= MAX_COMPONENTS
        return LazyArray(shape, _NUMBERS[self._type], partial(self.numbers, count, by_column))

    def free_values(self) -> Array:
        """Return its values as field data, where strings become one text."""
        stated = self._tag.get("NumberOfTuples")
        count = int(stated) if stated else None
        if self._type == "String":
            return as_characters("\n".join(self._strings(count)))
        if self._type == "Bit":
            return self._bits(count or 0)
        if count is None:
            with self._chunks(_NUMBERS[self._type]) as (_, dtype, chunks):
                count = sum(map(len, chunks)) // dtype.itemsize // self.components
        return self.numbers(count)

    def indices(self, count: int, limit: int) -> Array:
        """Return `count` integers, as int32 if that holds `limit`, the largest that makes sense."""
        return self._read(count, 1, index_dtype(limit), by_column=False).ravel()

    def numbers(self, count: int, by_column: bool = False) -> Array:
        """Return `count` tuples of numbers, in Fortran's order if `by_column`."""
        values = self._read(count, self.components, self._dtype(), by_column)
        return values if self.components > 1 else values.ravel()

    def _shape(self, count: int) -> tuple[int, ...]:
        return (count, self.components) if self.components > 1 else (count,)

    def _dtype(self) -> np.dtype[Any]:
        if self._type not in _NUMBERS:
            raise self._error(f"is of the type {self._type}, and should hold numbers")
        return _NUMBERS[self._type]

    def _read(self, count: int, width: int, dtype: np.dtype[Any], by_column: bool) -> Array:
        if not count:
            return np.empty((0, width), dtype)
        self._check_room(count * width, "values", self._dtype().itemsize)
        with self._chunks(self._dtype(), count * width) as (size, stored, chunks):
            if size is not None:
                self._check_count(size // stored.itemsize, count * width)
            values = np.empty((count, width), dtype, "F" if by_column else "C")
            done = 0
            for chunk in _in_multiples(chunks, width * stored.itemsize):
                flat = np.frombuffer(chunk, stored)
                if done + flat.size <= values.size and not flat.size % width:
                    rows = values[done // width : (done + flat.size) // width]
                    _copy(flat.reshape(rows.shape), rows)
                done += flat.size
            self._check_count(done, values.size)
        return values

    def _strings(self, count: int | None) -> list[str]:
        with self._chunks(_BYTE, text_dtype=np.dtype(np.int16)) as (_, dtype, chunks):
            data = np.frombuffer(b"".join(chunks), dtype).astype(_BYTE).tobytes()
            # Each ends with a NUL.
            strings = data.removesuffix(b"\0").split(b"\0") if data else []
            if count is not None:
                self._check_count(len(strings), count * self.components)
        return [string.decode(errors="replace") for string in strings]

    def _bits(self, count: int) -> Array:
        with self._chunks(_BYTE) as (_, _, chunks):
            bits, wanted = np.frombuffer(b"".join(chunks), _BYTE), count * self.components
            bits = bits if self._is_text else np.unpackbits(bits)[:wanted]
            self._check_count(bits.size, wanted)
        return bits.astype(bool)

    def _check_count(self, found: int, expected: int) -> None:
        if found != expected:
            raise DataError(f"has {found:,} values, and should have {expected:,}")

    @property
    def _compressor(self) -> str | None:
        return self._file.root.get("compressor")

    def _check_room(self, count: int, unit: str, size: float) -> None:
        """Raise `SampleError` if the file cannot hold `count` of what has `size` bytes unpacked."""
        least = TEXT_BYTES if self._is_text else size / best_ratio(self._compressor)
        what = f'{unit} of "{self.name}"'
        check_claimed_size(self._file.path, count, what, least, may_be_cut=False)

    @contextmanager
    def _chunks(
        self, dtype: np.dtype[Any], count: int = 0, text_dtype: np.dtype[Any] | None = None
    ) -> Iterator[tuple[int | None, np.dtype[Any], Iterator[bytes]]]:
        """Yield the data's size if that is stated, the dtype of its bytes, and those in chunks.

        `count` is the number of values that it should have, if that is known.
        """
        try:
            with self._file.path.open("rb") as file:
                if self._is_text:
                    dtype = dtype if text_dtype is None else text_dtype
                    text = FileRanges(file, self._file.texts[self._tag])
                    yield None, dtype, text_chunks(text, dtype)
                else:
                    size, chunks = self._binary_chunks(file, count * dtype.itemsize)
                    if not count:
                        self._check_room(size, "bytes", 1)
                    yield size, self._in_file_order(dtype), chunks
        except DataError as error:
            raise self._error(str(error)) from error

    def _binary_chunks(self, file: BinaryIO, expected: int) -> tuple[int, Iterator[bytes]]:
        root, appended = self._file.root, self._file.appended
        header = self._in_file_order(_NUMBERS[root.get("header_type", "UInt32")])
        if self._is_inline:
            inline = Base64(FileRanges(file, self._file.texts[self._tag]))
            return binary_chunks(inline, header, self._compressor, expected)
        offset = self._tag.get("offset", "").strip().removeprefix("+")
        if not offset.isdecimal() or appended is None:
            raise DataError("is neither ascii nor binary, and has no place in appended data")
        data = FileRanges(file, [appended[int(offset) :]])
        is_raw = next(root.iter("AppendedData")).get("encoding", "").strip() == "raw"
        return binary_chunks(data if is_raw else Base64(data), header, self._compressor, expected)

    def _in_file_order(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        is_big = self._file.root.get("byte_order", "").strip() == "BigEndian"
        return dtype.newbyteorder(">" if is_big else "<")

    def _error(self, problem: str) -> SampleError:
        return SampleError(f'the array "{self.name}" in {self._file.path.name} {problem}')


class _GhostLevels(XmlArray):
    """The marks of ghosts before version 2 of the format, where any level but 0 is a ghost."""

    def numbers(self, count: int, by_column: bool = False) -> Array:
        return (super().numbers(count) > 0).astype(_BYTE)


def arrays_in(file: XmlFile, holders: Iterable[Element], notes: list[str]) -> dict[str, XmlArray]:
    """Return, by name, the arrays directly inside tags such as `PointData`."""
    found: dict[str, XmlArray] = {}
    tags = (tag for holder in holders for tag in holder if tag.tag in ("DataArray", "Array"))
    for index, tag in enumerate(tags):
        name = given = tag.get("Name") or f"array_{index}"
        repeat = 1
        while name in found:
            repeat += 1
            name = f"{given}~{repeat}"
        if name != given:
            notes.append(
                NameNote(f'It has several arrays called "{given}". A later one is "{name}".')
            )
        if (name, tag.get("type")) == ("vtkGhostLevels", "UInt8") and file.version < (2,):
            found[GHOSTS] = _GhostLevels(file, tag, name)
        else:
            found[name] = XmlArray(file, tag, name)
    return found


def _in_multiples(chunks: Iterable[bytes], size: int) -> Iterator[memoryview]:
    """Cut chunks anew, so that each but the last is a multiple of `size` bytes."""
    rest = b""
    for chunk in chunks:
        data = memoryview(rest + chunk)
        whole = len(data) - len(data) % size
        rest = bytes(data[whole:])
        yield data[:whole]
    yield memoryview(rest)


def _copy(source: Array, target: Array) -> None:
    """Copy values, and raise `DataError` if the target's type of integer would change one."""
    with np.errstate(invalid="ignore"):
        target[:] = source
    if not np.can_cast(source.dtype, target.dtype) and (changed := source != target).any():
        raise DataError(f"has the value {source[changed][0]:,}, which is no index in this mesh")
