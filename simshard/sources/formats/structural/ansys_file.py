"""Reads the headers and records of one Ansys result file, and checks each before it is decoded.

A record is its length in words of four bytes, a word of flags, its values and its length again.
The library's compiled code trusts all of these, and takes a compression that it lacks for values.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simshard.model.errors import SampleError, UsageError
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_claimed_size, check_not_truncated
from simshard.sources.formats.extras import import_extra

Header = dict[str, int]

_PACKAGE = "ansys.mapdl.reader"
# Where the first record, which all of Ansys's files have, keeps these, and where it ends.
_RELEASE, _BLOCK_SIZE, _END, RESULT_HEADER = 11, 27, 98, 103
# A record's flags: the upper two bits give its type, and the others its compression.
_TYPES = [np.dtype(code) for code in ("<f8", "<f4", "<i4", "<i2")]
_COMPRESSION, _BY_BITS, _BY_WINDOWS = 0x3F, 0x08, 0x10


def library_module(name: str, path: Path) -> Any:
    """Return a module of the library, without running its package's `__init__`.

    That would take a second, silence NumPy's warnings, change pyvista's theme, and have
    matplotlib write to the home folder.
    """
    import_extra(_PACKAGE.rpartition(".")[0], "ansys", path)
    package = find_spec(_PACKAGE) or import_extra(_PACKAGE, "ansys", path).__spec__
    return _loaded(f"{_PACKAGE}.{name}", *package.submodule_search_locations or ())


@cache
def _loaded(name: str, *folders: str) -> Any:
    if name in sys.modules:
        return sys.modules[name]
    spec: Any = PathFinder.find_spec(name, folders)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(name, None)  # a compiled module enters itself
    return module


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Report records that do not fit their headers as damage, and let refusals pass."""
    try:
        yield
    except (SampleError, UsageError):
        raise
    except (ValueError, LookupError) as error:
        raise SampleError(f"{path.name} is cut short or damaged: {error}") from error


