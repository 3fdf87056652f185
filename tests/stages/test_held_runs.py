"""A stored sample is never replaced by one that has less, unless the user names its run."""

import json
import os

import numpy as np
import pytest
from in_process import invoke
from plain import Stages
from samples import write_run, write_runs

import simshard
from simshard import flows
from simshard.cli.server.notify import mark

LOGGING_READER = """
import simshard
from simshard import flows
def read(path):
    with open(path.parents[1] / "reads", "a") as log:
        log.write("x")
    return simshard.read_run(path, series="time")
"""
AS_ARRAYS = """
import simshard
def read(sample):
    return simshard.Sample.from_arrays({"pressure": sample["pressure"]})
"""


def first(out):
    return simshard.open_dataset(out)["train"][0]


def held(report):
    return {entry.run: entry.reason for entry in report.held}


def purge(run, *names):
    for name in names:
        (run / f"{name}.npz").unlink()


@pytest.fixture
def run(runs):
    for step in range(4):
        write_run(runs / "run_1", f"step_{step}", step)
    np.savez(runs / "run_1/wall.npz", shear=np.arange(5.0))
    (runs / "run_1/log").write_text("done")
    return runs / "run_1"


@pytest.mark.parametrize(
    ("lost", "reason"),
    [
        ("step_0 step_1", "it would lose 2 of its 4 steps."),
        ("step_3", "it would lose 1 of its 4 steps; the times after 2, up to 3."),
        ("wall", "shear"),
    ],
)
@pytest.mark.parametrize("touched", ["case.foam", ".DS_Store", "log", "step_2.npz"])
def test_only_naming_a_purged_run_takes_it(stages, run, out, lost, reason, touched):
    stages.ingest()
    purge(run, *lost.split())
    (run / touched).touch()
    reports = [stages.ingest(), stages.ingest(reread=True)]
    mark(run)
    for path in run.iterdir():
        path.touch()
    for report in [*reports, stages.ingest(finished="notify")]:
        assert (report.version, reason in held(report)["run_1"]) == (1, True)
    report = stages.ingest(replace=["run_?"])
    assert (report.replaced, report.held) == (1, [])
    assert not (out / ".simshard/quarantine.json").exists()


def test_a_held_run_is_read_once_and_is_free_when_its_files_are_back(stages, run, reader, tmp_path):
    own = reader(LOGGING_READER)
    stages.ingest(reader=own)
    (run / "step_3.npz").rename(tmp_path / "step_3.npz")
    assert [stages.ingest(reader=own).newly_held for _ in range(3)] == [1, 0, 0]
    (tmp_path / "step_3.npz").rename(run / "step_3.npz")
    report = stages.ingest(reader=own)
    assert (report.held, report.version, (tmp_path / "reads").read_text()) == ([], 1, "xx")


def test_a_shorter_rerun_is_held_and_its_row_does_not_relabel_the_old_one(
    stages, run, out, tmp_path
):
    (table := tmp_path / "table.csv").write_text("run,mach\nrun_1,0.5\n")
    stages.ingest(parameters=table)
    purge(run, "step_3")
    write_run(run, "step_1", 9)
    for mach in (0.6, 0.6, 0.7, 0.7):
        table.write_text(f"run,mach\nrun_1,{mach}\n")
        assert list(held(stages.ingest(parameters=table))) == ["run_1"]
        assert (first(out).times, first(out)["mach"]) == ([0, 1, 2, 3], 0.5)
    stages.ingest(parameters=table, replace=["run_1"])
    assert (first(out).times, first(out)["mach"]) == ([0, 1, 2], 0.7)


def test_a_purged_run_gets_its_corrected_row_and_keeps_its_steps(stages, run, out, tmp_path):
    (table := tmp_path / "table.csv").write_text("run,mach\nrun_1,0.5\n")
    stages.ingest(parameters=table)
    purge(run, "step_0")
    (run / "log").touch()
    stages.ingest(parameters=table)
    table.write_text("run,mach\nrun_1,0.6\n")
    for _ in range(2):
        report = stages.ingest(parameters=table)
        assert (first(out).times, first(out)["mach"]) == ([0, 1, 2, 3], 0.6)
        assert (report.version, list(held(report))) == (2, ["run_1"])


