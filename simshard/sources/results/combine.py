"""Combines several results of one run, such as a volume and a surface."""

from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np

from simshard.model.errors import SampleError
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
    """Replace, in place, a time in single precision by another result's exact one."""
    times = np.array(sorted({time for result in results for time in result.steps}))
    with np.errstate(over="ignore"):
        singles = times.astype(np.float32).tolist()
    exact = {s: time for s, time in zip(singles, times.tolist(), strict=True) if s != time}
    # Times that one result tells apart are different.
    exact = {s: t for s, t in exact.items() if not any({s, t} <= r.steps.keys() for r in results)}
    for result in results:
        result.steps = {exact.get(time, time): step for time, step in result.steps.items()}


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
