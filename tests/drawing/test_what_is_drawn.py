"""A picture shows each value at its own place, in views and scales that samples share."""

import numpy as np
import pytest
from bodies import beam, block, far_field, structured
from meshes import read_noting, unpacked
from samples import PRESSURE, arrays, sample, square

import simshard
from simshard.drawing.camera import HEIGHT, WIDTH
from simshard.model.tree import child, children, walk


def area_of(seen):
    return len(seen.pixels) * seen.camera.pixel.prod()


def test_cells_are_filled_with_their_own_values(studio):
    points, triangles = square(4)
    seen = studio.store({"points": points, "triangles": triangles, "q": np.arange(18.0)}).draw()[
        "q"
    ]
    assert area_of(seen) == pytest.approx(1, rel=0.01)
    for cell, corners in enumerate(points[triangles]):
        middle = seen.places[seen.values.round(6) == cell, :2].mean(axis=0)
        assert middle == pytest.approx(corners.mean(axis=0), abs=0.005)


@pytest.mark.parametrize("names", [["U"], ["Ux", "Uy"], ["U_x", "U_y"], ["UX", "UY"]])
def test_a_vector_on_points_is_drawn_by_its_magnitude(studio, names):
    x = square(4)[0][:, 0]
    values = [np.column_stack([3 * x, -4 * x])] if len(names) == 1 else [3 * x, -4 * x]
    drawn = studio.store(arrays(0, pressure=None, **dict(zip(names, values, strict=True)))).draw()
    assert list(drawn) == ["|U|"]
    assert drawn["|U|"].values == pytest.approx(5 * drawn["|U|"].places[:, 0], abs=1e-5)
    assert drawn["|U|"].scale[:2] == (0, 5)


@pytest.mark.parametrize(
    "names",
    [["SXX", "SXY", "SYY"], ["sigma_x", "sigma_y"], ["tau_xx", "tau_xy"], ["Ux", "Uy", "U"]],
)
def test_what_only_looks_like_a_vector_is_drawn_as_it_is(studio, names):
    fields = dict(zip(names, np.random.default_rng(0).random((3, 16)), strict=False))
    assert set(studio.store(arrays(0, pressure=None, **fields)).draw()) == set(names)


def test_a_tensors_components_are_no_vector(studio):
    stress = np.random.default_rng(0).random((16, 2, 2))
    drawn = studio.store(arrays(0, pressure=None, S=stress)).draw()
    assert list(drawn) == ["S_0_0", "S_0_1", "S_1_0", "S_1_1"]


def test_a_body_in_its_far_field_gets_a_close_up(studio):
    mesh = far_field()
    drawn = studio.store(mesh | {"r": np.hypot(*mesh["points"].T)}).draw()
    assert list(drawn) == ["r", "r: close-up"]
    close = drawn["r: close-up"]
    assert close.values == pytest.approx(np.hypot(*close.places[:, :2].T), rel=0.01)
    hole = close.camera.size.prod() - area_of(close)
    assert (hole, close.camera.size[1] < 12) == (pytest.approx(np.pi, rel=0.02), True)


def test_beams_of_any_proportions_share_a_camera_and_a_scale(studio):
    beams = [beam(1, 0.1, 0.2), beam(1.2, 0.2, 0.1)]
    studio.store(*(each | {"p": 10 * each["points"][:, 0]} for each in beams))
    one, other = (studio.draw(position)["p"] for position in (0, 1))
    assert all(map(np.array_equal, one.camera, other.camera))
    assert one.scale == other.scale == (0, 12, 0)
    # The front, the top and the end, each as large as it looks from there.
    _, counts = np.unique(one.light.round(3), return_counts=True)
    faces = abs(one.camera.directions[2]) * [0.1 * 0.2, 1 * 0.2, 1 * 0.1]
    assert sorted(counts * one.camera.pixel.prod()) == pytest.approx(sorted(faces), rel=0.03)
    # The near end hides what is behind it, and the far one is not seen.
    assert (one.values < 1e-6).sum() == pytest.approx(counts.min(), rel=0.01)
    assert (one.values > 10 - 1e-6).sum() < 10


