"""Defines `LazySample`, which every reader and source returns, and the kinds of note."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from simshard.codec.blocks import Spool
from simshard.codec.given import as_sample
from simshard.model.errors import AmbiguousError, SampleError
from simshard.model.meshes.named_arrays import NamedArrays
from simshard.model.meshes.named_zone import TIME_KEYS
from simshard.model.sample import Keyed, Sample
from simshard.model.steps import StepKind
from simshard.model.times import format_time
from simshard.model.tree import (
    GLOBAL,
    Array,
    Node,
    child,
    children,
    data_array,
    new_base,
)
from simshard.model.wording import listed
from simshard.sources.formats.declared import DeclaredSeries, declared_series

T = TypeVar("T")
# Reads one step, and labels it with the time that it is given.
Step = Callable[[float], Node]
ValuesByTime = dict[float, dict[str, Array]]
# A date or a time of day. Text that has one would tell two equal results apart.
TIMESTAMP = re.compile(r"\b\d\d?:\d\d:\d\d|\b\d{4}-\d\d-\d\d|\b\d+/\d\d?/\d{2,4}\b")


class Advice(str):
    """A note that is about the settings and not about the data. It is shown, and not stored."""


class QuietNote(str):
    """A note that nearly every run has. It is stored and counts as a loss, but is no warning."""


class NameNote(str):
    """A note that quotes only names inside a file, such as "/fields/u", and so no local path."""


@dataclass
class LazySample:
    """A result whose time steps are functions that each return a tree.

    A step is read only when it is called, so one that is not wanted costs nothing. Choosing
    fields, joining parameters and transforming each give another such sample, and `load` reads it.
    """

    steps: dict[float, Step]
    timed: bool = True  # False for one step whose file does not say when it is
    # For `Global` at the first time that is kept.
    constants: dict[str, Array] = field(default_factory=dict)
    # Gives more values for `Global` by time, once it is known which times are kept.
    values_at: Callable[[list[float]], ValuesByTime] | None = None
    path: Path | None = None  # of its run, if the built-in readers parse that
    # What it has beside its trees, if it was a sample before.
    extras: Mapping[str, Any] = field(default_factory=dict)
    keyed: Keyed | None = None
    in_memory: bool = False  # whether its steps only hand out trees that exist already
    is_whole: bool = False  # whether its reader can prove that all that the solver wrote is there
    is_numbered: bool = False  # whether any of its times is only a number in a file's name
    numbers: dict[float, float] = field(default_factory=dict)  # in its files' names, by time
    # The files whose numbers stand in for its times, if those may only count the steps.
    counted_by: DeclaredSeries | None = None
    step_kind: StepKind = "time"
    # Gives each step as a sample of its own, by name, if the format allows that.
    step_samples: Callable[[], dict[str, "LazySample"]] | None = None

    def map(self, change: Callable[[Node, float], Node]) -> "LazySample":
        """Return the sample whose steps each go through `change` when they are read."""
        steps = {time: partial(_changed, step, change) for time, step in self.steps.items()}
        return replace(self, steps=dict(steps), in_memory=False)

    def map_first(self, change: Callable[[Node, float], Node]) -> "LazySample":
        """Return the sample whose first step goes through `change` when it is read."""
        time = min(self.steps)
        return replace(self, steps=self.steps | {time: partial(_changed, self.steps[time], change)})

    def load(self, spool: Spool, run: str | None = None) -> Sample:
        """Read the steps in order, each into `spool` before the next is read."""
        sample = Sample({}, run, self.extras)
        sample.keyed = self.keyed
        for time, step in sorted(self.steps.items()):
            spool.make_room()
            sample.data[time] = step(time) if self.in_memory else spool.add(step(time))
        return sample

    def first_tree(self) -> Node:
        """Read the first step."""
        time, step = next(iter(self.steps.items()))
        return step(time)

    @classmethod
    def of(cls, data: dict[float, Node]) -> "LazySample":
        """Wrap trees that are already in memory."""
        first, *later = (child(data[time], GLOBAL) for time in sorted(data))
        varying = {node[0] for base in later if base for node in base[2]}
        # A series takes the time of a file of one step from `time`.
        values = (
            [n for n in children(first, "DataArray_t") if later or n[0] == "time"] if first else []
        )
        return cls(
            {time: partial(at_time, tree, time) for time, tree in data.items()},
            timed=list(data) != [0],
            constants={node[0]: node[1] for node in values if node[0] not in varying},
        )

    @classmethod
    def of_sample(cls, given: Any) -> "LazySample":
        """Wrap a sample in memory, or anything else that a user's reader may return."""
        sample = as_sample(given)
        if not sample.data:
            raise SampleError("it has no time steps")
        lazy = cls.of(sample.data)
        return replace(lazy, extras=sample.extras, keyed=sample.keyed, in_memory=True)

    @classmethod
    def of_arrays(cls, named: Mapping[str, Any]) -> "LazySample":
        """Wrap named arrays, of which any `LazyArray` is read with the steps that need it."""
        arrays = NamedArrays(named)
        steps = {time: partial(arrays.tree, step) for step, time in enumerate(arrays.times)}
        constants = arrays.constants
        if len(steps) == 1:
            constants = {name: value for name, value in constants.items() if name == "time"}
        has_times = any(key in named and key not in arrays.constants for key in TIME_KEYS)
        return cls(dict(steps), timed=has_times or arrays.times != [0], constants=constants)


