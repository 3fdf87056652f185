"""The transforms on quadratic cells, against exact fields and shapes."""

import numpy as np
import pytest
from meshes import reference
from shapes import linear, one_cell, points_in, sample_of

from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.elements import CORNERS, SIZES, dimension_of, nodes_of
from simshard.model.meshes.mesh import Mesh
from simshard.transforms import distance, geometry, grid, surface

close = np.testing.assert_allclose
QUADRATIC = [f"{shape}_{size}" for shape, sizes in SIZES.items() for size in sizes[1:]]
SHEAR = np.array([[2.0, 0.3, 0.1], [0.5, 1.0, 0.2], [0.4, 0.6, 3.0]])


def quadratic(points):
    return linear(points) ** 2 - 7 * points[..., 0] * points[..., -1]


def bent(points):
    """A quadratic map that keeps x, and every volume. It bulges between the nodes."""
    return (
        points
        + np.outer(0.8 * points[:, 0] * (0.6 - points[:, 0]), [0, 1, 0.5])[:, : points.shape[1]]
    )


def cell_of(element, move):
    mesh = one_cell(element)
    mesh.points = move(mesh.points[:, : dimension_of(element)])
    return mesh


def depth_in(element, points):
    """How far inside the reference cell some points are."""
    x, y, z = np.pad(points.T, ((0, 3 - points.shape[1]), (0, 0)))
    slanted = {"TRI": [x + y], "PENTA": [x + y], "TETRA": [x + y + z], "PYRA": [x + z, y + z]}
    beyond = np.array([*points.T, *slanted.get(element.partition("_")[0], [])])
    return np.minimum(points.min(axis=1), 1 - beyond.max(axis=0))


@pytest.mark.parametrize("element", QUADRATIC)
def test_a_grid_has_a_quadratic_field_exactly(element):
    rank = dimension_of(element)
    mesh = cell_of(element, lambda points: points @ SHEAR[:rank, :rank])
    mesh.point_fields["T"] = quadratic(mesh.points)
    mesh.points = mesh.points + 1e5
    resampled = grid(sample_of(mesh), [12] * rank)
    points = points_in(resampled).reshape(-1, rank) - 1e5
    depths = depth_in(element, points @ np.linalg.inv(SHEAR[:rank, :rank]))
    assert (resampled["mask"].ravel() == (depths > -1e-9))[abs(depths + 1e-3) > 0.99e-3].all()
    inside = depths > -1e-9
    close(resampled["T"].ravel()[inside], quadratic(points[inside]), rtol=1e-7)


@pytest.mark.parametrize("element", QUADRATIC[1:])
def test_a_grid_follows_the_sides_of_a_curved_cell(element):
    rank, mesh = dimension_of(element), cell_of(element, bent)
    mesh.point_fields["T"] = quadratic(reference(element)[:, :rank])
    resampled = grid(sample_of(mesh), [15] * rank, [-0.4, 1.2] * rank)
    points = points_in(resampled).reshape(-1, rank)
    unbent = 2 * points - bent(points)
    depths = depth_in(element, unbent)
    assert (resampled["mask"].ravel() == (depths > 0))[abs(depths) > 2e-3].all()
    close(resampled["T"].ravel()[depths > 0], quadratic(unbent[depths > 0]), rtol=1e-9)


@pytest.mark.parametrize(
    "corners", [[0, 1, 2, 2, 4, 5, 6, 6], [0, 1, 2, 3, 4, 4, 4, 4], [0, 1, 2, 2, 4, 4, 4, 4]]
)
def test_a_grid_fills_a_collapsed_quadratic_hexahedron(corners):
    own = reference("HEXA_8")[corners]
    mesh = one_cell("HEXA_20")
    mesh.points = np.array([own[list(map(int, node))].mean(0) for node in nodes_of("HEXA")[:20]])
    mesh.point_fields["T"] = linear(mesh.points)
    straight = one_cell("HEXA_8")
    straight.points = own
    resampled = grid(sample_of(mesh), [9] * 3)
    mask = grid(sample_of(straight), [9] * 3)["mask"]
    assert np.array_equal(resampled["mask"], mask)
    close(resampled["T"][mask], linear(points_in(resampled)[mask]), rtol=1e-6)


@pytest.mark.parametrize("says_so", [True, False])
@pytest.mark.parametrize("element", QUADRATIC)
def test_a_field_that_is_defined_only_at_corners_is_interpolated_between_them(element, says_so):
    mesh = cell_of(element, lambda points: points)
    mesh.point_fields["T"] = linear(mesh.points)
    mesh.point_fields["T"][CORNERS[element.partition("_")[0]] :] = np.nan
    if says_so:
        mesh.point_fields["T"][-1] = linear(mesh.points[-1])
        mesh.field_remarks["point", "T"] = {"Undefined": "between corners"}
    resampled = grid(sample_of(mesh), [5] * dimension_of(element))
    close(resampled["T"], linear(points_in(resampled)) * resampled["mask"])


def test_a_grid_takes_linear_and_quadratic_cells_of_one_line_in_space():
    blocks = [("BAR_2", [[0, 1]]), ("BAR_3", [[1, 3, 2]])]
    cells = [CellBlock(name, np.array([n]), np.array(own)) for n, (name, own) in enumerate(blocks)]
    points = np.outer([-2.0, 0, 1, 2], [0, 1, 0])
    mesh = Mesh(points, Cells(cells), {"T": points[:, 1] ** 2}, {"part": np.array([7, 9])})
    resampled = grid(sample_of(mesh), [4], [-1.5, 1.5])
    close(resampled["T"], [3, 1, 0.25, 2.25])
    assert resampled["part"].tolist() == [7, 7, 9, 9]


@pytest.mark.parametrize("element", QUADRATIC[1:])
def test_a_curved_cell_has_its_volume_and_centroid(element):
    def stretched(points):  # Its Jacobian is 1 + x / 2.
        return bent(points) + np.outer(points[:, 0] * points[:, 1] / 2, np.eye(points.shape[1])[1])

    rank, shape = dimension_of(element), element.partition("_")[0]
    # The integrals of 1, x and x * x over the reference cell.
    one, x, xx = {
        "TRI": (1 / 2, 1 / 6, 1 / 12),
        "PENTA": (1 / 2, 1 / 6, 1 / 12),
        "TETRA": (1 / 6, 1 / 24, 1 / 60),
        "PYRA": (1 / 3, 1 / 8, 1 / 15),
    }.get(shape, (1, 1 / 2, 1 / 3))
    measured = geometry(sample_of(cell_of(element, stretched)))
    close(measured["volume"], one + x / 2)
    close(measured["centre"][0, 0], (x + xx / 2) / (one + x / 2))
    assert measured["centre"].shape == (1, rank)


def test_the_curved_side_of_a_cell_has_its_area_and_is_what_the_distance_is_to():
    mesh = one_cell("HEXA_20")
    radius, angle, z = (mesh.points * [1, np.pi / 4, 1] + [1, 0, 0]).T
    mesh.points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z])
    areas = geometry(surface(sample_of(mesh)))["area"]
    close(
        np.sort(areas), np.sort(np.pi / 4 * np.array([1, 2, 1.5, 1.5, 4 / np.pi, 4 / np.pi])), 1e-3
    )
    # Between the outer side and its chord.
    probe = Mesh(np.array([[1.95 * np.cos(np.pi / 8), 1.95 * np.sin(np.pi / 8), 0.5]]), Cells([]))
    mesh.name = "body"
    close(distance(sample_of(probe, mesh), "body")["Zone/VertexFields/distance"], -0.05, 0.03)
