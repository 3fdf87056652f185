"""Collects what the checks need to know of a sample, besides its catalog row.

It runs in the workers, and so imports no pandas.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal, TypedDict

import numpy as np

from simshard.checks.mesh import MeshFault, mesh_faults
from simshard.codec.flatten import FlatSample
from simshard.model.schema import UNDEFINED
from simshard.model.times import format_time
from simshard.model.tree import GLOBAL, Node, child, walk
from simshard.model.wording import listed, printable
from simshard.store.catalog.rows import FeatureRow


class Summary(TypedDict):
    """The facts about one sample that the checks use, as they are stored in a part's notes."""

    notes: list[str]  # from its reader
    last_times: list[float]  # the last two of the run, whichever steps are kept
    mesh_faults: list[MeshFault]
    # By path, where the first such value is, in words. NaN that means "undefined" does not count.
    first_nan: dict[str, str]
    first_inf: dict[str, str]


def summarise(
    data: dict[float, Node],
    flat: FlatSample,
    rows: list[FeatureRow],
    notes: list[str],
    run_times: Iterable[float],
) -> Summary:
    """Check a sample's mesh, and locate the first NaN and infinity of each feature."""
    return Summary(
        notes=[*notes, *_repeated_frames(flat)],
        last_times=sorted(run_times)[-2:],
        mesh_faults=mesh_faults(data),
        first_nan=first_nans(data, flat, rows),
        first_inf={path: _first(flat, n, np.isinf) for path, n in _having("inf", flat, rows)},
    )


def first_nans(data: dict[float, Node], flat: FlatSample, rows: list[FeatureRow]) -> dict[str, str]:
    """Return, by path, where each feature first has a NaN that does not just mean "undefined"."""
    if not any(row["nan"] for row in rows):
        return {}
    undefined, having = _undefined_steps(data), _having("nan", flat, rows)
    places = {path: _first(flat, number, np.isnan, undefined[path]) for path, number in having}
    return {path: place for path, place in places.items() if place}


def _having(
    count: Literal["nan", "inf"], flat: FlatSample, rows: list[FeatureRow]
) -> list[tuple[str, int]]:
    """Return the path and the number of each feature that has such values."""
    numbers = [n for n, feature in enumerate(flat.outline.features) if feature.kind != "structure"]
    return [(row["path"], n) for n, row in zip(numbers, rows, strict=True) if row[count]]


def _repeated_frames(flat: FlatSample) -> list[str]:
    """Return a note if two steps have the same mesh and fields, as a stuck writer leaves them."""
    # A step's number or time differs even then, and constants are given only once.
    features = [
        feature
        for feature in (flat.outline.features if flat.times[1:] else ())
        if feature.kind != "structure" and len(feature.at) - feature.at.count(None) > 1
        if feature.names[0] != GLOBAL or any(math.prod(s.shape) > 1 for s in feature.specs)
    ]
    first: dict[tuple[int | None, ...], float] = {}
    repeats = []
    for step, time in enumerate(flat.times):
        if any(feature.kind == "field" and feature.at[step] is not None for feature in features):
            earlier = first.setdefault(tuple(feature.at[step] for feature in features), time)
            if earlier != time:
                repeats.append((time, earlier))
    texts = (" repeats ".join(f"t={format_time(t, pair)}" for t in pair) for pair in repeats)
    return [f"Steps repeat a frame, value for value: {listed(texts, 3)}."] if repeats else []


def _undefined_steps(data: dict[float, Node]) -> dict[str, set[float]]:
    """Return the times at which each array says that its NaN values are no fault."""
    times = defaultdict(set)
    for time, tree in data.items():
        for path, node in walk(tree):
            if child(node, UNDEFINED):
                times[printable(path)].add(time)
    return times


def _first(flat: FlatSample, feature: int, test: np.ufunc, skipped: Collection[float] = ()) -> str:
    """Return the time and index of the first value that passes `test`, in words, if any does."""
    arrays = (
        (time, flat.blocks[feature][index].array)
        for time, index in zip(flat.times, flat.outline.features[feature].at, strict=True)
        if index is not None and time not in skipped
    )
    hits = ((time, test(array)) for time, array in arrays if array.dtype.kind in "fc")
    for time, hit in hits:
        if hit.any():
            index = ", ".join(map(str, np.unravel_index(hit.argmax(), hit.shape or 1)))
            return f"t={format_time(time, flat.times)}, index {index}"
    return ""
