"""The memory that the items of a batch are read into."""

import math
import weakref
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from simshard.model.tree import Array
from simshard.store.stored_sample import StepArrays

# The allocator keeps smaller blocks at hand by itself.
_MIN_REUSED_BYTES = 1 << 17


class Buffers:
    """Gives arrays the memory of earlier ones that nothing refers to any more.

    Fresh memory costs a page fault for every 4 kB, which can take longer than the read itself.
    """

    def __init__(self) -> None:
        self._free = defaultdict[Hashable, deque[Array]](partial(deque, maxlen=2))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def empty(self, key: Hashable, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Return an array to fill. Two free buffers are kept for each `key`."""
        size, free = math.prod(shape) * dtype.itemsize, self._free[key]
        if size < _MIN_REUSED_BYTES:
            return np.empty(shape, dtype)
        try:
            raw = free.pop()
        except IndexError:
            raw = np.empty(size, np.uint8)
        raw = raw if raw.size == size else np.empty(size, np.uint8)
        # Every view of an array that is made from a memoryview keeps that array alive.
        array = np.frombuffer(raw.data, dtype)
        weakref.finalize(array, free.append, raw)
        return array.reshape(shape)


class BatchMemory:
    """The arrays of a padded batch, which its items are read straight into if they are alike."""

    def __init__(self, size: int, buffers: Buffers) -> None:
        self._size, self._buffers = size, buffers
        self._arrays: dict[str, Array] = {}

    def allocate(self, item: int, path: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Return an item's part of the batch's array, or a new array if it does not fit there."""
        if (whole := self._arrays.get(path)) is None:
            new = self._buffers.empty(path, (self._size, *shape), dtype)
            whole = self._arrays.setdefault(path, new)
        fits = (whole.shape[1:], whole.dtype) == (shape, dtype)
        return whole[item] if fits else np.empty(shape, dtype)

    def filled(self, path: str, items: Sequence[StepArrays]) -> tuple[Array, Array] | None:
        """Return a feature's array and its mask if every item has been read into it."""
        if (whole := self._arrays.get(path)) is None:
            return None
        owner = whole if whole.base is None else whole.base
        if not all(getattr(item, "base", None) is owner for item in items):
            return None
        mask = self._buffers.empty((path, "mask"), whole.shape, np.dtype(bool))
        mask.fill(True)
        return whole, mask
