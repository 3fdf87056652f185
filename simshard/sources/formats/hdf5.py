"""Opens HDF5 files for all readers, and reads those that hold plain arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from simshard.model.errors import SampleError
from simshard.sources.formats.lazy_sample import LazySample, referred_file
from simshard.sources.formats.nested_arrays import ArrayFile, LazyArray, Names


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file for reading, and turn damage into a `SampleError`."""
    try:
        # Without locking, which many cluster file systems lack.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, RuntimeError) as error:
        if getattr(error, "errno", None):
            raise
        raise SampleError(f"{path.name} is not a whole HDF5 file: {error}") from error


def values_of(dataset: h5py.Dataset, where: Any = ()) -> Any:
    """Read from a dataset, after checking that the sources of a virtual one exist.

    HDF5 itself would fill in for a missing source, and say nothing.
    """
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        path = Path(dataset.file.filename)
        if source.file_name != "." and not referred_file(source.file_name, path).is_file():
            raise SampleError(f"{path.name} refers to {source.file_name}, which is not there")
    return dataset[where]


def read_hdf5(path: Path, notes: list[str]) -> LazySample:
    """Read a file's datasets as named arrays, and its attributes and texts as constants."""
    with open_hdf5(path) as file:
        return arrays_below({(): file}, path).whole(notes)


def arrays_below(roots: dict[Names, Any], path: Path) -> ArrayFile:
    """List the datasets and attributes in and below `roots`, which are groups or datasets."""
    found = ArrayFile(path.name, {}, {})
    for names, item in _objects(roots, path):
        if is_dataset := isinstance(item, h5py.Dataset):
            found.arrays[names] = LazyArray(item.shape or (), partial(values_of, item))
        for key, value in item.attrs.items():
            own = (*names[:-1], f"{names[-1]}_{key}") if is_dataset else (*names, key)
            found.attributes[own] = value
    return found


def _objects(roots: dict[Names, Any], path: Path) -> Iterator[tuple[Names, Any]]:
    """Yield each dataset and group with its path, and a group once however many links it has."""
    seen = set()
    waiting = list(reversed(roots.items()))
    while waiting:
        names, item = waiting.pop()
        if item is None:
            raise SampleError(
                f'{path.name}: "{names[-1]}" is a link to something that is not there'
            )
        if isinstance(item, h5py.Group):
            if item.id in seen:
                continue
            seen.add(item.id)
            waiting += [((*names, key), item.get(key)) for key in reversed(list(item))]
        yield names, item
