"""The built-in transforms, against analytic shapes and against OpenFOAM."""

import numpy as np
import pytest
from meshes import elements_of, read_noting, unpacked, zone_of, zones
from samples import assert_same
from shapes import KINDS, SIZE, box, cube_surface, linear, one_cell, points_in, ring, sample_of

import simshard
from simshard import Sample, SampleError, UsageError
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.mesh import Mesh, Region
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.zones import tree_of
from simshard.transforms import (
    cells_to_points,
    distance,
    geometry,
    grid,
    measuring,
    point_cloud,
    surface,
    surfaces,
)

close = np.testing.assert_allclose
SHEAR = np.array([[2.0, 0.3, 0.1], [0.5, 1.0, 0.2], [0.4, 0.6, 3.0]])
# Of each reference element: its volume and its centroid.
SOLIDS = {
    "TETRA": (1 / 6, [1 / 4, 1 / 4, 1 / 4]),
    "PYRA": (1 / 3, [3 / 8, 3 / 8, 1 / 4]),
    "PENTA": (1 / 2, [1 / 3, 1 / 3, 1 / 2]),
    "HEXA": (1, [1 / 2, 1 / 2, 1 / 2]),
}


def enclosed(faces):
    """The volume inside a surface by the divergence theorem, which is negative if it faces in."""
    measured = geometry(faces)
    area, normal, centre = measured["area"], measured["normal"], measured["centre"]
    close(area @ normal, 0, atol=1e-12)
    return area @ (normal * centre).sum(axis=1)


@pytest.fixture(scope="module")
def ramp(tmp_path_factory):
    return unpacked("ramp", tmp_path_factory.mktemp("ramp"))


@pytest.mark.parametrize("element", ["TETRA_4", "PYRA_5", "PENTA_6", "HEXA_8"])
@pytest.mark.parametrize("mirror", [1, -1])
def test_each_solid_has_its_volume_centroid_and_outward_faces(element, mirror):
    matrix = SHEAR * [1, 1, mirror]
    volume, centroid = SOLIDS[element.partition("_")[0]]
    cell = sample_of(one_cell(element, matrix))
    close(geometry(cell)["volume"], volume * np.linalg.det(SHEAR))
    close(geometry(cell)["centre"][0], centroid @ matrix)
    close(enclosed(surface(cell)), 3 * volume * np.linalg.det(SHEAR))


@pytest.mark.parametrize(
    ("element", "faces"),
    [
        ("TETRA_10", {"TRI_6"}),
        ("PYRA_14", {"TRI_6", "QUAD_9"}),
        ("PENTA_15", {"TRI_6", "QUAD_8"}),
        ("HEXA_27", {"QUAD_9"}),
    ],
)
@pytest.mark.parametrize("mirror", [1, -1])
def test_the_faces_of_a_quadratic_cell_keep_their_middle_nodes(element, faces, mirror):
    outer = surface(sample_of(one_cell(element, SHEAR * [1, 1, mirror])))
    points, elements = points_in(outer), elements_of(zone_of(outer)).values()
    assert {kind for kind, _ in elements} == faces
    for kind, nodes in elements:
        count = 3 if kind == "TRI_6" else 4
        corners = points[nodes[:count] - 1]
        close(
            points[nodes[count : 2 * count] - 1],
            (corners + np.roll(corners, -1, 0)) / 2,
            atol=1e-12,
        )
    assert enclosed(outer) > 0


def test_a_frustum_has_its_centroid_and_not_the_mean_of_its_corners():
    mesh = one_cell("HEXA_8")
    mesh.points[4:, :2] *= 2
    mesh.points += 1e6
    measured = geometry(sample_of(mesh))
    close(measured["volume"], 7 / 3)
    close(measured["centre_2"] - 1e6, 17 / 28)


def test_thin_cells_far_from_the_origin_are_measured_well_in_float32():
    mesh = box("mixed")
    mesh.points = (mesh.points * [1, 1, 1e-3] @ SHEAR + 50).astype("f4")
    narrow = geometry(sample_of(mesh))
    mesh.points = mesh.points.astype("f8")
    wide = geometry(sample_of(mesh))
    assert narrow["volume"].dtype == narrow["centre"].dtype == "f4"
    close(narrow["volume"], wide["volume"], rtol=1e-3)
    close(narrow["centre"], wide["centre"], rtol=1e-5)


