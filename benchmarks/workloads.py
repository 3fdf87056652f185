"""Workloads, shaped like published PLAID datasets.

A sample is cheap to build, so that the storage is what is timed. The values are smooth fields plus
noise, and say nothing about compression.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from plaid import Sample

from simshard.model.tree import Array, data_array, walk


@cache
def _grid(side: int) -> tuple[Array, Array, Array]:
    """A unit square's nodes, its triangles counted from 1, and some noise."""
    x, y = np.meshgrid(np.linspace(0, 1, side), np.linspace(0, 1, side))
    corner = (np.arange(side - 1)[:, None] * side + np.arange(side - 1)).reshape(-1, 1) + 1
    triangles = corner + np.array([0, 1, side, 1, side + 1, side])
    noise = np.random.default_rng(side).normal(size=side * side)
    return np.stack([x.ravel(), y.ravel()]), triangles.ravel().astype(np.int32), noise


def _add_mesh(sample: Any, side: int, stretch: float, time: float) -> None:
    nodes, connectivity, _ = _grid(side)
    cells = connectivity.size // 3
    sample.init_base(2, 2, "Base_2_2", time=time)
    sample.init_zone(np.array([[side * side, cells, 0]]), zone="Zone", base="Base_2_2", time=time)
    coordinates = [
        data_array("CoordinateX", nodes[0] * stretch),
        data_array("CoordinateY", nodes[1] / stretch),
    ]
    elements = [
        ["ElementRange", np.array([1, cells], np.int32), [], "IndexRange_t"],
        data_array("ElementConnectivity", connectivity),
    ]
    sample.get_zone("Zone", "Base_2_2", time)[2] += [
        ["GridCoordinates", None, coordinates, "GridCoordinates_t"],
        ["Elements_TRI_3", np.array([5, 0], np.int32), elements, "Elements_t"],
    ]


def _run(index: int, side: int, fields: int, steps: int) -> Any:
    nodes, _, noise = _grid(side)
    sample = Sample()
    for step in range(steps):
        time = step * 0.25
        _add_mesh(sample, side, 1 + index / 1009, time)
        for k in range(fields):
            values = nodes[k % 2] * (index + k + 1.1) + noise * (1e-3 * (1 + index + time + k / 7))
            sample.add_field(f"field_{k}", values, zone="Zone", base="Base_2_2", time=time)
    for k in range(6):
        sample.add_global(f"parameter_{k}", np.float64(index * 0.1 + k), time=0.0)
    return sample


def small(index: int) -> Any:
    """1,024 nodes and 4 fields: the cost for each sample dominates."""
    return _run(index, side=32, fields=4, steps=1)


def varied(index: int) -> Any:
    """Like small, but from 576 to 1,600 nodes: no sample has the shapes of the 16 before it."""
    return _run(index, side=24 + index % 17, fields=4, steps=1)


def large(index: int) -> Any:
    """202,500 nodes and 6 fields, on a geometry of its own: bytes dominate."""
    return _run(index, side=450, fields=6, steps=1)


def transient(index: int) -> Any:
    """25,600 nodes and 3 fields, for 40 time steps on a mesh that does not move."""
    return _run(index, side=160, fields=3, steps=40)


class Workload(NamedTuple):
    build: Callable[[int], Any]
    count: int


WORKLOADS = {
    "small": Workload(small, 1000),
    "varied": Workload(varied, 1000),
    "large": Workload(large, 80),
    "transient": Workload(transient, 30),
}


def arrays_of(sample: Any) -> Iterator[tuple[str, Array]]:
    """By name, the fields of every step, and the other data arrays of the first."""
    for step, tree in enumerate(sample.data.values()):
        for _, (name, value, _, label) in walk(tree):
            if label == "DataArray_t" and (step == 0 or name.startswith("field_")):
                yield name, value


def total(arrays: Iterator[tuple[str, Array]]) -> float:
    return sum(float(value.sum()) for name, value in arrays if name.startswith("field_"))
