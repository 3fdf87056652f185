"""Combines several results of one run, such as a volume and a surface."""

import math
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np

from simshard.model.errors import AmbiguousError, SampleError
from simshard.model.steps import StepKind
from simshard.model.times import format_time, matching_steps, steps_between
from simshard.model.tree import Node, child, new_time_node
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import LazySample, Step

# Times that were added up in double precision agree in this many digits.
_MAX_DIGITS = 11
_BY_NUMBER = "files with the same number are at the same time"


def combined(results: dict[str, LazySample], notes: list[str]) -> LazySample:
    """Merge results, given by label, into one sample. One without a time is in every step."""
    if len(results) == 1:
        return next(iter(results.values()))
    step_kind = _common_step_kind(results)
    _place_lone_steps(list(results.values()) if step_kind == "time" else [])
    timed = {label: result for label, result in results.items() if result.timed}
    _check_count_alike(timed)
    _place_counted_steps(timed)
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
        {time: partial(_tree, own) for time, own in steps.items()},
        timed=bool(times),
        step_kind=step_kind,
    )
    for label, result in results.items():
        whole.values_at = whole.values_at or result.values_at
        whole.is_numbered |= result.is_numbered
        if result.timed:
            whole.counted_by = whole.counted_by or result.counted_by
            whole.numbers |= result.numbers
        for name, value in result.constants.items():
            same = np.array_equal(whole.constants.get(name, value), value)
            whole.constants[name if same else f"{label}_{name}"] = value
    return whole


def _common_step_kind(results: dict[str, LazySample]) -> StepKind:
    """Return what the results' steps are, or raise `SampleError` if they are not all the same.

    Beside modes or load cases, a result of one time is made to lose it, and so is at every step.
    """
    kinds = {label: result.step_kind for label, result in results.items()}
    for label, result in results.items() if set(kinds.values()) != {"time"} else ():
        if result.step_kind == "time" and len(result.steps) == 1:
            result.steps, result.timed = {0.0: next(iter(result.steps.values()))}, False
            del kinds[label]
    # Steps of mixed kinds are only counted, so no two results' need correspond.
    kind, *others = kinds.values()
    if others and (kind == "step" or set(others) != {kind}):
        which = listed(f"{label} ({own.replace('_', ' ')})" for label, own in kinds.items())
        raise SampleError(
            f"its results have steps of different kinds: {which}. Choose one with files, or make "
            "each a run with pattern"
        )
    return kind


def check_time_units(results: Iterable[LazySample], names: str) -> None:
    """Raise `SampleError` if results say that their times mean different things."""
    stated = (one.constants["time_units"] for one in results if "time_units" in one.constants)
    if len({units.tobytes() for units in stated}) > 1:
        raise SampleError(
            f"{names} count their times in different units, or from different dates. Save them "
            "with one unit of time, or make each a run with pattern"
        )


def scalar_time(result: LazySample) -> float | None:
    """Return the single value `time` of a result that states no time otherwise."""
    time = result.constants.get("time", np.empty(0))
    is_usable = not result.timed and time.size == 1 and time.dtype.kind in "fiu"
    return float(time.item()) if is_usable else None


def _place_lone_steps(results: list[LazySample]) -> None:
    """Give a time, in place, to each result that has none and yet is one step among the others'.

    Its single value `time` says so, or the number in its name.
    """
    times = [time for result in results if result.timed for time in result.steps]
    for result in results if times else ():
        time, declared = scalar_time(result), result.counted_by
        if time is not None and steps_between([time], min(times), max(times)):
            result.counted_by = None
        elif declared and not result.timed:
            (time,) = result.numbers.values()
            if not declared.kind:
                raise AmbiguousError(
                    f"The only file {declared.files} states no time, but is named like a step, and "
                    "is to be joined with results that have steps.",
                    [
                        declared.choice("time", f"it belongs to the step {format_time(time)}"),
                        declared.choice("parts", "it is there at every step"),
                    ],
                )
            result.counted_by = declared if declared.kind == "time" else None
        else:
            continue
        result.steps, result.timed = {time: result.steps[0.0]}, True


def _check_count_alike(results: dict[str, LazySample]) -> None:
    """Raise `AmbiguousError` if a result may count only its own files, and be written less often.

    Its numbers then go up by one, and end before another's.
    """
    last = max((n for result in results.values() for n in result.numbers.values()), default=0)
    for result in results.values():
        declared, first, end = result.counted_by, min(result.steps), max(result.steps)
        if declared and not declared.kind and end < last and end - first < len(result.steps):
            raise AmbiguousError(
                f"The files {declared.files} state no times, and their numbers end at {end:.15g} "
                f"while another result's go on to {last:.15g}. If they were written less often, "
                "list each result with its times in a .pvd file, or read only one with files.",
                [declared.choice("time", _BY_NUMBER)],
            )


def _place_counted_steps(results: dict[str, LazySample]) -> None:
    """Give, in place, the times of other results to steps that are only counted, or raise.

    The step with the number 1 is not the one at t=1.
    """
    stated = {label: result for label, result in results.items() if not result.counted_by}
    for label, result in results.items() if stated else ():
        if not (declared := result.counted_by):
            continue
        by_number = ({n: time for time, n in other.numbers.items()} for other in stated.values())
        times = next((own for own in by_number if own.keys() >= result.steps.keys()), None)
        if times and (declared.kind or all(times[number] == number for number in result.steps)):
            result.steps = {times[number]: step for number, step in result.steps.items()}
        elif times or all(other.steps.keys() != result.steps.keys() for other in stated.values()):
            choices = [declared.choice("decimal", f"the numbers of {label} are times")]
            if times:
                choices.insert(0, declared.choice("time", _BY_NUMBER))
            raise AmbiguousError(
                f"The files {declared.files} have only numbers, and are to be joined with "
                f"{listed(stated, 4)}, whose steps have times. To give them other times, list them "
                "in a .pvd file.",
                choices,
            )
        result.counted_by = None


def _align(results: list[LazySample]) -> None:
    """Give, in place, one time to the steps of several results that differ only by rounding.

    It is that of the first result, among those in double precision if there are any.
    """
    known, known_digits = np.empty(0), _MAX_DIGITS
    for result in sorted(results, key=_is_single_precision):
        times = sorted(result.steps)
        digits = min(known_digits, _digits(times))
        pairs = zip(times, matching_steps(known, times), strict=True)
        same = {time: known[n].item() for time, n in pairs if n is not None}
        if not _is_single_precision(result):
            same = {time: to for time, to in same.items() if _is_rounded(time, to, digits)}
        result.steps = {same.get(time, time): step for time, step in result.steps.items()}
        known, known_digits = np.union1d(known, list(result.steps)), digits


def _digits(times: list[float]) -> int:
    """Return with how many digits the times may have been printed."""
    fitting = (n for n in range(6, _MAX_DIGITS) if all(float(f"{t:.{n}g}") == t for t in times))
    return next(fitting, _MAX_DIGITS)


def _is_rounded(time: float, other: float, digits: int) -> bool:
    """Return whether printing with `digits`, or adding up steps, explains a difference in time.

    Among seconds since 1970, a millionth of the time is half an hour, which neither explains.
    """
    size = max(abs(time), abs(other))
    if time == other or not (time and other):
        return True
    return abs(time - other) <= min(10.0 ** (math.floor(math.log10(size)) + 1 - digits), 0.5)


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
