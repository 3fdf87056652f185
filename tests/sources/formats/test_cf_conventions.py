"""Times, axes and meshes that a netCDF file marks by the CF and UGRID conventions."""

import warnings

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import simshard
from simshard.model.errors import AmbiguousError, SampleError

SINCE = {"units": "hours since 2020-01-01"}
STATED = {"standard_name": "time"}


def write(path, **variables):
    """Write variables, each given as its dimensions, its values and perhaps its attributes."""
    with netCDF4.Dataset(path, "w") as file:
        for name, (axes, values, *attrs) in variables.items():
            values, attrs = np.asarray(values), dict(*attrs)
            for axis, size in zip(axes.split(), values.shape, strict=True):
                if axis not in file.dimensions:
                    file.createDimension(axis, size)
            fill = attrs.pop("_FillValue", None)
            variable = file.createVariable(name, values.dtype, axes.split(), fill_value=fill)
            variable[...] = values
            variable.setncatts(attrs)
    return path


def read(tmp_path, **variables):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sample = simshard.read_run(write(tmp_path / "a.nc", **variables))
    return sample, [str(warning.message) for warning in caught]


def letters(*texts):
    return np.array(texts, "S").view("S1").reshape(len(texts), -1)


def field(axes, *shape, **attrs):
    return axes, np.arange(np.prod(shape), dtype=float).reshape(shape), attrs


@pytest.mark.parametrize(
    ("axis", "clocks"),
    [
        ("Time", {"XTIME": ("Time", [3, 6])}),
        ("Time", {"Time": ("Time", [0, 1]), "XTIME": ("Time", [3, 6], SINCE)}),
        ("rec", {"rec": ("rec", [3, 6], STATED)}),
        ("rec", {"clock": ("rec", [3, 6], {"axis": "T"})}),
        ("rec", {"clock": ("rec", [3, 6], SINCE)}),
        ("rec", {"start": ("rec", [0, 3], SINCE), "clock": ("rec", [3, 6], STATED)}),
        ("rec", {"t": ("rec", [3, 6], {"units": "s"})}),
        ("time", {"time": ("time", [0, 1], {"units": "1"}), "clock": ("time", [3, 6], STATED)}),
        ("Time", {"Times": ("Time n", letters("1970-01-01_00:00:03", "1970-01-01_00:00:06"))}),
        ("time_step", {"time": ("time_step", [3, 6])}),
        ("time", {"time": ("time", [3, 6], SINCE), "end": ("time", [6, 9], STATED)}),
        ("time", {"reftime": ("reftime", [0], SINCE), "time": ("time", [3, 6], SINCE)}),
    ],
)
@pytest.mark.parametrize("schema", [{}, {"u": {"axes": ["x", "time"]}}])
def test_the_steps_are_at_the_times_that_the_file_marks(tmp_path, axis, clocks, schema):
    path = write(tmp_path / "a.nc", **clocks, u=field(f"x {axis}", 3, 2))
    sample = simshard.read_run(path, schema=schema)
    assert (sample.times, sample["u", 6].tolist()) == ([3, 6], [1, 3, 5])


@pytest.mark.parametrize(
    ("others", "times"),
    [
        ({"clock": ("", 6, STATED)}, [6]),
        ({"clock": ("", 6, SINCE)}, [6]),
        ({"clock": ("", 6, STATED), "time": ("", 0, SINCE)}, [6]),
        ({"clock": ("", 6, SINCE | {"bounds": "ends"}), "ends": ("two", [3, 6], SINCE)}, [6]),
        ({"launched": ("", 6, SINCE)}, [0]),
        ({"arrival": ("x", [1, 2, 3], SINCE)}, [0]),
        ({"built": ("n", [1, 2], SINCE), "lat": ("n", [5, 4]), "lon": ("n", [7, 9])}, [0]),
        ({"t": ("x", [1, 2, 3], {"units": "s"})}, [0]),
        ({"opened": ("station", [3, 1, 2], STATED)}, [0]),
    ],
)
def test_one_time_places_the_step_and_other_dates_do_not(tmp_path, others, times):
    sample, _ = read(tmp_path, **others, u=field("x", 3, coordinates="clock"))
    assert (sample.times, sample["u"].tolist()) == (times, [0, 1, 2])


