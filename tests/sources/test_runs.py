"""Runs of several files, what is chosen from them, and files that are not what they seem."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from meshes import read_noting, unpacked, zones
from samples import arrays, assert_same, write_run, write_runs
from vtk_files import CUBE, cube, grid, listing, with_fields, write

import simshard
from simshard.codec.blocks import Spool
from simshard.config.sources import ReadOptions, SourceConfig
from simshard.model.tree import as_text
from simshard.sources.custom import reading_checksum
from simshard.sources.read import chosen, open_results
from simshard.sources.results.gather import find_results
from simshard.sources.runs import list_runs


def surface(value):
    return with_fields(grid(CUBE[:4], (9, range(4))), cells={"cp": [value]})


def train(out):
    return list(simshard.open_dataset(out)["train"])


def test_a_volume_and_a_surface_have_the_same_paths_in_every_run(stages, runs, out):
    for number in (1, 22):
        for step in (0, 5):
            write(
                cube(number + step / 10), runs / f"run_{number}/out/run_{number}_volume_{step}.vtu"
            )
        write(surface(float(number)), runs / f"run_{number}/boundary_{number}.vtk")
        (runs / f"run_{number}/log.txt").write_text("converged")
    stages.ingest()
    for sample, number in zip(train(out), (1, 22), strict=True):
        assert set(zones(sample)) == {"Base_3_3/volume", "Base_2_3/boundary"}
        assert (sample.times, sample["p", 5], sample["cp", 5]) == ([0, 5], number + 0.5, number)
        assert sample["Base_2_3/Time/TimeValues", 5] == 5


def test_files_chooses_inside_a_folder_and_gathers_loose_files_into_runs(stages, runs, out):
    for name, data in {
        "a_1_volume": cube(1.0),
        "a_1_skin": surface(1.0),
        "b/b_volume": cube(2.0),
    }.items():
        write(data, runs / f"{name}.vtu")
    (runs / "b/restart.h5").write_text("damaged, and not wanted")
    stages.ingest(files=["{run}_volume.vtu", "{run}_skin.vtu"])
    assert [(each.run, sorted(zones(each))) for each in train(out)] == [
        ("a_1", ["Base_2_3/skin", "Base_3_3/volume"]),
        ("b", ["Base_3_3/Zone"]),
    ]


def test_the_parts_of_a_file_are_not_runs_and_a_change_to_one_replaces_its_run(stages, runs, out):
    for run in "ab":
        for step in (0, 1):
            write(cube(step + ord(run) * 1.0), runs / f"{run}_{step}.vtu")
        items = "".join(f'<DataSet timestep="{n}" file="{run}_{n}.vtu"/>' for n in (0, 1))
        listing(runs / f"{run}.pvd", "Collection", items)
    write(cube(), runs / "c.vtu")
    write(surface(1.0), runs / "c.vtk")
    assert stages.ingest().added == 3

    write(cube(-1.0), runs / "a_1.vtu")
    write(cube(-2.0), runs / "c.vtu")
    (runs / "b.pvd").write_text((runs / "b.pvd").read_text()[:60])
    report = stages.ingest()
    assert (report.added, report.replaced, [each.run for each in report.quarantined]) == (
        0,
        2,
        ["b"],
    )
    assert train(out)[0]["p", 1] == -1


def test_a_list_of_what_another_list_has_is_not_read_twice(tmp_path):
    write(cube(), tmp_path / "step/inside.vtu")
    write(surface(1.0), tmp_path / "step/wall.vtu")
    blocks = [f'<DataSet name="{name}" file="step/{name}.vtu"/>' for name in ("wall", "inside")]
    listing(tmp_path / "all.vtm", "vtkMultiBlockDataSet", "".join(blocks))
    listing(tmp_path / "boundary.vtm", "vtkMultiBlockDataSet", blocks[0])
    assert list(zones(simshard.read_run(tmp_path))) == ["Base_2_3/wall", "Base_3_3/inside"]


def test_hdf5_is_named_arrays_and_its_attributes_are_parameters(tmp_path):
    given = arrays(0, steps=2)
    with h5py.File(tmp_path / "a.dat", "w") as file:
        for name, value in given.items():
            file[f"results/{name}"] = value
        file["results/again"] = file["results"]
        file.attrs.update(mach=np.float32(0.8), solver="su2", inlet=[1, 0, 0])
        file["results/pressure"].attrs["units"] = np.bytes_("Pa")
        file["probe"] = np.array((1, 2.5), [("id", "i4"), ("x", "f8")])
        file.attrs["pointer"] = file["probe"].ref
    sample, warned = read_noting(tmp_path / "a.dat")
    assert np.array_equal(sample["VertexFields/pressure", 0.25], given["pressure"][1])
    assert (sample["mach"].dtype, sample["inlet"].tolist(), sample["x"]) == ("f4", [1, 0, 0], 2.5)
    assert [as_text(sample[name]) for name in ("solver", "pressure_units")] == ["su2", "Pa"]
    assert "neither numbers nor text: pointer" in warned


def test_numbered_hdf5_files_keep_each_ones_attributes(tmp_path):
    for step in (1, 2):
        with h5py.File(tmp_path / f"snap_{step}.h5", "w") as file:
            file["u"] = np.full((3, 3), step)
            file.attrs.update(dt=step / 10, nu=0.5)
    sample = simshard.read_run(tmp_path)
    assert [(sample["u", t][0, 0], sample["dt", t]) for t in sample.times] == [(1, 0.1), (2, 0.2)]
    assert (sample["nu"], sample["TimeValues", 2]) == (0.5, 2)

    for step in (1, 2):
        with h5py.File(tmp_path / f"snap_{step}.h5", "a") as file:
            file.attrs["time"] = step / 4
    assert simshard.read_run(tmp_path).times == [0.25, 0.5]


def test_a_folder_of_npy_files_is_an_npz(runs):
    (runs / "a").mkdir()
    for name, value in arrays(0, steps=2).items():
        np.save(runs / "a" / name, value)
    assert_same(simshard.read_run(write_run(runs, "b", 0, steps=2)), simshard.read_run(runs / "a"))
    assert simshard.read_run(runs / "a/pressure.npy")["array"].shape == (2, 16)


def test_fields_times_and_precision_are_as_configured(stages, runs, out):
    extra = {"U": np.ones((9, 16, 2)), "T": np.ones(16), "ids": np.arange(16), "mach": 0.1}
    write_run(runs, "a", 0, steps=9, **extra)
    report = stages.ingest(
        fields={
            "include": ["pressure", "U", "id?", "presure"],
            "exclude": "U_1",
            "rename": {"U": "v"},
        },
        times={"start": 0.5, "end": 1.75, "stride": 2},
        float32=True,
    )
    (sample,) = train(out)
    kept = {
        path.rpartition("/")[2]: sample[path].dtype for path in sample.features if "Fields" in path
    }
    assert (sample.times, kept) == ([0.5, 1, 1.5], {"pressure": "f4", "v_0": "f4", "ids": "i8"})
    assert np.array_equal(sample["pressure", 1], arrays(0, steps=9)["pressure"][4].astype("f4"))
    assert (sample["CoordinateX"].dtype, sample["mach", 0.5].item()) == ("f4", 0.1)
    note = 'it has no field "presure". Did you mean "pressure"?'
    assert note in as_text(sample["ReaderNotes"])
    assert note in " ".join(report.warnings)


EPOCH = 1_700_000_000


@pytest.mark.parametrize(
    ("times", "start", "end", "steps"),
    [
        (EPOCH + 60.0 * np.arange(9), EPOCH + 120, EPOCH + 240, [2, 3, 4]),
        (EPOCH + 60.0 * np.arange(9), EPOCH + 125, EPOCH + 235, [3]),
        (EPOCH + np.array([0.0, 60, 86_400, 86_460]), EPOCH + 300, None, [2, 3]),
        # Rounding is allowed for, also where the first steps are tiny.
        (np.float32([0, 1e-9, 0.3, 0.7, 0.8, 0.9]), 0.7, 0.8, [3, 4]),
        (np.float32([0.7]), 0.7, 0.7, [0]),
    ],
)
def test_a_range_of_times_allows_for_rounding_and_no_more(
    stages, runs, out, times, start, end, steps
):
    write_run(runs, "a", 0, steps=len(times), time=times)
    stages.ingest(times={"start": start, "end": end})
    assert train(out)[0].times == times[steps].tolist()


def test_steps_that_are_not_wanted_are_not_read(stages, runs, out, tmp_path):
    shutil.move(unpacked("openfoam", tmp_path) / "binary", runs)
    (runs / "binary/0.01/p").write_bytes(b"")
    stages.ingest(times={"last": 1}, fields={"exclude": ["lid/*", "InternalFaceFields/*"]})
    (sample,) = train(out)
    assert sample.times == [0.02]
    assert [name in sample for name in ("lid/p", "walls/p", "InternalFaceFields/phi")] == [
        False,
        True,
        False,
    ]


def test_the_choice_applies_to_a_users_reader(stages, runs, out, reader):
    write_runs(runs, [0], steps=3, mach=0.5)
    source = "import numpy\ndef read(path):\n    with numpy.load(path) as f: return dict(f)"
    stages.ingest(reader=reader(source), times={"last": 1}, fields={"rename": {"pressure": "p"}})
    (sample,) = train(out)
    assert (sample.times, sample["p"].shape, sample["mach"]) == ([0.5], (16,), 0.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"fields": ["velocity"]},
            "none of fields.include (velocity). Its fields are: pressure, big",
        ),
        ({"fields": {"rename": {"big": "pressure"}}}, 'two fields called "pressure"'),
        ({"times": {"start": 1}}, "none is between times.start and times.end"),
        ({"float32": True}, '"big" has values beyond float32'),
    ],
)
def test_a_choice_that_would_spoil_a_run_quarantines_it(stages, runs, settings, message):
    write_runs(runs, [0], big=np.full(16, 1e300))
    with pytest.raises(simshard.SimshardError) as refused:
        stages.ingest(**settings)
    assert message in refused.value.quarantined[0].reason
    assert reading_checksum(stages.config(**settings)) != reading_checksum(stages.config())


def test_empty_cut_and_mislabelled_files_are_quarantined_with_the_cause(stages, runs, tmp_path):
    whole = write(cube(), runs / "good.result").read_bytes()
    cgns = (unpacked("cgns", tmp_path) / "hdf5/grid.cgns").read_bytes()
    causes = {
        "a.exo": (b"", "a.exo is empty"),
        "b.vtu": (whole[:-50], "b.vtu is cut short"),
        "c.vtu": (cgns, "c.vtu is named like VTK, but holds CGNS"),
        "d.cgns": (b"<html>404", "named like CGNS, but is cut short or something else"),
        "e.h5": (cgns[:3000], "e.h5 is not a whole HDF5 file"),
        "f.npy": (b"\x93NUMPY\x01\x00\x76\x00{", "f.npy is cut short"),
        "g.txt": (b"notes", "g.txt is not in a format that simshard reads"),
    }
    for name, (content, _) in causes.items():
        (runs / name).write_bytes(content)
    (runs / "grid.h5").write_bytes(cgns)
    report = stages.ingest(checks={"max_failed_share": 1})
    assert stages.ids() == ["good", "grid"]
    for failed, (_, cause) in zip(report.quarantined, causes.values(), strict=True):
        assert cause in failed.reason


def test_one_case_given_as_the_folder_of_runs_is_said_to_be_one(tmp_path):
    with pytest.raises(ValueError, match="is one run"):
        list_runs(SourceConfig(runs=unpacked("openfoam", tmp_path) / "ascii"), tmp_path / "out")


def test_finding_runs_and_their_parameters_loads_no_heavy_library():
    code = (
        "import sys, simshard.sources.runs, simshard.sources.parameters.join;"
        "import simshard.sources.read, simshard.sources.kinds.choose;"
        "print({'pandas', 'pandera', 'vtkmodules', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("folder", "stem", "times"),
    [
        ("a", "naca0012.", [5, 10, 15]),
        ("run_1", "run_1.", [1, 2, 10]),
        ("a", "t1.", [1.1, 1.2]),
        ("a", "flow0.", [0.1, 0.2]),
    ],
)
def test_digits_that_end_a_name_are_no_part_of_the_time(tmp_path, folder, stem, times):
    for time in times:
        write(cube(time), tmp_path / folder / f"{stem}{str(time).rpartition('.')[2]}.vtu")
    sample = simshard.read_run(tmp_path / folder)
    assert sample.times == [sample["p", time].item() for time in sample.times] == times


def test_a_scalar_time_is_the_time_of_a_file_in_a_series(tmp_path):
    for step in (100, 200):
        np.savez(tmp_path / f"s_{step}.npz", time=step / 1000, u=np.full(3, step))
    sample = simshard.read_run(tmp_path)
    assert (sample.times, sample["u", 0.2][0]) == ([0.1, 0.2], 200)


def test_numbered_files_that_state_one_time_are_parts(tmp_path):
    for number in (1, 2):
        write(cube(number, TimeValue=[500.0]), tmp_path / f"blade{number}.vtu")
    sample = simshard.read_run(tmp_path)
    assert (sample.times, sample["blade2/CellCenterFields/p"]) == ([500], 2)


def test_results_meet_at_times_in_either_precision_or_say_that_they_never_do(tmp_path):
    for step, time in enumerate([0.1, 0.2], 100):
        for run in "ab":
            write(cube(TimeValue=[time]), tmp_path / run / f"vol_{step}.vtu")
        write(cube(TimeValue=np.float32([time])), tmp_path / f"a/surf_{step}.vtu")
    sample = simshard.read_run(tmp_path / "a")
    assert (sample.times, len(zones(sample))) == ([0.1, 0.2], 2)
    for step in (100, 101):
        write(cube(TimeValue=[float(step)]), tmp_path / f"b/surf_{step}.vtu")
    assert "have no time in common" in read_noting(tmp_path / "b")[1]


def test_a_step_that_its_list_leaves_out_is_said_and_not_read(tmp_path):
    for step in range(3):
        write(cube(step), tmp_path / f"sol_{step}.vtu")
    items = "".join(f'<DataSet timestep="{n / 2}" file="sol_{n}.vtu"/>' for n in range(2))
    listing(tmp_path / "sol.pvd", "Collection", items)
    sample, warned = read_noting(tmp_path)
    assert (sample.times, list(zones(sample))) == ([0, 0.5], ["Base_3_3/Zone"])
    assert "sol_2.vtu: not read" in warned


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["INFOS_GENERALES"], "is MED, which is not read"),
        (["meshes", "settings/Origin"], "is Fluent's"),
    ],
)
def test_meshes_in_hdf5_that_are_not_read_do_not_pass_for_arrays(tmp_path, groups, message):
    with h5py.File(tmp_path / "a.hdf", "w") as file:
        file.update({f"{group}/Points": CUBE for group in groups})
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.read_run(tmp_path)
    write(cube(), tmp_path / "b.vtu")
    assert "a.hdf is passed over" in read_noting(tmp_path)[1]


def test_a_jobs_error_log_is_no_exodus_file(tmp_path):
    (tmp_path / "job.e").touch()
    write(cube(2.0), tmp_path / "a.vtu")
    sample, warned = read_noting(tmp_path)
    assert (sample["p"], "job.e is passed over" in warned) == (2, True)
    (tmp_path / "mesh.e").write_bytes(b"CDF\x01")
    with pytest.raises(simshard.SimshardError, match=r"job\.e is empty"):
        simshard.read_run(tmp_path)


def test_a_list_that_is_nested_without_end_fails_only_its_own_run(stages, runs):
    write_runs(runs, [0, 1])
    (runs / "bad.vtu.series").write_text('{"files":' + "[" * 100_000)
    report = stages.ingest()
    assert (report.added, [each.run for each in report.quarantined]) == (2, ["bad"])


def test_a_name_that_is_a_field_and_a_component_is_not_guessed_at(tmp_path):
    path = write(with_fields(cube(), {"U": CUBE, "U_0": CUBE}), tmp_path / "a.vtu")

    def kept(**fields):
        options = ReadOptions(fields=fields)
        opened = open_results(find_results([path], "a", options), path, [])
        sample = chosen(opened, options, []).load(Spool())
        return [each.rpartition("/")[2] for each in sample.features if "/U" in each]

    with pytest.raises(simshard.SimshardError, match="both a field and a component"):
        kept(exclude=["U_0"])
    assert kept(exclude=["U_0_?"]) == kept(include=["U"]) == ["U_0", "U_1", "U_2"]
