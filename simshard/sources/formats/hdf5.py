"""Opens HDF5 files for all readers, and reads those that hold plain arrays."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from simshard.codec.flatten import STORABLE_KINDS
from simshard.model.errors import SampleError
from simshard.model.tree import Array, as_characters
from simshard.model.wording import listed
from simshard.sources.arrays import trees_from_arrays
from simshard.sources.formats.lazy_sample import LazySample, referred_file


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
    datasets: dict[tuple[str, ...], Any] = {}
    attributes: dict[tuple[str, ...], Any] = {}
    with open_hdf5(path) as file:
        for names, item in _objects(file, path):
            if is_dataset := isinstance(item, h5py.Dataset):
                datasets |= _members(names, values_of(item))
            for key, value in item.attrs.items():
                own = (*names[:-1], f"{names[-1]}_{key}") if is_dataset else (*names, key)
                attributes |= _members(own, value)
    leaves = Counter(names[-1] for names in datasets.keys() | attributes.keys())
    arrays: dict[str, Array] = {}
    constants: dict[str, Array] = {}
    skipped = []
    for source, target in ((datasets, arrays), (attributes, constants)):
        for names, value in source.items():
            name = names[-1] if leaves[names[-1]] == 1 else "_".join(names)
            while name in arrays or name in constants:
                name += "_"
            if (array := _storable(value)) is None:
                skipped.append("/".join(names))
            elif array.dtype.kind == "U":
                constants[name] = as_characters("\n".join(array.ravel()))
            else:
                target[name] = array if target is arrays else np.atleast_1d(array)
    if skipped:
        notes.append(f"Not carried, being neither numbers nor text: {listed(skipped)}.")
    if not arrays:
        raise SampleError(f"{path.name} holds no arrays")
    sample = LazySample.of(trees_from_arrays(arrays))
    sample.constants |= constants
    return sample


def _objects(file: h5py.File, path: Path) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each dataset and group with its path, and a group once however many links it has."""
    seen = set()
    waiting: list[tuple[tuple[str, ...], Any]] = [((), file)]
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


def _members(names: tuple[str, ...], value: Any) -> dict[tuple[str, ...], Any]:
    if not (isinstance(value, np.ndarray | np.void) and value.dtype.names):
        return {names: value}
    parts = (_members((*names, member), value[member]) for member in value.dtype.names)
    return {key: each for part in parts for key, each in part.items()}


def _storable(value: Any) -> Array | None:
    array = np.asarray(value)
    items = array.ravel().tolist() if array.dtype.kind in "OS" else None
    if items is not None and all(isinstance(item, str | bytes) for item in items):
        return np.array(
            [i.decode(errors="replace") if isinstance(i, bytes) else i for i in items], str
        )
    return array if array.dtype.kind in STORABLE_KINDS else None
