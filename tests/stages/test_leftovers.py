"""What a purge or a broken rerun leaves of a run neither changes its sample nor becomes another."""

import os
import shutil

import h5py
import numpy as np
import pytest
import pyvista as pv
import zarr
from plain import Stages

import simshard
from simshard.maintenance.restore import restore

POINTS = np.c_[np.arange(6.0), np.arange(6.0) ** 2]
U = 1 + np.random.default_rng(0).random((3, 4, 6))  # by run, step and point
STACKING_READER = """
import numpy as np
def read(path):
    u = np.stack([np.load(file) for file in sorted(path.glob("*.npy"))])
    return {"u": u, "mean": u.mean(axis=0)}
"""
READER_OF_NEIGHBOURS = """
import numpy as np
def read(path):
    files = sorted(path.parent.glob(path.stem + "_*.txt"))
    times = np.array([float(file.stem[2:]) for file in files])
    return {"time": times, "u": np.stack([np.loadtxt(file) for file in files]) * 1}
"""
XDMF_STEP = """
<Grid Name="plate"><Time Value="{time}"/>
<Topology TopologyType="Triangle" NumberOfElements="1">
<DataItem Dimensions="1 3" NumberType="Int" Format="HDF">mesh.h5:/cells</DataItem></Topology>
<Geometry GeometryType="XYZ">
<DataItem Dimensions="3 3" Format="HDF">mesh.h5:/points</DataItem></Geometry>
<Attribute Name="p" Center="Node">
<DataItem Dimensions="3" Format="HDF">{file}:/p</DataItem></Attribute></Grid>
"""


def held(report):
    return {entry.run: entry.reason for entry in report.held}


def samples(out):
    return {sample.run: sample for sample in simshard.open_dataset(out)["train"]}


def write_npz(path, u):
    np.savez(path, u=u, points=POINTS, time=np.arange(len(u)) / 2)


def write_zarr(path, u):
    store = zarr.open_group(path, mode="w")
    store.create_array("u", data=u, chunks=(1, 3))
    store.create_array("time", data=np.arange(len(u)) / 2)
    store.create_array("points", data=POINTS)


def write_many(path, u):
    with h5py.File(path, "w") as file:
        file["u"], file["points"], file["t"] = u, POINTS, np.arange(4) / 2


@pytest.mark.parametrize("lost", ["u/c/0", "u/c/1/0", "u/c", "points/c"])
def test_a_store_that_has_lost_chunks_is_held(stages, runs, lost):
    write_zarr(runs / "a.zarr", U[0])
    stages.ingest()
    chunks = runs / "a.zarr" / lost
    shutil.rmtree(chunks) if chunks.is_dir() else chunks.unlink()
    report = stages.ingest()
    assert (report.version, "would become 0 or NaN" in held(report)["a.zarr"]) == (1, True)
    assert stages.ingest(replace=["a.zarr"]).replaced == 1


def test_a_store_that_has_lost_its_last_step_is_quarantined_and_its_sample_stays(stages, runs):
    write_zarr(runs / "a.zarr", U[0])
    stages.ingest()
    shutil.rmtree(runs / "a.zarr/u/c/3")
    report = stages.ingest(replace=["a.zarr"])
    assert (report.version, [entry.run for entry in report.quarantined]) == (1, ["a.zarr"])
    assert (simshard.open_dataset(stages.out)["train"][0]["u", 1.5] == U[0, 3]).all()


def test_a_store_that_was_continued_and_has_lost_its_oldest_chunks_is_held(stages, runs):
    write_zarr(runs / "a.zarr", U[0])
    stages.ingest()
    write_zarr(runs / "a.zarr", np.r_[U[0], U[1][:1]])
    shutil.rmtree(runs / "a.zarr/u/c/0")
    assert list(held(stages.ingest())) == ["a.zarr"]


@pytest.mark.parametrize(("blank", "is_held"), [(0, False), (-1, True)])
def test_a_rerun_may_start_from_rest_but_not_end_unfilled(stages, runs, blank, is_held):
    write_npz(runs / "a.npz", U[0])
    stages.ingest()
    rerun = U[1].copy()
    rerun[blank] = 0
    write_npz(runs / "a.npz", rerun)
    report = stages.ingest()
    assert (bool(report.held), report.replaced) == (is_held, not is_held)


def test_steps_that_have_become_nan_are_held_where_nan_is_allowed(stages, runs):
    checks = {"fields": {"u": {"allow_nan": True}}}
    write_npz(runs / "a.npz", U[0])
    stages.ingest(checks=checks)
    write_npz(runs / "a.npz", np.r_[U[0][:3], np.full((1, 6), np.nan)])
    assert list(held(stages.ingest(checks=checks))) == ["a"]


