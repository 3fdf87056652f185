"""The axes of named arrays are declared, or the only ones that fit, or else refused."""

import h5py
import numpy as np
import pytest
import scipy.io
import xarray
import yaml
import zarr
from campaigns import counting, well
from samples import assert_same, square

import simshard
from simshard import Sample
from simshard.model.errors import AmbiguousError, SampleError

POINTS, TRIANGLES = square(3)  # 9 points and 8 cells
MESH = {"points": POINTS, "triangles": TRIANGLES}
RING = {"points": POINTS, "lines": np.c_[:9, np.roll(range(9), 1)]}


def times(count):
    return np.arange(count) / 2


def schema(**axes):
    return {name: {"axes": own.split()} for name, own in axes.items()}


def read(tmp_path, arrays, **settings):
    np.savez(tmp_path / "a.npz", **arrays)
    return simshard.read_run(tmp_path / "a.npz", **settings)


def choices_of(function):
    """Return the settings of each line that an error prints."""
    with pytest.raises(AmbiguousError) as raised:
        function()
    return [yaml.safe_load(line) for line in str(raised.value).splitlines()[1:]]


@pytest.mark.filterwarnings("ignore:.*may hold many")
@pytest.mark.parametrize(
    ("shapes", "steps", "mesh", "meant"),
    [
        ({"x": [6], "u": [6, 6]}, 6, {}, schema(u="time x")),
        ({"x": [6], "k": [6, 6], "u": [6, 6, 6]}, 6, {}, schema(k="x y", u="time x y")),
        ({"k": [6, 5], "u": [6, 6, 5]}, 6, {}, schema(k="x y", u="time x y")),
        ({"u": [7, 5]}, 5, {}, schema(u="x time")),
        ({"u": [7, 5], "energy": [5]}, 5, {}, schema(u="x time", energy="time")),
        ({"u": [6, 9]}, 5, {}, schema(u="time x", time="component")),
        ({"u": [6, 9], "energy": [5]}, 5, {}, schema(u="x y")),
        ({"u": [4, 9], "v": [5, 9]}, 5, {}, schema(u="x y")),
        ({"state": [3, 7]}, 7, {}, schema(state="component time")),
        ({"p": [9, 5], "U": [5, 9, 2]}, 5, MESH, schema(p="point time")),
        ({"p": [9]}, 5, MESH, schema(time="component")),
        ({"p": [9, 5]}, 5, MESH, schema(p="point time")),
        ({"p": [9, 3], "energy": [3]}, 3, MESH, schema(p="point time")),
        ({"p": [9, 9], "wall": [9]}, 9, MESH, schema(p="time point", wall="point")),
        ({"p": [8, 9], "drag": [8]}, 8, MESH, schema(drag="time")),
        ({"U": [3, 9]}, 0, MESH, schema(U="component point")),
        ({"S": [5, 2, 2, 8]}, 5, MESH, schema(S="time component component cell")),
        ({"p": [9]}, 5, RING, schema(p="cell", time="component")),
        ({"p": [9], "q": [9]}, 0, RING, schema(p="point", q="cell")),
    ],
)
def test_sizes_that_leave_a_doubt_are_refused_with_lines_that_work(
    tmp_path, shapes, steps, mesh, meant
):
    arrays = {name: counting(*shape) for name, shape in shapes.items()} | mesh
    arrays |= {"time": times(steps)} if steps else {}
    offered = [
        own["schema"] for own in choices_of(lambda: read(tmp_path, arrays)) if "schema" in own
    ]
    assert meant in offered
    for declared in offered:
        read(tmp_path, arrays, schema=declared)


@pytest.mark.parametrize(
    ("shapes", "steps", "mesh", "last"),
    [
        ({"u": [5, 7], "x": [7], "drag": [5]}, 5, {}, {"u": (7,), "drag": (1,)}),
        ({"U": [3, 7, 6, 3], "normal": [7, 6, 3]}, 3, {}, {"U": (7, 6, 3)}),
        ({"U": [3, 9, 3], "normal": [9, 3]}, 3, MESH, {"U": (9, 3), "normal": (9, 3)}),
        ({"u": [1, 7, 1], "k": [7]}, 1, {}, {"u": (7, 1), "k": (7,)}),
        ({"p": [9]}, 1, MESH, {"p": (9,)}),
        ({"p": [8, 9]}, 8, MESH, {"VertexFields/p": (9,)}),
        ({"U": [3, 3]}, 0, {"points": POINTS[:3]}, {"U_2": (3,)}),
    ],
)
def test_ordinary_sizes_need_no_declaration(shapes, steps, mesh, last):
    arrays = {name: counting(*shape) for name, shape in shapes.items()} | mesh
    sample = Sample.from_arrays(arrays | ({"time": times(steps)} if steps else {}))
    assert len(sample.times) == max(steps, 1)
    assert {name: sample[name, sample.times[-1]].shape for name in last} == last


