"""Turns a structural solver's sets of results into steps, which need not be times."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.zones import tree_of
from simshard.model.tree import Node
from simshard.sources.formats.lazy_sample import LazySample

# The solver's own numbers, under the names that they have in Exodus.
NODE_NUMBERS, ELEMENT_NUMBERS = "node_num_map", "elem_num_map"

Analysis = Literal["static", "transient", "modal", "buckling", "harmonic"]


class ResultSet(NamedTuple):
    """All that a solver wrote for one increment, state, mode or frequency."""

    analysis: Analysis
    value: float  # its time, its frequency in cycles for a unit of time, or its buckling factor
    load_step: int  # the solver's number of the step that it belongs to
    read: Callable[[], tuple[list[Mesh], Fields]]  # the meshes, and the values for `Global`


def sample_of_sets(sets: Sequence[ResultSet], notes: list[str]) -> LazySample:
    """Return a sample with a step for each set. No two sets are ever merged."""
    values = [own.value for own in sets]
    are_times = all(own.analysis in ("static", "transient") for own in sets)
    if not (are_times and (np.diff(values) > 0).all()):
        values = [float(number) for number in range(1, len(sets) + 1)]
    return LazySample({at: partial(_tree, own) for at, own in zip(values, sets, strict=True)})


def _tree(own: ResultSet, time: float) -> Node:
    return tree_of(*own.read(), time)