def test_a_solid_is_cut_through_its_fine_region_and_shows_the_body_there(studio):
    axis = np.sinh(np.linspace(-5, 5, 31))
    mesh = block(axis + 7, axis + 3, axis)
    centres = mesh["points"][mesh["hexahedra"]].mean(axis=1)
    mesh["hexahedra"] = mesh["hexahedra"][abs(centres - [7, 3, 0]).max(axis=1) > 1]
    drawn = studio.store(mesh | {"f": mesh["points"] @ [1, 2, 3]}).draw()
    assert list(drawn) == ["f", "f: close-up", "f: cut at y = 3"]
    cut, side = drawn["f: cut at y = 3"], 2 * np.sinh(1)
    assert cut.values == pytest.approx(cut.places @ [1, 2, 3], abs=1e-4)
    assert cut.camera.size.prod() - area_of(cut) == pytest.approx(side**2, rel=0.1)
    assert abs(drawn["f: close-up"].values - 13).max() <= 3 * side + 1e-9


@pytest.mark.parametrize("ghosts", [0, 1])
@pytest.mark.parametrize("shape", [(9, 6), (9, 6, 5)])
def test_a_structured_zone_is_drawn_in_its_own_order(studio, shape, ghosts):
    *_, seen = studio.store(structured(shape, ghosts)).draw().values()
    assert seen.values == pytest.approx(np.floor(seen.places[:, 0]))


def test_a_two_dimensional_openfoam_case_is_flat_and_its_walls_are_curves(studio, tmp_path):
    case, _ = read_noting(unpacked("ramp", tmp_path) / "runs" / "case_01")
    last = case.times[-1]
    drawn = studio.store(simshard.Sample({last: case.data[last]})).draw(brief=True)
    # The walls are at rest, so their velocity has no picture.
    assert list(drawn) == ["|U|", "p", "p on the walls"]
    assert np.unique(drawn["p"].values.round(11)) == pytest.approx(
        np.unique(case["CellCenterFields/p", last].round(11))
    )
    curves = drawn["p on the walls"].values
    assert list(curves) == ["ramp", "top"]
    x, p = curves["ramp"][np.argsort(curves["ramp"][:, 0, 0]), 0].T
    assert (x, p) == (
        pytest.approx(np.arange(16) / 4 + 1 / 8),
        pytest.approx(case["ramp/p", last]),
    )

    inlet = studio.draw(path="Base_3_3/Zone/inlet/p")["p on inlet"].values["inlet"]
    assert sorted(inlet[:, 0, 1]) == sorted(case["inlet/p", last])
    faces = studio.draw(path="Base_3_3/Zone/InternalFaceFields/phi")["phi: own scale"].values
    assert faces["[:]"][0, :, 1].tolist() == case["InternalFaceFields/phi", last].tolist()


def test_a_transient_is_drawn_at_three_times_and_follows_a_mesh_that_moves(studio):
    points, triangles = square(4)
    moving = points + np.arange(9)[:, None, None] * [0.5, 0]
    given = {"points": moving, "triangles": triangles, "time": np.arange(9), "x": moving[..., 0]}
    drawn = studio.store(given | {"y": moving[..., 1]}).draw(brief=True)
    assert list(drawn) == ["x: t = 0", "x: t = 4", "x: t = 8", "y: t = 8"]
    for seen in list(drawn.values())[:3]:
        assert seen.values == pytest.approx(seen.places[:, 0], abs=1e-5)
        assert (seen.scale[:2], seen.camera.centre[0]) == ((0, 5), 2.5)


