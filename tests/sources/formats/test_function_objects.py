"""The tables of OpenFOAM's function objects, at a sample's steps.

`data/make_functions.sh` describes the cases.
"""

import re
import shutil

import numpy as np
import pytest
import pyvista
from meshes import unpacked

import simshard
from simshard.maintenance.export import export


@pytest.fixture
def cases(runs, tmp_path):
    """Put some of the cases among the runs."""

    def put(*names):
        folder = unpacked("functions", tmp_path / "cases")
        return [folder.joinpath(name).replace(runs / name) for name in names]

    return put


def rows_of(path):
    """The numbers of each row of a table, by its time."""
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    rows = [[float(word) for word in re.findall(r"[^\s()]+", line)] for line in lines]
    return {row[0]: row[1:] for row in rows}


def drag_of(case, start="0"):
    rows = rows_of(case / f"postProcessing/drag/{start}/coefficient.dat")
    return {time: row[0] for time, row in rows.items()}


def train(out):
    return simshard.open_dataset(out)["train"]


def by_time(sample, name):
    """The values of a feature at the steps that have it."""
    steps = {time: simshard.Sample({time: tree}) for time, tree in sample.data.items()}
    return {time: step[name].item() for time, step in steps.items() if name in step}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({}, [0.1, 0.2, 0.3, 0.4, 0.5]),
        ({"end": 0.25}, [0.1, 0.2]),
        ({"start": 0.2, "end": 0.4}, [0.2, 0.3, 0.4]),
        ({"stride": 2}, [0.2, 0.4]),
        ({"end": 0.45, "last": 2}, [0.3, 0.4]),
    ],
)
def test_a_column_is_at_the_steps_that_are_kept(stages, cases, out, times, expected):
    drag, last = drag_of(*cases("fast")), expected[-1]
    report = stages.ingest(post_processing=["drag", "written"], times=times)
    assert not [warning for warning in report.warnings if "are not read" not in warning]
    (sample,) = train(out)
    assert by_time(sample, "instant_Cd") == {time: drag[time] for time in expected}
    assert list(by_time(sample, "instant_written_force_total_x")) == expected
    assert by_time(sample, "Cd") == {sample.times[0]: drag[last]}
    assert sample["Cd"] == train(out).catalog["Cd"][0] == drag[last]
    history = dict(zip(sample["drag_Time_history"], sample["Cd_history"], strict=True))
    assert history == {time: value for time, value in drag.items() if time <= last}


def test_a_sample_of_one_step_has_the_value_of_that_step(stages, cases, out):
    drag = drag_of(*cases("fast"))
    stages.ingest(post_processing=["drag"], times={"end": 0.25, "last": 1})
    (sample,) = train(out)
    assert sample["Cd", 0.2] == sample["Cd_history"][-1] == drag[0.2]
    assert "instant_Cd" not in sample


def test_a_window_has_the_values_of_its_times(stages, cases, out):
    folders = {case.name: case for case in cases("fast", "slow")}
    stages.ingest(post_processing=["drag", "sensors"])
    features = ["Cd", "instant_Cd", "instant_U_probe1"]
    (batch,) = train(out).loader(features=features, window=2, times=slice(1, None), batch_size=8)
    for item, (run, times) in enumerate(zip(batch.runs, batch.times, strict=True)):
        drag, probes = drag_of(folders[run]), rows_of(folders[run] / "postProcessing/sensors/0/U")
        assert batch["instant_Cd"][item, :, 0].tolist() == [drag[time] for time in times]
        # Its third component is always zero, and yet is no parameter.
        assert batch["instant_U_probe1"][item, :, 0].tolist() == [probes[t][3:] for t in times]
        assert batch["Cd"][item] == drag[0.5]
    assert not [name for name in train(out).catalog.columns if name.startswith("instant")]


def test_plaid_finds_the_single_value_as_it_does_any_parameter(stages, cases, out):
    pytest.importorskip("plaid", reason="pyplaid is not installed")
    drag = drag_of(*cases("fast"))
    stages.ingest(post_processing=["drag"], times={"end": 0.25})
    assert train(out)[0].to_plaid().get_global("Cd") == drag[0.2]


def test_only_a_column_that_is_asked_for_must_have_a_value_at_the_start(stages, cases, out):
    cases("fast")
    stages.ingest(post_processing=["drag"])
    with pytest.warns(UserWarning, match="Some steps have no value for instant_Cd"):
        (batch,) = train(out).loader(features=["p", "Global/*"])
    assert batch.masks["instant_Cd"].ravel().tolist() == [False, *[True] * 5]
    with pytest.raises(simshard.SampleError, match="has no value at t=0"):
        list(train(out).loader(features=["p", "instant_C?"]))


