"""What `simshard init` infers from layouts that the worked examples do not have."""

import json
import shutil

import campaigns
import h5py
import numpy as np
import pytest
import xarray
from campaigns import counting, patch, write_stl
from meshes import unpacked, zones
from samples import write_run, write_runs
from vtk_files import cube, write

import simshard


def stored(tmp_path):
    dataset = simshard.open_dataset(tmp_path / "dataset")
    return {sample.run: (name, sample) for name in dataset for sample in dataset[name]}


@pytest.mark.parametrize(
    ("files", "ids", "layout"),
    [
        ("g1/load_1.vtu g1/load_2.vtu g2/load_1.vtu", "g1/load_1 g1/load_2 g2/load_1", "g*/*.vtu"),
        (
            "a/Re100/aoa_0/f.vtu a/Re100/aoa_5/f.vtu b/Re200/aoa_-5/f.vtu b/Re200/aoa_5/f.vtu",
            "a/Re100/aoa_0 a/Re100/aoa_5 b/Re200/aoa_-5 b/Re200/aoa_5",
            "*/Re*/aoa_*",
        ),
        (
            "b1/bending/job.vtu b1/torsion/job.vtu b2/bending/job.vtu b2/torsion/job.vtu",
            "b1/bending b1/torsion b2/bending b2/torsion",
            "b*/*",
        ),
        (
            "old/june/case_1/f.vtu old/june/case_2/f.vtu new/case_3/f.vtu new/case_4/f.vtu",
            "new/case_3 new/case_4 old/june/case_1 old/june/case_2",
            "**/case_*",
        ),
        (
            "g1/m.vtu g1/case_1/f.vtu g1/case_2/f.vtu g2/m.vtu g2/case_1/f.vtu g2/case_2/f.vtu",
            "g1/case_1 g1/case_2 g2/case_1 g2/case_2",
            "g*/case_*",
        ),
        (
            "r1/step_1/f.vtu r1/step_2/f.vtu r2/step_1/f.vtu r2/step_2/f.vtu",
            "r1 r2",
            "r*, transient",
        ),
        ("r1/0.5/f.vtu r1/1.5/f.vtu r2/0.5/f.vtu r2/1.5/f.vtu", "r1 r2", "r*, transient"),
        ("r1/part_1.vtu r1/part_2.vtu r2/part_1.vtu r2/part_2.vtu", "r1 r2", "r*, steady"),
        ("test/f.vtu first/f.vtu", "first test", "*, steady"),
    ],
)
def test_the_runs_are_found_at_their_depth(files, ids, layout, init, runs, tmp_path):
    for number, name in enumerate(files.split(), 1):
        write(cube(float(number)), runs / name)
    shown, report = init()
    assert f"{len(ids.split())} runs in {layout}" in shown
    assert (sorted(stored(tmp_path)), report.quarantined) == (sorted(ids.split()), [])


def test_folders_name_the_splits_and_an_empty_one_is_warned_of(init, runs, tmp_path):
    write_runs(runs / "train", [1, 2])
    write_run(runs / "Valid", "run_1", 3)
    (runs / "test").mkdir()
    shown, report = init()
    assert "2 in train" in shown
    assert report.num_samples == {"train": 2, "valid": 1}
    assert report.warnings == ["The split test is empty: no run that was stored belongs to it."]


def test_lists_that_are_named_like_splits_are_the_splits(init, runs):
    write_runs(runs, range(3))
    (runs / "splits.json").write_text(json.dumps({"train": [0, 1], "test": [2]}))
    assert init()[1].num_samples == {"train": 2, "test": 1}


def test_files_that_are_named_like_splits_are_not_mixed_silently(init, runs):
    write_run(runs, "darcy_train", 0)
    write_run(runs, "darcy_test", 1)
    with pytest.raises(simshard.UsageError, match="meant for another split: darcy_test"):
        init()


def test_steps_and_parts_in_one_run_are_told_apart(init, runs, tmp_path):
    for run in (1, 2):
        for number in (1, 2):
            write(cube(run + number / 10), runs / f"run_{run}/flow_{number}0.vtu")
            write(patch(run, 5 * number), runs / f"run_{run}/wing_{number}.vtu")
    shown, report = init()
    assert 'series: {"wing_*.vtu": parts}' in (tmp_path / "simshard.yaml").read_text()
    _, sample = stored(tmp_path)["run_2"]
    assert (sample.times, len(zones(sample))) == ([10, 20], 3)
    assert ("warning" not in shown, report.warnings) == (True, [])


def test_nested_openfoam_cases_leave_their_templates_out(init, runs, tmp_path):
    sweep = unpacked("sweep", tmp_path) / "sweep"
    for name in ("coarse/base", "coarse/run_1", "coarse/run_2", "fine/base", "fine/run_6"):
        shutil.copytree(sweep / name.partition("/")[2], runs / name)
    shown, report = init()
    assert "3 runs in " in shown
    speeds = {run: each["U_inlet_0"].item() for run, (_, each) in stored(tmp_path).items()}
    assert speeds == {"coarse/run_1": 0.1, "coarse/run_2": 0.2, "fine/run_6": 0.6}
    assert report.quarantined == []