def test_declaring_the_usual_order_on_a_mesh_changes_no_byte(tmp_path):
    arrays = MESH | {"time": times(5), "U": counting(5, 9, 2), "c": counting(8), "e": times(5)}
    declared = schema(U="time point component", c="cell", e="time")
    assert_same(read(tmp_path, arrays), read(tmp_path, arrays, schema=declared))
    turned = {name: value.T for name, value in arrays.items()}
    declared = schema(U="component point time", points="component point", triangles="corner cell")
    assert_same(read(tmp_path, arrays), read(tmp_path, turned, schema=declared))


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_zarr(path, arrays):
    group = zarr.open_group(path, mode="w")
    for name, value in arrays.items():
        group[name] = value


def write_npy(path, arrays):
    path.mkdir()
    for name, value in arrays.items():
        np.save(path / name, value)


def write_netcdf(path, arrays):
    u = ([f"dim_{number}" for number in range(4)], arrays["u"], {"units": "m/s"})
    xarray.Dataset({"u": u, "x": ("dim_1", arrays["x"])}, {"dim_3": arrays["time"]}).to_netcdf(path)


WRITERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "a.h5": write_hdf5,
    "a.mat": scipy.io.savemat,
    "a.zarr": write_zarr,
    "a": write_npy,
    "a.nc": write_netcdf,
}


@pytest.mark.parametrize("name", WRITERS)
def test_declared_axes_give_a_grid_in_every_format(tmp_path, name):
    u = counting(2, 16, 16, 16)  # enough for HDF5 to be read lazily
    WRITERS[name](tmp_path / name, {"u": u, "x": np.arange(16) * 3.0, "time": times(16)})
    sample = simshard.read_run(tmp_path / name, schema=schema(u="component x y time"))
    assert np.array_equal(sample["u", 1.5], np.moveaxis(u[..., 3], 0, -1))
    assert sample["Base_2_2/Zone/AxisNames"].tobytes() == b"x\ny"
    assert (sample["CoordinateX"][5, 7], sample["CoordinateY"][5, 7]) == (15, 7)
    assert name != "a.nc" or sample["u_0/Units"].tobytes() == b"m/s"


def test_a_pattern_declares_the_arrays_of_its_rank_and_t_gives_the_times(tmp_path):
    u = counting(16, 2, 200)
    write_hdf5(tmp_path / "a.h5", {"u": u, "v": -u, "t": times(16), "nu": 0.5})
    sample = simshard.read_run(
        tmp_path / "a.h5", schema={"*": {"axes": ["time", "component", "r"]}}
    )
    assert (sample["v", 1].tolist(), sample["nu"]) == ((-u[2].T).tolist(), 0.5)


def test_a_declaration_that_matches_nothing_is_named(tmp_path):
    with pytest.warns(UserWarning, match='no named array "U"') as said:
        read(tmp_path, {"u": times(7), "v": times(7)}, schema=schema(U="x", v="x"))
    assert len(said) == 1


def test_a_value_on_no_grid_keeps_the_names_of_its_axes():
    sample = Sample.from_arrays({"probes": (("point", "time"), counting(4, 2))})
    assert (sample.times, sample["Global/probes/AxisNames"].tobytes()) == ([0, 1], b"point")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"u": (("time",), counting(5, 7))}, r"shape \(5, 7\).* declared as \[time\]. Give 2"),
        ({"u": (("time", "x"), counting(4, 7)), "time": times(5)}, '4 along time.* "time" has 5'),
        ({"u": ("x", counting(7)), "x": counting(8)}, '8 along x, but "u" has 7'),
        ({"p": ("points", counting(9))} | MESH, "has the axis points. Write point"),
        ({"boundaries": {"wall": np.arange(9) % 2}} | MESH, "make it a bool mask"),
        ({"u": (("x", "x"), counting(7, 7))}, "Only component may repeat"),
        ({"p": ("cell", counting(9))} | MESH, "9 along cell, but the mesh has 8"),
        ({"p": ("cell", counting(9)), "points": POINTS}, "the mesh has 0"),
    ],
)
def test_axes_that_contradict_an_array_are_an_error(arrays, message):
    with pytest.raises(SampleError, match=message):
        Sample.from_arrays(arrays)


def test_the_schema_settles_a_readers_dict(stages, reader, runs, out):
    (runs / "a.txt").touch()
    code = "def read(path):\n    return {'time': [0, 1], 'u': [[1.0, 2.0], [3.0, 4.0]]}"
    settings = {"reader": reader(code)}
    time_last = choices_of(lambda: stages.ingest(**settings))[1]
    stages.ingest(**settings, **time_last)
    assert simshard.open_dataset(out)["train"][0]["u", 1].tolist() == [2, 4]