@pytest.mark.parametrize(
    ("fields", "single"),
    [({}, "Cd"), ({"rename": {"Cd": "drag"}}, "drag"), ({"exclude": ["*_history"]}, "Cd")],
)
def test_an_export_has_no_value_of_a_later_step(stages, cases, out, tmp_path, fields, single):
    drag = drag_of(*cases("fast"))
    stages.ingest(post_processing=["drag"], times={"end": 0.25}, fields=fields)
    assert train(out).catalog[single][0] == drag[0.2]
    reader = pyvista.get_reader(
        export(simshard.open_dataset(out), "fast", None, tmp_path / "a.pvd").path
    )
    found = {}
    for time in reader.time_values:
        reader.set_active_time_value(time)
        data = reader.read()[0][0].field_data
        found[time] = {name: data[name].item() for name in (single, "instant_Cd") if name in data}
    assert found == {
        0: {},
        0.1: {"instant_Cd": drag[0.1]},
        0.2: {"instant_Cd": drag[0.2], single: drag[0.2]},
    }


def test_a_step_without_a_row_has_no_value(stages, cases, out):
    (case,) = cases("fast")
    warnings = " ".join(stages.ingest(post_processing=["rare"], times={"start": 0.3}).warnings)
    assert "force has no row at t=0.4, 0.5, so its columns have no value there, and no" in warnings
    sample = train(out).read(0, times=slice(None))
    assert ("instant_force_total_x" in sample, "rare_force_total_x" in sample) == (False, False)
    rows = rows_of(case / "postProcessing/rare/0/force.dat")
    assert sample["rare_force_total_x_history"].tolist() == [row[0] for row in rows.values()]


def test_a_constant_column_does_not_fill_a_step_without_a_row(stages, cases, out):
    (case,) = cases("fast")
    table = case / "postProcessing/drag/0/coefficient.dat"
    table.write_text(re.sub(r"(?m)^0\.3\s.*\n", "", table.read_text()))
    report = stages.ingest(post_processing=["drag"], times={"start": 0.2})
    assert "coefficient has no row at t=0.3, so" in " ".join(report.warnings)
    filled = train(out).read(0, times=slice(None))
    assert by_time(filled, "instant_Cs") == {0.2: 0, 0.4: 0, 0.5: 0}


def test_a_table_that_starts_after_the_last_step_is_left_out(stages, cases, out):
    cases("fast")
    report = stages.ingest(post_processing=["late"], times={"end": 0.2})
    assert "force is not carried, as it starts after the last step" in " ".join(report.warnings)
    assert not [path for path in train(out)[0].features if "force" in path]


@pytest.mark.parametrize(("lost", "has_value"), [(0, True), (1, False)])
def test_a_steady_case_takes_the_last_row_of_a_table_that_kept_up(
    stages, runs, out, tmp_path, lost, has_value
):
    case = unpacked("sweep", tmp_path).joinpath("sweep/run_1").replace(runs / "run_1")
    drag, table = drag_of(case), case / "postProcessing/drag/0/coefficient.dat"
    kept = sorted(drag)[-2::-3][lost:]
    lines = table.read_text().splitlines(keepends=True)
    table.write_text("".join(x for x in lines if x[0] == "#" or float(x.split()[0]) in kept))
    warnings = " ".join(stages.ingest(post_processing=["drag"], times={"last": 1}).warnings)
    assert (f"those of iteration {kept[0]:g}" in warnings) == has_value
    assert list(by_time(train(out)[0], "Cd").values()) == [drag[kept[0]]] * has_value


def test_a_restart_replaces_the_rows_after_its_start(stages, cases, out):
    (case,) = cases("restarted")
    before, after = drag_of(case), drag_of(case, "0.2")
    assert before[0.25] != after[0.25]
    stages.ingest(post_processing=["drag"], times={"end": 0.3})
    (sample,) = train(out)
    assert by_time(sample, "instant_Cd") == {0.1: before[0.1], 0.2: before[0.2], 0.3: after[0.3]}
    assert sample["Cd_history"][-4:].tolist() == list(after.values())[:4]


def test_probes_with_more_digits_than_the_folders_are_at_every_step(stages, cases, out):
    (case,) = cases("adjusted")
    report = stages.ingest(post_processing=["sensors"])
    (sample,) = train(out)
    rows = {}
    for path in sorted(case.glob("postProcessing/sensors/*/p")):
        rows |= {float(f"{time:g}"): row[0] for time, row in rows_of(path).items()}
    assert by_time(sample, "instant_p_probe0") == {time: rows[time] for time in sample.times[1:]}
    assert sample["p_probe0_history"][-1] == rows[sample.times[-1]] != rows[max(rows)]
    assert f"Its tables are cut at t={sample.times[-1]}" in " ".join(report.warnings)


