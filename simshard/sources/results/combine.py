"""Combines several results of one run, such as a volume and a surface."""

from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.times import matching_steps
from simshard.model.tree import Node, child, new_time_node
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import LazySample, Step


def combined(results: dict[str, LazySample], notes: list[str]) -> LazySample:
    """Merge results, given by label, into one sample. One without a time is in every step."""
    if len(results) == 1:
        return next(iter(results.values()))
    timed = {label: result for label, result in results.items() if result.timed}
    check_time_units(timed.values(), listed(timed, 4))
    _align(list(timed.values()))
    times = sorted({time for result in timed.values() for time in result.steps})
    if len(timed) > 1 and len(times) == sum(len(result.steps) for result in timed.values()):
        notes.append(
            f"Its results {listed(timed)} have no time in common, so no step has them all."
        )
    steps: dict[float, dict[str, Step]] = {time: {} for time in times or [0.0]}
    for label, result in results.items():
        steady = None if result.timed else partial(_steady, cache(partial(result.steps[0.0], 0.0)))
        for time in steps:
            if step := steady or result.steps.get(time):
                steps[time][label] = step
    whole = LazySample(
        {time: partial(_tree, own) for time, own in steps.items()}, timed=bool(times)
    )
    for label, result in results.items():
        whole.values_at = whole.values_at or result.values_at
        whole.is_numbered |= result.is_numbered
        for name, value in result.constants.items():
            same = np.array_equal(whole.constants.get(name, value), value)
            whole.constants[name if same else f"{label}_{name}"] = value
    return whole


def check_time_units(results: Iterable[LazySample], names: str) -> None:
    """Raise `SampleError` if results say that their times mean different things."""
    stated = (one.constants["time_units"] for one in results if "time_units" in one.constants)
    if len({units.tobytes() for units in stated}) > 1:
        raise SampleError(
            f"{names} count their times in different units, or from different dates. Save them "
            "with one unit of time, or make each a run with pattern"
        )


def _align(results: list[LazySample]) -> None:
    """Give, in place, one time to the steps of several results that differ only by rounding.

    It is that of the first result, among those in double precision if there are any.
    """
    known = np.empty(0)
    for result in sorted(results, key=_is_single_precision):
        times = sorted(result.steps)
        pairs = zip(times, matching_steps(known, times), strict=True)
        same = {time: known[n].item() for time, n in pairs if n is not None}
        result.steps = {same.get(time, time): step for time, step in result.steps.items()}
        known = np.union1d(known, list(result.steps))


def _is_single_precision(result: LazySample) -> bool:
    times = np.array(list(result.steps), np.float64)
    with np.errstate(over="ignore"):
        return bool((times.astype(np.float32) == times).all())


def _steady(read: Callable[[], Node], time: float) -> Node:
    return read()


def _tree(steps: dict[str, Step], time: float) -> Node:
    whole: Node = ["CGNSTree", None, [], "CGNSTree_t"]
    for label, step in steps.items():
        for name, value, below, kind in step(time)[2]:
            known = child(whole, name)
            if kind != "CGNSBase_t":
                whole[2] += [] if known else [[name, value, below, kind]]
                continue
            if known and not np.array_equal(known[1], value):
                name, known = f"{label}_{name}", None
            if not known:
                whole[2].append(known := [name, value, [new_time_node(time)], kind])
            for node in below:
                _add(known, node, label)
    return whole


def _add(base: Node, node: Node, label: str) -> None:
    """Add a node to a base, with the label in its name if a different node has that name."""
    name = label if (node[0], node[3]) == ("Zone", "Zone_t") else node[0]
    if known := child(base, name):
        if node[3] == "BaseIterativeData_t" or _equal(known, node):
            return
        name = f"{label}_{name}"
    base[2].append([name, *node[1:]])


def _equal(one: Node, other: Node) -> bool:
    same = np.array_equal(one[1], other[1]) and len(one[2]) == len(other[2])
    return same and all(map(_equal, one[2], other[2]))
