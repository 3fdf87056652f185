"""Runs the configured transforms on one run, a time step at a time wherever they allow it."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, TypeGuard

import numpy as np

from simshard.codec.blocks import are_same
from simshard.config.sources import ReadOptions, SourceConfig
from simshard.config.transforms import Transform
from simshard.model.declared_axes import declaring
from simshard.model.errors import AmbiguousError, Choice, SampleError, UsageError
from simshard.model.feature_names import names_of
from simshard.model.sample import Sample
from simshard.model.tree import GLOBAL, Array, Node, child, children
from simshard.sources.choosing import FieldSelector
from simshard.sources.formats.lazy_sample import LazySample, at_time, with_missing_globals
from simshard.sources.formats.objects import meshes_in, sample_of
from simshard.transforms.base import BuiltIn
from simshard.transforms.built_ins import built_in
from simshard.transforms.user_functions import CopyOnReadSample, LoadedFunction, globals_of, kind_of

_StepTransform = Callable[[Node, float], Node]


def load_transforms(config: SourceConfig) -> dict[int, LoadedFunction]:
    """Import the user's functions among the transforms, by their position."""
    entries = enumerate(config.transforms)
    return {
        n: LoadedFunction(entry.function, "transforms") for n, entry in entries if entry.function
    }


class _UserTransform:
    """A user's function, for the steps of one run."""

    def __init__(
        self, function: LoadedFunction, run: str, extras: dict[str, Any], notes: list[str]
    ) -> None:
        self.function, self._run = function, run
        self._extras, self._notes = extras, notes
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
        given = CopyOnReadSample(Sample(data, self._run, {}))
        # The configuration's axes are those of the files' arrays, and not of the function's.
        with declaring({}):
            returned = self.function(given)
            sample = self._sample_of(returned, list(data))
        self._extras.update(sample.extras)
        for time in sample.data if meshes_in(returned) else ():
            lent = globals_of(given.data.get(min(data), data[min(data)]))
            own = globals_of(given.data[time]) if time in given.data else {}
            sample.data[time] = _without_echoes(sample.data[time], time, lent, own)
        # A sample that was made anew, or that has lost its first step, keeps the parameters.
        first, start = min(sample.data), min(data)
        if returned is not given or first != start:
            parameters = globals_of(given.data.get(start, data[start]))
            sample.data[first] = with_missing_globals(sample.data[first], first, parameters)
        return sample.data

    def _sample_of(self, returned: Any, times: list[float]) -> Sample:
        name = self.function.name
        if None in meshes_in(returned):
            if len(times) > 1:
                raise SampleError(
                    f"{name} is given {len(times):,} steps, and returns one mesh. Return a dict "
                    "that maps each time to a mesh, with the times that are to stay"
                )
            returned = {times[0]: returned}
        try:
            sample = None if returned is None else sample_of(returned, self._notes)
        except AmbiguousError as error:  # No line of the configuration would settle it.
            raise UsageError(f"{name}: {error.question}") from None
        except SampleError as error:
            raise SampleError(f"{name}: {error}") from error
        if sample is None or sample.keyed or not sample.data:
            raise SampleError(
                f"{name} returns {kind_of(returned)}, and a transform must return a sample with "
                "at least one time step. End it with `return sample`"
            )
        return sample


def _without_echoes(
    tree: Node, time: float, first: dict[str, Array], own: dict[str, Array]
) -> Node:
    """Return a mesh's step with the `own` values of its time, and no copy of those or the `first`.

    `to_pyvista` makes field data of both, which has other shapes and types, and vectors whole.
    """
    given = first | own
    for vector in names_of(given.keys()).owners.values():
        if len({np.shape(given[name]) for name in vector.arrays}) == 1:
            given[vector.path] = np.stack([given[name] for name in vector.arrays], axis=-1)
    echoes = {
        name: value
        for name, value in globals_of(tree).items()
        if name in given and _are_equal(np.ravel(value), np.ravel(given[name]))
    }
    return with_missing_globals(_without_globals(tree, echoes, had_base=False), time, own)


def _are_equal(one: Array, other: Array) -> bool:
    are_numbers = {one.dtype.kind, other.dtype.kind} <= set("biufc")
    return np.array_equal(one, other, equal_nan=True) if are_numbers else are_same(one, other)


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


class RunTransforms:
    """The transforms of one run. Those before the first that needs all steps are streamed."""

    def __init__(
        self, config: SourceConfig, functions: Mapping[int, LoadedFunction], run: str
    ) -> None:
        self.notes: list[str] = []
        self._extras: dict[str, Any] = {}
        self._streamed: list[_StepTransform] = []
        self._rest: list[_StepTransform] = []
        for number, entry in enumerate(config.transforms):
            if entry.function:
                self._add(_UserTransform(functions[number], run, self._extras, self.notes))
            else:
                self._add(partial(_named, config.transforms, number, built_in(entry, self.notes)))
        # Last, so that the transforms have the full precision, and what they add is narrowed too.
        if config.transforms and config.float32:
            narrowing = FieldSelector(ReadOptions(float32=True))
            self._add(lambda tree, _: narrowing.tree(tree))

    def _add(self, transform: _StepTransform) -> None:
        (self._rest if self._rest or _needs_all(transform) else self._streamed).append(transform)

    def stream(self, sample: LazySample) -> LazySample:
        """Return the sample whose steps go through the streamed transforms as they are read."""
        return reduce(LazySample.map, self._streamed, sample)

    def finish(self, sample: Sample) -> Sample:
        """Apply the other transforms to the sample of all those steps."""
        if not (self._streamed or self._rest):
            return sample
        data = sample.data
        for transform in self._rest:
            if _needs_all(transform):
                data = transform.whole(data)
            else:
                data = {time: transform(tree, time) for time, tree in data.items()}
        extras = {**sample.extras, **self._extras} if self._extras else sample.extras
        return Sample(data, sample.run, extras)


def _needs_all(transform: _StepTransform) -> TypeGuard[_UserTransform]:
    return isinstance(transform, _UserTransform) and transform.function.needs_all_steps


def _as_typed(entry: Transform) -> Any:
    """Return an entry as a configuration has it, with any folder that it names."""
    if entry.function and "folder" in entry.function.model_fields_set:
        return entry.function.model_dump(mode="json")
    return entry.as_data


def _named(
    entries: list[Transform], number: int, transform: BuiltIn, tree: Node, time: float
) -> Node:
    """Apply the built-in transform at `number`, with its name in any error."""
    name = entries[number].name
    try:
        return transform(tree, time)
    except AmbiguousError as error:
        # Its choices have only its own options, and a list is replaced as a whole.
        options, choices = getattr(entries[number], name).model_dump(exclude_defaults=True), []
        for meaning, settings in error.choices:
            typed = list(map(_as_typed, entries))
            typed[number] = {name: options | settings}
            choices.append(Choice(meaning, {"transforms": typed}))
        raise AmbiguousError(f"{name}: {error.question}", choices) from None
    except SampleError as error:
        raise SampleError(f"{name}: {error}") from error
