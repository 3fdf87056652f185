"""Calls a user's transform or check on a sample, and says where in their code it failed."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from simshard.config.user_functions import UserFunction
from simshard.model.errors import (
    DISK_FULL,
    AmbiguousError,
    Reject,
    SampleError,
    UsageError,
    describe,
    is_transient,
    last_own_line,
)
from simshard.model.feature_names import FieldPaths
from simshard.model.lazy_array import LazyArray
from simshard.model.sample import Sample
from simshard.model.times import format_time
from simshard.model.tree import GLOBAL, Array, Node, child, children
from simshard.sources.code_files import files_beside
from simshard.sources.user_code import UserCode

F = TypeVar("F", bound=Callable[..., Any])

_NEEDS_ALL_STEPS = "simshard_all_steps"


def all_steps(function: F) -> F:
    """Mark a transform or check as one that gets all time steps at once, and so holds them all.

    Parameters
    ----------
    function : callable
        Without this decorator, it is called for each time step.

    Returns
    -------
    callable
        The same function. As a transform, it may return a sample with other times.

    Examples
    --------
    >>> @simshard.all_steps
    ... def last_step_with_mean(sample):
    ...     last = sample.times[-1]
    ...     sample["mean", last] = np.mean([sample["pressure", t] for t in sample.times], axis=0)
    ...     return simshard.Sample({last: sample.data[last]})
    >>> last_step_with_mean(simshard.read_run("run_0.npz"))["mean"]
    array([1.5, 2.5, 3.5])
    """
    setattr(function, _NEEDS_ALL_STEPS, True)
    return function


class CopyOnReadSample(Sample):
    """The sample that a user's function gets. It copies an array when that is first asked for.

    Steps share arrays, so `sample["CoordinateX"] *= 2` would otherwise double them again and again.
    """

    def __init__(self, sample: Sample) -> None:
        views: dict[int, Array] = {}
        super().__init__(
            {t: _read_only(tree, views) for t, tree in sample.data.items()}, sample.run
        )
        self.extras, self.keyed = sample.extras, sample.keyed
        # Each vector that was given out, by the id of its first component, which is a view of it.
        self._vectors: dict[int, tuple[Array, list[Array]]] = {}

    def _value_of(self, field: FieldPaths, nodes: list[Node]) -> Any:
        first = nodes[0]
        if not field.shape:
            if isinstance(first[1], np.ndarray) and not first[1].flags.writeable:
                first[1] = first[1].copy("K")
            return first[1]
        whole, views = self._vectors.get(id(first[1]), (None, []))
        if list(map(id, views)) != [id(node[1]) for node in nodes]:
            whole = super()._value_of(field, nodes)
            rows = whole.reshape(*np.shape(first[1]), len(nodes))
            for index, node in enumerate(nodes):
                node[1] = rows[..., index]
            self._vectors[id(first[1])] = whole, [node[1] for node in nodes]
        return whole


def _read_only(node: Node, views: dict[int, Array]) -> Node:
    """Return a copy of a tree, with each array loaded and as a view that cannot be written to."""
    name, value, below, label = node
    if type(value) is np.ndarray or isinstance(value, LazyArray):
        if id(value) not in views:
            views[id(value)] = np.asarray(value).view()
            views[id(value)].flags.writeable = False
        value = views[id(value)]
    return [name, value, [_read_only(inner, views) for inner in below], label]


def globals_of(tree: Node) -> dict[str, Array]:
    """Return the values in a step's `Global`. The first step's are the run's parameters."""
    base = child(tree, GLOBAL)
    return {name: value for name, value, *_ in (children(base, "DataArray_t") if base else ())}


class LoadedFunction:
    """A user's function, imported. `key` is the configuration's key that names it."""

    def __init__(self, function: UserFunction, key: str) -> None:
        self.name, self._function = function.function, function
        self._code = UserCode(function)
        self._call = self._code.load(key, "function")
        self.needs_all_steps = bool(getattr(self._call, _NEEDS_ALL_STEPS, False))

    def __call__(self, sample: CopyOnReadSample) -> Any:
        """Return what the function does, and word any error but a `Reject`."""
        times = sample.times
        try:
            with self._code.importable():
                return self._call(sample)
        except Reject as error:
            raise Reject(str(error) or f"{self.name} rejects it.") from None
        except (Exception, SystemExit) as error:
            is_machines = isinstance(error, MemoryError) or getattr(error, "errno", 0) in DISK_FULL
            if is_machines or is_transient(error):
                raise
            when = "" if self.needs_all_steps else f" at t={format_time(times[0])}"
            own = files_beside(self._function)
            where = last_own_line(error, lambda file: file in own)
            problem = f"{self.name} failed{when}: {_described(error)}{where}"
            # No other run would fare better with a package missing.
            kind = UsageError if isinstance(error, UsageError | ImportError) else SampleError
            raise kind(problem) from error


def _described(error: BaseException) -> str:
    if isinstance(error, AmbiguousError):  # The configuration's lines do not reach into a function.
        return error.question.rstrip(".")
    if isinstance(error, KeyError) and error.args and " " in str(error.args[0]):
        return str(error.args[0]).rstrip(".")  # a sentence, which KeyError would put in quotes
    return describe(error).rstrip(".")


def kind_of(returned: Any) -> str:
    """Name what a function returned, for a message."""
    is_short = returned is None or isinstance(returned, bool | np.bool_ | str)
    kind = "a dict" if isinstance(returned, Mapping) else f"a {type(returned).__name__}"
    return f"{returned!s:.60}" if is_short else kind
