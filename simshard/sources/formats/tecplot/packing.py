"""Tells whether a zone that states no packing has its values point by point, or in blocks.

Tecplot's versions differ in their default, so the lines suggest one and the values must confirm it.
"""

import math
from collections.abc import Sequence

import numpy as np

from simshard.model.tree import Array

_HEAD_BYTES, _MAX_PAIRS = 100_000, 2000
# How many times as disordered the values must be in the other packing.
_MARGIN = 1.3


def line_widths(text: bytes, values: int) -> Array:
    """Count the numbers in each of a zone's first lines, as far as they hold its `values`."""
    lines = text[:_HEAD_BYTES].splitlines()[: -1 if text[_HEAD_BYTES:] else None]
    widths = np.array([width for line in lines if (width := len(line.split()))], int)
    return widths[np.cumsum(widths) <= values]


def starts_lines(widths: Array, length: int) -> bool:
    """Return whether each group of `length` values starts a line."""
    return bool(np.isin(np.arange(length, widths.sum() + 1, length), np.cumsum(widths)).all())


def neighbours(shape: Sequence[int], cells: Array | None) -> Array:
    """Return some pairs of neighbouring points, in these cells or else in a grid of `shape`."""
    if cells is not None:
        some = cells[:: len(cells) // _MAX_PAIRS + 1].clip(1, shape[0]) - 1
        return np.array([some.ravel(), np.roll(some, 1, axis=1).ravel()])
    count, pairs = math.prod(shape), []
    first = np.linspace(0, count - 1, min(count, _MAX_PAIRS)).astype(int)
    for axis, size in enumerate(shape):
        stride = math.prod(shape[:axis])
        inner = first[first // stride % size < size - 1]
        pairs.append([inner, inner + stride])
    return np.concatenate(pairs, axis=1)


def evident_packing(widths: Array, rows: Array, pairs: Array, axes: Sequence[int]) -> str | None:
    """Return "point" or "block" if the file leaves no doubt.

    `rows` are its values taken as points, and `axes` the columns that hold coordinates.
    """
    fits_points, fits_blocks = (starts_lines(widths, length) for length in rows.shape[::-1])
    # A writer breaks a line early only where a point or a variable ends.
    if fits_points != fits_blocks and len(set(widths[:-1])) > 1:
        return "point" if fits_points else "block"
    by_point = _disorder(rows.T, pairs, axes)
    by_block = _disorder(rows.reshape(rows.shape[::-1]), pairs, axes)
    if fits_points and widths.max(initial=0) > 1:
        return "point" if by_block > _MARGIN * by_point else None
    return "block" if by_point > _MARGIN * by_block else None


def _disorder(columns: Array, pairs: Array, axes: Sequence[int]) -> float:
    """Measure what the wrong packing does: values jump, and points coincide or leave their grid."""
    values = columns[:, pairs]
    ordered = np.sort(values, axis=None)
    # Ranks, since the variables' scales differ.
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    jumps = np.abs(ranks[:, 0] - ranks[:, 1]).sum()
    if not axes:
        return float(jumps)
    points = columns[:, np.unique(pairs)][list(axes)]
    distinct = sum(np.unique(column).size for column in points)
    return float(jumps * distinct / np.unique(points, axis=1).shape[1] ** 2)
