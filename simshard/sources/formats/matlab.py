"""Reads MATLAB's `.mat` files as named arrays, in the shapes that MATLAB shows."""

import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from simshard.model.errors import SampleError
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.hdf5 import open_hdf5, values_of
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.matlab_listing import variables_of
from simshard.sources.formats.nested_arrays import (
    ArrayFile,
    ArrayInFile,
    ArrayPath,
    Index,
    texts_of,
)

# Version 4 starts with its first matrix: five integers, in either byte order, and a name.
VERSION_4_MARK = (
    rb"(?:[\0-\x34]\0{3}.{8}[\0\x01]\0{3}.\0{3}|\0\0[\x03\x04].{9}\0{3}[\0\x01]\0{3}.)[ -~]+\0"
)
_NUMBERS = re.compile(r"double|single|logical|u?int\d+")
_OPAQUE = {"MATLAB_sparse", "MATLAB_object_decode"}
_NOT_AN_ARRAY = ArrayInFile((), lambda _: None)


def read_matlab(path: Path, notes: list[str]) -> LazySample:
    """Read a file's variables, with the fields of a struct as arrays of their own."""
    with open_matlab(path) as file:
        return file.whole(notes)


@contextmanager
def open_matlab(path: Path) -> Iterator[ArrayFile]:
    """List a file's variables. From version 7.3 on, the file is HDF5."""
    if h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            yield ArrayFile(path.name, dict(_in_hdf5(file, ())), {})
    else:
        with _reporting_damage(path):
            arrays = dict(_before_hdf5(path))
        yield ArrayFile(path.name, arrays, {})


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of a row, a column or a scalar without its axes of one."""
    return tuple(size for size in shape if size != 1) if len(shape) == 2 else shape


def _before_hdf5(path: Path) -> Iterator[tuple[ArrayPath, ArrayInFile]]:
    seen = set()
    for name, shape, kind, alone in variables_of(path):
        if name in seen:
            raise SampleError(f'{path.name} has several variables called "{name}"')
        seen.add(name)
        if kind == "numbers":
            load = cache(partial(_load, path, name))
            yield (name,), ArrayInFile(_squeezed(shape), partial(_indexed, load))
        elif kind == "other":
            yield (name,), _NOT_AN_ARRAY
        else:
            values = _load(path, name, alone)
            yield from ((n, ArrayInFile(np.shape(v), np.asarray(v).__getitem__)) for n, v in values)


def _indexed(load: Any, index: Index) -> Any:
    ((_, values),) = load()
    return values[index]


def _load(path: Path, name: str, alone: bytes = b"") -> list[tuple[ArrayPath, Any]]:
    """Read one variable, as a list of its arrays. `alone` takes the file's place."""
    import scipy.io  # late, since it takes a quarter of a second

    def load(typed: bool) -> list[tuple[ArrayPath, Any]]:
        with _reporting_damage(path), warnings.catch_warnings():
            warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
            source = BytesIO(alone) if alone else path
            value = scipy.io.loadmat(source, variable_names=name, mat_dtype=typed)[name]
            return list(_leaves((name,), value))

    # MATLAB saves whole numbers as small integers. SciPy restores their type only if it is asked
    # to, and then drops imaginary parts.
    saved = load(typed=False)
    if not any(np.asarray(value).dtype.kind in "iu" for _, value in saved):
        return saved
    pairs = zip(saved, load(typed=True), strict=True)
    return [own if np.iscomplexobj(own[1]) else typed for own, typed in pairs]


def _leaves(names: ArrayPath, value: Any) -> Iterator[tuple[ArrayPath, Any]]:
    if type(value) is not np.ndarray:
        yield names, None
    elif value.dtype.names and value.size == 1:
        for key in value.dtype.names:
            yield from _leaves((*names, key), value[key].item())
    else:
        yield names, None if value.dtype.hasobject else value.reshape(_squeezed(value.shape))


def _reporting_damage(path: Path) -> AbstractContextManager[None]:
    """Turn the errors for a damaged file into a `SampleError`, unless they are one already."""
    # SciPy raises errors of many types.
    return reporting_damage(path.name, Exception, unless=(SampleError, MemoryError))


def _in_hdf5(group: h5py.Group, above: ArrayPath) -> Iterator[tuple[ArrayPath, ArrayInFile]]:
    for name, item in group.items():
        if name.startswith("#"):
            continue  # MATLAB's own store for cells and objects
        names, (kind,) = (*above, name), texts_of(item.attrs.get("MATLAB_class", "double"))
        if isinstance(item, h5py.Group) and not _OPAQUE & set(item.attrs):
            yield from _in_hdf5(item, names)
        elif isinstance(item, h5py.Group) or "MATLAB_empty" in item.attrs:
            yield names, _NOT_AN_ARRAY
        elif kind == "char":
            rows = [row.astype("<u2").tobytes().decode("utf-16-le") for row in values_of(item).T]
            yield names, ArrayInFile((), np.array("\n".join(rows)).__getitem__)
        elif _NUMBERS.fullmatch(kind):
            yield names, ArrayInFile(_squeezed(item.shape[::-1]), partial(_transposed, item, kind))
        else:
            yield names, _NOT_AN_ARRAY


def _transposed(dataset: h5py.Dataset, kind: str, index: Index) -> Any:
    """Read from a dataset, whose axes are MATLAB's in reverse."""
    shape = _squeezed(dataset.shape[::-1])
    if len(shape) < 2:
        values = values_of(dataset).reshape(shape)[index]
    else:
        values = values_of(dataset, (..., *reversed(index))).T
    if values.dtype.names == ("real", "imag"):
        return values["real"] + 1j * values["imag"]
    return values.astype(bool) if kind == "logical" else values
