"""Reads the headers and records of one Ansys result file.

ansys-mapdl-reader gives only the tables of the headers' names and of the elements. Its `Result`
aborts on a file that cannot be written to, and misplaces values where a set lacks some nodes. Its
reader of records never frees a compressed one.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import SampleError, UsageError
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_not_truncated, reporting_damage
from simshard.sources.formats.extras import import_extra

# In words of four bytes: where the first record keeps these, and where the second one starts.
_RELEASE, _BLOCK_SIZE, _END, RESULT_HEADER = 11, 27, 98, 103
# A record's flags: the upper two bits give its type, and the others its compression.
_TYPES = [np.dtype(code) for code in ("<f8", "<f4", "<i4", "<i2")]
_COMPRESSION, _BY_BITS, _BY_WINDOWS = 0x3F, 0x08, 0x10


def _import_library(path: Path) -> Any:
    """Import the library, which must not silence NumPy's warnings or change pyvista's theme."""
    theme = import_extra("pyvista.plotting", "ansys", path).global_theme
    saved = theme.cmap, theme.font.family, theme.title
    try:
        with np.errstate():
            library = import_extra("ansys.mapdl.reader", "ansys", path)
            import_extra("ansys.mapdl.reader.rst", "ansys", path)
    finally:
        theme.cmap, theme.font.family, theme.title = saved
    return library


def naming_damage(path: Path) -> AbstractContextManager[None]:
    """Report records that do not fit their headers as damage, and let refusals pass."""
    misfits = ValueError, LookupError, TypeError
    return reporting_damage(path.name, *misfits, unless=(SampleError, UsageError))


class ResultFile:
    """One `.rst` or `.rth` file: a whole result, or a part of a distributed one."""

    def __init__(self, path: Path) -> None:
        self.path, self.library, size = path, _import_library(path), path.stat().st_size
        rst = self.library.rst
        check_not_truncated(path, size, 4 * RESULT_HEADER)
        words = np.memmap(path, np.int32, "r", shape=size // 4)
        self._words = words.data
        # Ansys writes whole blocks.
        end, block = int(words[_END : _END + 2].view("<i8")[0]), max(int(words[_BLOCK_SIZE]), 1)
        check_not_truncated(path, size, 4 * block * -(-end // block))
        if text_in(words[_RELEASE : _RELEASE + 1]).rjust(4) < "14.5":
            raise SampleError(f"{path.name} is from before Ansys 14.5, and is not read")
        with naming_damage(path):
            if not words[end - 1 : end + 1].any():
                raise ValueError("its end was never written")
            self.header = self._header(RESULT_HEADER, [*rst.result_header_keys, "", "decompMth"])
            self.geometry = self._header(self.header["ptrGEO"], rst.geometry_header_keys)
            count, room = self.header["nsets"], self.header["resmax"]
            low, high = self.record(self.header["ptrDSI"])[: 2 * room].reshape(2, room)[:, :count]
            self.starts: list[int] = (low.astype("u4") + (high.astype("i8") << 32)).tolist()
            self.times: list[float] = self.record(self.header["ptrTIM"])[:count].tolist()
            self.solved_nodes = self.record(self.header["ptrNOD"])[: self.header["nnod"]]

    def set_header(self, index: int) -> dict[str, int]:
        """Return the header of a set of results. Its pointers count from `starts[index]`."""
        return self._header(self.starts[index], self.library.rst.solution_data_header_keys)

    def _header(self, pointer: int, keys: Sequence[str]) -> dict[str, int]:
        """Return a record's values by name. The library's parser fails on pointers past 8 GB."""
        header = dict(zip(keys, [*self.record(pointer).tolist(), *[0] * len(keys)], strict=False))
        for name in [key[:-1] for key in keys if key.startswith("ptr") and key.endswith("h")]:
            whole = header[f"{name}l"] % 2**32 + (header[f"{name}h"] << 32)
            header[name] = whole or header.get(name, 0)
        return header

    def record(self, pointer: int) -> Array:
        """Return the values of a record, which lie between its length, its flags and its length."""
        words = self._words
        end = pointer + 2 + words[pointer] if 0 < pointer < len(words) else 0
        if not pointer + 2 < end < len(words) or words[end] != words[pointer]:
            raise ValueError(f"no record starts at byte {4 * pointer:,}")
        flags, body = words[pointer + 1] >> 24 & 255, words[pointer + 2 : end]
        dtype, compression = _TYPES[flags >> 6], flags & _COMPRESSION
        if not compression:
            return np.frombuffer(body, dtype)
        unpack = {_BY_BITS: _unpacked_bits, _BY_WINDOWS: _unpacked_windows}.get(compression)
        values = unpack(body, dtype) if unpack and 0 < body[0] <= 64 * len(words) else None
        if values is None:
            raise SampleError(
                f"{self.path.name} is damaged, or is compressed in a way that simshard does not "
                "read. Solve with the command /FCOMP,RST,0, which turns compression off"
            )
        return values

    def records(self, pointer: int, count: int) -> Iterator[Array]:
        """Yield so many records that follow each other."""
        for _ in range(count):
            yield self.record(pointer)
            pointer += self._words[pointer] + 3

    def table(self, starts: Array | int, offsets: Array, width: int) -> tuple[Array, Array]:
        """Return records as rows that are cut or filled with 0, and each one's true length.

        An offset of 0 stands for no record, and a negative one for so many zeros.
        """
        table, lengths = np.zeros((len(offsets), width)), np.maximum(-offsets, 0)
        rows = np.flatnonzero(offsets > 0)
        for row, pointer in zip(rows.tolist(), (starts + offsets)[rows].tolist(), strict=True):
            if self._words[pointer]:
                values = self.record(pointer)
                table[row, : len(values)], lengths[row] = values[:width], len(values)
        return table, lengths


def longs_in(record: Array, count: int) -> Array:
    """Return a record's values as 64-bit integers."""
    return record[: 2 * count].astype("<i4").view("<i8").reshape(count)


def text_in(record: Array) -> str:
    """Return a record's values as text."""
    return record.astype(">i4").tobytes().decode("latin-1").strip(" \0")


def _unpacked_bits(words: memoryview, dtype: np.dtype[Any]) -> Array | None:
    """Return the values of a record that has their count, and a bit for each one that is not 0."""
    count, bits = words[0], words[1] % 2**32
    places = [place for place in range(32) if bits >> place & 1]
    if count > 32 or bits >> count or len(words) != 2 + -(-len(places) * dtype.itemsize // 4):
        return None
    values = np.zeros(count, dtype)
    values[places] = np.frombuffer(words[2:], dtype, len(places))
    return values


def _unpacked_windows(words: memoryview, dtype: np.dtype[Any]) -> Array | None:
    """Return the values of a record that has their count, a number of windows, and those.

    A window is a place and a value, or else minus a place, a length, and so many values. A negative
    length repeats one value.
    """
    values, at = np.zeros(words[0], dtype), 2
    for _ in range(words[1]):
        if at + 1 >= len(words) or dtype.itemsize < 4:
            return None
        place, length = abs(words[at]), words[at + 1] if words[at] <= 0 else 1
        start = at + (1 if words[at] > 0 else 2)
        at = start + dtype.itemsize // 4 * max(length, 1)
        if not length or place + abs(length) > len(values) or at > len(words):
            return None
        values[place : place + abs(length)] = np.frombuffer(words[start:at], dtype)
    return values if at == len(words) else None
