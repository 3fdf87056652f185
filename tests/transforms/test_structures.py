"""The transforms on a structural solver's solids, shells and beams in one zone."""

import numpy as np
import pytest
from meshes import reference
from shapes import points_in, sample_of

from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.elements import STRUCTURE
from simshard.model.meshes.mesh import Mesh, Region
from simshard.model.tree import walk
from simshard.transforms import cells_to_points, distance, geometry, grid, point_cloud, surface

close = np.testing.assert_allclose
GAPS = {"Undefined": "where the solver has no value"}


def structure(with_fields=True, says_so=True):
    """A beam, a fin of one shell, and a cube of two collapsed hexahedra, of which one is deleted.

    The last node is in no element.
    """
    points = np.concatenate([reference("HEXA_8"), [[3, 0, 1], [3, 1, 1], [6, 1, 1], [9, 9, 9]]])
    blocks = [
        CellBlock("BAR_2", np.array([0]), np.array([[9, 10]])),
        CellBlock("QUAD_4", np.array([1]), np.array([[5, 8, 9, 6]])),
        CellBlock(
            "HEXA_8",
            np.array([2, 3]),
            np.array([[0, 1, 2, 2, 4, 5, 6, 6], [2, 3, 0, 0, 6, 7, 4, 4]]),
        ),
    ]
    mesh = Mesh(points, Cells(blocks), remarks={STRUCTURE: "yes" * says_so})
    mesh.regions = [Region("fin", np.array([1])), Region("half", np.array([2]))]
    if with_fields:
        mesh.point_fields = {"node_num_map": np.arange(12) * 100}
        mesh.cell_fields = {
            "elem_num_map": np.array([10, 20, 30, 40]),
            "stress": np.array([np.nan, 8, 2, np.nan]),
            "load": np.array([1.0, 2, 3, 7]),
        }
        mesh.field_remarks["cell", "stress"] = GAPS
    return sample_of(mesh)


def is_marked(sample, name):
    return any(path.endswith(f"/{name}/Undefined") for path, _ in walk(sample.data[0]))


def test_a_shell_is_part_of_the_surface_with_its_own_values():
    with pytest.warns(UserWarning, match="surface leaves out 1 beam"):
        outer = geometry(surface(structure()))
    numbers = outer["elem_num_map"]
    close([outer["area"][numbers == number].sum() for number in (20, 30, 40)], [2, 3, 3])
    close(outer["stress"], np.select([numbers == 20, numbers == 30], [8, 2], np.nan))
    assert is_marked(outer, "stress")
    assert outer["node_num_map"].tolist() == list(range(0, 1000, 100))


@pytest.mark.parametrize("says_so", [True, False])
def test_a_shell_without_fields_is_kept_too(says_so):
    with pytest.warns(UserWarning, match="surface leaves out 1 beam"):
        close(geometry(surface(structure(False, says_so)))["area"].sum(), 6 + 2)


def test_a_part_of_solids_stands_for_its_outer_faces():
    part = geometry(surface(structure(), ["half", "fin"]))
    close(part["area"][part["half/PointList"][0] - 1].sum(), 3)
    close(part["area"].sum(), 5)


@pytest.mark.parametrize("with_fields", [True, False])
def test_shells_and_beams_are_measured_beside_solids(with_fields):
    measured = geometry(geometry(structure(with_fields)))
    close([*measured["volume"], *measured["area"], *measured["length"]], [0.5, 0.5, 2, 3])
    close(measured["normal"], [[0, 0, 1]])
    close(measured["EdgeCenterFields/centre"], [[4.5, 1, 1]])


def test_a_point_gets_the_mean_of_its_elements_that_have_a_value():
    with pytest.warns(UserWarning, match="NaN at 1 point in no cell"):
        moved = cells_to_points(geometry(structure()))
    close(moved["stress"], [2, 2, 2, np.nan, 2, 5, 5, np.nan, 8, 8, np.nan, np.nan])
    # A collapsed cell counts once at each of its points.
    close(moved["load"], [5, 3, 5, 7, 5, 2.5, 4, 7, 2, 1.5, 1, np.nan])
    assert is_marked(moved, "load")
    close([moved[name].sum() for name in ("volume", "area", "length")], [1, 2, 3])
    close(moved["normal"][8], [0, 0, 1])
    assert moved["FaceCenterFields/elem_num_map"].tolist() == [20]


def test_a_cloud_of_cells_has_the_shells_and_beams():
    with pytest.warns(UserWarning, match="leaves out node_num_map"):
        cloud = point_cloud(structure(), at="cells")
    order = np.argsort(cloud["elem_num_map"])
    close(points_in(cloud)[order, 0], [4.5, 2, 2 / 3, 1 / 3])
    close(cloud["stress"][order], [np.nan, 8, 2, np.nan])
    assert is_marked(cloud, "stress")


def test_the_numbers_of_elements_do_not_move_a_cloud_to_the_cells():
    sample = structure(with_fields=False)
    sample["CellCenterFields/elem_num_map", 0.0] = np.array([30, 40])
    with pytest.warns(UserWarning, match="leaves out elem_num_map"):
        assert len(points_in(point_cloud(sample))) == 12


def test_a_grid_makes_up_no_number_and_no_undefined_value():
    with pytest.warns(UserWarning, match="grid leaves out the shells and beams"):
        resampled = grid(structure(), [4, 3, 3], [0.05, 0.9, 0.1, 0.95, 0.1, 0.9])
    is_first = resampled["CoordinateX"] > resampled["CoordinateY"]
    assert np.array_equal(resampled["elem_num_map"], np.where(is_first, 30, 40))
    close(resampled["stress"], np.where(is_first, 2, np.nan))
    assert not (resampled["node_num_map"] % 100).any()
    assert is_marked(resampled, "stress")


def test_solids_keep_their_inside_beside_a_fin_and_every_element_has_a_distance():
    measured = distance(structure(), "Zone")
    close(measured["CellCenterFields/distance"], [-1 / 3, -1 / 3])
    close(measured["FaceCenterFields/distance"], 0, atol=1e-12)
    close(measured["EdgeCenterFields/distance"], 1.5)


def test_a_flat_plate_of_shells_and_a_flat_frame_of_beams_are_their_own_surfaces():
    corners, remarks = reference("HEXA_8")[:4], {STRUCTURE: "yes", "FlatAxis": "None"}
    plate = Cells([CellBlock("QUAD_4", np.arange(1), np.arange(4)[None])])
    assert geometry(surface(sample_of(Mesh(corners, plate, remarks=remarks))))["area"] == [1]
    frame = Cells([CellBlock("BAR_2", np.arange(2), np.array([[0, 1], [1, 2]]))])
    measured = geometry(surface(sample_of(Mesh(corners, frame, remarks=remarks))))
    assert (measured["length"].tolist(), "normal" in measured) == ([1, 1], False)
