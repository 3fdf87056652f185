"""Reads the headers and records of one Ansys result file with ansys-mapdl-reader.

Only the library's reader of records is used. Its `Result` needs a file that can be written to,
gives 0 for undefined values, and turns only some results to the global frame.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import SampleError, UsageError
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_not_truncated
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


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Report records that do not fit their headers as damage, and let refusals pass."""
    try:
        yield
    except (SampleError, UsageError):
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise SampleError(f"{path.name} is cut short or damaged: {error}") from error


class ResultFile:
    """One `.rst` or `.rth` file: a whole result, or a part of a distributed one."""

    def __init__(self, path: Path) -> None:
        self.path, self.library, size = path, _import_library(path), path.stat().st_size
        self._binary, rst = self.library.common.AnsysBinary(), self.library.rst
        self._binary.filename = str(path.absolute())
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
        """Return the values of a record, which lie between its length, its flags and its length.

        The library trusts all three, and takes a compression that it lacks for values.
        """
        words = self._words
        end = pointer + 2 + words[pointer] if 0 < pointer < len(words) else 0
        if not pointer + 2 < end < len(words) or words[end] != words[pointer]:
            raise ValueError(f"no record starts at byte {4 * pointer:,}")
        flags, body = words[pointer + 1] >> 24 & 255, words[pointer + 2 : end]
        dtype, compression = _TYPES[flags >> 6], flags & _COMPRESSION
        if not compression:  # the library gets the length wrong unless a value is one word
            return np.frombuffer(body, dtype)
        if not (0 < body[0] <= 64 * len(words) and _is_sparse(body, compression, dtype.itemsize)):
            raise SampleError(
                f"{self.path.name} is damaged, or is compressed in a way that ansys-mapdl-reader "
                "cannot read. Solve with the command /FCOMP,RST,0, which turns compression off"
            )
        return np.asarray(self._binary.read_record(pointer))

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


def _is_sparse(words: Sequence[int], compression: int, itemsize: int) -> bool:
    """Return whether a record is laid out exactly as one of the two kinds that the library reads.

    Both start with the number of values. One then has a bit for each value that is stored. The
    other has windows: a place and a value, or minus a place, a length, and so many values. A
    negative length repeats one value.
    """
    if compression == _BY_BITS:
        stored = (words[1] % 2**32).bit_count()
        return words[0] <= 32 and len(words) == 2 + -(-stored * itemsize // 4)
    at = 2
    for _ in range(words[1]):
        if at + 1 >= len(words) or itemsize < 4:
            return False
        place, length = words[at], words[at + 1] if words[at] <= 0 else 1
        if not length or abs(place) + abs(length) > words[0]:
            return False
        at += (1 if place > 0 else 2) + itemsize // 4 * max(length, 1)
    return compression == _BY_WINDOWS and at == len(words)