class ResultFile:
    """One `.rst` or `.rth` file: a whole result, or a part of a distributed one."""

    def __init__(self, path: Path) -> None:
        self.path, size = path, path.stat().st_size
        self.keys = library_module("_rst_keys", path)
        self._compiled = library_module("_binary_reader", path)
        check_not_truncated(path, size, 4 * RESULT_HEADER)
        self._words = words = np.asarray(np.memmap(path, "<i4", "r", shape=size // 4))
        # Ansys writes whole blocks.
        end, block = int(words[_END : _END + 2].view("<i8")[0]), max(int(words[_BLOCK_SIZE]), 1)
        check_not_truncated(path, size, 4 * block * -(-end // block))
        if not words[end - 1 : end + 1].any():
            raise ValueError("its end was never written")
        if words[_RELEASE].byteswap().tobytes() < b"14.5":
            raise SampleError(f"{path.name} is from before Ansys 14.5, and is not read")
        self.header = self._header(RESULT_HEADER, [*self.keys.result_header_keys, "", "decompMth"])
        self.geometry = self._header(self.header["ptrGEO"], self.keys.geometry_header_keys)
        count, room = self.header["nsets"], self.header["resmax"]
        low, high = self.record(self.header["ptrDSI"])[: 2 * room].reshape(2, room)[:, :count]
        self.starts: list[int] = (low.astype("u4") + (high.astype("i8") << 32)).tolist()
        self.times: list[float] = self.record(self.header["ptrTIM"])[:count].tolist()
        self.solved_nodes = self.record(self.header["ptrNOD"])[: self.header["nnod"]]

    def set_header(self, index: int) -> Header:
        """Return the header of a set of results. Its pointers count from `starts[index]`."""
        return self._header(self.starts[index], self.keys.solution_data_header_keys)

    def _header(self, pointer: int, keys: Sequence[str]) -> Header:
        """Return a record's values by name, with the two halves of each pointer joined."""
        header = dict(zip(keys, [*self.record(pointer).tolist(), *[0] * len(keys)], strict=False))
        for name in [key[:-1] for key in keys if key.startswith("ptr") and key.endswith("h")]:
            whole = header[f"{name}l"] % 2**32 + (header[f"{name}h"] << 32)
            header[name] = whole or header.get(name, 0)
        return header

    def nodes(self) -> tuple[Array, Array]:
        """Return the nodes' numbers, and a row for each with its position and its three angles."""
        start, count = self.geometry["ptrLOC"], self.geometry["nnod"]
        check_claimed_size(self.path, count, "nodes", 28)
        numbers, rows = np.zeros(count, np.int32), np.zeros((count, 6))
        if self.record(start).nbytes == 56:
            self._compiled.load_nodes(str(self.path), start, count, rows, numbers)
        if not (np.diff(numbers, prepend=0) > 0).all():
            raise ValueError("its nodes are not numbered in order")
        return numbers, rows

    def following(self, pointer: int) -> int:
        """Return where the record after this one starts."""
        return pointer + int(self._words[pointer]) + 3

    def are_empty(self, pointers: Array) -> Array:
        """Return which records have no values."""
        return np.asarray(self._words[pointers] == 0)

    def record(self, pointer: int) -> Array:
        """Return the values of the record that starts at a word."""
        (size,), (flags,) = self._sizes_and_flags(np.array([pointer]))
        values, counts = self._decoded(np.array([pointer]), size, flags)
        return values[0, : counts[0]]

    def longs(self, pointer: int, count: int) -> Array:
        """Return the values of a record of 64-bit integers."""
        return self.record(pointer)[: 2 * count].astype("<i4").view("<i8").reshape(count)

    def table(self, pointers: Array, width: int, dtype: type) -> tuple[Array, Array]:
        """Return many records as rows that are cut or filled with 0, and each one's true length.

        Each element has several records, and a call of the library for each would take too long.
        """
        table: Array = np.zeros((len(pointers), width), dtype)
        lengths = np.zeros(len(pointers), int)
        sizes, flags = self._sizes_and_flags(pointers)
        kinds = sizes << 8 | flags
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            values, lengths[rows] = self._decoded(pointers[rows], kind >> 8, kind & 255)
            table[rows, : values.shape[1]] = values[:, :width]
        return table, lengths

    def _sizes_and_flags(self, pointers: Array) -> tuple[Array, Array]:
        sizes = self._words.take(pointers, mode="clip").astype(np.int64)
        ends = pointers + sizes + 2
        are_inside = (pointers > 0) & (sizes > 0) & (ends < len(self._words))
        if not (are_whole := are_inside & (self._words.take(ends, mode="clip") == sizes)).all():
            raise ValueError(f"no record starts at byte {4 * pointers[~are_whole][0]:,}")
        return sizes, self._words[pointers + 1] >> 24 & 255

    def _decoded(self, pointers: Array, size: int, flags: int) -> tuple[Array, Array]:
        """Return records of one size and kind as rows, and the number of values in each."""
        dtype, compression = _TYPES[flags >> 6], flags & _COMPRESSION
        words = sliding_window_view(self._words, size)[pointers + 2]
        if not compression:
            return words.view(dtype), np.full(len(words), 4 * size // dtype.itemsize)
        counts = words[:, 0]
        if compression == _BY_BITS and counts.max() <= 32:
            bits = np.ascontiguousarray(words[:, 1:2]).view(np.uint8)
            are_stored = np.unpackbits(bits, axis=1, bitorder="little").view(bool)
            stored = are_stored.sum(axis=1)
            if (-(-stored * dtype.itemsize // 4) == size - 2).all():
                values = np.zeros(are_stored.shape, dtype)
                packed = np.ascontiguousarray(words[:, 2:]).view(dtype)
                values[are_stored] = packed[np.arange(packed.shape[1]) < stored[:, None]]
                return values, counts
        if compression == _BY_WINDOWS and all(_are_windows(row.data, dtype) for row in words):
            check_claimed_size(self.path, int(counts.max()), "values in a record", 1 / 16)
            values = np.zeros((len(words), counts.max()), dtype)
            for row, pointer, count in zip(values, pointers, counts, strict=True):
                row[:count] = self._compiled.c_read_record(str(self.path), pointer)
            return values, counts
        raise SampleError(
            f"{self.path.name} is damaged, or is compressed in a way that ansys-mapdl-reader "
            "cannot read. Solve with the command /FCOMP,RST,0, which turns compression off"
        )


def _are_windows(words: Sequence[int], dtype: np.dtype) -> bool:
    """Return whether a record is exactly filled by windows that all lie within its values.

    A window is a place and a value, or else minus its place, a length, and so many values. A
    negative length repeats one value.
    """
    at, value_words = 2, dtype.itemsize // 4
    for _ in range(words[1]):
        if at + 1 >= len(words) or not value_words:
            return False
        place, length = words[at], words[at + 1] if words[at] <= 0 else 1
        if not length or abs(place) + abs(length) > words[0]:
            return False
        at += (1 if place > 0 else 2) + value_words * max(length, 1)
    return at == len(words) and words[0] > 0
