"""Finds out whether samples repeat because each process has a copy of one random generator.

A worker records the state of each generator that it has, and reports the first sample that moves
it. If two workers report the same state, they drew from copies. That does no harm if the
constructor seeds the generator itself, so one of the two samples is built again: it comes out the
same if it depends on its id alone.
"""

import gc
import os
import pickle
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.checksums import checksum
from simshard.model.errors import SampleError
from simshard.model.wording import listed
from simshard.store.catalog.rows import Row
from simshard.writing.findings import STORED, label_of

_CAUSE = "each process has its own copy of one random generator"
_REMEDY = (
    "Make the generator where the sample is built, from its id, as in "
    "np.random.default_rng([seed, id]), or use num_proc=1."
)

_watch: "_Watch | None" = None  # only in a worker


class Draw(NamedTuple):
    """The first sample in a process that has drawn from some generator."""

    state: str  # a checksum that is the same for copies of the generator
    process: int
    row: Row
    again: tuple[Any, int]  # its id or its generator's argument, and how many samples precede it


def find_generators() -> list[Any]:
    """Return the generators of numpy, `random` and torch that this process has."""
    objects = gc.get_objects()
    kinds: tuple[type, ...] = (np.random.BitGenerator, np.random.SeedSequence, random.Random)
    if torch := sys.modules.get("torch"):
        # The collector does not track its generators, but only what holds them.
        objects, kinds = objects + gc.get_referents(*objects), (*kinds, torch.Generator)
    types = {kind for kind in set(map(type, objects)) if issubclass(kind, kinds)}
    found = {id(item): item for item in objects if type(item) in types}
    return [item for item in found.values() if _state_of(item) is not None]


def _state_of(generator: Any) -> Any:
    """Return what changes when a generator is used, or None if it does not say."""
    try:
        if isinstance(generator, random.Random):
            return generator.getstate()
        if isinstance(generator, np.random.SeedSequence):
            return generator.pool.tobytes(), generator.n_children_spawned
        if isinstance(generator, np.random.BitGenerator):
            return pickle.dumps(generator.state)
        return generator.get_state().numpy().tobytes()
    except (NotImplementedError, RuntimeError):  # the system's entropy, or another device's
        return None


class _Watch:
    """The generators of a worker that no sample has drawn from yet."""

    def __init__(self, inherited: list[Any]) -> None:
        self._known = {id(item): item for item in [*inherited, *find_generators()]}
        self._unused = {key: _state_of(item) for key, item in self._known.items()}
        self._is_first = True

    def first_draws(self, row: Row) -> list[str]:
        used = [key for key, state in self._unused.items() if _state_of(self._known[key]) != state]
        states = [self._unused.pop(key) for key in used]
        if self._is_first:
            # The first call may have made one and kept it, or imported a module that has one. Its
            # earlier state is unknown, so only equal samples show that it is a copy.
            made = (item for item in find_generators() if id(item) not in self._known)
            states += [(_state_of(item), row["content"]) for item in made]
            self._is_first = False
        return [checksum(repr(state).encode()) for state in states]


def start_watching(inherited: list[Any], initializer: Callable[[], object] | None) -> None:
    """In a worker, call the user's initializer, and then record the generators' states.

    A forked worker cannot search the objects of its parent, and is given those as `inherited`.
    """
    global _watch
    if initializer:
        initializer()
    _watch = _Watch(inherited)


def draws_of(row: Row, argument: Any, skipped: int = 0) -> list[Draw]:
    """Return the first draws of the sample that was just built. Outside a worker there are none."""
    states = _watch.first_draws(row) if _watch else []
    return [Draw(state, os.getpid(), row, (argument, skipped)) for state in states]


class RandomCopies:
    """Judges the workers' first draws."""

    def __init__(self) -> None:
        self._first: dict[str, Draw | None] = {}  # by state, and None once it is judged
        self._alike: str | None = None  # two samples that differ, but have the same random numbers

    def add(self, draw: Draw, build_again: Callable[[Draw], list[Row]]) -> None:
        """Raise `SampleError` if a sample, or an array of it, repeats another because of a copy."""
        first = self._first.setdefault(draw.state, draw)
        if not first or first.process == draw.process:
            return
        self._first[draw.state] = None
        if not (others := [r for r in build_again(draw) if r["content"] != draw.row["content"]]):
            return
        pair = f"{label_of(first.row)} and {label_of(draw.row)}"
        if first.row["content"] == draw.row["content"]:
            raise _refusal(f"{pair} are equal")
        drawn = [f for f in draw.row["features"] if any(f not in row["features"] for row in others)]
        if same := [
            f'"{f["path"].rpartition("/")[2]}"' for f in drawn if f in first.row["features"]
        ]:
            raise _refusal(f"{pair} have the same {listed(same, 3)}")
        self._alike = self._alike or pair

    def warnings(self, equal: tuple[str, str] | None) -> list[str]:
        """Return a warning if samples have the same random numbers, or raise if any are `equal`."""
        if not self._alike:
            return []
        if equal:
            raise _refusal(f"{' and '.join(equal)} are equal")
        return [f"{STORED} {self._alike} drew the same random numbers: {_CAUSE}. {_REMEDY}"]


def _refusal(what: str) -> SampleError:
    return SampleError(f"The samples {what}, because {_CAUSE}. Nothing was stored. {_REMEDY}")
