"""Reads files whose names differ only in a number as the steps of one result."""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array, Node
from simshard.model.wording import listed
from simshard.sources.combine import combined
from simshard.sources.formats.lazy_sample import LazySample, Step, by_time, with_missing_globals

NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?")
_END_OF_A_NAME = re.compile(r"(?<![a-z])(?!(?:t|time)\d)[a-z]+(?!0\.)\d+\.(?=\d)", re.I)


def without_run(name: str, run: str) -> str:
    """Remove the run's id from a file's name.

    An id that is only a number could be a step's, and stays.
    """
    whole_word = rf"(?<![^\W_]){re.escape(run)}(?![^\W_])[_.-]?"
    return name if NUMBER.fullmatch(run) else re.sub(whole_word, "", name).strip("_.-")


def _numbers(names: list[str]) -> list[list[float]]:
    """Return the numbers in each name that could be its time.

    The 12 of `naca0012.5` and `naca0012.10` belongs to the name, unlike the 1 of `t1.5`.
    """
    if len({tuple(_END_OF_A_NAME.findall(name)) for name in names}) == 1:
        names = [_END_OF_A_NAME.sub("_", name) for name in names]
    return [list(map(float, NUMBER.findall(name))) for name in names]


def read_series(
    files: list[Path],
    root: Path,
    run: str,
    read: Callable[[Path, list[str]], LazySample],
    notes: list[str],
) -> LazySample:
    """Read numbered files as time steps, or as parts if they all state the same time.

    The files' own times count if they have any. Otherwise the number in the name is the time.
    """
    names = {file: without_run(file.relative_to(root).as_posix(), run) for file in files}
    numbers = dict(zip(files, _numbers(list(names.values())), strict=True))
    files = sorted(files, key=numbers.__getitem__)
    results = [read(file, notes) for file in files]
    stated = [result.constants.get("time", np.empty(0)) for result in results]
    if (
        all(
            not r.timed and t.size == 1 and t.dtype.kind in "fiu"
            for r, t in zip(results, stated, strict=True)
        )
        and len({time.item() for time in stated}) > 1
    ):
        for result, time in zip(results, stated, strict=True):
            result.steps, result.timed = {float(time.item()): result.steps[0.0]}, True
    constants = _constants(results)
    times = [time for result in results for time in result.steps]
    steps = [step for result in results for step in result.steps.values()]
    # A file at t=0 may not say so.
    timed = sum(result.timed for result in results) >= len(results) - 1
    if len(steps) > len(files) or (timed and len(set(times)) > 1):
        return LazySample(by_time(times, steps, notes), constants=constants)
    # Some writers give every step the time 0.
    if all(result.timed for result in results) and times[0]:
        labels = (names[file].rsplit(".", 1)[0].replace("/", "_") for file in files)
        if len(parts := dict(zip(labels, results, strict=True))) == len(results):
            return combined(parts, notes)
    columns = zip(*(numbers[file] for file in files), strict=False)
    rising = [column for column in columns if all(a < b for a, b in pairwise(column))]
    if not rising:
        raise SampleError(
            f"{listed((file.name for file in files), 4)} are numbered, but not as time steps. "
            "List them in a .pvd file, or choose among them with files in simshard.yaml"
        )
    return LazySample(dict(zip(rising[-1], steps, strict=True)), constants=constants)


def _constants(results: list[LazySample]) -> dict[str, Array]:
    """Return the constants that all files share, and move the others to each file's step."""
    first = results[0].constants
    shared = {
        name: value
        for name, value in first.items()
        if all(np.array_equal(result.constants.get(name, ()), value) for result in results)
    }
    for result in results:
        own = {name: value for name, value in result.constants.items() if name not in shared}
        time = min(result.steps)
        result.steps[time] = partial(_with_values, result.steps[time], own)
    return shared


def _with_values(step: Step, values: dict[str, Array], time: float) -> Node:
    return with_missing_globals(step(time), time, values)