def test_a_polygon_and_a_polyhedron_need_not_be_convex():
    outline = np.array([[0, 0], [3, 0], [3, 1], [1, 1], [1, 3], [0, 3.0]])
    polygon = CellBlock("NGON_n", np.arange(1), Ragged.of_table(np.arange(6)[None]))
    flat = sample_of(Mesh(outline, Cells([polygon])))
    close([*geometry(flat)["volume"], *geometry(flat)["centre"][0]], [5, 1.1, 1.1])
    close(enclosed(surface(flat)), 2 * 5)

    points = np.concatenate([np.c_[outline, np.full(6, z)] for z in (0, 2)])
    sides = [[i, (i + 1) % 6, (i + 1) % 6 + 6, i + 6] for i in range(6)]
    faces = [list(range(5, -1, -1)), list(range(6, 12)), *sides]
    cell = CellBlock("NFACE_n", np.arange(1), Ragged.of_table(np.arange(1, 9)[None]))
    solid = sample_of(
        Mesh(points, Cells([cell], Ragged.of(np.concatenate(faces), [6, 6, *[4] * 6])))
    )
    close([*geometry(solid)["volume"], *geometry(solid)["centre"][0]], [10, 1.1, 1.1, 1])
    close(enclosed(surface(solid)), 3 * 10)


def test_a_hexahedron_that_stands_for_a_wedge_leaves_no_inner_face():
    points = one_cell("HEXA_8").points
    halves = np.array([[0, 1, 2, 2, 4, 5, 6, 6], [0, 2, 3, 3, 4, 6, 7, 7]])
    outer = surface(sample_of(Mesh(points, Cells([CellBlock("HEXA_8", np.arange(2), halves)]))))
    close([geometry(outer)["area"].sum(), enclosed(outer)], [6, 3])


@pytest.mark.parametrize("kind", KINDS)
def test_a_box_has_its_volume_boundary_and_floor(kind):
    mesh = sample_of(box(kind))
    measured = geometry(mesh)
    close(measured["volume"] @ measured["centre"], SIZE.prod() * SIZE / 2)
    outer = surface(mesh)
    close([geometry(outer)["area"].sum(), enclosed(outer)], [22, 3 * SIZE.prod()])
    assert (len(points_in(outer)), outer["floor/PointList"].size) == (125 - 27, 16)

    floor = geometry(surface(mesh, "floor"))
    assert len(points_in(floor)) == 25
    close(floor["normal"], np.tile([0, 0, -1], (16, 1)))
    close(floor["T"], linear(points_in(floor)))
    assert_same(mesh, sample_of(box(kind)))


@pytest.mark.parametrize(("axes", "space"), [((0, 1), 2), ((0, 1), 3), ((0, 2), 3), ((1, 2), 3)])
def test_in_2d_the_surface_is_edges_whose_normals_leave_the_domain(axes, space):
    mesh, area = sample_of(ring(axes=axes, space=space)), 3 * 12 * np.sin(np.pi / 12)
    close(geometry(mesh)["volume" if space == 2 else "area"].sum(), area)
    close(enclosed(surface(mesh)), 2 * area)
    hole = geometry(surface(mesh, ["hole"]))
    close(hole["area"], 2 * np.sin(np.pi / 24))
    close(hole["normal"], -hole["centre"] / np.cos(np.pi / 24), atol=1e-12)


def test_a_straight_wall_in_the_xz_plane_has_its_normal_in_that_plane():
    points = np.array([[0, 0, 0], [1, 0, 0], [1, 0, 1], [0, 0, 1.0]])
    mesh = Mesh(points, Cells([CellBlock("QUAD_4", np.arange(1), np.arange(4)[None])]))
    mesh.regions = [Region("bottom", np.array([0, 1]), of_points=True, boundary="BCWall")]
    close(geometry(surface(sample_of(mesh), "bottom"))["normal"], [[0, 0, -1]])


def test_the_force_and_moment_on_the_ramp_are_openfoams(ramp):
    wall = geometry(surface(read_noting(ramp / "runs" / "case_01")[0], ["ramp"]))
    p, area, normal, centre = (wall[name, 48] for name in ("p", "area", "normal", "centre"))
    assert (len(points_in(wall)), len(p)) == (34, 16)
    forces = (p * area)[:, None] * normal
    for name, ours in {"force": forces, "moment": np.cross(centre, forces)}.items():
        table = (ramp / f"runs/case_01/postProcessing/load/0/{name}.dat").read_text()
        theirs = np.array(table.splitlines()[-1].split("(")[2].strip(")\t ").split(), float)
        close(ours.sum(axis=0), theirs, rtol=1e-8, atol=1e-12)
    assert not wall["U", 48].any()  # the wall's own, and not that of the cells beside it


