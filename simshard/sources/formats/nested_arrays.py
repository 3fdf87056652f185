"""Reads arrays that lie in nested groups, as in HDF5, MATLAB and Zarr, as named arrays."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.blocks import STORABLE_KINDS
from simshard.model.errors import SampleError
from simshard.model.lazy_array import LazyArray
from simshard.model.tree import Array, as_characters
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import LazySample, NameNote

# The groups that hold an array, and its own name.
ArrayPath = tuple[str, ...]
# Empty for a whole array, or else full slices and then one integer.
Index = tuple[slice | int, ...]


class ArrayInFile(NamedTuple):
    """An array in a file, which is read whole or at one index of an axis."""

    shape: tuple[int, ...]
    read: Callable[[Index], Any]


class ArrayFile(NamedTuple):
    """A file's arrays, which are not read yet, and its attributes."""

    name: str
    arrays: dict[ArrayPath, ArrayInFile]
    attributes: dict[ArrayPath, Any]
    notes: tuple[str, ...] = ()  # for each sample that is read from it

    def short_names(self) -> dict[ArrayPath, str]:
        """Return what each array is called in a sample."""
        return _short_names(self.arrays.keys() | self.attributes.keys())

    def whole(self, notes: list[str]) -> LazySample:
        """Read the file as one sample."""
        return self.sample_of(
            {names: array.read(()) for names, array in self.arrays.items()}, notes
        )

    def sample_of(self, values: Mapping[ArrayPath, Any], notes: list[str]) -> LazySample:
        """Return a sample of `values` as named arrays, with attributes and texts as constants."""
        notes += self.notes
        datasets, attributes = _with_members_apart(values), _with_members_apart(self.attributes)
        short_names = _short_names(datasets.keys() | attributes.keys())
        arrays: dict[str, Array] = {}
        constants: dict[str, Array] = {}
        skipped = []
        for source, target in ((datasets, arrays), (attributes, constants)):
            for names, value in source.items():
                name = short_names[names]
                while name in arrays or name in constants:
                    name += "_"
                if (array := _storable(value)) is None:
                    skipped.append("/".join(names))
                elif target is constants or array.dtype.kind == "U":
                    constants[name] = _as_constant(array)
                else:
                    arrays[name] = array
        if skipped:
            notes.append(not_carried(skipped))
        if not arrays:
            raise SampleError(f"{self.name} holds no arrays")
        sample = LazySample.of_arrays(arrays)
        sample.constants |= constants
        return sample


def _short_names(paths: Collection[ArrayPath]) -> dict[ArrayPath, str]:
    """Return for each path its last name if no other has that, and otherwise all its names."""
    leaves = Counter(names[-1] for names in paths)
    return {names: names[-1] if leaves[names[-1]] == 1 else "_".join(names) for names in paths}


def not_carried(names: list[str]) -> NameNote:
    """Return the note for values of a type that cannot be stored."""
    return NameNote(f"Not carried, being neither numbers nor text: {listed(names)}.")


def constants_of(attributes: Mapping[Any, Any]) -> dict[str, Array]:
    """Return those of the attributes that are numbers or text, as values for `Global`."""
    arrays = {str(name): _storable(value) for name, value in attributes.items()}
    return {name: _as_constant(array) for name, array in arrays.items() if array is not None}


def texts_of(value: Any) -> list[str]:
    """Return an attribute that is one text or several as a list."""
    items = np.ravel(value).tolist()
    return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in items]


def _as_constant(array: Array) -> Array:
    is_text = array.dtype.kind == "U"
    return as_characters("\n".join(array.ravel())) if is_text else np.atleast_1d(array)


def _with_members_apart(values: Mapping[ArrayPath, Any]) -> dict[ArrayPath, Any]:
    """Return the values, with each member of a compound type as a value of its own."""
    found: dict[ArrayPath, Any] = {}
    for names, value in values.items():
        if isinstance(value, np.ndarray | np.void) and value.dtype.names:
            found |= _with_members_apart({(*names, key): value[key] for key in value.dtype.names})
        else:
            found[names] = value
    return found


def _storable(value: Any) -> Any:
    """Return a value as an array of numbers or text, or None if it is neither."""
    if isinstance(value, LazyArray):
        return value
    array = np.asarray(value)
    items = array.ravel().tolist() if array.dtype.kind in "OST" else None
    if items is not None and all(isinstance(item, str | bytes) for item in items):
        return np.array(texts_of(array), str)
    return array if array.dtype.kind in STORABLE_KINDS else None
