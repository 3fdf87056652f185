"""A small structure of solids, shells and a beam, as a structural reader hands it over."""

import numpy as np

from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.mesh import COMPONENT_NAMES, Mesh, Region
from simshard.model.sample import Sample
from simshard.sources.formats.structural.result_sets import ResultSet, sample_of_sets

TENSOR = ["xx", "yy", "zz", "xy", "yz", "xz"]
# Two cubes, two shells and a beam, which follow one another along x. The solver has them mixed.
_POINTS = [(x, y, z) for x in range(3) for y, z in [(0, 0), (1, 0), (1, 1), (0, 1)]]
_POINTS += [(3, 0, 0), (3, 1, 0), (4, 0, 0), (4, 1, 0), (6, 0, 0)]
_BLOCKS = [
    CellBlock("BAR_2", np.array([0]), np.array([[14, 16]])),
    CellBlock("QUAD_4", np.array([1, 3]), np.array([[8, 12, 13, 9], [12, 14, 15, 13]])),
    CellBlock("HEXA_8", np.array([2, 4]), np.array([range(8), range(4, 12)])),
]
_IS_SHELL = np.array([False, True, False, True, False])


def structure(scale=1.0, deleted=(), first_number=1):
    """Element `n` has the stress `(n + 1) * scale` in xx, but the beam has none."""
    points, is_deleted = np.array(_POINTS, float), np.isin(np.arange(5), deleted)
    stress = np.outer(np.arange(1, 6), np.arange(1.0, 7)) * scale
    undefined = is_deleted | (np.arange(5) == 0)
    return Mesh(
        points,
        Cells(_BLOCKS),
        {"node_num_map": first_number + np.arange(17), "DISP": points[:, [0, 0, 0]] * scale},
        {
            "elem_num_map": first_number + np.arange(5),
            "deleted": is_deleted.astype(np.int32),
            "stress": np.ma.array(stress, mask=np.repeat(undefined, 6)),
            "thickness": np.ma.array(np.arange(5.0), mask=~_IS_SHELL | is_deleted),
        },
        regions=[Region("sheet", np.array([1, 3])), Region("block", np.array([2, 4]))],
        field_remarks={("cell", "stress"): {COMPONENT_NAMES: "\n".join(TENSOR)}},
    )


def result_set(mesh, analysis="transient", value=0.0, load_step=1):
    return ResultSet(analysis, value, load_step, lambda: ([mesh], {}))


def loaded(lazy):
    return Sample({time: step(time) for time, step in lazy.steps.items()})


def run_of(*meshes, analysis="transient"):
    """Return a sample with a step for each mesh, whose values are 10, 20 and so on."""
    sets = [result_set(mesh, analysis, 10.0 * n) for n, mesh in enumerate(meshes, 1)]
    return loaded(sample_of_sets(sets))