def test_the_cells_have_openfoams_centres_and_volumes(ramp):
    measured = geometry(simshard.read_run(ramp / "measured"))
    close(measured["centre", 48], measured["CellCenterFields/C", 48], rtol=1e-8)
    close(measured["volume", 48], measured["CellCenterFields/V", 48], rtol=1e-8)


def test_values_of_patches_and_of_cells_are_mixed_only_on_request():
    mesh = box()
    mesh.cell_fields["p"] = np.arange(64.0)
    assert surface(sample_of(mesh), "floor")["p"].tolist() == list(range(16))
    mesh.regions[0].fields |= {"p": np.full(16, -1.0), "shear": np.ones(16)}
    assert surface(sample_of(mesh), "fl*")["p"].tolist() == [-1] * 16
    with pytest.raises(simshard.UsageError, match=r"(?s)p has values on some.*missing='cells'"):
        surface(sample_of(mesh))
    with pytest.warns(UserWarning, match="surface leaves out p, shear, which a part"):
        assert "p" not in surface(sample_of(mesh), missing="drop")
    with pytest.warns(UserWarning, match="surface leaves out shear, which a part"):
        outer = surface(sample_of(mesh), missing="cells")
    assert np.flatnonzero(outer["p"] == -1).tolist() == list(outer["floor/PointList"][0] - 1)


def test_a_name_that_is_no_surface_is_an_error():
    mesh = box()
    mesh.regions.append(Region("porous", np.arange(3)))
    with pytest.raises(SampleError, match=r'no patch or zone "flor". Did you mean "floor"\?'):
        surface(sample_of(mesh), ["floor", "flor"])
    with pytest.raises(SampleError, match=r"porous.* set of cells"):
        surface(sample_of(mesh), "porous")
    with pytest.warns(UserWarning, match="porous has no faces"):
        distance(sample_of(mesh), ["floor", "porous"])
    with pytest.raises(SampleError, match="no mesh"):
        geometry(Sample.from_arrays({"u": np.zeros((4, 4))}))
    with pytest.raises(UsageError, match="keep"):
        point_cloud(sample_of(mesh), keep=10)


def test_a_zone_that_is_a_surface_is_chosen_by_its_name():
    both = sample_of(box(), cube_surface(0.2, [0.8] * 3), mach=0.3)
    body = geometry(surface(both, "body"))
    assert (list(zones(body)), body["mach"]) == (["Base_2_3/body"], 0.3)
    close(body["area"].sum(), 6 * 0.36)
    with pytest.warns(UserWarning, match="leaves out the zones body"):
        assert list(zones(surface(both))) == ["Base_2_3/Zone"]