def test_a_transient_case_keeps_its_times(init, runs, tmp_path):
    (unpacked("sweep", tmp_path) / "timed").replace(runs / "timed")
    assert "transient" in init()[0]
    assert stored(tmp_path)["timed"][1].times == [0, 0.5, 1]


def test_pdebench_groups_are_recognised_under_any_name(init, runs, tmp_path):
    with h5py.File(runs / "mine.h5", "w") as file:
        for seed in range(2):
            file[f"{seed:04}/data"] = counting(3, 4, 5, 2, start=100 + seed)
            for axis, size in (("t", 3), ("x", 4), ("y", 5)):
                file[f"{seed:04}/grid/{axis}"] = np.arange(size) / 2
    assert "PDEBench" in init()[0]
    sample = stored(tmp_path)["mine/0001"][1]
    assert np.array_equal(sample["data_1", 1], counting(3, 4, 5, 2, start=101)[2, ..., 1])


def test_a_dimension_that_is_named_like_samples_divides_a_store(init, runs, tmp_path):
    values = counting(3, 2, 4, start=100)
    dataset = xarray.Dataset({"u": (("time", "member", "x"), values)}, {"time": [0, 5, 10]})
    dataset.to_zarr(runs / "ensemble.zarr", consolidated=False)
    assert init()[1].warnings == []
    (_, first), (_, second) = stored(tmp_path).values()
    assert (first.times, second["u", 10].tolist()) == ([0, 5, 10], values[2, 1].tolist())


def test_a_geometry_alone_is_no_run_and_no_result(init, runs):
    campaigns.cars(runs)
    write_stl(runs / "baseline.stl")
    (runs / "run_4").mkdir()
    for name in ("forces_4.csv", "forces_fixed_area_4.csv"):
        (runs / "run_4" / name).write_text("Cd,Cl\n1,1\n")
    write_stl(runs / "run_4/car_4.stl", 4)
    shown, report = init()
    assert "are not read: baseline.stl" in shown
    assert [(each.run, "only STL" in each.reason) for each in report.quarantined] == [
        ("run_4", True)
    ]


def test_a_folder_beside_the_splits_is_not_trained_on_silently(init, runs):
    for seed, folder in enumerate(("train", "test_ood")):
        write_run(runs / folder, "case_1", seed)
        write_run(runs / folder, "case_2", seed + 10)
    with pytest.raises(simshard.UsageError, match="meant for another split: test_ood/case_1"):
        init()
    _, report = init(lambda text: text.replace("# answer: {exclude", "answer: {exclude"))
    assert report.num_samples == {"train": 2}


def test_a_column_of_splits_is_found(init, runs, tmp_path):
    write_runs(runs, range(2))
    (tmp_path / "plan.csv").write_text("run,set\nrun_0,train\nrun_1,test\n")
    assert init()[1].num_samples == {"train": 1, "test": 1}


def test_a_table_in_each_folder_is_not_taken_for_names_and_values(init, runs):
    for folder in ("train", "test"):
        write_runs(runs / folder, (len(folder), 9), side=len(folder))
        (runs / folder / "params.csv").write_text(f"run,force\nrun_{len(folder)},1\nrun_9,2\n")
    shown, _ = init()
    assert ("none found" in shown, "a row for each run of its folder" in shown) == (True, True)


def test_a_case_that_has_yet_to_run_is_no_template(init, runs, tmp_path):
    sweep = unpacked("sweep", tmp_path) / "sweep"
    for name, copy in (("run_1", "lowRe"), ("run_2", "midRe"), ("base", "highRe")):
        shutil.copytree(sweep / name, runs / copy)
        (runs / copy / "0").rename(runs / copy / "0.orig")
    assert [each.run for each in init()[1].quarantined] == ["highRe"]
    assert stored(tmp_path)["midRe"][1]["U_inlet_0"] == 0.2


def test_cases_that_no_parameter_tells_apart_are_named(init, runs, tmp_path):
    sweep = unpacked("sweep", tmp_path) / "sweep"
    for name in ("run_1", "run_2"):
        shutil.copytree(sweep / name, runs / name)
        shutil.copy(sweep / "base/0/U", runs / name / "0/U")
    assert "No parameter tells run_1, run_2 apart" in init()[0]


def test_an_entry_that_needs_openfoam_is_named(init, runs, tmp_path):
    sweep = unpacked("sweep", tmp_path) / "sweep"
    for name in ("run_1", "run_6"):
        shutil.copytree(sweep / name, runs / name)
        with (runs / name / "constant/transportProperties").open("a") as file:
            file.write(f"rho #eval{{ 2*{name[-1]} }};\n")
    assert "work them out: constant/transportProperties:rho" in init()[0]