def _changed(step: Step, change: Callable[[Node, float], Node], time: float) -> Node:
    return change(step(time), time)


def at_time(tree: Node, own_time: float, time: float) -> Node:
    """Return the tree of `own_time`, labelled with `time`.

    A series may put a file's step at another time than the file does.
    """
    return tree if time == own_time else _with_time(tree, time, 3)


def _with_time(node: Node, time: float, depth: int) -> Node:
    name, value, nodes, label = node
    if name == "TimeValues" and not depth:
        return data_array(name, np.array([time], np.float64))
    below = [_with_time(inner, time, depth - 1) for inner in nodes] if depth else nodes
    return [name, value, below, label]


def with_missing_globals(tree: Node, time: float, values: dict[str, Array]) -> Node:
    """Return the tree with those of `values` in `Global` that it does not have yet."""
    own = child(tree, GLOBAL) or new_base(GLOBAL, 1, 1, time)
    there = {node[0] for node in children(own, "DataArray_t")}
    if not (added := [data_array(*item) for item in values.items() if item[0] not in there]):
        return tree
    others = [base for base in tree[2] if base is not own]
    name, value, nodes, label = own
    return [*tree[:2], [*others, [name, value, [*nodes, *added], label]], tree[3]]


def by_time(
    times: Iterable[float], steps: Sequence[T], notes: list[str], starts: Collection[int] = ()
) -> dict[float, T]:
    """Return the steps by time, in order. A step is dropped only if a restart wrote it again.

    A restart shows where the time goes back, and at `starts`, the steps that begin another file.
    Other steps that share a time raise `AmbiguousError`, unless all are at the default of 0.
    """
    times, declared = [float(time) for time in times], declared_series()
    if not np.isfinite(times).all():
        raise SampleError(f"its times are not all finite: {listed(times)}")
    if times[1:] and (declared.kind == "numbered" or not any(times)):
        if declared.kind != "numbered":
            notes.append("All its steps are at t=0, so they are numbered from 0 instead.")
        times = [float(number) for number in range(len(times))]
    colliding = {t for n, t in enumerate(times) if n and t == times[n - 1] and n not in starts}
    if colliding and declared.kind != "restart":
        when = listed(format_time(time, times) for time in sorted(colliding)[:9])
        where = "It has" if declared.files == "*" else f"In {declared.files}, there are"
        raise AmbiguousError(
            f"{where} several steps in a row at t={when}. The times may have been written with "
            "too few digits, or a restart may have repeated a step.",
            declared.for_repeated_times(),
        )
    last = {time: index for index, time in enumerate(times)}
    if repeated := sorted({time for index, time in enumerate(times) if last[time] != index}):
        when = listed(format_time(time, repeated) for time in repeated)
        notes.append(f"It has several steps at t={when}. Only the last of each is kept.")
    return {time: steps[last[time]] for time in sorted(last)}