@pytest.mark.parametrize("kind", KINDS)
def test_cells_to_points_averages_fields_and_keeps_sums_and_labels(kind):
    mesh = geometry(sample_of(box(kind)))
    count = len(mesh["volume"])
    mesh["U"], mesh["label"] = np.tile([1.0, 2.0], (count, 1)).astype("f4"), np.arange(count)
    mesh["x"] = mesh["centre_0"]
    moved = cells_to_points(mesh)
    assert moved["VertexFields/U"].dtype == "f4"
    close(moved["U"], np.tile([1, 2], (len(points_in(mesh)), 1)))
    close(moved["VertexFields/volume"].sum(), SIZE.prod())
    assert ("CellCenterFields/label" in moved, "centre" in moved) == (True, False)
    if kind != "mixed":
        close(moved["x"][[0, 1]], [mesh["x"][0], mesh["x"][:2].mean()])
    outer = cells_to_points(geometry(surface(sample_of(box(kind)))))
    close(np.linalg.norm(outer["normal"], axis=1), 1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_distance_to_an_open_patch_is_positive(kind):
    mesh = geometry(sample_of(box(kind)))
    close(distance(mesh, "floor")["CellCenterFields/distance"], mesh["centre_2"])
    close(distance(mesh, "floor", at="points", name="y")["y"], mesh["CoordinateZ"], atol=1e-12)


def test_the_distance_to_a_closed_surface_is_negative_inside_however_its_faces_turn():
    low, high = np.array([0.2, 0.2, 0.1]), np.array([2.2, 1.5, 0.8])
    measured = distance(sample_of(box(cells=9), cube_surface(low, high)), "body")
    beyond = np.maximum(low - points_in(measured), points_in(measured) - high)
    exact = np.linalg.norm(np.maximum(beyond, 0), axis=1) + np.minimum(beyond.max(axis=1), 0)
    assert exact.min() < -0.2
    close(measured["distance"], exact, atol=1e-12)
    with pytest.warns(UserWarning, match="positive on both sides of a part of body"):
        lidless = distance(sample_of(box(cells=9), cube_surface(low, high, without=5)), "body")
    assert lidless["distance"].min() >= 0


def test_the_sign_is_right_in_a_thin_boundary_layer():
    heights = np.array([-1e-7, -1e-5, 1e-7, 1e-5])
    probes = Mesh(np.c_[np.full((4, 2), [0.3, 0.4]), 1 + heights], Cells([]))
    close(distance(sample_of(probes, cube_surface(0, [1] * 3)), "body")["distance"], heights, 1e-6)


@pytest.mark.parametrize(("axes", "space"), [((0, 1), 2), ((0, 2), 3)])
def test_in_2d_the_distance_is_to_edges(axes, space):
    mesh = sample_of(ring(axes=axes, space=space))
    radius = np.linalg.norm(points_in(mesh), axis=1)
    close(distance(mesh, "hole")["distance"], radius - 1, atol=1e-12)
    inside = distance(mesh, "Zone", at="cells")["distance"]
    assert -0.5 < inside.min() <= inside.max() < 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_grid_has_a_linear_field_exactly_and_a_mask(kind):
    mesh = geometry(sample_of(box(kind), mach=0.3))
    mesh["x"], mesh["label"] = mesh["centre_0"], np.round(mesh["CoordinateY"]).astype(int)
    whole = grid(mesh, [7, 5, 3])
    assert whole["mask"].all()
    assert (whole["T"].shape, whole["mach"], "volume" in whole) == ((7, 5, 3), 0.3, False)
    close(whole["T"], linear(points_in(whole)))
    assert abs(whole["x"] - whole["CoordinateX"]).max() < 1
    assert set(whole["label"].ravel()) == {0, 1, 2}

    beyond = grid(mesh, [6, 2, 2], [[-1.5, 3.5], [0.1, 1], [0.1, 0.5]])
    assert beyond["mask"][:, 0, 0].tolist() == [False, False, True, True, True, False]
    assert not beyond["T"][~beyond["mask"]].any()
    with pytest.raises(SampleError, match=r"no point of the grid lies in the mesh.*0 to 3, 0 to 2"):
        grid(mesh, [2, 2, 2], [5, 6, 5, 6, 5, 6])


@pytest.mark.parametrize(("axes", "space"), [((0, 1), 2), ((0, 2), 3)])
def test_a_2d_grid_masks_the_hole(axes, space):
    resampled = grid(sample_of(ring(axes=axes, space=space)), [20, 20])
    points, mask = points_in(resampled), resampled["mask"]
    radius = np.linalg.norm(points, axis=-1)
    assert mask[(radius > 1) & (radius < 1.98)].all()
    assert not mask[(radius < 0.99) | (radius > 2)].any()
    close(resampled["T"][mask], linear(points[mask]), atol=1e-3)


def warped(kind):
    """A box whose inner points are moved at random, so that no inner face is flat."""
    mesh = box(kind, cells=5)
    is_inner = ((mesh.points > 0) & (mesh.points < SIZE)).all(axis=1, keepdims=True)
    mesh.points = mesh.points + is_inner * SIZE * np.random.default_rng(0).uniform(
        -0.03, 0.03, mesh.points.shape
    )
    mesh.point_fields["T"] = linear(mesh.points)
    return mesh


@pytest.mark.parametrize("kind", KINDS)
def test_a_grid_finds_every_point_among_warped_cells(kind):
    resampled = grid(sample_of(warped(kind)), [23, 19, 17])
    assert resampled["mask"].all()
    close(resampled["T"], linear(points_in(resampled)))


def test_a_grid_does_not_extrapolate_from_thin_cells_in_a_wide_domain():
    mesh = ring(sides=64, layers=4)
    radii = np.repeat([1, 1 + 1e-6, 1.001, 2, 500], 64)
    mesh.points *= (radii / np.linalg.norm(mesh.points, axis=1))[:, None]
    mesh.point_fields["T"] = (radii > 1).astype(float)
    resampled = grid(sample_of(mesh), [200, 200], [-1.1, 1.1, -1.1, 1.1])
    assert 0 <= resampled["T"].min() <= resampled["T"].max() <= 1 + 1e-12
    assert not resampled["mask"][np.linalg.norm(points_in(resampled), axis=-1) < 0.998].any()


def test_a_cut_lies_where_it_was_made_and_a_flat_zone_beside_it_is_a_surface():
    ground = cube_surface(0, [3, 2, 1], "ground", without=[1, 2, 3, 4, 5])
    cut = grid(sample_of(box(), ground), [4, 3], slice={"z": "middle"})
    close(distance(cut, "ground")["distance"], np.full((4, 3), 0.5))
    walls = surface(sample_of(ground, cube_surface(1, [2] * 3)), ["ground", "body"])
    assert list(zones(walls)) == ["Base_2_3/ground", "Base_2_3/body"]


def test_a_point_is_inside_if_any_closed_body_holds_it():
    bodies = [cube_surface(0, [2] * 3, "a"), cube_surface(1, [3] * 3, "b")]
    lidless = cube_surface(5, [7] * 3, "c", without=5)
    probes = Mesh(np.array([[0.5] * 3, [1.5] * 3, [4.0] * 3, [6.0] * 3]), Cells([]))
    measured = distance(sample_of(probes, *bodies, lidless), ["a", "b", "c"], openings="keep")
    assert np.sign(measured["distance"]).tolist() == [-1, -1, 1, 1]


def test_no_point_outside_a_body_of_warped_faces_is_inside():
    body, random = box(cells=6), np.random.default_rng(0)
    body.points, body.name = body.points + random.uniform(-0.02, 0.02, body.points.shape), "body"
    points = random.uniform(-0.05, 1.05, (4000, 3)) * SIZE
    skin = surface(sample_of(body))
    both = sample_of(Mesh(points, Cells([])))
    both.data[0][2].append(skin.data[0][2][-1])
    beyond = np.maximum(-points, points - SIZE).max(axis=1)
    is_clear = abs(beyond) > 0.021
    assert (np.sign(distance(both, "body")["distance"]) == np.sign(beyond))[is_clear].all()


def test_what_is_not_taken_from_the_patches_is_said():
    mesh = box()
    mesh.cell_fields["p"], mesh.regions[0].fields["p"] = np.ones(64), np.zeros(16)
    with pytest.warns(UserWarning, match="does not use the values on floor"):
        cells_to_points(sample_of(mesh))
    with pytest.warns(UserWarning, match="grid leaves out the values on floor"):
        grid(sample_of(mesh), [2, 2, 2])


def test_a_grid_keeps_a_body_so_that_the_distance_is_known_inside_it():
    both = sample_of(box(), cube_surface(0.25, [0.75] * 3))
    close(distance(grid(both, [7, 5, 3]), "body")["distance"][1, 1, 1], -0.25)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cloud_is_shuffled_with_its_fields_in_step(kind):
    mesh = geometry(sample_of(box(kind)))
    mesh["number"] = np.arange(len(mesh["volume"]))
    cloud = point_cloud(mesh, at="cells")
    order = cloud["number"]
    assert sorted(order) == list(mesh["number"]) != list(order)
    close(points_in(cloud), mesh["centre"][order])
    close(cloud["volume"], mesh["volume"][order])
    assert not elements_of(zone_of(cloud))
    if kind != "mixed":
        close(cloud["T"], linear(points_in(cloud)))

    few = point_cloud(sample_of(box(kind)), keep=0.2, seed=1)
    assert (
        few["Shuffled"].tobytes().decode()
        == f"{0.2 * len(points_in(mesh)):.0f} of {len(points_in(mesh))}"
    )
    close(few["T"], linear(points_in(few)))
    with pytest.warns(UserWarning, match="takes the cells, and averages T onto them"):
        assert_same(point_cloud(mesh), cloud)


def test_the_order_of_a_cloud_favours_no_point_and_never_changes():
    line = sample_of(Mesh(np.arange(50.0)[:, None], Cells([])))
    orders = np.array([point_cloud(line, seed=seed)["CoordinateX"] for seed in range(400)], int)
    # Each point is among the first ten in a fifth of them: 80, with a deviation of 8.
    assert abs(np.bincount(orders[:, :10].ravel()) - 80).max() < 30
    # A repair of a stored cloud needs the same order.
    assert orders[0, :6].tolist() == [14, 5, 7, 34, 33, 40]


def steps(*scales):
    """A box at each scale, read anew at each step, whose field is the step's number."""
    meshes = [box() for _ in scales]
    for step, (mesh, scale) in enumerate(zip(meshes, scales, strict=True)):
        mesh.points = mesh.points * scale
        mesh.cell_fields["p"], mesh.point_fields = np.full(64, float(step)), {}
    return Sample({float(time): tree_of([mesh], {}, time) for time, mesh in enumerate(meshes)})


def test_every_transform_follows_a_mesh_that_moves():
    moving = steps(1, 1, 2)
    for time, scale in zip(moving.times, (1, 1, 2), strict=True):
        close(geometry(moving)["volume", time].sum(), 6 * scale**3)
        close(geometry(surface(moving, "floor"))["area", time].sum(), 6 * scale**2)
        close(distance(moving, "floor", at="points")["distance", time].max(), scale)
        close(point_cloud(moving)["CoordinateX", time], point_cloud(moving)["CoordinateX"] * scale)
        close(cells_to_points(moving)["p", time], time)
    shrinking = grid(steps(1, 0.5), [5, 2, 2])
    assert np.array_equal(shrinking["CoordinateX", 0], shrinking["CoordinateX", 1])
    assert shrinking["p", 1][:, 0, 0].tolist() == [1, 1, 1, 0, 0]


def test_a_mesh_that_stands_still_is_worked_out_once(monkeypatch):
    calls = []
    for module, name in ((measuring, "measures_of"), (surfaces, "faces_of")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real: calls.append(real) or real(*a))
    wall = geometry(surface(steps(1, 1, 1, 2, 2), "floor"))
    assert len(calls) == 2 * 2
    assert [wall["p", time][0] for time in wall.times] == wall.times


def structured(**conditions):
    """A left-handed block of 4 x 3 x 2 points."""
    x, y, z = np.meshgrid(np.arange(4.0), np.arange(3.0), -np.arange(2.0), indexing="ij")
    arrays = [
        [f"Coordinate{a}", v, [], "DataArray_t"] for a, v in zip("XYZ", (x, y, z), strict=True)
    ]
    below = [
        ["ZoneType", np.frombuffer(b"Structured", "S1"), [], "ZoneType_t"],
        ["GridCoordinates", None, arrays, "GridCoordinates_t"],
        *conditions.values(),
    ]
    zone = ["Zone", np.array([[4, 3, 0], [3, 2, 0], [2, 1, 0]]), below, "Zone_t"]
    return Sample(
        {0.0: ["CGNSTree", None, [["Base", np.array([3, 3]), [zone], "CGNSBase_t"]], "CGNSTree_t"]}
    )


def ranged(name, label, ends, location, *more):
    where = [
        ["PointRange", np.array(ends), [], "IndexRange_t"],
        ["GridLocation", np.frombuffer(location.encode(), "S1"), [], "GridLocation_t"],
    ]
    return [name, np.frombuffer(b"BCWall", "S1"), [*where, *more], label]


def test_a_structured_zone_has_patches_by_range_and_no_boundary_at_an_interface():
    heat = ["Data", None, [["q", np.arange(3.0), [], "DataArray_t"]], "BCData_t"]
    conditions = [
        ranged("top", "BC_t", [[1, 4], [1, 3], [1, 1]], "Vertex"),
        ranged("side", "BC_t", [[1, 3], [3, 3], [1, 1]], "FaceCenter", heat),
    ]
    link = ranged("next", "GridConnectivity1to1_t", [[4, 4], [1, 3], [1, 2]], "Vertex")
    block = structured(
        boundaries=["ZoneBC", None, conditions, "ZoneBC_t"],
        links=["Links", None, [link], "ZoneGridConnectivity_t"],
    )
    close(geometry(block)["centre"][2, 1, 0], [2.5, 1.5, -0.5])
    close(geometry(surface(block, "top"))["normal"], np.tile([0, 0, 1], (6, 1)))
    side = geometry(surface(block, "side"))
    close(side["normal"], np.tile([0, 1, 0], (3, 1)))
    close(side["q"], side["centre_0"] - 0.5)
    with pytest.warns(UserWarning, match="leaves out q"):
        close(geometry(surface(block))["area"].sum(), 22 - 2)