@pytest.mark.parametrize(
    ("clocks", "times"),
    [
        ({"a": ("rec", [1, 2], SINCE), "b": ("rec", [3, 4], SINCE)}, [[1, 2], [3, 4]]),
        ({"a": ("rec", [1, 2], STATED), "b": ("n", [3, 4, 5], STATED)}, [[1, 2], [3, 4, 5]]),
        ({"a": ("", 1, STATED), "b": ("", 3, STATED)}, [[1], [3]]),
    ],
)
def test_two_equal_claims_to_be_time_are_settled_by_a_choice(tmp_path, clocks, times):
    path = write(tmp_path / "a.nc", **clocks, u=field("rec n", 2, 3))
    with pytest.raises(AmbiguousError) as caught:
        simshard.read_run(path)
    choices = [choice.settings for choice in caught.value.choices]
    assert [simshard.read_run(path, **settings).times for settings in choices] == times


@pytest.mark.parametrize(
    "marks",
    [
        [{"axis": "Z"}, {"axis": "X"}, {"axis": "Y"}],
        [{"units": "hPa"}, {"units": "degrees_east"}, {"units": "degree_N"}],
        [{}, {"standard_name": "grid_longitude"}, {"standard_name": "projection_y_coordinate"}],
        [{"positive": "down"}, {"axis": "X"}, {}],
    ],
)
@pytest.mark.parametrize("dimensions", ["a b c", "k i j"])
def test_marks_say_which_axis_is_x_y_and_z(tmp_path, marks, dimensions):
    lines = zip("abc", dimensions.split(), ([5, 6], [1, 2], [4, 3]), marks, strict=True)
    axes = {name: (own if mark else name, values, mark) for name, own, values, mark in lines}
    along = " ".join(own for own, _, _ in axes.values())
    sample, _ = read(tmp_path, **axes, u=field(along, 2, 2, 2, coordinates="a b c"))
    corner = [sample[f"Coordinate{letter}"][1, 1, 1] for letter in "XYZ"]
    assert (corner, sample["u"][1, 0, 0]) == ([2, 3, 6], 4)


@pytest.mark.parametrize(
    ("axis", "name", "attrs"),
    [("x", "lon", {"units": "degrees_east"}), ("i", "e", {"axis": "X"}), ("nx", "x", {})],
)
def test_the_only_list_of_positions_along_a_dimension_is_its_axis(tmp_path, axis, name, attrs):
    sample, _ = read(tmp_path, **{name: (axis, [5, 7], attrs)}, u=field(f"j {axis}", 1, 2))
    assert sample["Zone/GridCoordinates/CoordinateX"].tolist() == [[5, 7]]


@pytest.mark.parametrize(("axis", "name", "attrs"), [("rec", "a", STATED), ("Time", "XTIME", {})])
def test_times_that_repeat_are_neither_space_nor_numbered(tmp_path, axis, name, attrs):
    with pytest.raises(SampleError, match=f'"{name}" must increase'):
        read(tmp_path, **{name: (axis, [3, 6, 6], attrs)}, u=field(f"{axis} x", 3, 2))


def test_a_depth_along_x_is_a_field(tmp_path):
    sample, _ = read(tmp_path, h=("x", [5, 7], {"axis": "Z"}), u=field("x", 2))
    assert (sample["VertexFields/h"].tolist(), sample["CoordinateX"].tolist()) == ([5, 7], [0, 1])


