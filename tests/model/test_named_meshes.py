"""Named arrays give every kind of cell, boundaries and several zones."""

import numpy as np
import pytest
from samples import square
from vtkmodules import vtkCommonDataModel

from simshard import Sample
from simshard.model.errors import SampleError
from simshard.model.meshes.elements import nodes_of, shape_of
from simshard.model.meshes.zone_view import zones_in

POINTS, TRIANGLES = square(3)
MESH = {"points": POINTS, "triangles": TRIANGLES}


def vtk_cell(name):
    """Return the nodes of VTK's own reference cell."""
    cell = getattr(vtkCommonDataModel, f"vtk{name}")()
    return np.reshape(cell.GetParametricCoords(), (-1, 3))


@pytest.mark.parametrize(
    ("key", "name", "element"),
    [
        ("lines", "QuadraticEdge", "BAR_3"),
        ("triangles", "QuadraticTriangle", "TRI_6"),
        ("quads", "BiQuadraticQuad", "QUAD_9"),
        ("tetrahedra", "QuadraticTetra", "TETRA_10"),
        ("pyramids", "QuadraticPyramid", "PYRA_13"),
        ("prisms", "Wedge", "PENTA_6"),
        ("prisms", "QuadraticWedge", "PENTA_15"),
        ("prisms", "BiQuadraticQuadraticWedge", "PENTA_18"),
        ("hexahedra", "QuadraticHexahedron", "HEXA_20"),
        ("hexahedra", "TriQuadraticHexahedron", "HEXA_27"),
    ],
)
def test_cells_in_vtks_order_are_stored_in_that_of_cgns(key, name, element):
    points = vtk_cell(name)
    if key == "pyramids":
        points = points * np.where([1, 1, 0], 1 - points[:, 2:], 1)  # VTK's is a collapsed cube
    if key == "prisms":
        points = points * [-1, 1, 1]  # inside out
    sample = Sample.from_arrays({"points": points, key: [range(len(points))]})
    stored = points[sample[f"Elements_{element}/ElementConnectivity"] - 1]
    for node, corners in zip(stored, nodes_of(shape_of(element)), strict=False):
        assert np.allclose(node, stored[list(map(int, corners))].mean(axis=0))
    above = {"tetrahedra": 3, "prisms": 3, "pyramids": 4, "hexahedra": 4}.get(key)
    assert not above or np.linalg.det(stored[[1, 2, above]] - stored[0]) > 0


def test_a_tetrahedron_in_gmshs_order_is_refused():
    with pytest.raises(SampleError, match="node 8 lies where VTK has node 9"):
        Sample.from_arrays(
            {"points": vtk_cell("QuadraticTetra"), "tetrahedra": [[*range(8), 9, 8]]}
        )


def test_a_cell_field_over_kinds_in_another_order_is_refused():
    cells = {"quads": [[0, 1, 4, 3]], "triangles": [[1, 2, 4]]}
    with pytest.raises(SampleError, match="for the triangles, quads, in this order"):
        Sample.from_arrays({"points": POINTS, "c": [1.0, 2.0]} | cells)


def test_a_boundary_is_points_a_mask_or_faces():
    given = {"inlet": [0, 3, 6], "top": POINTS[:, 1] == 1, "wall": [[0, 1], [1, 2]]}
    sample = Sample.from_arrays(MESH | {"boundaries": given, "c": np.arange(8.0)})
    members = [sample[f"ZoneBC/{name}/PointList"].tolist() for name in given]
    assert members == [[[1, 4, 7]], [[7, 8, 9]], [[9, 10]]]
    assert sample["wall/GridLocation"].tobytes() == b"EdgeCenter"
    assert sample["Elements_BAR_2/ElementConnectivity"].tolist() == [1, 2, 2, 3]
    assert sample["c"].tolist() == list(range(8))


def test_each_dict_is_a_zone_at_the_samples_times():
    fluid = MESH | {"p": np.arange(27.0).reshape(3, 9), "nu": 0.5}
    solid = {"T": (("x", "time"), np.ones((4, 3))), "boundaries": {"left": np.arange(4) == 0}}
    sample = Sample.from_arrays({"time": [0, 1, 2], "fluid": fluid, "solid": solid})
    assert [zone.path for zone in zones_in(sample.data[2])] == ["Base_2_2/fluid", "Base_1_1/solid"]
    assert (sample["p", 2][0], sample["fluid_nu"], sample["left/PointList"]) == (18, 0.5, 1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (MESH | {"boundaries": {"inlet": [1, 9]}}, '"inlet" names points 1 to 9'),
        (MESH | {"boundaries": {"inlet": [0.5]}}, '"inlet" is float64'),
        ({"u": [1.0], "boundaries": {"inlet": [0]}}, "needs points"),
        ({"json": {"a": 1}}, '"json" is not an array.*"__key__"'),
        ({"a": MESH | {"time": [0]}, "b": MESH | {"time": [1]}}, "zones share their times"),
    ],
)
def test_boundaries_and_zones_that_make_no_sense_are_refused(arrays, message):
    with pytest.raises(SampleError, match=message):
        Sample.from_arrays(arrays)