def test_an_outlier_does_not_widen_the_scale_and_is_also_drawn_on_its_own(studio):
    ramp = np.linspace(0, 1, 16)
    studio.store(*(arrays(0, pressure=ramp * peak) for peak in [*range(10, 20), 5000]))
    assert studio.draw()["pressure"].scale == (0, 19, 0)
    scales = {name: seen.scale[:2] for name, seen in studio.draw(10, PRESSURE).items()}
    assert scales == {"pressure": (0, 19), "pressure: own scale": (0, 5000)}


def test_a_sweep_over_decades_gets_a_logarithmic_scale_that_holds_all_of_it(studio):
    ramp = np.linspace(0, 1, 16)
    studio.store(*(arrays(0, pressure=ramp * peak) for peak in np.geomspace(1, 1e4, 20)))
    assert studio.draw()["pressure"].scale == (0, 1e4, 1)


def test_a_sample_outside_the_common_frame_gets_its_own_and_says_so(studio):
    sizes = [*np.linspace(1, 1.2, 9), 1000]
    studio.store(*(beam(size, size / 10, size / 5) | {"p": np.arange(176.0)} for size in sizes))
    assert studio.draw(9)["p: own frame"].values.max() > 170


def test_solutions_come_before_labels_and_what_is_left_out_is_named(studio):
    random = np.random.default_rng(0)
    fields = {name: random.random(16) for name in "abcdef"}
    given = {"block_id": np.arange(16), "zero": np.zeros(16), **fields, "p": random.random(16)}
    assert list(studio.store(arrays(0, pressure=None, **given)).draw()) == [*"pabcde"]
    assert studio.notes == ["Not drawn: f, block_id."]


def test_a_cloud_is_filled_where_it_has_points(studio):
    points = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    points = points[np.hypot(*points.T) > 0.5]
    seen = studio.store({"points": points, "x": points[:, 0]}).draw()["x"]
    assert abs(seen.values - seen.places[:, 0]).max() < 0.08
    assert area_of(seen) == pytest.approx(4 - np.pi / 4, rel=0.05)


