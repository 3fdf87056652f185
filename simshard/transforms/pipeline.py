"""Runs the configured transforms on one run, a time step at a time wherever they allow it."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from simshard.codec.blocks import are_same
from simshard.codec.given import as_sample
from simshard.config.sources import ReadOptions, SourceConfig
from simshard.model.errors import SampleError
from simshard.model.lazy_array import with_arrays_loaded
from simshard.model.sample import Sample
from simshard.model.tree import GLOBAL, Array, Node, child, children
from simshard.sources.choosing import FieldSelector
from simshard.sources.formats.lazy_sample import at_time, with_missing_globals
from simshard.transforms.base import BuiltIn
from simshard.transforms.built_ins import built_in
from simshard.transforms.user_functions import GuardedSample, LoadedFunction, globals_of, kind_of


def load_transforms(config: SourceConfig) -> dict[int, LoadedFunction]:
    """Import the user's functions among the transforms, by their position."""
    entries = enumerate(config.transforms)
    return {n: LoadedFunction(each.function, "transforms") for n, each in entries if each.function}


class _UserTransform:
    """A user's function, for the steps of one run."""

    def __init__(self, function: LoadedFunction, run: str, extras: dict[str, Any]) -> None:
        self.function, self._run, self._extras = function, run, extras
        # What `Global` had at the first step, before the function and after it.
        self._first: tuple[dict[str, Array], dict[str, Array]] | None = None

    def __call__(self, tree: Node, time: float) -> Node:
        """Transform one step, which is lent the first step's parameters for the call."""
        own = globals_of(tree)
        before, after = self._first or ({}, {})
        data = self.whole({time: with_missing_globals(tree, time, before)})
        if list(data) not in ([time], [0]):
            raise SampleError(
                f"{self.function.name} returns other times than the one that it was given. To "
                "change them, decorate it with @simshard.all_steps"
            )
        ((returned_time, result),) = data.items()
        result = at_time(result, returned_time, time)
        self._first = self._first or (own, globals_of(result))
        lent = {name: after[name] for name in before.keys() - own.keys() if name in after}
        return _without_globals(result, lent, had_base=bool(child(tree, GLOBAL)))

    def whole(self, data: dict[float, Node]) -> dict[float, Node]:
        """Call the function on these steps, and return those of the sample that it gives."""
        given = GuardedSample(Sample(data, self._run, {}))
        returned = self.function(given)
        is_sample = isinstance(returned, Mapping) or isinstance(
            getattr(returned, "data", 0), Mapping
        )
        if not is_sample or (sample := as_sample(returned)).keyed or not sample.data:
            raise SampleError(
                f"{self.function.name} returns {kind_of(returned)}, and a transform must return a "
                "sample with at least one time step. End it with `return sample`"
            )
        self._extras.update(sample.extras)
        # A sample that was made anew, or that has lost its first step, keeps the parameters.
        first, start = min(sample.data), min(data)
        if returned is not given or first != start:
            parameters = globals_of(given.data.get(start, data[start]))
            sample.data[first] = with_missing_globals(sample.data[first], first, parameters)
        return sample.data


def _without_globals(tree: Node, values: dict[str, Array], had_base: bool) -> Node:
    """Return a step without those of `values` that it has unchanged."""
    if not (values and (base := child(tree, GLOBAL))):
        return tree

    def is_lent(node: Node) -> bool:
        return node[0] in values and are_same(np.asarray(node[1]), np.asarray(values[node[0]]))

    kept = [*base[:2], [node for node in base[2] if not is_lent(node)], base[3]]
    is_needed = had_base or children(kept, "DataArray_t") or len(children(tree, "CGNSBase_t")) == 1
    bases = [kept if node is base else node for node in tree[2] if is_needed or node is not base]
    return [*tree[:2], bases, tree[3]]


class Pipeline:
    """The transforms of one run. Those before the first that needs all steps are streamed."""

    def __init__(
        self, config: SourceConfig, functions: Mapping[int, LoadedFunction], run: str
    ) -> None:
        self.notes: list[str] = []
        self._extras: dict[str, Any] = {}
        self._transforms: list[tuple[str, BuiltIn | _UserTransform]] = [
            (entry.name, _UserTransform(functions[number], run, self._extras))
            if entry.function
            else (entry.name, built_in(entry, self.notes))
            for number, entry in enumerate(config.transforms)
        ]
        self._streamed = len(
            list(takewhile(lambda each: not _needs_all(each[1]), self._transforms))
        )
        # Last, so that the transforms have the full precision, and what they add is narrowed too.
        self._narrowing = FieldSelector(ReadOptions(float32=config.float32))

    def step(self, tree: Node, time: float) -> Node:
        """Apply the streamed transforms to the next step."""
        for name, transform in self._transforms[: self._streamed]:
            tree = _applied(name, transform, tree, time)
        return tree if self._transforms[self._streamed :] else self._narrowing.tree(tree)

    def finish(self, sample: Sample) -> Sample:
        """Apply the other transforms to the sample of all those steps."""
        data = sample.data
        for name, transform in (rest := self._transforms[self._streamed :]):
            if isinstance(transform, _UserTransform) and _needs_all(transform):
                data = transform.whole(data)
            else:
                data = {time: _applied(name, transform, tree, time) for time, tree in data.items()}
        if rest:
            data = {t: self._narrowing.tree(with_arrays_loaded(tree)) for t, tree in data.items()}
        extras = {**sample.extras, **self._extras} if self._extras else sample.extras
        return Sample(data, sample.run, extras)


def _needs_all(transform: BuiltIn | _UserTransform) -> bool:
    return isinstance(transform, _UserTransform) and transform.function.needs_all_steps


def _applied(name: str, transform: BuiltIn | _UserTransform, tree: Node, time: float) -> Node:
    if isinstance(transform, _UserTransform):
        return transform(tree, time)
    try:
        return transform(tree, time)
    except SampleError as error:
        raise SampleError(f"{name}: {error}") from error
