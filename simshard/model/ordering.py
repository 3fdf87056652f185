"""Sorts and groups names by the numbers in them, and finds a range among sorted times."""

import re

import numpy as np
from numpy.typing import ArrayLike

NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?")
# Time steps that were added up miss a round number by a rounding error, also in float32.
TIME_TOLERANCE = 1e-6


def unnumbered(name: str) -> str:
    """Return a pattern with `*` for each number in a name: `run_*` for `run_2`."""
    return NUMBER.sub("*", name)


def natural(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts `run_2` before `run_10`."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def steps_between(times: ArrayLike, start: float | None, end: float | None) -> range:
    """Return the steps of the sorted `times` from `start` to `end`, both included but for rounding.

    Times such as the seconds since 1970 are large, and yet close together. So a step may miss the
    range by at most a hundredth of the distance to its nearest neighbour, or of the range's length.
    """
    times = np.asarray(times, np.float64)
    start, end = -np.inf if start is None else start, np.inf if end is None else end
    gaps = np.full(len(times) + 1, end - start if end > start else np.inf)
    gaps[1:-1] = np.minimum(np.diff(times), gaps[0])
    slack = np.minimum(gaps[:-1], gaps[1:]) / 100
    early = times < start - np.minimum(TIME_TOLERANCE * abs(start), slack)
    late = times > end + np.minimum(TIME_TOLERANCE * abs(end), slack)
    return range(int(early.sum()), len(times) - int(late.sum()))