@pytest.mark.parametrize("is_rerun", [False, True])
def test_a_mean_does_not_hide_that_a_stack_has_lost_rows(stages, runs, reader, is_rerun):
    (runs / "a").mkdir()
    for step, values in enumerate(U[0]):
        np.save(runs / f"a/{step}.npy", values)
    own = reader(STACKING_READER)
    stages.ingest(reader=own)
    (runs / "a/0.npy").unlink()
    if is_rerun:
        np.save(runs / "a/1.npy", U[1][0])
    report = stages.ingest(reader=own)
    assert (list(held(report)), report.replaced) == (([], 1) if is_rerun else (["a"], 0))


def test_an_edited_reader_does_not_explain_steps_that_were_purged_beside_the_run(
    stages, runs, reader
):
    (runs / "a.hdr").write_text("header")
    for step, values in enumerate(U[0]):
        np.savetxt(runs / f"a_{step}.txt", values)
    stages.ingest(reader=reader(READER_OF_NEIGHBOURS), pattern="*.hdr")
    (runs / "a_0.txt").unlink()
    edited = reader(READER_OF_NEIGHBOURS.replace("* 1", "* 2"))
    report = stages.ingest(reader=edited, pattern="*.hdr", reread=True)
    assert held(report) == {"a": "it would lose 1 of its 4 steps."}


@pytest.fixture
def rerun(stages, runs, tmp_path):
    """Store a file of three runs, and give the table the rows of their rerun."""
    settings = {"samples": {"axis": 0}, "parameters": tmp_path / "table.csv"}
    write_many(runs / "s.h5", U)
    settings["parameters"].write_text("run,nu\ns/0,1\ns/1,2\ns/2,3\n")
    stages.ingest(**settings)
    settings["parameters"].write_text("run,nu\ns/0,4\ns/1,5\ns/2,6\n")
    return settings


def labels(out):
    return [sample["nu"] for sample in samples(out).values()]


def test_runs_that_a_rerun_of_their_file_did_not_reach_keep_their_rows(stages, runs, out, rerun):
    write_many(runs / "s.h5", U[:1] + 9)
    assert list(held(stages.ingest(**rerun))) == ["s/1", "s/2"]
    assert labels(out) == [4, 2, 3]
    (runs / "s.h5").unlink()
    stages.ingest(**rerun)
    assert labels(out) == [4, 2, 3]


def test_a_rerun_that_finishes_its_file_later_replaces_every_run(stages, runs, out, rerun):
    write_many(runs / "s.h5", U[:1] + 9)
    stages.ingest(**rerun)
    write_many(runs / "s.h5", U + 9)
    assert (stages.ingest(**rerun).held, labels(out)) == ([], [4, 5, 6])


def test_naming_a_run_that_has_left_its_file_gives_it_its_row(stages, runs, out, rerun):
    write_many(runs / "s.h5", U[:1])
    stages.ingest(**rerun)
    stages.ingest(**rerun, replace=["s/1"])
    assert (list(held(stages.ingest(**rerun))), labels(out)) == (["s/2"], [4, 5, 3])


def test_a_truncated_file_gives_no_row_to_its_stored_runs(stages, runs, out, rerun):
    os.truncate(runs / "s.h5", 900)
    report = stages.ingest(**rerun, checks={"max_failed_share": 1})
    assert (report.version, labels(out)) == (1, [1, 2, 3])


def write_list(runs, run, offset, step_name, num_steps=3):
    items = ""
    for step in range(num_steps):
        mesh = pv.Plane(i_resolution=2, j_resolution=2)
        mesh["p"] = np.arange(9.0) + step + offset
        name = step_name.format(run=run, step=step)
        (runs / name).parent.mkdir(exist_ok=True)
        (pv.MultiBlock({"plate": mesh}) if name.endswith(".vtm") else mesh).save(runs / name)
        items += f'<DataSet timestep="{step}" file="{name}"/>'
    text = f'<VTKFile type="Collection"><Collection>{items}</Collection></VTKFile>'
    (runs / f"{run}.pvd").write_text(text)


@pytest.mark.parametrize(
    "step_name",
    ["{run}_{step}.vtp", "{run}_data/t_{step}.vtp", "{run}_{step}.vtm", "{run}_data/t_{step}.vtm"],
)
def test_the_steps_of_a_purged_list_become_no_runs(stages, runs, step_name):
    write_list(runs, "a", 0, step_name)
    stages.ingest()
    (runs / "a.pvd").unlink()
    write_list(runs, "b", 10, step_name)
    for _ in range(2):
        reason = "some of its files are gone, and it cannot be read without a.pvd."
        assert (held(stages.ingest()), stages.ids()) == ({"a": reason}, ["a", "b"])
    write_list(runs, "a", 0, step_name)
    assert (stages.ingest().held, stages.ids()) == ([], ["a", "b"])


@pytest.mark.parametrize("step_name", ["data/{run}_{step}.vtp", "{run}_{step}.vtm"])
def test_folders_that_outlast_every_file_beside_them_become_no_runs(stages, runs, step_name):
    write_list(runs, "a", 0, step_name)
    write_list(runs, "b", 10, step_name)
    stages.ingest()
    for file in list(runs.glob("*.*")):
        file.unlink()
    assert (list(held(stages.ingest())), stages.ids()) == (["a", "b"], ["a", "b"])