def test_a_column_that_leaves_the_table_does_not_leave_the_sample(stages, run, out, tmp_path):
    (table := tmp_path / "table.csv").write_text("run,mach,aoa\nrun_1,0.5,2\n")
    stages.ingest(parameters=table)
    table.write_text("run,mach\nrun_1,0.5\n")
    assert held(stages.ingest(parameters=table)) == {"run_1": "it would lose Global/aoa."}
    table.write_text("run,mach,aoa\nrun_1,0.5,3\n")
    assert (stages.ingest(parameters=table).held, first(out)["aoa"]) == ([], 3)


def test_an_older_and_smaller_result_that_lacks_nothing_replaces_its_sample(stages, run):
    stages.ingest()
    write_run(run, "step_1", 9)
    (run / "log").write_text("")
    for path in run.iterdir():
        os.utime(path, (1000, 1000))
    assert stages.ingest().replaced == 1


@pytest.mark.parametrize(("times", "lost"), [({"last": 1}, 3), ({"stride": 2}, 2)])
def test_a_purge_does_not_bring_in_steps_that_were_not_kept(stages, run, times, lost):
    stages.ingest(times=times)
    purge(run, f"step_{lost}", *(["step_0"] if "stride" in times else []))
    (run / "notes.txt").write_text("looked at this today\n" * 1000)
    report = stages.ingest(times=times)
    assert (report.version, list(held(report))) == (1, ["run_1"])


@pytest.mark.parametrize(
    "leaner",
    [
        {"times": {"stride": 2}},
        {"times": {"end": 2}},
        {"fields": {"exclude": ["shear"]}},
        {"fields": {"include": ["pressure"]}},
        {"fields": {"rename": {"shear": "tau"}}},
        {"exclude": ["wall.npz"]},
        {"files": "step_*.npz"},
    ],
)
@pytest.mark.parametrize("is_purged", [False, True])
def test_a_leaner_recipe_explains_its_own_losses_and_no_others(stages, run, leaner, is_purged):
    stages.ingest()
    write_run(run, "step_0", 9)
    if is_purged:
        purge(run, "step_2", "step_3")
    report = stages.ingest(**leaner)
    assert (report.replaced, len(report.held)) == (not is_purged, is_purged)


@pytest.mark.parametrize("lost", ["", "step_1", "step_3"])
def test_a_new_transform_explains_its_losses_also_where_the_files_have_changed(
    stages, run, reader, out, lost
):
    stages.ingest()
    (run / "log").write_text("copied to another disk")
    purge(run, *lost.split())
    report = stages.ingest(transforms=[{"function": reader(AS_ARRAYS)}])
    assert (report.replaced, len(report.held)) == (not lost, bool(lost))
    # The reason has only what the files have lost.
    assert "Coordinate" not in held(report).get("run_1", "")
    assert any("Coordinate" in name for name in first(out).features) == bool(lost)
    assert stages.audit().ok


def test_a_loss_is_held_if_the_code_of_the_stored_recipe_is_gone(stages, run, reader):
    stages.ingest(reader=reader(LOGGING_READER))
    (run / "log").write_text("copied to another disk")
    transforms = [{"function": reader(AS_ARRAYS)}]
    assert "Coordinate" in held(stages.ingest(transforms=transforms))["run_1"]


def test_earlier_steps_do_not_stand_in_for_purged_ones_among_the_last(stages, run):
    stages.ingest(times={"last": 3})
    purge(run, "step_2")
    assert held(stages.ingest(times={"last": 3})) == {"run_1": "it would lose the steps at 2."}
    write_run(run, "step_2", 2)
    write_run(run, "step_4", 4)
    assert stages.ingest(times={"last": 3}).replaced == 1


