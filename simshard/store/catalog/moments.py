"""Counts, extremes, means and variances that can be merged."""

import math
from collections.abc import Sequence
from math import isfinite
from typing import NamedTuple

import numpy as np

from simshard.model.tree import Array

# Values per pass: small enough to stay in the cache, and to keep temporaries small.
_CHUNK = 1 << 15


class Moments(NamedTuple):
    """The statistics of some values. All but `nan` and `inf` describe the finite ones only."""

    finite: int = 0
    min: float = math.nan
    max: float = math.nan
    mean: float = math.nan
    variance: float = math.nan
    nan: int = 0
    inf: int = 0

    def statistics(self) -> dict[str, float | None]:
        """Return the min, max, mean and variance for JSON.

        Each is None where there is no finite value, or where float64 overflowed.
        """
        _, low, high, mean, variance, _, _ = self
        return {
            "min": low if isfinite(low) else None,
            "max": high if isfinite(high) else None,
            "mean": mean if isfinite(mean) else None,
            "variance": variance if isfinite(variance) else None,
        }


def moments_of(array: Array) -> Moments:
    """Compute an array's statistics.

    Complex numbers count by their magnitude; text and dates do not count.
    """
    kind, size = array.dtype.kind, array.size
    if kind not in "biufc":
        return Moments()
    if size == 1 and kind != "c" and isfinite(only := float(array.item())):
        return Moments(1, only, only, only, 0.0)
    values = array.ravel("K")
    if 0 < size <= _CHUNK:
        return _of_chunk(values)
    return merge([_of_chunk(values[i : i + _CHUNK]) for i in range(0, size, _CHUNK)])


@np.errstate(all="ignore")
def _of_chunk(values: Array) -> Moments:
    nan = inf = 0
    # On small arrays, these are several times quicker than min and max. They too find any NaN.
    low, high = values[values.argmin()], values[values.argmax()]
    if values.dtype.kind == "c" or not (isfinite(low) and isfinite(high)):
        kept = values[np.isfinite(values)]
        nan = int(np.isnan(values).sum())
        inf = values.size - kept.size - nan
        if not kept.size:
            return Moments(nan=nan, inf=inf)
        values = np.abs(kept) if kept.dtype.kind == "c" else kept
        low, high = values.min(), values.max()
    values = values.astype(np.float64, copy=False)
    mean = float(np.add.reduce(values)) / values.size
    spread = values - mean
    # einsum, unlike dot, starts no BLAS threads to compete with the other workers.
    variance = float(np.einsum("i,i", spread, spread)) / values.size
    return Moments(values.size, float(low), float(high), mean, variance, nan, inf)


def merge(parts: Sequence[Moments] | Array) -> Moments:
    """Merge statistics, given as a list or as a table with the fields of `Moments` as columns."""
    rows = np.array(parts, np.float64).reshape(-1, len(Moments._fields))
    nan, inf = (int(total) for total in rows[:, 5:].sum(axis=0))
    count, low, high, mean, variance = rows[rows[:, 0] > 0, :5].T
    if not count.size:
        return Moments(nan=nan, inf=inf)
    weight = count / count.sum()
    with np.errstate(all="ignore"):
        centre = float((weight * mean).sum())
        spread = float((weight * (variance + (mean - centre) ** 2)).sum())
    return Moments(int(count.sum()), float(low.min()), float(high.max()), centre, spread, nan, inf)
