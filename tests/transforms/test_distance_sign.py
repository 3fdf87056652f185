"""The sign of `distance` on surfaces with the faults of real STL files, and on open ones."""

import sys

import numpy as np
import pytest
from shapes import cube_surface, sample_of

from simshard import SampleError, UsageError
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.mesh import Mesh
from simshard.model.meshes.shapes import grid_cells, grid_points
from simshard.transforms import distance

close = np.testing.assert_allclose
# Some are in line with the cube's edges and diagonals.
PROBES = np.concatenate(
    [
        np.random.default_rng(0).uniform(-0.2, 1.2, (400, 3)),
        np.indices([5] * 3).reshape(3, -1).T / 4,
    ]
)


def cube(cells=(4,) * 6):
    """The corners of a unit cube's triangles, half of which face in. Each side has its own mesh."""
    triangles = []
    for side, count in enumerate(cells):
        squares = np.indices([count] * 2).reshape(2, -1).T[:, None, None]
        flat = (squares + np.array([[[0, 0], [1, 0], [1, 1]], [[0, 0], [0, 1], [1, 1]]])) / count
        triangles.append(np.insert(flat.reshape(-1, 3, 2), side // 2, side % 2, axis=2))
    return np.concatenate(triangles)


def body_of(faces):
    nodes = np.arange(faces[..., 0].size).reshape(faces.shape[:2])
    block = CellBlock({2: "BAR_2", 3: "TRI_3"}[nodes.shape[1]], np.arange(len(nodes)), nodes)
    return Mesh(faces.reshape(nodes.size, -1), Cells([block]), name="body")


def measured(faces, probes=PROBES, **options):
    sample = sample_of(Mesh(probes, Cells([])), body_of(faces))
    return distance(sample, "body", **options)["distance"]


def exact(points, high=1):
    beyond = np.maximum(-points, points - high)
    return np.linalg.norm(np.maximum(beyond, 0), axis=1) + np.minimum(beyond.max(axis=1), 0)


def shaken(faces, by=1e-4):
    return faces + np.random.default_rng(1).uniform(-by, by, faces.shape)


def moved(faces, where, by):
    faces[where] += by
    return faces


FAULTS = {
    "a repeated triangle": lambda: np.concatenate([cube(), cube()[:1]]),
    "repeats that face the other way": lambda: np.concatenate([cube(), cube()[::5, ::-1]]),
    "everything twice": lambda: np.concatenate([cube(), cube()]),
    "collapsed triangles": lambda: np.concatenate([cube(), cube()[:9, [0, 1, 1]]]),
    "a corner off by a bit": lambda: moved(cube(), (7, 1), 2e-16),
    "no corner shared": lambda: shaken(cube()),
    "sides with different meshes": lambda: cube((1, 2, 3, 5, 7, 40)),
    "cracks between such sides": lambda: shaken(cube((1, 2, 3, 5, 7, 11))),
    "a lid that floats": lambda: moved(cube((3, 3, 3, 3, 3, 1)), np.s_[-2:, :, 2], 1e-3),
    "a small triangle missing": lambda: cube((1, 1, 1, 1, 1, 90))[np.arange(16210) != 8100],
}


@pytest.fixture(params=["point_cloud_utils", "vtk"])
def either_library(request, monkeypatch):
    if request.param == "vtk":
        monkeypatch.setitem(sys.modules, "point_cloud_utils", None)


@pytest.mark.usefixtures("either_library")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_body_with_faults_keeps_its_inside(fault):
    close(measured(FAULTS[fault]()), exact(PROBES), atol=6e-3)


def test_a_ray_through_a_crack_does_not_decide():
    faces = moved(cube((1,) * 6), np.s_[2, :, 1:], [2e-3, -2e-3])
    faces = moved(faces, np.s_[0, :, 1:], [2e-3, -2e-3])
    probes = np.linspace(0.1, 0.9, 50)[:, None] + [0, 1e-3, -1e-3]
    close(measured(faces, probes), exact(probes), atol=6e-3)


def without(faces, low, high):
    middles = faces.mean(axis=1)
    return faces[~((middles > low) & (middles < high)).all(axis=1)]


NEARLY_CLOSED = {
    "a large triangle missing": lambda: cube((1,) * 6)[1:],
    "feet that stand on a floor": lambda: without(cube(), [0, 0.25, -1], [0.25, 0.75, 0.01]),
    "a long pipe": lambda: cube()[64:] * [1000, 1, 1] - [500, 0, 0],
}
WIDE_OPEN = {
    "no lid": lambda: cube()[:-32],
    "no lid and no corner shared": lambda: shaken(cube((1, 1, 1, 1, 60, 1))[:-2]),
    "a lid that is far off": lambda: moved(cube((1,) * 6), np.s_[-2:, :, 2], 0.05),
    "a sheet that is there twice": lambda: np.concatenate([cube()[:96], cube()[:96]]),
}


@pytest.mark.parametrize("kind", NEARLY_CLOSED)
def test_a_surface_that_is_nearly_closed_must_be_declared(kind):
    faces = NEARLY_CLOSED[kind]()
    with pytest.raises(UsageError, match=r"(?s)body has openings.*'close'.*'keep'"):
        measured(faces)
    low, high = faces.min(axis=(0, 1)), faces.max(axis=(0, 1))
    is_inside = exact(PROBES[:400] - low, high - low) < 0
    assert np.array_equal(measured(faces, PROBES[:400], openings="close") < 0, is_inside)
    assert measured(faces, openings="keep").min() >= 0
    assert measured(faces, PROBES[:400][~is_inside]).min() > 0


@pytest.mark.parametrize("kind", WIDE_OPEN)
def test_a_surface_that_is_wide_open_has_no_inside_and_says_so(kind):
    with pytest.warns(UserWarning, match="positive on both sides of a part of body"):
        assert measured(WIDE_OPEN[kind]()).min() >= 0


def test_a_small_hole_is_closed_unless_it_is_kept():
    faces = without(cube((1, 1, 1, 1, 1, 20)), [0.4, 0.4, 0.9], [0.5, 0.55, 2])
    assert np.array_equal(measured(faces)[:400] < 0, exact(PROBES[:400]) < 0)
    assert measured(faces, openings="keep").min() >= 0


def test_the_walls_of_a_volume_keep_their_inlet_also_as_a_zone_of_their_own():
    points = grid_points([np.linspace(0, 1, 9)] * 3)
    volume = Mesh(points, grid_cells([9] * 3, points))
    walls = without(cube((8,) * 6), [0.5, 0.5, 0.9], [0.625, 0.625, 2])
    assert distance(sample_of(volume, body_of(walls)), "body")["distance"].min() >= 0


def test_the_wall_of_a_case_that_is_one_thin_cell_thick_is_no_crack():
    probes = np.array([[0.5, 1e-4, 5e-4], [1e-4, 1e-4, 5e-4], [0.5, 0.5, 5e-4]])
    close(measured(cube()[:128] * [1, 1, 1e-3], probes, openings="keep"), [1e-4, 1e-4, 0.5])


SIDE = cube()[:32]
WITH_SHEETS = {
    "a fin": lambda: [cube(), SIDE + np.array([0.5, 0, 1])],
    "a fin inside": lambda: [cube(), SIDE[:8] + np.array([0.5, 0, 0])],
    "an inner wall": lambda: [cube(), SIDE + np.array([0.5, 0, 0])],
    "walls that cross": lambda: [
        cube(),
        *(np.roll(SIDE + np.array([0.5, 0, 0]), n, 2) for n in range(3)),
    ],
    "a floor": lambda: [cube(), *(SIDE + np.array([0, n, 0]) for n in (-1, 0, 1))],
    "a fin and a hole": lambda: [
        cube((4, 4, 4, 8, 4, 4))[np.arange(288) != 150],
        SIDE + np.array([0.5, 0, 1]),
    ],
    "a body in it that shares edges": lambda: [cube(), cube() * [0.25, 1, 1]],
    "a body in it that shares a corner": lambda: [cube(), cube((1,) * 6) * 0.7],
}


@pytest.mark.parametrize("kind", WITH_SHEETS)
def test_a_body_keeps_its_inside_beside_other_sheets(kind):
    values = measured(np.concatenate(WITH_SHEETS[kind]()))
    is_clear = (abs(values) > 1e-9) & (abs(exact(PROBES)) > 1e-9)
    assert np.array_equal(values[is_clear] < 0, exact(PROBES)[is_clear] < 0)


@pytest.mark.parametrize("missing", [0, 2])
def test_a_body_that_overlaps_itself_is_negative_there(missing):
    along, radius, z = (cube((12,) * 6)[missing:] + np.array([0, 1, 0])).transpose(2, 0, 1)
    coil = np.stack([radius * np.cos(8 * along), radius * np.sin(8 * along), z + along / 9], -1)
    angles = np.linspace(0.1, 6, 20)
    probes = np.c_[1.5 * np.cos(angles), 1.5 * np.sin(angles), np.full(20, 0.5)]
    assert measured(coil, probes).max() < 0 < measured(coil, probes * [0.5, 0.5, 1]).min()


def test_a_surface_that_has_collapsed_is_refused():
    with pytest.raises(SampleError, match="collapsed to nothing"):
        measured(cube()[:3, [0, 1, 1]])


def test_two_bodies_may_share_a_wall():
    faces = np.concatenate([cube(), moved(cube(), np.s_[..., 0], 1)])
    probes = PROBES[:400] * [2, 1, 1]
    assert np.array_equal(measured(faces, probes) < 0, exact(probes, [2, 1, 1]) < 0)


@pytest.mark.usefixtures("either_library")
def test_a_boundary_layer_far_from_the_origin_keeps_its_digits():
    heights = np.array([-1e-7, -1e-5, 1e-7, 1e-5])
    probes = np.c_[np.full((4, 2), [0.3, 0.4]), 1 + heights]
    close(measured(FAULTS["sides with different meshes"]() + 1e6, probes + 1e6), heights, 2e-3)


def test_an_outline_keeps_its_inside_with_a_repeated_line_and_an_end_that_is_off():
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])
    lines = np.stack([square, np.roll(square, 1, axis=0)], axis=1)[[0, 1, 2, 3, 3]]
    close(measured(moved(lines, (0, 0), 1e-6), PROBES[:, :2]), exact(PROBES[:, :2]), atol=1e-5)
    assert measured(lines[1:], PROBES[:, :2], openings="keep").min() >= 0
    inside = measured(lines[1:], PROBES[:400, :2], openings="close") < 0
    assert np.array_equal(inside, exact(PROBES[:400, :2]) < 0)


@pytest.mark.usefixtures("either_library")
def test_a_single_point_has_its_distance():
    close(measured(cube(), np.array([[0.2, 0.5, 0.9]])), [-0.1])


def test_a_corner_that_is_not_a_number_is_refused():
    body = cube_surface(0, [1] * 3)
    body.points[0, 0] = np.nan
    with pytest.raises(SampleError, match="not all finite"):
        distance(sample_of(Mesh(PROBES, Cells([])), body), "body")
