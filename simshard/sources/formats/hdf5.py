"""Opens HDF5 files for all readers, and reads those that hold plain arrays."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from simshard.model.errors import MissingFileError, SampleError
from simshard.model.lazy_array import LazyArray
from simshard.model.tree import Array
from simshard.sources.formats.damage import DEFLATE_RATIO, check_claimed_size, reporting_damage
from simshard.sources.formats.hdf5_references import check_references
from simshard.sources.formats.hdf5_storage import (
    MAX_FILLED_BYTES,
    Selection,
    file_of,
    is_stored,
    selection_of,
    states_fill_value,
    taken_from,
)
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.nested_arrays import ArrayFile, ArrayInFile, ArrayPath
from simshard.sources.formats.references import confined_to, referred_file

# The signature comes first, or after a user's block of 512 bytes times a power of two.
HDF5_MARK = rb"(.{512})*?\x89HDF\r\n\x1a\n"
_MIN_LAZY_VALUES = 4096
_MAX_VIRTUAL_DEPTH = 16
_MAX_EMPTY_LENGTH = 1 << 20
# How much of a dataset is read at once, and of all the datasets of a file.
_MIN_SLAB_BYTES, _MAX_SLAB_BYTES = 1 << 20, 128 << 20


class _UnwrittenError(SampleError):
    """Some of the values that were asked for were never written."""


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file for reading, and turn damage into a `SampleError`.

    Every HDF5 file goes through here before any library reads its values, since it is refused if it
    takes raw bytes from outside the folder of runs.
    """
    check_references(path, _open_unchecked)
    with _open_unchecked(path) as file:
        yield file


def record_links_of(path: Path) -> None:
    """Record what a file links to if it is HDF5, for a user's reader that opens it by itself."""
    with suppress(SampleError, OSError), confined_to([Path(path.absolute().anchor)]):
        if path.is_file() and h5py.is_hdf5(path):
            check_references(path, _open_unchecked)


@contextmanager
def _open_unchecked(path: Path) -> Iterator[h5py.File]:
    damage = reporting_damage(path.name, OSError, RuntimeError, problem="is not a whole HDF5 file")
    with damage, _opened(path) as file:
        yield file


def _opened(path: Path) -> h5py.File:
    """Open a file without locking, which many cluster file systems lack.

    If this process has the file open already, HDF5 insists on the locking that it has there.
    """
    for locking in (False, "best-effort"):
        try:
            return h5py.File(path, "r", locking=locking)
        except OSError as error:
            if not re.search("locking.* don't match", str(error)):
                raise
    return h5py.File(path, "r", locking=True)


def values_of(dataset: h5py.Dataset, where: Any = ()) -> Any:
    """Read from a dataset, after `check_written`."""
    check_written(dataset, where)
    return dataset[where]


def check_written(dataset: h5py.Dataset, where: Any = ()) -> None:
    """Raise `SampleError` if HDF5 would make up any of the values at the index `where`.

    A fill value that the writer has set is the file's own word for what it did not write.
    """
    if dataset.shape is None:
        return
    selection = selection_of(where, dataset.shape)
    if not _is_written(dataset, selection):
        part = ", ".join(
            ":" if len(own) == size else str(own[0]) if len(own) == 1 else f"{own[0]}:{own[-1] + 1}"
            for own, size in zip(selection, dataset.shape, strict=True)
        )
        at = f" at [{part}]" if part.strip(":, ") else ""
        raise _UnwrittenError(
            f'"{dataset.name}" in {file_of(dataset).name} has values that were never written{at}, '
            "as when a solver stops early. If they are meant to be zeros, create the dataset with "
            "a fill value of 0"
        )


def _is_written(dataset: h5py.Dataset, selection: Selection, depth: int = 0) -> bool:
    if not (wanted := math.prod(map(len, selection))):
        return True
    if not dataset.is_virtual:
        if not (is_stored(dataset, selection) or states_fill_value(dataset)):
            return False
        _check_claim(dataset, 0 if dataset.external else wanted)
        return True
    path, mapped = file_of(dataset), 0
    if depth > _MAX_VIRTUAL_DEPTH:
        raise SampleError(f'"{dataset.name}" in {path.name} is among its own sources')
    for source in dataset.virtual_sources():
        count, taken = taken_from(source, selection)
        if not count:
            continue
        mapped += count
        name = source.file_name.replace("%%", "%")
        home = path if name == "." else referred_file(name, path)
        if not home.is_file():
            raise MissingFileError(f"{path.name} refers to {name}, which is not there")
        with _open_unchecked(home) as file:
            if not isinstance(own := file.get(source.dset_name.replace("%%", "%")), h5py.Dataset):
                raise MissingFileError(
                    f'{path.name} refers to "{source.dset_name}" in {home.name}, which is not there'
                )
            if not _is_written(own, taken(own.shape), depth + 1):
                return False
    _check_claim(dataset, wanted - mapped)
    return mapped >= wanted or states_fill_value(dataset)


