"""Joins a run's parameters to its sample."""

from functools import partial

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.naming import parameter_name
from simshard.model.tree import (
    GLOBAL,
    Array,
    Node,
    as_characters,
    child,
    children,
    text_node,
    with_globals,
)
from simshard.sources.entries import Value
from simshard.sources.formats.lazy_sample import LazySample


def with_parameters(
    sample: LazySample, parameters: dict[str, Value], joined: list[str]
) -> LazySample:
    """Return the sample with the parameters in `Global` of its first step.

    Reading that step adds to `joined` the names of those that the sample did not have itself.
    """
    return sample.map_first(partial(_join, parameters, joined))


def _join(parameters: dict[str, Value], joined: list[str], tree: Node, time: float) -> Node:
    own = child(tree, GLOBAL)
    added: dict[str, Array] = {}
    originals = {}
    for name, value in parameters.items():
        array = as_characters(value) if isinstance(value, str) else np.array([value])
        stored = parameter_name(name)
        node = own and child(own, stored)
        if stored in added:
            raise SampleError(f'two of its parameters would be called "{stored}". Rename one')
        if not node or node[3] != "DataArray_t":
            added[stored], originals[stored] = array, name
        elif not _agree(np.asarray(node[1]), array):
            raise SampleError(
                f'its own "{name}" is {np.array2string(np.ravel(node[1]), threshold=6)}, and the '
                f"table's is {value!r}. Correct one of them, or rename the column"
            )
    if added:
        tree = with_globals(tree, time, added)
    for node in children(child(tree, GLOBAL) or tree, "DataArray_t"):
        if originals.get(node[0], node[0]) != node[0]:
            node[2].append(text_node("OriginalName", originals[node[0]]))
    joined += added
    return tree


def _agree(own: Array, given: Array) -> bool:
    if own.size != given.size or (own.dtype.kind in "iuf") != (given.dtype.kind in "if"):
        return False
    if own.dtype.kind == "f":
        # To the digits that a spreadsheet keeps, or that the file's own precision does.
        tolerance = max(1e-12, float(np.finfo(own.dtype).eps))
        return bool(np.allclose(own.ravel(), given, rtol=tolerance, atol=0, equal_nan=True))
    return bool(own.ravel().tolist() == given.tolist())
