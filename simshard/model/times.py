"""Compares and prints times, by one rule.

Two times are the same if rounding can explain their difference, and it is also at most a hundredth
of a step. Rounding alone would not do: a millionth of the seconds since 1970 is half an hour. Nor
would the step alone, since `start: 1` has to leave out the first of the times 0, 500 and 1000.

Times that were stored in float32 may be off by more, as long as float32 tells their steps apart.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The rounding of a time in float32, or of one that was added up, as a part of the time.
_ROUNDING = 1e-6
# The rounding of a time that was written with six digits, as OpenFOAM does by default.
SIX_DIGITS = 1e-5
_PART_OF_A_STEP = 0.01
# What counts as the step where none is known, as in a result of one time.
_UNKNOWN_STEP = 1.0


def is_before(
    time: float, other: float, step: float = math.inf, rounding: float = _ROUNDING
) -> bool:
    """Return whether `time` is earlier than `other`, and not the same but for rounding."""
    return bool(other - time > _tolerance(other, step, rounding))


def ends_before(
    times: Sequence[float] | NDArray[np.float64], end: float, rounding: float = _ROUNDING
) -> bool:
    """Return whether the last of the sorted `times` falls short of `end`."""
    step = _step_sizes(times[-2:])[-1]
    return bool(end - times[-1] > _tolerance(end, step, rounding, _are_float32(times)))


def steps_between(times: ArrayLike, start: float | None, end: float | None) -> range:
    """Return the steps of the sorted `times` from `start` to `end`, both included."""
    times = np.asarray(times, np.float64)
    start, end = -np.inf if start is None else start, np.inf if end is None else end
    steps = np.minimum(_step_sizes(times), end - start if end > start else np.inf)
    early = start - times > _tolerance(start, steps, is_float32=_are_float32(times))
    late = times - end > _tolerance(end, steps, is_float32=_are_float32(times))
    return range(int(early.sum()), len(times) - int(late.sum()))


def matching_steps(
    times: ArrayLike, wanted: ArrayLike, rounding: float = _ROUNDING, among: Sequence[float] = ()
) -> list[int | None]:
    """Return, for each of the `wanted` times, its step among `times`, or None if it has none.

    Both are sorted, and the shorter of their steps counts. If `wanted` are only some of a sample's
    times, `among` are all of them.
    """
    times, wanted = np.asarray(times, np.float64), np.asarray(wanted, np.float64)
    if not times.size:
        return [None] * len(wanted)
    after = np.searchsorted(times, wanted).clip(max=len(times) - 1)
    before = (after - 1).clip(min=0)
    nearest = np.where(wanted - times[before] < times[after] - wanted, before, after)
    own = _step_sizes(among)[np.searchsorted(among, wanted)] if among else _step_sizes(wanted)
    steps = np.minimum(_step_sizes(times)[nearest], own)
    is_float32 = _are_float32(times) or _are_float32(among or wanted)
    sizes = np.minimum(abs(times[nearest]), abs(wanted))
    is_same = abs(times[nearest] - wanted) <= _tolerance(sizes, steps, rounding, is_float32)
    return [step if same else None for step, same in zip(nearest.tolist(), is_same, strict=True)]


def fit_float32(times: ArrayLike) -> bool:
    """Return whether each time is still the same in float32. NaN stands for no time."""
    times = np.unique(np.asarray(times, np.float64))
    times = times[np.isfinite(times)]
    with np.errstate(over="ignore"):
        errors = abs(times.astype(np.float32) - times)
    return bool((errors <= _tolerance(times, _step_sizes(times))).all())


def format_time(time: float, among: ArrayLike = ()) -> str:
    """Return a time with six digits, or with as many as tell it from the other times `among`."""
    distances = abs(np.asarray(among, np.float64) - time)
    step = min(distances[distances > 0].min(initial=np.inf), _UNKNOWN_STEP)
    whole_digits = len(f"{abs(time):.0f}")
    texts = (f"{time:.{digits}g}" for digits in range(max(whole_digits, 6), 17))
    error = _tolerance(time, step) / 2
    return next((text for text in texts if abs(float(text) - time) <= error), repr(float(time)))


def _tolerance(
    time: ArrayLike, step: ArrayLike, rounding: float = _ROUNDING, is_float32: bool = False
) -> NDArray[np.float64]:
    """Return by how much another time may differ from `time`, and be the same."""
    size, is_known = np.abs(time), np.isfinite(step)
    # Steps that add up to zero miss it by their own rounding.
    size = np.where(is_known & (size == 0), step, size)
    step = np.where(is_known, step, _UNKNOWN_STEP)
    tolerance = np.minimum(rounding * size, _PART_OF_A_STEP * step)
    if is_float32:
        with np.errstate(over="ignore", invalid="ignore"):
            spacing = np.spacing(size.astype(np.float32))
        tolerance = np.maximum(tolerance, np.where(spacing <= step, spacing / 2, 0))
    return np.asarray(tolerance)


def _are_float32(times: ArrayLike) -> bool:
    """Return whether there are several times, and float32 holds each exactly."""
    times = np.asarray(times, np.float64)
    with np.errstate(over="ignore"):
        return times.size > 1 and bool((times.astype(np.float32) == times).all())


def _step_sizes(times: ArrayLike) -> NDArray[np.float64]:
    """Return each time's distance to its nearest neighbour, which is infinite for a lone one."""
    padded = np.concatenate([[-np.inf], np.asarray(times, np.float64), [np.inf]])
    gaps = padded[1:] - padded[:-1]
    return np.asarray(np.minimum(gaps[:-1], gaps[1:]))