def _check_claim(dataset: h5py.Dataset, count: int) -> None:
    """Refuse more values than a dataset's file can hold, unless they are few enough to fill in."""
    if count * (size := dataset.dtype.itemsize) > MAX_FILLED_BYTES:
        what = f'values of "{dataset.name}"'
        check_claimed_size(file_of(dataset), count, what, size / DEFLATE_RATIO)


def checked_shape(dataset: h5py.Dataset) -> tuple[int, ...]:
    """Return a dataset's shape, unless an axis has more steps or samples than its file can hold."""
    shape: tuple[int, ...] = dataset.shape or ()
    longest = max(shape, default=0)
    if longest > _MAX_EMPTY_LENGTH and not (dataset.is_virtual or dataset.external):
        check_claimed_size(
            file_of(dataset), longest, f'rows of "{dataset.name}"', 1 / DEFLATE_RATIO
        )
    return shape


def read_hdf5(path: Path, notes: list[str]) -> LazySample:
    """Open a file's datasets as named arrays, with its attributes and texts as constants.

    A large dataset is read when it is wanted, and one step at a time. So is one that was not all
    written, since `fields` or `times` may leave that part out.
    """
    with open_hdf5(path) as file:
        found = arrays_below({(): file}, path)
        many = sum(math.prod(own.shape) >= _MIN_LAZY_VALUES for own in found.arrays.values())
        slab_bytes = _MAX_SLAB_BYTES // max(many, 1)
        values = {}
        for names, array in found.arrays.items():
            if math.prod(array.shape) < _MIN_LAZY_VALUES:
                with suppress(_UnwrittenError):
                    values[names] = array.read(())
                    continue
            if (dataset := _below(file, names)).dtype.kind in "biufc":
                values[names] = _LazyDataset(path, names, dataset, slab_bytes)
            else:
                values[names] = array.read(())
        return found.sample_of(values, notes)


def _below(file: h5py.File, names: ArrayPath) -> Any:
    return reduce(getitem, names, file)


class _LazyDataset(LazyArray):
    """A dataset that is read whole, or as `[step, ...]`, without its file staying open."""

    def __init__(
        self, path: Path, names: ArrayPath, dataset: h5py.Dataset, slab_bytes: int
    ) -> None:
        self._read = partial(_read_dataset, path, names)
        super().__init__(dataset.shape, dataset.dtype, partial(self._read, ()))
        # HDF5 decompresses a whole chunk for any step in it, so such steps are read together.
        step_bytes = self.nbytes // len(self)
        wanted = max(dataset.chunks[0] if dataset.chunks else 1, _MIN_SLAB_BYTES // step_bytes)
        self._depth = max(min(wanted, slab_bytes // step_bytes), 1)
        self._slab: tuple[int, Array] | None = None

    def __getitem__(self, index: Any) -> LazyArray:
        if isinstance(index, tuple) and type(index[0]) is int and index[1:] == (...,):
            return LazyArray(self.shape[1:], self.dtype, partial(self._step, index[0]))
        return super().__getitem__(index)

    def _step(self, step: int) -> Array:
        first = step - step % self._depth
        if self._slab is None or self._slab[0] != first:
            self._slab = None  # freed before the next is read
            try:
                self._slab = first, self._read(slice(first, first + self._depth))
            except _UnwrittenError:  # perhaps for another of its steps, which may not be wanted
                return self._read(step)
        return np.array(self._slab[1][step - first])


def _read_dataset(path: Path, names: ArrayPath, where: Any) -> Array:
    with open_hdf5(path) as file:
        return np.asarray(values_of(_below(file, names), where))


def arrays_below(roots: dict[ArrayPath, Any], path: Path) -> ArrayFile:
    """List the datasets and attributes in and below `roots`, which are groups or datasets."""
    found = ArrayFile(path.name, {}, {})
    for names, item in objects_below(roots, path):
        if is_dataset := isinstance(item, h5py.Dataset):
            found.arrays[names] = ArrayInFile(checked_shape(item), partial(_values_or_none, item))
        attributes = item.attrs  # which are slow to list, even if there are none
        for key, value in attributes.items() if attributes else ():
            own = (*names[:-1], f"{names[-1]}_{key}") if is_dataset else (*names, key)
            found.attributes[own] = value
    return found


def _values_or_none(dataset: h5py.Dataset, where: Any) -> Any:
    """Read from a dataset, unless it is a scalar without a value, which only holds attributes."""
    if dataset.shape == () and not _is_written(dataset, ()):
        return None
    return values_of(dataset, where)


def objects_below(roots: dict[ArrayPath, Any], path: Path) -> Iterator[tuple[ArrayPath, Any]]:
    """Yield each dataset and group with its path, and a group once however many links it has."""
    seen = set()
    waiting = list(reversed(roots.items()))
    while waiting:
        names, item = waiting.pop()
        if item is None:
            raise MissingFileError(
                f'{path.name}: "{names[-1]}" is a link to something that is not there'
            )
        if isinstance(item, h5py.Group):
            if item.id in seen:
                continue
            seen.add(item.id)
            waiting += [((*names, key), item.get(key)) for key in reversed(list(item))]
        yield names, item
