"""Files whose names differ only in a number, as the steps of one result."""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array, Node
from simshard.model.wording import listed
from simshard.sources.formats.result import Result, Step, by_time, with_missing_globals

NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?")


def read_series(
    files: list[Path], root: Path, read: Callable[[Path, list[str]], Result], notes: list[str]
) -> Result:
    """The files' own times count if they have any. Otherwise the number in the name is the time."""
    numbers = {f: list(map(float, NUMBER.findall(f.relative_to(root).as_posix()))) for f in files}
    files = sorted(files, key=numbers.__getitem__)
    results = [read(file, notes) for file in files]
    stated = [result.constants.get("time", np.empty(0)) for result in results]
    if all(
        not r.timed and t.size == 1 and t.dtype.kind in "fiu"
        for r, t in zip(results, stated, strict=True)
    ):
        for result, time in zip(results, stated, strict=True):
            result.steps, result.timed = {float(time.item()): result.steps[0.0]}, True
    constants = _constants(results)
    times = [time for result in results for time in result.steps]
    steps = [step for result in results for step in result.steps.values()]
    # A file at t=0 may not say so.
    timed = sum(result.timed for result in results) >= len(results) - 1
    if len(steps) > len(files) or (timed and len(set(times)) > 1):
        return Result(by_time(times, steps, notes), constants=constants)
    columns = zip(*(numbers[file] for file in files), strict=False)
    rising = [column for column in columns if all(a < b for a, b in pairwise(column))]
    if not rising:
        raise SampleError(
            f"{listed((file.name for file in files), 4)} are numbered, but not as time steps. "
            "List them in a .pvd file, or choose among them with files in simshard.yaml"
        )
    return Result(dict(zip(rising[-1], steps, strict=True)), constants=constants)


def _constants(results: list[Result]) -> dict[str, Array]:
    """What differs between the files goes to each one's own step."""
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
