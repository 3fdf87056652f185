"""Checks that a zone which states no packing has its values point by point.

Tecplot's versions differ in their default, so the numbers themselves must show it.
"""

from collections.abc import Sequence

import numpy as np

from simshard.model.tree import Array

_HEAD_BYTES = 100_000
# Scrambled points make a mesh of any real size many times as rough.
_SMOOTHER, _FAR_ROUGHER = 0.75, 4


def has_line_for_each_point(text: bytes, points: int, variables: int) -> bool:
    """Return whether a zone's first lines each have a number for every variable."""
    lines = text[:_HEAD_BYTES].splitlines()[: -1 if text[_HEAD_BYTES:] else None]
    widths = [width for line in lines if (width := len(line.split()))]
    return not set(widths[:points]) - {variables}


def fits_blocks_better(
    rows: Array, judged: Sequence[int], shape: Sequence[int], cells: Array | None
) -> bool:
    """Return whether values that lie in rows of a point's length may be blocks all the same.

    They may if the variables `judged` then change less between neighbours or, in a mesh too small
    for that to tell, take fewer values. Neighbours are the points of `cells`, counted from 1, or
    else those of a grid of `shape`, slowest axis first.
    """

    def roughness(columns: Array) -> float:
        total = 0.0
        for column in columns:
            scaled = column / (np.ptp(column) or 1)
            if cells is None:
                steps = [np.diff(scaled.reshape(shape), axis=n) for n in range(len(shape))]
            else:
                corners = scaled.take(cells - 1, mode="clip")
                steps = [corners - np.roll(corners, 1, axis=1)]
            total += sum(np.square(step).sum() for step in steps)
        return total

    def irregularity(columns: Array) -> tuple[int, int]:
        coincident = len(rows) - np.unique(columns, axis=1).shape[1]
        return coincident, sum(np.unique(column).size for column in columns)

    by_block, by_point = (
        np.nan_to_num(columns[list(judged)], posinf=0, neginf=0)
        for columns in (rows.reshape(rows.shape[::-1]), rows.T)
    )
    as_blocks, as_points = roughness(by_block), roughness(by_point)
    if as_blocks > _FAR_ROUGHER * as_points > 0:
        return False
    block, point = irregularity(by_block), irregularity(by_point)
    return block < point or (block[0] == point[0] and as_blocks < _SMOOTHER * as_points)