def test_a_recipe_that_comes_to_ask_for_the_loss_frees_the_run(stages, run):
    np.savez(run / "wall.npz", shear=np.arange(5.0), heat=np.ones(5))
    stages.ingest()
    np.savez(run / "wall.npz", heat=np.ones(5))
    assert stages.ingest().held
    assert stages.ingest(float32=True, reread=True).held
    assert stages.ingest(fields={"exclude": ["shear"]}).replaced == 1


def test_runs_that_are_purged_down_to_their_logs_keep_no_new_run_out(stages, runs):
    for number in range(3):
        write_run(runs / f"case_{number}", "flow", number)
        (runs / f"case_{number}/log").write_text("done")
    stages.ingest()
    for number in range(3):
        purge(runs / f"case_{number}", "flow")
    write_runs(runs, [7])
    assert (stages.ingest().added, len(stages.ids())) == (1, 4)


@pytest.mark.parametrize(("rows", "is_held"), [([[1, 2], [5, 6]], True), ([[1, 2], [5, 7]], False)])
def test_a_smaller_array_is_a_loss_only_if_it_has_nothing_new(stages, runs, rows, is_held):
    np.savez(runs / "a.npz", u=[[1, 2], [3, 4], [5, 6]])
    stages.ingest()
    np.savez(runs / "a.npz", u=rows)
    report = stages.ingest()
    assert (report.replaced, len(report.held)) == (not is_held, is_held)


def test_a_field_that_is_purged_from_one_step_is_a_loss(stages, runs):
    for step in range(3):
        write_run(runs / "a", f"step_{step}", step, k=np.full(16, step))
    stages.ingest()
    write_run(runs / "a", "step_1", 1)
    assert held(stages.ingest()) == {
        "a": "it would lose some steps of Base_2_2/Zone/VertexFields/k."
    }


def test_a_derived_dataset_follows_a_parent_that_took_the_shorter_run(stages, run, out, tmp_path):
    derived = Stages(out, tmp_path / "derived")
    stages.ingest()
    derived.ingest()
    purge(run, "step_3")
    stages.ingest(replace=["run_1"])
    assert (derived.ingest().held, first(derived.out).times) == ([], [0, 1, 2])


def test_a_name_that_is_no_run_is_refused(stages, run):
    with pytest.raises(simshard.UsageError, match=r'no run "run1"\. Did you mean "run_1"'):
        stages.ingest(replace=["run_1", "run1"])


def test_a_released_ledger_opens_and_its_purged_run_is_held(stages, run, out):
    stages.ingest()
    purge(run, "step_0")
    released = {"quarantined": {}, "confirmed": {}, "thinned": {"run_1": "0" * 32}}
    (out / ".simshard/quarantine.json").write_text(json.dumps(released))
    assert list(held(stages.ingest())) == ["run_1"]
    stages.remove("run_1")
    assert not (out / ".simshard/quarantine.json").exists()


def test_the_commands_agree_on_a_held_run_and_say_how_to_take_it(stages, run, tmp_path):
    stages.ingest()
    purge(run, "step_0")
    stages.ingest()
    (tmp_path / "s.yaml").write_text("runs: runs\noutput: out")
    for command in (["ingest"], ["ingest", "--dry-run"], ["info"]):
        text = invoke(*command, "s.yaml", cwd=tmp_path).stdout
        assert "  run_1: it would lose 1 of its 4 steps.\n" in text
        assert "simshard ingest s.yaml --replace RUN" in text
    named = invoke("ingest", "s.yaml", "--dry-run", "--replace", "run_1", cwd=tmp_path).stdout
    assert "Would replace: 1 run (run_1)." in named


def test_the_flow_takes_a_held_run_only_when_its_form_names_it(
    prefect_server, stages, run, tmp_path
):
    stages.ingest()
    purge(run, "step_0")
    mark(run)
    (file := tmp_path / "s.yaml").write_text("runs: runs\noutput: out\nworkers: 0")
    assert flows.ingest(file).headline() == "1 held"
    assert flows.ingest(file, replace=["run_*"]).headline() == "1 replaced, version 2"
    assert flows.ingest.parameters.properties["replace"]["description"]
