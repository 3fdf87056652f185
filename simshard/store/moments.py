"""Counts, extremes, means and variances that can be merged."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simshard.model.tree import Array

# Values per pass: small enough to stay in the cache, and to keep temporaries small.
_CHUNK = 1 << 15


class Moments(NamedTuple):
    """All but `nan` and `inf` describe the finite values only."""

    finite: int = 0
    min: float = math.nan
    max: float = math.nan
    mean: float = math.nan
    variance: float = math.nan
    nan: int = 0
    inf: int = 0

    def figures(self) -> dict[str, float | None]:
        """For JSON: None where there is no finite value, or where float64 overflowed."""
        named = {"min": self.min, "max": self.max, "mean": self.mean, "variance": self.variance}
        return {name: value if math.isfinite(value) else None for name, value in named.items()}


def moments_of(array: Array) -> Moments:
    """Complex numbers count by their magnitude; text and dates do not count."""
    if array.dtype.kind not in "biufc":
        return Moments()
    values = array.ravel(order="K")
    if values.size == 1 and array.dtype.kind != "c" and math.isfinite(only := float(values[0])):
        return Moments(1, only, only, only, 0.0)
    with np.errstate(all="ignore"):
        return merge([_of_chunk(values[i : i + _CHUNK]) for i in range(0, values.size, _CHUNK)])


def _of_chunk(values: Array) -> Moments:
    nan = inf = 0
    low, high = values.min(), values.max()
    if values.dtype.kind == "c" or not (math.isfinite(low) and math.isfinite(high)):
        kept = values[np.isfinite(values)]
        nan = int(np.isnan(values).sum())
        inf = values.size - kept.size - nan
        if not kept.size:
            return Moments(nan=nan, inf=inf)
        values = np.abs(kept) if kept.dtype.kind == "c" else kept
        low, high = values.min(), values.max()
    values = values.astype(np.float64, copy=False)
    mean = float(values.sum()) / values.size
    spread = values - mean
    # einsum, unlike dot, starts no BLAS threads to compete with the other workers.
    variance = float(np.einsum("i,i", spread, spread)) / values.size
    return Moments(values.size, float(low), float(high), mean, variance, nan, inf)


def merge(parts: Sequence[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    return merge_rows(np.array(parts, np.float64).reshape(-1, len(Moments._fields)))


def merge_rows(rows: Array) -> Moments:
    """Merge a table that has the fields of `Moments` as its columns."""
    nan, inf = (int(total) for total in rows[:, 5:].sum(axis=0))
    count, low, high, mean, variance = rows[rows[:, 0] > 0, :5].T
    if not count.size:
        return Moments(nan=nan, inf=inf)
    weight = count / count.sum()
    with np.errstate(all="ignore"):
        centre = float((weight * mean).sum())
        spread = float((weight * (variance + (mean - centre) ** 2)).sum())
    return Moments(int(count.sum()), float(low.min()), float(high.max()), centre, spread, nan, inf)
