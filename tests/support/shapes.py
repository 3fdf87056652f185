"""Meshes whose sizes, normals and distances are known exactly."""

import numpy as np
from meshes import OUTWARD_FACES, reference

from simshard import Sample
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.mesh import Mesh, Region
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import grid_cells, grid_points
from simshard.model.meshes.zones import tree_of

SIZE = np.array([3.0, 2.0, 1.0])
KINDS = ["hexahedra", "mixed", "polyhedra", "polyhedra with faces any way"]


def sample_of(*meshes, **values):
    return Sample({0.0: tree_of(meshes, {k: np.atleast_1d(v) for k, v in values.items()}, 0.0)})


def one_cell(element, matrix=None):
    points = reference(element) if matrix is None else reference(element) @ matrix
    return Mesh(points, Cells([CellBlock(element, np.arange(1), np.arange(len(points))[None])]))


def _faces(hexahedra):
    columns = [[int(n) - 1 for n in face] for face in OUTWARD_FACES["HEXA"].split()]
    return hexahedra[:, columns].reshape(-1, 4)


def box(kind="hexahedra", cells=4):
    """A box of SIZE with uneven spacing. Its patch `floor` at z=0 is stored facing inwards."""
    lines = [np.linspace(0, 1, cells + 1) ** 1.5 * size for size in SIZE]
    points = grid_points(lines)
    hexahedra = grid_cells([cells + 1] * 3, points).blocks[0].nodes
    floor, faces = hexahedra[: cells**2, :4], None
    if kind == "hexahedra":
        parts = [("HEXA_8", hexahedra)]
    elif kind == "mixed":
        # Every third is cut into six pyramids about its middle.
        cut = np.arange(len(hexahedra)) % 3 == 0
        apexes = np.repeat(len(points) + np.arange(cut.sum()), 6)
        points = np.concatenate([points, points[hexahedra[cut]].mean(axis=1)])
        pyramids = np.column_stack([_faces(hexahedra[cut])[:, ::-1], apexes])
        parts = [("HEXA_8", hexahedra[~cut]), ("PYRA_5", pyramids)]
    else:
        quads = _faces(hexahedra)
        if "any way" in kind:
            # Two opposite faces of each cell, whose area vectors then still add up to nothing.
            quads[0::6], quads[5::6] = quads[0::6, ::-1], quads[5::6, ::-1]
        faces = Ragged.of_table(quads)
        parts = [("NFACE_n", Ragged.of_table(np.arange(1, len(quads) + 1).reshape(-1, 6)))]
    blocks, first = [], 0
    for element, nodes in [*parts, ("QUAD_4", floor)]:
        count = len(nodes.sizes if isinstance(nodes, Ragged) else nodes)
        blocks.append(CellBlock(element, first + np.arange(count), nodes))
        first += count
    mesh = Mesh(points, Cells(blocks, faces), fields_on_all_cells=False)
    mesh.regions = [Region("floor", blocks[-1].ids, boundary="BCWall")]
    mesh.point_fields["T"] = linear(points)
    return mesh


def linear(points):
    return 1 + points @ np.array([2.0, 3.0, 5.0])[: points.shape[-1]]


def ring(sides=24, layers=3, axes=(0, 1), space=2):
    """The 2-D domain between regular polygons of radius 1 and 2, with the patch `hole`.

    Its quadrilaterals go clockwise, and every other one is cut into anticlockwise triangles.
    """
    angle, radius = np.meshgrid(np.arange(sides) * 2 * np.pi / sides, np.linspace(1, 2, layers + 1))
    points = np.zeros((angle.size, space))
    points[:, axes] = np.column_stack([(radius * f(angle)).ravel() for f in (np.cos, np.sin)])
    here = np.arange(sides * layers)
    ahead = here - here % sides + (here + 1) % sides
    quads = np.column_stack([here, ahead, ahead + sides, here + sides])
    triangles = quads[1::2][:, [0, 2, 1, 0, 3, 2]].reshape(-1, 3)
    blocks, first = [], 0
    for element, nodes in {
        "QUAD_4": quads[::2],
        "TRI_3": triangles,
        "BAR_2": quads[:sides, :2],
    }.items():
        blocks.append(CellBlock(element, first + np.arange(len(nodes)), nodes))
        first += len(nodes)
    mesh = Mesh(points, Cells(blocks), {"T": linear(points)}, fields_on_all_cells=False)
    mesh.regions = [Region("hole", blocks[-1].ids, boundary="BCWall")]
    return mesh


def cube_surface(low, high, name="body", without=()):
    """Triangles with points of their own, as in an STL file, and half of them facing inwards."""
    corners = low + reference("HEXA_8") * (np.array(high) - low)
    quads = np.delete(_faces(np.arange(8)[None]), without, axis=0)
    points = corners[quads[:, [0, 1, 2, 0, 3, 2]]].reshape(-1, 3)
    triangles = np.arange(len(points)).reshape(-1, 3)
    return Mesh(
        points, Cells([CellBlock("TRI_3", np.arange(len(triangles)), triangles)]), name=name
    )


def points_in(sample, zone="Zone", time=None):
    time = sample.times[0] if time is None else time
    names = [f"{zone}/GridCoordinates/Coordinate{axis}" for axis in "XYZ"]
    return np.stack([sample[name, time] for name in names if name in sample], axis=-1)