def test_a_folder_that_is_rounded_by_much_of_a_step_still_finds_its_row(stages, cases, out):
    (case,) = cases("fast")
    shutil.rmtree(case / "postProcessing/sensors")
    (folder := case / "postProcessing/sensors/0").mkdir(parents=True)
    rows = "".join(f"{0.4999804 + 1e-5 * row:.7f} {row}\n" for row in range(3))
    folder.joinpath("p").write_text(f"# Probe 0 (0 0 0)\n# Time\n{rows}")
    stages.ingest(post_processing=["sensors"], times={"last": 1})
    assert train(out)[0]["p_probe0"] == 2


def test_probes_with_fewer_digits_than_the_folders_are_at_every_step(stages, cases, out):
    (case,) = cases("epoch")
    control = case / "system/controlDict"
    control.write_text(control.read_text() + "writePrecision 9;\n")
    for number, folder in enumerate(sorted(case.glob("17*"))[1:], 1):
        folder.rename(case / str(1700000003 + 240 * number))
    rows = "".join(f"{1700000000 + 60 * row:.9g} {row}\n" for row in range(1, 21))
    (case / "postProcessing/sensors/1700000000/p").write_text(f"# Probe 0 (0 0 0)\n# Time\n{rows}")
    (case / "log.pimpleFoam").unlink()
    stages.ingest(post_processing=["sensors"])
    assert list(by_time(train(out)[0], "instant_p_probe0").values()) == [4, 8, 12, 16, 20]


def test_a_table_whose_times_have_too_few_digits_is_refused_for_that(stages, cases):
    cases("epoch", "fast")
    (failed,) = stages.ingest(post_processing=["sensors"]).quarantined
    assert "sensors: U is not carried, as its times repeat" in failed.reason


def test_a_steady_case_takes_no_value_from_a_table_that_began_late_and_stopped(
    stages, runs, out, tmp_path
):
    case = unpacked("sweep", tmp_path).joinpath("sweep/run_1").replace(runs / "run_1")
    kept, table = sorted(drag_of(case))[-8:-5], case / "postProcessing/drag/0/coefficient.dat"
    lines = table.read_text().splitlines(keepends=True)
    table.write_text("".join(x for x in lines if x[0] == "#" or float(x.split()[0]) in kept))
    stages.ingest(post_processing=["drag"], times={"last": 1})
    assert ("Cd" in train(out)[0], len(train(out)[0]["Cd_history"])) == (False, 3)


def test_seconds_since_1970_keep_their_rows_and_digits(stages, cases, out):
    drag = drag_of(*cases("epoch"), "1700000000")
    stages.ingest(post_processing=["drag", "rare"], times={"end": 1700000800}, float32=True)
    (sample,) = train(out)
    times = [1700000240, 1700000480, 1700000720]
    assert by_time(sample, "instant_Cd") == {time: drag[time] for time in times}
    assert list(by_time(sample, "instant_rare_force_total_x")) == times[-1:]
    assert sample["drag_Time_history"].tolist() == list(drag)[:12]
    assert sample["Cd_history"].dtype == np.float32


def test_fields_keep_the_tables_unless_they_exclude_them(stages, cases, out):
    cases("fast")
    stages.ingest(post_processing=["drag"], fields={"include": ["p"], "exclude": ["Cl_history"]})
    (sample,) = train(out)
    names = ["p", "Cd", "instant_Cd", "Cd_history", "drag_Time_history", "U", "Cl_history"]
    assert [name for name in names if name not in sample] == ["U", "Cl_history"]


@pytest.mark.parametrize("case", ["fast", "parallel", "restarted"])
def test_the_default_table_of_field_min_max_has_columns_for_each_field(stages, cases, out, case):
    cases(case)
    stages.ingest(post_processing=["extremes", "plain"])
    (sample,) = train(out)
    for name, plain in {"p_max": "max(p)", "p_min": "min(p)", "mag(U)_max": "max(U)"}.items():
        assert sample[f"{name}_history"].tolist() == sample[f"{plain}_history"].tolist()
        assert by_time(sample, f"instant_{name}") == by_time(sample, f"instant_{plain}")
    assert len(sample["p_max_history"]) == 20
    assert sample["instant_p_location(max)", 0.1][[0, 2]].tolist() == [0.25, 0.5]
    assert not [path for path in sample.features if "processor" in path]


def test_field_min_max_may_mix_vectors_and_scalars_and_end_within_a_step(stages, cases, out):
    (case,) = cases("fast")
    table = case / "postProcessing/components/0/fieldMinMax.dat"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    stages.ingest(post_processing=["components"])
    (sample,) = train(out)
    assert (sample["U_max_0_history"][0], sample["p_max_history"][0]) == (0.5681329, 119.877)
    assert len(sample["U_max_0_history"]) == len(sample["p_max_history"]) == 19