def test_a_group_has_the_times_and_axes_of_the_groups_above(tmp_path):
    path = write(tmp_path / "a.nc", clock=("rec", [3, 6], STATED))
    with netCDF4.Dataset(path, "a") as file:
        file.createGroup("a").createDimension("x", 2)
        file.createVariable("a/x", "f4", "x")[:] = [5, 7]
        file.createVariable("a/b/u", "f4", ("rec", "x"))[:] = [[1, 2], [3, 4]]
    sample = simshard.read_run(path)
    assert (sample["u", 6].tolist(), sample["CoordinateX", 6].tolist()) == ([3, 4], [5, 7])


def test_coordinates_that_were_never_written_give_way_to_indices(tmp_path):
    blank = {name: (name, [-9.0, -9.0], {"_FillValue": -9.0}) for name in ("time", "x")}
    sample, (warned,) = read(tmp_path, **blank, u=field("time x", 2, 2))
    assert (sample.times, sample["CoordinateX", 1].tolist()) == ([0, 1], [0, 1])
    assert warned.endswith("having no value: time, x.")
    with pytest.raises(SampleError, match="one finite number for each time step"):
        read(tmp_path, **blank, u=("time x", np.full((2, 2), np.nan)))


def test_a_map_projection_gives_no_warning(tmp_path):
    crs = "", np.int32(-2147483647), {"grid_mapping_name": "latitude_longitude"}
    assert read(tmp_path, crs=crs, u=field("x", 2))[1] == []


def test_odd_variables_are_named_and_the_others_are_read(tmp_path):
    sample, warned = read(
        tmp_path,
        u=field("x", 3, coordinates=7),
        links=field("n n", 2, 2),
        scaled=field("x", 3, scale_factor="a tenth"),
        events=field("event", 0),
        crs=("", np.int32(-2147483647)),
        x=("", 1.0),
        title=("letter", letters(b"\xe9t\xe9")[0], {"_Encoding": "utf-8"}),
        level=field("level x", 2, 3),
    )
    assert (sample["u"].tolist(), sample["level_values"].shape) == ([0, 1, 2], (2, 3))
    named = sorted(note.rpartition(": ")[2] for note in warned)
    assert named == ["crs.", "events.", "links.", "scaled.", "title.", "x."]


def test_fields_without_any_step_are_refused(tmp_path):
    with pytest.raises(SampleError, match="one finite number for each time step"):
        read(tmp_path, u=field("time x", 0, 3), depth=field("x", 3))


def topology(**attrs):
    return "", np.int32(0), {"cf_role": "mesh_topology", "node_coordinates": "x y"} | attrs


# A square, and a triangle on its right.
FACES = np.int32([[0, 1, 2, 3], [1, 4, 2, -1]])
PLANE = {
    "mesh": topology(face_node_connectivity="faces"),
    "x": ("node", [0.0, 1, 1, 0, 2]),
    "y": ("node", [0.0, 0, 1, 1, 0]),
    "faces": ("face corner", FACES, {"_FillValue": -1}),
}


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"faces": ("face corner", FACES + 1, {"_FillValue": 0, "start_index": 1})},
        {"faces": ("face corner", np.where(FACES < 0, 999, FACES), {"_FillValue": 999})},
        {"faces": ("face corner", np.where(FACES < 0, np.int32(-2147483647), FACES))},
        {"faces": ("corner face", FACES.T)},
        {"faces": ("element corner", FACES)},
        {
            "faces": ("corner face", FACES.T),
            "mesh": topology(face_node_connectivity="faces", face_dimension="face"),
            "h": field("time face", 2, 2),
        },
        {
            "mesh": topology(face_node_connectivity="faces", node_coordinates="y x"),
            "x": (*PLANE["x"], {"units": "degrees_east"}),
            "y": (*PLANE["y"], {"units": "degrees_north"}),
        },
    ],
)
def test_mixed_faces_are_the_same_cells_in_every_spelling(tmp_path, spelling):
    h = field("time face", 2, 2, mesh="mesh", location="face")
    sample, warned = read(tmp_path, **PLANE | {"h": h} | spelling)
    assert sample["Elements_QUAD_4/ElementConnectivity", 1].tolist() == [1, 2, 3, 4]
    assert sample["Elements_TRI_3/ElementConnectivity", 1].tolist() == [2, 5, 3]
    assert sample["CoordinateX", 1].tolist() == [0, 1, 1, 0, 2]
    assert (sample["Base_2_2/Zone/CellCenterFields/h", 1].tolist(), warned) == ([2, 3], [])


