"""Converting a sample to PLAID's flat dict.

That form has each path's steps in one array, and beside it `<path>_times`, with (time, start, end)
for each step. It cannot hold everything. What would be lost or wrong is an error, and what only
changes the shape of the tree is a warning.
"""

import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.times import format_time
from simshard.model.tree import Array, Node, is_bookkeeping, new_time_node, walk

FlatDict = dict[str, Array | None]

_ADVICE = "simshard.init_from_disk reads it exactly."
_ARRAYS = ("DataArray_t", "IndexArray_t")


def to_flat(data: Mapping[float, Node], node_types: Mapping[str, str]) -> FlatDict:
    """Return a sample's trees as a flat dict.

    `node_types` has the one type that PLAID will give to each path.
    """
    steps: dict[str, dict[float, Any]] = {}
    for time, tree in data.items():
        nodes = list(walk(tree))
        uses = Counter(path for path, _ in nodes)
        for path, (name, value, _, label) in nodes:
            if "/" in name or uses[path] > 1:
                raise _refusal(path, "its path is ambiguous")
            if is_bookkeeping(path):
                _check_clock(path, value, time)
                continue
            if name.endswith("_times"):
                raise _refusal(path, 'it takes every name that ends in "_times" for time steps')
            if label != node_types.get(path, label):
                _warn(path, f"its type {label} becomes {node_types[path]}")
            steps.setdefault(path, {})[time] = None if value is None else np.asarray(value)

    flat: FlatDict = {}
    covered: set[float] = set()
    for path, values in steps.items():
        arrays = _representable(path, values)
        covered.update(arrays)
        if arrays:
            flat[path], flat[f"{path}_times"] = _joined(path, arrays)
        elif node_types.get(path) not in _ARRAYS:
            flat[path] = flat[f"{path}_times"] = None
    _check_tree(flat, steps, covered, node_types)
    if lost := data.keys() - covered:
        _warn(f"t={format_time(min(lost))}", "a time step without any value is left out")
    return flat


def _representable(path: str, values: dict[float, Any]) -> dict[float, Array]:
    """Return a node's values by time as the flat form can hold them, and warn of changes."""
    arrays = {}
    for time, value in values.items():
        if value is None:
            continue
        if value.dtype.kind == "U" and value.ndim < 2:
            raise _refusal(path, "it keeps only the first of an array of strings")
        if value.shape == (0,):
            _warn(path, "an empty array is left out")
            continue
        if not value.ndim:
            _warn(path, "its shape () becomes (1,)")
        arrays[time] = np.atleast_1d(value)
    return arrays


def _joined(path: str, arrays: dict[float, Array]) -> tuple[Array, Array]:
    """Return a node's steps as one array, and its `<path>_times`.

    PLAID cuts along the second axis, if there is one. A static mesh is one array, which is put in
    once.
    """
    distinct = {id(array): array for array in arrays.values()}
    first = next(iter(distinct.values()))
    axis = min(1, first.ndim - 1)

    def form(array: Array) -> tuple[Any, ...]:
        return array.dtype, array.ndim, array.shape[:axis], array.shape[axis + 1 :]

    if any(form(array) != form(first) for array in distinct.values()):
        raise _refusal(path, "its dtype or its shape changes in time")
    if len(distinct) == 1:
        return first, np.array([(time, 0, -1) for time in arrays], np.float64).ravel()
    ends = np.cumsum([array.shape[axis] for array in distinct.values()])
    end_of = dict(zip(distinct, ends, strict=True))
    times = [(t, end_of[id(a)] - a.shape[axis], end_of[id(a)]) for t, a in arrays.items()]
    joined = np.concatenate(list(distinct.values()), axis, dtype=first.dtype)
    return joined, np.array(times, np.float64).ravel()


def _check_tree(
    flat: FlatDict, steps: dict[str, dict[float, Any]], every: set[float], types: Mapping[str, str]
) -> None:
    """Warn or raise where PLAID would rebuild another tree from `flat`.

    PLAID puts a node without a value at every time, and any other only where it has one.
    """
    rebuilt: dict[str, set[float]] = {"": every}
    for path, values in steps.items():
        times = flat.get(f"{path}_times")
        rebuilt[path] = set() if path not in flat else every if times is None else set(times[::3])
        parent = path.rpartition("/")[0]
        if not rebuilt[path] <= rebuilt.get(parent, every):
            raise _refusal(parent, "it is not there, with a value, at every time that needs it")
        if any(value is None for time, value in values.items() if time not in rebuilt[path]):
            _warn(path, "it is left out where its value is None")
        if rebuilt[path] - values.keys():
            _warn(path, "it also appears at times that did not have it")
        if not parent and types.get(path) != "CGNSBase_t":
            _warn(path, "it is taken for a base, and given a Time node")


def _check_clock(path: str, value: Any, time: float) -> None:
    own = new_time_node(time)
    made = {"Time": own[1], **{node[0]: node[1] for node in own[2]}}
    name = path.rpartition("/")[2]
    if name in made and not np.array_equal(value, made[name]):
        _warn(path, f"its value becomes {made[name]}")


def _refusal(path: str, why: str) -> SampleError:
    return SampleError(f'PLAID\'s converter cannot carry "{path}": {why}. {_ADVICE}')


def _warn(path: str, what: str) -> None:
    warnings.warn(f'PLAID\'s converter cannot carry "{path}": {what}. {_ADVICE}', stacklevel=2)
