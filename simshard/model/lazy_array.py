"""Defines `LazyArray`, with which a field that is not wanted is never read."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from simshard.model.tree import Array, Node


class LazyArray:
    """An array whose values are loaded when `np.asarray` first asks for them, and then kept."""

    fortran = False  # whether `chunks` gives the values with the first axis fastest

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, load: Callable[[], Array]) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        self._value: Array | Callable[[], Array] = load

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if callable(self._value):
            # Dropping the function frees the arrays that this one was made from.
            self._value = self._value()
        return np.array(self._value, dtype) if copy else np.asarray(self._value, dtype)

    def __getitem__(self, index: Any) -> "LazyArray":
        # An array of records without members takes no memory.
        shape = np.empty(self.shape, np.dtype([]))[index].shape
        return LazyArray(shape, self.dtype, lambda: np.asarray(self)[index])

    def chunks(self) -> Iterator[Array]:
        """Yield all the values, flat. A stored array gives a few at a time, and keeps none."""
        yield np.ravel(self, "F" if self.fortran else "C")


def chunks_of(array: Any) -> Iterator[Array]:
    """Yield the values of an array or a `LazyArray`, flat and in order."""
    return array.chunks() if isinstance(array, LazyArray) else iter([np.ravel(array)])


def take(array: Any, indices: tuple[Array, ...]) -> Array:
    """Return `array[indices]`, with an index array for each axis, without loading all of it."""
    if not isinstance(array, LazyArray):
        return np.asarray(array[indices])
    flat = np.ravel_multi_index(indices, array.shape, order="F" if array.fortran else "C")
    wanted, inverse = np.unique(flat, return_inverse=True)
    (values,) = take_in_order(array, [wanted])
    return values[inverse].reshape(np.shape(flat))


def take_in_order(array: Any, batches: Iterable[Array]) -> Iterator[Array]:
    """Yield the values at each batch of flat positions, in one pass. The positions must rise."""
    chunks, chunk, start = chunks_of(array), np.empty(0, array.dtype), 0
    for wanted in batches:
        found = np.zeros(len(wanted), array.dtype)
        while True:
            first, end = np.searchsorted(wanted, [start, start + len(chunk)])
            found[first:end] = chunk.take(wanted[first:end] - start, mode="clip")
            if end == len(wanted):
                break
            start, chunk = start + len(chunk), next(chunks)
        yield found
    for _ in chunks:  # A stored array is checked at its end.
        pass


def lazily(function: Callable[[Array], Array], value: Any, dtype: DTypeLike | None = None) -> Any:
    """Apply a function that keeps an array's shape: to a `LazyArray` later, and otherwise now."""
    if not isinstance(value, LazyArray):
        return function(value)
    dtype = value.dtype if dtype is None else dtype
    return LazyArray(value.shape, dtype, lambda: function(np.asarray(value)))


def concatenated(parts: Sequence[Any]) -> Any:
    """Put arrays end to end. The result is lazy if any of them is."""
    if not any(isinstance(part, LazyArray) for part in parts):
        return np.concatenate(parts)
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    dtype = np.result_type(*(part.dtype for part in parts))
    return LazyArray(shape, dtype, lambda: np.concatenate(parts))


def with_arrays_loaded(node: Node) -> Node:
    """Return a copy of a tree, with the values of each `LazyArray` in its place."""
    name, value, children, label = node
    loaded = np.asarray(value) if isinstance(value, LazyArray) else value
    return [name, loaded, list(map(with_arrays_loaded, children)), label]