def test_data_on_nodes_edges_and_layers_is_ingested_in_its_place(stages, runs, out):
    tables = {f"{own}_connectivity": own for own in ("edge_node", "face_face")}
    write(
        runs / "a.nc",
        **PLANE | {"mesh": topology(face_node_connectivity="faces", **tables)},
        edge_node=("edge two", [[0, 1], [1, 4], [4, 2]]),
        face_face=("face corner", [[1, -1, -1, -1], [0, -1, -1, -1]], {"_FillValue": -1}),
        time=("time", [3, 6], SINCE),
        layer=("layer", [-0.25, -0.75]),
        depth=field("node", 5, units="m"),
        flux=field("time edge", 2, 3),
        salt=field("time layer face", 2, 2, 2),
    )
    assert stages.ingest().added == 1
    dataset = simshard.open_dataset(out)
    sample = dataset["train"][0]
    assert sample["VertexFields/depth", 6].tolist() == [0, 1, 2, 3, 4]
    assert sample["edges/flux", 6].tolist() == [3, 4, 5]
    assert sample["Elements_BAR_2/ElementConnectivity", 6].tolist() == [1, 2, 2, 5, 5, 3]
    assert sample["CellCenterFields/salt_1", 6].tolist() == [6, 7]
    assert sample["Global/layer", 3].tolist() == [-0.25, -0.75]
    assert list(dataset.schema["salt"].components) == ["layer_0", "layer_1"]
    assert (dataset.schema["depth"].units, b"face_face" in sample["ReaderNotes", 3].tobytes()) == (
        "m",
        True,
    )


def test_a_network_and_a_volume_in_one_file_are_two_zones(tmp_path):
    points = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1]])
    sample, _ = read(
        tmp_path,
        river=topology(node_coordinates="s", edge_node_connectivity="reaches"),
        s=("s", [0.0, 1, 3]),
        reaches=("reach two", [[0, 1], [1, 2]]),
        q=field("reach", 2),
        rock=topology(node_coordinates="x y z", volume_node_connectivity="solids"),
        **{name: ("node", column) for name, column in zip("xyz", points.T, strict=True)},
        solids=("solid six", [[0, 2, 1, 3, -1, -1], [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, -1, -1]]),
        k=field("solid", 3),
    )
    assert sample["Base_1_1/river/CellCenterFields/q"].tolist() == [0, 1]
    assert sample["Base_3_3/rock/CellCenterFields/k"].tolist() == [0, 2, 1]
    assert_array_equal(sample["Elements_TETRA_4/ElementConnectivity"], [1, 2, 3, 4] * 2)


@pytest.mark.parametrize(
    ("faces", "cause"),
    [
        ([[1, 2, 3, 4], [2, 5, 3, -1]], "names nodes 1 to 5.*start_index"),
        ([[0, 1, 2, 3], [1, -1, 4, 2]], "missing node before"),
        ([[0, 1, 2, 3], [1, 4, -1, -1]], "faces of 2 nodes"),
    ],
)
def test_faces_that_do_not_fit_their_nodes_are_refused(tmp_path, faces, cause):
    with pytest.raises(SampleError, match=cause):
        read(tmp_path, **PLANE | {"faces": ("face corner", faces)})


def test_a_mesh_that_is_not_in_the_file_is_named(tmp_path):
    sample, (warned,) = read(tmp_path, mesh=PLANE["mesh"], h=field("node", 5))
    assert (len(sample["h"]), "lacks its x, y, faces" in warned) == (5, True)