@pytest.mark.parametrize(("choice", "shape"), [(0, (4,)), (1, (1,))])
def test_a_list_as_long_as_the_samples_and_the_grid_is_asked_about(
    stages, runs, out, choice, shape
):
    np.savez(runs / "a.npz", u=counting(4, 4, start=10), x=times(4))
    settings = {"samples": {"axis": 0}}
    stages.ingest(**settings, **choices_of(lambda: stages.ingest(**settings))[choice])
    assert simshard.open_dataset(out)["train"][1]["x"].shape == shape


def test_in_a_file_of_many_samples_the_axes_are_those_of_one(stages, runs, out):
    u, k = counting(4, 4, 4, start=10), counting(4)
    np.savez(runs / "a.npz", u=u, k=k, nu=k, x=k, t=times(4))
    stages.ingest(samples={"axis": 0}, schema=schema(u="x time", k="x", nu=""))
    sample = simshard.open_dataset(out)["train"][2]
    assert (sample["u", 0.5].tolist(), sample["nu"]) == (u[2, :, 1].tolist(), k[2])
    assert sample["k"].tolist() == sample["CoordinateX"].tolist() == k.tolist()


def test_times_that_only_the_samples_follow_are_one_for_each(stages, runs, out):
    np.savez(runs / "a.npz", u=counting(4, 5, 7, start=10), load=counting(4, 6), time=times(4))
    stages.ingest(samples={"axis": 0}, schema={"*": {"axes": ["x", "y"]}})
    sample = simshard.open_dataset(out)["train"][3]
    assert (sample["time"], sample["load"].shape) == (1.5, (6,))


def test_an_axis_before_time_may_count_samples(stages, runs):
    np.savez(runs / "a.npz", u=counting(3, 5, 7, start=10), time=times(5))
    assert stages.ingest(**choices_of(stages.ingest)[0]).added == 3


def test_a_file_that_says_it_holds_many_samples_is_not_taken_for_one(stages, runs):
    well(runs)
    offered = choices_of(lambda: stages.ingest(pattern="data/*/*.hdf5"))
    assert offered == [{"samples": {"axis": 0}}, {"samples": "one"}]


@pytest.mark.parametrize(
    ("dimensions", "steps"), [(("time", "valid_time"), [4, 5]), (("T", "x"), [4, 1])]
)
def test_a_doubt_about_which_dimension_is_time_is_refused(tmp_path, dimensions, steps):
    xarray.Dataset({"u": (dimensions, counting(4, 5))}).to_netcdf(path := tmp_path / "a.nc")
    offered = choices_of(lambda: simshard.read_run(path))
    assert [len(simshard.read_run(path, **own).times) for own in offered] == steps


@pytest.mark.parametrize(
    ("clock", "declared", "steps"),
    [(times(4), {}, 4), (times(4)[::-1], {}, 1), (times(4), schema(u="n x"), 1)],
)
def test_a_rising_list_called_time_makes_its_dimension_the_steps(tmp_path, clock, declared, steps):
    arrays = {"u": (("nt", "nx"), counting(4, 5)), "time": ("nt", clock)}
    xarray.Dataset(arrays).to_netcdf(tmp_path / "a.nc")
    assert simshard.read_run(tmp_path / "a.nc", schema=declared).times == times(steps).tolist()


def test_a_doubt_about_a_folder_of_arrays_names_the_folder(tmp_path):
    write_npy(tmp_path / "a", {"time": times(4), "u": counting(4, 4)})
    with pytest.raises(AmbiguousError, match=r"^in a, with 4 times"):
        simshard.read_run(tmp_path / "a")


def test_the_loader_knows_the_channels_of_variables_on_no_grid(stages, runs, out):
    arrays = {"u": (("time", "x"), counting(4, 5)), "x_bounds": (("x", "side"), counting(5, 2))}
    arrays["force"] = (("component", "time"), counting(3, 4))
    x = ("x", times(5), {"bounds": "x_bounds"})
    xarray.Dataset(arrays, {"x": x}).to_netcdf(runs / "a.nc")
    stages.ingest()
    (batch,) = simshard.open_dataset(out)["train"].loader(normalize=True)
    assert batch.stack(["u", "force"]).shape == (1, 4, 4, 5)


def test_a_state_called_y_is_not_taken_for_a_coordinate(stages, runs, out):
    np.savez(runs / "a.npz", time=times(5), y=counting(5, 3))
    stages.ingest()
    with pytest.raises(AmbiguousError, match="3 separate values"):
        simshard.open_dataset(out)["train"].loader(normalize=True)
