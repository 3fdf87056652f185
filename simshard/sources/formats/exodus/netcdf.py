"""Reads netCDF variables, from the classic forms or from HDF5.

The netCDF library is not used, since it reads zeros from a classic file that was cut short, and
opens URLs.
"""

import math
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.damage import DEFLATE_RATIO, check_claimed_size, check_not_truncated
from simshard.sources.formats.hdf5 import open_hdf5, values_of
from simshard.sources.formats.hdf5_storage import is_stored, selection_of

_TYPES = dict(enumerate(["i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8"], 1))
# Bytes have none that a reader may assume, since all their values may be data.
_DEFAULT_FILLS = {
    **{"i2": -32767, "i4": -2147483647, "i8": -9223372036854775806},
    **{"u2": 65535, "u4": 4294967295, "u8": 18446744073709551614},
    **dict.fromkeys(["f4", "f8"], 9.969209968386869e36),
}


def default_fill(dtype: np.dtype[Any]) -> Any:
    """Return what netCDF puts in place of values of this type that were never written, if any."""
    fill = _DEFAULT_FILLS.get(f"{dtype.kind}{dtype.itemsize}")
    return None if fill is None else dtype.type(fill)


class UnwrittenError(SampleError):
    """A variable has values that were never written."""


class NetCdfVariable(NamedTuple):
    """The description of a netCDF variable, without its values."""

    shape: tuple[int, ...]
    texts: dict[str, str]  # its text attributes
    dtype: np.dtype[Any]
    # In a classic file.
    start: int = 0
    by_record: bool = False


class NetCdf:
    """A netCDF file's variables and text attributes. Values are read on demand."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.variables: dict[str, NetCdfVariable] = {}
        self.dimensions: dict[str, int] = {}
        self.texts: dict[str, str] = {}  # the file's own text attributes
        with path.open("rb") as file:
            self._classic = file.read(3) == b"CDF"
            if self._classic:
                self._record = self._read_header(_Header(file, path))
        if not self._classic:
            with open_hdf5(path) as file:
                self.texts = _texts(file)
                for name, item in file.items():
                    if isinstance(item, h5py.Dataset):
                        self.variables[name] = NetCdfVariable(item.shape, _texts(item), item.dtype)
                        if item.is_scale:
                            self.dimensions[name] = item.size

    def read(self, name: str, step: int | None = None) -> Array:
        """Read a whole variable, or one step along its first axis, or raise `UnwrittenError`."""
        if name not in self.variables:
            raise SampleError(f'{self.path.name} lacks the variable "{name}"')
        values = (self._read_classic if self._classic else self._read_hdf5)(name, step)
        if values is not None:
            fill = default_fill(values.dtype)
            if fill is None or not (values == fill).any():
                return values
        raise UnwrittenError(f'{self.path.name} is cut short: "{name}" was not written')

    def _read_hdf5(self, name: str, step: int | None) -> Array | None:
        where = () if step is None else step
        with open_hdf5(self.path) as file:
            dataset = file[name]
            if not dataset.size or is_stored(dataset, selection_of(where, dataset.shape)):
                return np.asarray(values_of(dataset, where), dataset.dtype.newbyteorder("="))
            if dataset.dtype.kind != "S":
                return None
            # Names may be left blank.
            check_claimed_size(self.path, dataset.size, f'letters of "{name}"', 1 / DEFLATE_RATIO)
            return np.asarray(dataset[where])

    def _read_classic(self, name: str, step: int | None) -> Array:
        variable = self.variables[name]
        native = variable.dtype.newbyteorder("=")
        if step is None and variable.by_record:
            steps = [self._read_classic(name, record) for record in range(variable.shape[0])]
            return np.array(steps, native).reshape(variable.shape)
        shape = variable.shape if step is None else variable.shape[1:]
        stride = self._record if variable.by_record else math.prod(shape) * native.itemsize
        start = variable.start + (step or 0) * stride
        values = np.fromfile(self.path, variable.dtype, math.prod(shape), offset=start)
        return values.astype(native, copy=False).reshape(shape)

    def read_if_present(self, name: str) -> Array:
        """Read a whole variable, or return an empty array if the file has none of that name."""
        return self.read(name) if name in self.variables else np.empty(0)

    def read_if_written(self, name: str, notes: list[str]) -> Array:
        """Read a variable that a writer may define and not fill, or return an empty array."""
        try:
            return self.read_if_present(name)
        except UnwrittenError:
            notes.append(f'Left out, since not all its values were written: "{name}".')
            return np.empty(0)

    def _read_header(self, header: "_Header") -> int:
        """Read a classic header, and return the size of one step of all record variables."""
        records = header.count()
        self.dimensions = {header.name(): header.count() for _ in header.entries()}
        sizes = list(self.dimensions.values())
        self.texts = header.attributes()
        for _ in header.entries():
            name = header.name()
            shape = [sizes[header.count()] for _ in range(header.count())]
            texts, dtype = header.attributes(), header.dtype()
            header.count()  # its size, which overflows in large files
            if by_record := shape[:1] == [0]:
                shape[0] = records
            self.variables[name] = NetCdfVariable(
                tuple(shape), texts, dtype, header.address(), by_record
            )

        def nbytes(variable: NetCdfVariable) -> int:
            return math.prod(variable.shape[variable.by_record :]) * variable.dtype.itemsize

        parts = [nbytes(variable) for variable in self.variables.values() if variable.by_record]
        record = parts[0] if len(parts) == 1 else sum(part + -part % 4 for part in parts)
        for own in self.variables.values():
            if records or not own.by_record:
                header.require(own.start + own.by_record * (records - 1) * record + nbytes(own))
        return record


class _Header:
    """A cursor that reads the items of a classic netCDF header in order."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._path, self._size = file, path, os.fstat(file.fileno()).st_size
        self._version = self._number(1)

    def require(self, end: int) -> None:
        """Raise `SampleError` if the file ends before `end`."""
        check_not_truncated(self._path, self._size, end)

    def _take(self, size: int) -> bytes:
        self.require(self._file.tell() + size)
        return self._file.read(size)

    def _padded(self, size: int) -> bytes:
        return self._take(size + -size % 4)[:size]

    def _number(self, size: int) -> int:
        return int.from_bytes(self._take(size), "big")

    def count(self) -> int:
        """Read a length or an index."""
        return self._number(8 if self._version == 5 else 4)

    def address(self) -> int:
        """Read an offset into the file."""
        return self._number(4 if self._version == 1 else 8)

    def entries(self) -> range:
        """Read the start of a list, and return a range over its entries."""
        self._number(4)  # what kind of list it is
        return range(self.count())

    def name(self) -> str:
        """Read a name."""
        return _text(self._padded(self.count()))

    def dtype(self) -> np.dtype[Any]:
        """Read a type code."""
        return np.dtype(">" + _TYPES[self._number(4)])

    def attributes(self) -> dict[str, str]:
        """Read a list of attributes, and return those that are text."""
        texts = {}
        for _ in self.entries():
            name, dtype = self.name(), self.dtype()
            data = self._padded(self.count() * dtype.itemsize)
            if dtype.kind == "S":
                texts[name] = _text(data)
        return texts


def _texts(item: Any) -> dict[str, str]:
    return {k: _text(v) for k, v in item.attrs.items() if isinstance(v, str | bytes)}


def _text(value: str | bytes) -> str:
    text = value if isinstance(value, str) else value.decode(errors="replace")
    return text.partition("\0")[0].strip()
