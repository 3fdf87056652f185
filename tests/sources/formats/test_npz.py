"""Named arrays as samples."""

import numpy as np
import pytest
from samples import arrays, square, write_run

import simshard
from simshard.config.sources import SourceConfig
from simshard.sources.runs import list_runs


def test_plaid_reads_the_mesh_fields_and_scalars_of_an_npz(runs):
    pytest.importorskip("plaid", reason="pyplaid is not installed")
    given = arrays(0, steps=3, mach=0.8, drag=np.arange(3.0), volume=np.arange(18, dtype="f4"))
    given["U"] = np.arange(3 * 16 * 2).reshape(3, 16, 2)
    np.savez(runs / "a.npz", **given)
    read = simshard.read_run(runs / "a.npz").to_plaid()

    assert read.get_all_time_values() == [0, 0.25, 0.5]
    assert np.array_equal(read.get_nodes(time=0.5), given["points"])
    assert np.array_equal(read.get_elements(time=0.5)["TRI_3"], given["triangles"])
    assert read.get_field("pressure", time=0.25).tobytes() == given["pressure"][1].tobytes()
    assert np.array_equal(read.get_field("U_1", time=0.5), given["U"][2, :, 1])
    assert read.get_field("volume", location="CellCenter", time=0.5).dtype == np.float32
    assert (read.get_global("mach"), read.get_global("drag", time=0.5)) == (0.8, 2)


def test_arrays_without_a_mesh_keep_their_shape_in_global(runs):
    grid = np.arange(24, dtype=">f4").reshape(2, 3, 4)
    np.savez(runs / "a.npz", times=[1, 2], u=grid, x=np.arange(3), solver="foam")
    read = simshard.read_run(runs / "a.npz")
    assert (read.run, read.times, read["Global/x"].tolist()) == ("a", [1, 2], [0, 1, 2])
    assert (read["u", 2].dtype, read["u", 2].tolist()) == (grid.dtype, grid[1].tolist())
    assert read["solver"].tobytes() == b"foam"


def test_a_moving_mesh_and_boundary_faces(runs):
    points = square(4)[0]
    moving, lines = np.stack([points, 2 * points]), np.array([[0, 255]], np.uint8)
    read = simshard.read_run(write_run(runs, "a", 0, steps=2, points=moving, lines=lines))
    assert read["CoordinateX", 0.25].max() == 2
    assert read["Zone"].tolist() == [[16, 18, 0]]
    assert read["Elements_BAR_2/ElementRange"].tolist() == [19, 19]
    assert read["Elements_BAR_2/ElementConnectivity"].tolist() == [1, 256]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time": [0, 1, 1]}, "must increase, but step 2"),
        ({"time": [0, 1, np.nan]}, "finite"),
        ({"pressure": np.ones((2, 16))}, '"pressure" has 2 time steps, but there are 3 times'),
        ({"points": np.ones((2, 16))}, r'"points" has shape \(2, 16\)'),
        ({"triangles": np.ones((2, 3))}, '"triangles" is float64'),
        ({"U": np.ones((16, 2)), "U_0": np.ones(16)}, '"U_0" is both'),
        ({"meta": np.array({"a": 1})}, '"meta" .*pickled objects are never loaded'),
    ],
)
def test_arrays_that_make_no_sense_are_refused_by_name(runs, changes, message):
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.read_run(write_run(runs, "a", 0, steps=3, **changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-200], "cut short"),
        (lambda data: data[:300] + b"!" + data[301:], "damaged.*CRC"),
    ],
)
def test_a_spoilt_file_is_refused(runs, spoil, message):
    path = write_run(runs, "a", 0)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.read_run(path)


def test_a_folder_is_a_run_with_its_whole_name(runs):
    for name in ("mach_0.9", "mach_0.10"):
        write_run(runs / name, "result", 0)
        (runs / name / "log.txt").write_text("converged")
    found = list_runs(SourceConfig(runs=runs), runs.parent / "out")
    assert [entry.id for entry in found] == ["mach_0.9", "mach_0.10"]
    assert simshard.read_run(runs / "mach_0.9").run == "mach_0.9"
