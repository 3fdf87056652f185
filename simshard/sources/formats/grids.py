"""Makes a sample of the regular grids and meshes that a reader has found."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.grids import Grid, GridVariable
from simshard.model.meshes.mesh import Mesh
from simshard.model.meshes.named_arrays import checked_times
from simshard.model.meshes.zones import tree_of
from simshard.model.tree import Array, Node
from simshard.sources.formats.lazy_sample import LazySample


def gridded_sample(
    times: Array | None,
    grids: Sequence[Grid],
    others: Mapping[str, GridVariable],
    meshes: Sequence[Callable[[int], Mesh]] = (),
) -> LazySample:
    """Return a sample with a zone for each grid. `others` lie on no grid, and go to `Global`.

    Each of `meshes` gives a further zone at a step.
    """
    clock = [0.0] if times is None else checked_times(times, "time")
    for name, variable in [*others.items(), *(item for g in grids for item in g.fields.items())]:
        if variable.timed and len(variable.values) != len(clock):
            raise SampleError(
                f'"{name}" has {len(variable.values)} time steps, but there are {len(clock)} times'
            )
    timed = {name: var for name, var in others.items() if var.timed}
    return LazySample(
        {time: partial(_tree, grids, meshes, timed, step) for step, time in enumerate(clock)},
        timed=times is not None,
        constants={n: np.atleast_1d(var.values) for n, var in others.items() if not var.timed},
    )


def _tree(
    grids: Sequence[Grid],
    meshes: Sequence[Callable[[int], Mesh]],
    timed: Mapping[str, GridVariable],
    step: int,
    time: float,
) -> Node:
    values = {name: np.atleast_1d(variable.at(step)) for name, variable in timed.items()}
    return tree_of(
        [mesh(step) for mesh in meshes], values, time, [grid.zone(step) for grid in grids]
    )