def test_a_cloud_on_a_surface_hides_its_far_side(studio):
    points = np.random.default_rng(0).normal(size=(20_000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    (seen,) = studio.store({"points": points, "y": points[:, 1]}).draw().values()
    middle = seen.values[seen.pixels == HEIGHT // 2 * WIDTH + WIDTH // 2]
    assert middle == pytest.approx(seen.camera.directions[2, 1], abs=0.05)
    assert np.ptp(seen.light) > 0.5


def test_arrays_without_a_mesh_are_slices_and_curves(studio):
    random = np.random.default_rng(0)
    u, probes = random.random((8, 8, 21)), random.random((30, 2))
    drawn = studio.store({"u": u, "probes": probes}).draw()
    assert list(drawn) == ["u[:, :, 0]", "u[:, :, 10]", "u[:, :, 20]", "probes"]
    assert drawn["u[:, :, 10]"].values.tolist() == u[..., 10].tolist()
    assert drawn["probes"].values["[:, 1]"][0, :, 1].tolist() == probes[:, 1].tolist()


def test_components_are_no_side_of_a_picture(studio):
    u = np.random.default_rng(0).random((9, 7, 5))
    drawn = studio.store({"u": u}, schema={"u": {"components": list("abcde")}}).draw()
    assert drawn["u[:, :, 4]"].values.tolist() == u[..., 4].tolist()


def test_a_single_number_is_drawn_over_time(studio):
    studio.store({"time": np.arange(5) / 2, "lift": np.arange(5.0) ** 2})
    (curve,) = studio.draw(path="Global/lift")["lift"].values.values()
    assert curve[0].tolist() == [[0, 0], [0.5, 1], [1, 4], [1.5, 9], [2, 16]]


def test_a_broken_mesh_is_named_and_its_field_is_drawn_without_it(studio):
    assert list(studio.store(arrays(0, triangles=np.array([[0, 1, 99]]))).draw()) == ["pressure"]
    assert "name points that it lacks" in studio.notes[0]


def test_a_plate_of_one_layer_is_flat_only_for_a_field_that_is_the_same_on_both_sides(studio):
    mesh = block(np.linspace(0, 1, 9), np.linspace(0, 1, 5), [-0.01, 0.01])
    x, _, z = mesh["points"].T
    drawn = studio.store(mesh | {"T": x, "bending": (1 - x) * z * 100}).draw()
    assert (drawn["T"].camera.axes, drawn["bending"].camera.axes) == ((0, 1), None)
    assert drawn["bending"].values.max() == pytest.approx(1, abs=0.01)


def test_a_small_displacement_is_not_taken_for_rounding_beside_a_large_stress(studio):
    wave = np.sin(np.arange(16))
    drawn = studio.store(arrays(0, pressure=2e11 * wave, displacement=1e-7 * wave)).draw()
    assert list(drawn) == ["displacement", "pressure"]


def test_an_outliers_extreme_is_drawn_at_its_time_or_is_said_to_be_hidden(studio):
    mesh = block(*[np.arange(9.0)] * 3)
    values = np.tile(mesh["points"][:, 0], (9, 1))
    values[2, 2 * 81 + 2 * 9 + 8], values[6, 2 * 81 + 2 * 9 + 2] = 500, -500
    studio.store(mesh | {"time": np.arange(9), "T": values})
    drawn = studio.draw(path="Base_3_3/Zone/VertexFields/T", extreme=500)
    assert (drawn["T: t = 2"].values.max() > 450, studio.notes) == (True, [])
    assert "T: t = 6" in studio.draw(path="Base_3_3/Zone/VertexFields/T", extreme=-500)
    assert "do not show the value -500" in studio.notes[0]


def zone_of(sample, time=0):
    return next(node for _, node in walk(sample.data[time]) if node[3] == "Zone_t")


def test_a_mesh_and_a_field_that_only_the_first_step_has_hold_at_all_times(studio):
    x, y = square(4)[0].T
    given = simshard.Sample.from_arrays(arrays(0, steps=2, pressure=[x, 2 * x], k=y))
    (fields,) = children(later := zone_of(given, 0.25), "FlowSolution_t")
    later[2], fields[2] = [fields], [node for node in fields[2] if node[0] != "k"]
    drawn = studio.store(given).draw()
    for name, axis, factor in (("pressure: t = 0.25", 0, 2), ("k: t = 0.25", 1, 1)):
        assert drawn[name].values == pytest.approx(factor * drawn[name].places[:, axis], abs=1e-5)


def test_zones_that_are_named_after_their_runs_share_a_scale_and_a_frame(studio):
    given = [sample(0, pressure=np.arange(16.0) * size) for size in (1, 2)]
    zone_of(given[0])[0], zone_of(given[1])[0] = "one", "two"
    studio.store(*given)
    assert [studio.draw(n)["pressure"].scale[:2] for n in (0, 1)] == [(0, 30), (0, 30)]


def test_a_solid_and_a_beam_in_one_base_are_drawn_apart(studio):
    solid = simshard.Sample.from_arrays(beam() | {"T": np.arange(176.0)})
    line = {"points": np.eye(3), "lines": np.array([[0, 1], [1, 2]]), "T": np.arange(3.0)}
    rod = zone_of(simshard.Sample.from_arrays(line))
    child(solid.data[0], "Base_3_3")[2].append(["rod", *rod[1:]])
    assert {"T on Zone", "T on rod"} <= set(studio.store(solid).draw())


def test_shells_that_are_left_out_of_a_solid_zone_are_named(studio):
    studio.store(beam() | {"quads": np.array([[0, 4, 20, 16]]), "T": np.arange(176.0)}).draw()
    assert studio.notes == ["Not drawn: a zone's cells of a lower dimension than the rest."]
