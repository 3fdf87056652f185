"""The two ways to collate arrays that differ in size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.store.stored_sample import StepArrays


def padded(items: Sequence[StepArrays], steps: int, like: Array) -> tuple[Array, Array]:
    """Return the items as one array of shape (item, step, ...), and its mask.

    Each axis is padded with zeros to its largest size, and the mask is false at the padding. An
    array with fewer axes than the others gets them at its end.
    """
    shapes, dtype = _shapes_and_dtype(items, like)
    ndim = max(map(len, shapes))
    largest = map(max, zip(*(shape + (1,) * (ndim - len(shape)) for shape in shapes), strict=True))
    shape = (len(items), steps, *largest)
    values, mask = np.zeros(shape, dtype), np.zeros(shape, bool)
    for number, item in enumerate(items):
        for step, array in _parts(item):
            array = array.reshape(array.shape + (1,) * (ndim + 1 - array.ndim))
            index: Any = (number, step, *map(slice, array.shape[1:]))
            values[index], mask[index] = array, True
    return values, mask


def concatenated(
    items: Sequence[StepArrays], steps: int, like: Array, pads_rows: bool = False
) -> tuple[Array, Array]:
    """Return the items as one array of shape (step, nodes of all items, ...), and offsets.

    Item `i` is `offsets[i]:offsets[i + 1]` on the second axis. A step that has no value is NaN.
    With `pads_rows`, the rows of 2-D arrays are filled with zeros to the length of the longest.
    """
    shapes, dtype = _shapes_and_dtype(items, like)
    if pads_rows and shapes[1:] and all(len(shape) == 2 for shape in shapes):
        width = max(shape[1] for shape in shapes)
        return concatenated([[_widened(a, width) for a in item] for item in items], steps, like)
    if len({shape[1:] for shape in shapes}) > 1:
        raise SampleError('differs in size beyond its first axis. Use collate="pad"')
    if any(len(item) not in (0, steps) for item in items):
        raise SampleError('differs in its number of time steps. Use window, or collate="pad"')
    sizes = [{array.shape[1] for _, array in _parts(item)} for item in items]
    if any(len(own) > 1 for own in sizes):
        raise SampleError('changes its size in time. Use window=1, or collate="pad"')
    offsets = np.cumsum([0, *map(sum, sizes)])
    values = np.empty((steps, offsets[-1], *shapes[0][1:]), dtype)
    if any(array is None for item in items if isinstance(item, list) for array in item):
        values = np.full(values.shape, np.nan, np.promote_types(dtype, np.float16))
    for number, item in enumerate(items):
        for step, array in _parts(item):
            values[step, offsets[number] : offsets[number + 1]] = array
    return values, offsets


def _widened(array: Array | None, width: int) -> Array | None:
    return None if array is None else np.pad(array, [(0, 0), (0, width - array.shape[1])])


def _parts(item: StepArrays) -> list[tuple[slice, Array]]:
    """Return an item's values as arrays that have a step axis, each with the steps that it is."""
    if isinstance(item, np.ndarray):
        return [(slice(len(item)), item)]
    return [(slice(n, n + 1), array[None]) for n, array in enumerate(item) if array is not None]


def _shapes_and_dtype(
    items: Sequence[StepArrays], like: Array
) -> tuple[list[tuple[int, ...]], np.dtype[Any]]:
    """Return the shapes that the items' steps have, and a native dtype that holds them.

    `like` is an empty array that stands in if no item has the feature.
    """
    arrays = [array for item in items for _, array in _parts(item)] or [like[None]]
    dtype = np.result_type(*{array.dtype for array in arrays}).newbyteorder("=")
    return list({array.shape[1:] for array in arrays}), dtype