def test_a_new_run_may_have_the_name_of_a_purged_folder(stages, runs):
    write_list(runs, "a", 0, "data/t_{step}.vtp")
    stages.ingest()
    (runs / "a.pvd").unlink()
    shutil.rmtree(runs / "data")
    (runs / "data").mkdir()
    write_list(runs / "data", "flow", 10, "flow_{step}.vtp")
    assert (stages.ingest().held, stages.ids()) == ([], ["a", "data"])


def test_a_new_run_may_have_the_name_of_a_file_in_a_purged_folder(stages, runs):
    (runs / "a").mkdir()
    write_npz(runs / "a/b.npz", U[0])
    stages.ingest()
    shutil.rmtree(runs / "a")
    write_npz(runs / "b.npz", U[1])
    assert (stages.ingest().held, stages.ids()) == ([], ["a", "b"])


@pytest.mark.parametrize(
    "step_name", ["{run}_{step}.vtp", "{run}_{step}.vtm", "{run}.0.{step}.vtp"]
)
@pytest.mark.parametrize("num_steps", [1, 2])
def test_the_steps_that_a_shorter_rerun_leaves_become_no_runs(stages, runs, step_name, num_steps):
    write_list(runs, "a", 0, step_name)
    stages.ingest()
    write_list(runs, "a", 10, step_name, num_steps)
    assert (list(held(stages.ingest())), stages.ids()) == (["a"], ["a"])
    assert "not read, since the list" in stages.ingest(replace=["a"]).warnings[0]
    stages.ingest()
    assert stages.ids() == ["a"]
    assert len(samples(stages.out)["a"].times) == num_steps


def write_xdmf(path, files, offset=0):
    """Write a step into each of these HDF5 files, and their one mesh into `mesh.h5`."""
    path.parent.mkdir(exist_ok=True)
    if not (mesh := path.with_name("mesh.h5")).exists():
        with h5py.File(mesh, "w") as file:
            file["points"], file["cells"] = np.eye(3), [[0, 1, 2]]
    grids = ""
    for step, name in enumerate(files):
        with h5py.File(path.with_name(name), "w") as file:
            file["p"] = np.arange(3.0) + step + offset
        grids += XDMF_STEP.format(time=step, file=name)
    series = f'<Grid GridType="Collection" CollectionType="Temporal">{grids}</Grid>'
    path.write_text(f'<Xdmf Version="3.0"><Domain>{series}</Domain></Xdmf>')


@pytest.mark.parametrize("name", ["a.xdmf", "a/flow.xdmf"])
def test_a_step_that_an_xdmf_file_does_not_list_is_left_out(stages, runs, name):
    write_xdmf(runs / name, ["t_0.h5", "t_1.h5", "t_2.h5"])
    write_xdmf(runs / name, ["t_0.h5", "t_1.h5"], 10)
    assert "t_2.h5: not read" in stages.ingest().warnings[0]
    assert stages.ids() == ["a"]
    assert list(samples(stages.out)["a"].times) == [0, 1]


def test_a_file_is_not_taken_for_a_step_of_the_run_before_it(stages, runs):
    write_xdmf(runs / "case_1.xdmf", ["case_1.h5"])
    write_xdmf(runs / "case_2.xdmf", ["case_2.h5"], 10)
    (runs / "case_2.xdmf").unlink()
    assert stages.preview().add == ["case_1", "case_2"]


def test_the_mesh_that_purged_lists_shared_becomes_no_run(stages, runs):
    write_xdmf(runs / "a.xdmf", ["a.h5"])
    write_xdmf(runs / "b.xdmf", ["b.h5"], 10)
    stages.ingest()
    for run in "ab":
        (runs / f"{run}.xdmf").unlink()
    assert (list(held(stages.ingest())), stages.ids()) == (["a", "b"], ["a", "b"])


def test_a_derived_dataset_keeps_a_restored_run(stages, runs, out, tmp_path):
    derived = Stages(out, tmp_path / "derived")
    for values in U[:2]:
        write_npz(runs / "a.npz", values)
        stages.ingest()
        derived.ingest()
    restore(derived.saved_config(), 1, [])
    for reread in (False, True):
        assert list(held(derived.ingest(reread=reread))) == ["a"]
        assert np.array_equal(samples(derived.out)["a"]["u", 0.5], U[0][1])
    assert derived.ingest(replace=["a"]).replaced == 1


def test_a_restored_run_without_files_is_free_once_it_is_named(stages, runs, out, tmp_path):
    write_npz(runs / "a.npz", U[0])
    (table := tmp_path / "table.csv").write_text("run,nu\na,1\n")
    stages.ingest(parameters=table)
    (runs / "a.npz").unlink()
    table.write_text("run,nu\na,2\n")
    stages.ingest(parameters=table)
    restore(stages.saved_config(), 1, [])
    assert list(held(stages.ingest(parameters=table))) == ["a"]
    assert (stages.ingest(parameters=table, replace=["a"]).held, labels(out)) == ([], [2])
