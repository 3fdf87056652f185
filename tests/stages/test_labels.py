"""A stored sample's parameters describe its results, whatever is edited or purged later."""

import json
import shutil

import numpy as np
import pytest
from meshes import unpacked
from plain import Stages
from samples import write_run

import simshard
from simshard.maintenance.status import status

NU = "constant/transportProperties"
FROM_CASE = {"nu": f"{NU}:nu", "inlet": "0/U:boundaryField/inlet/value"}
SCALED_BY_NU = """
def read(sample):
    sample["CellCenterFields/p"] = sample["CellCenterFields/p"] / sample["nu"]
    return sample
"""


@pytest.fixture
def sweep(tmp_path):
    return unpacked("sweep", tmp_path / "unpacked") / "sweep"


@pytest.fixture
def case(sweep, runs):
    return shutil.copytree(sweep / "run_1", runs / "a")


@pytest.fixture
def ingest(stages, tmp_path):
    """Ingest with the cases' own parameters, and a table with this viscosity and label."""

    def ingest(nu=None, label=1, **settings):
        parameters = {"openfoam": FROM_CASE}
        if nu is not None:
            parameters["file"] = tmp_path / "table.csv"
            parameters["file"].write_text(f"run,nu,label\na,{nu},{label}\n")
        return stages.ingest(parameters=parameters, **settings)

    return ingest


def first(out):
    return simshard.open_dataset(out)["train"][0]


def reasons(entries):
    return {entry.run: entry.reason for entry in entries}


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def purge(case, pattern):
    for path in case.parent.glob(pattern):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize("lost", ["nothing", "a/23", "a/constant", "a/*", "a"])
@pytest.mark.parametrize("is_seen_first", [False, True])
def test_a_row_that_contradicts_its_case_is_quarantined_before_and_after_a_purge(
    ingest, case, out, lost, is_seen_first
):
    ingest(0.1)
    if is_seen_first:
        assert list(reasons(ingest(0.3).quarantined)) == ["a"]
    purge(case, lost)
    for _ in range(2):
        report = ingest(0.3)
        reason = reasons(report.quarantined)["a"]
        assert ("0.1" in reason, "0.3" in reason, report.version) == (True, True, 1)
    assert ingest(0.3).was_idle
    assert ingest(0.1).quarantined == []
    assert ingest(0.1, label=2).relabelled == ["a: label 1 -> 2"]
    assert (first(out)["nu"], first(out)["label"]) == (0.1, 2)


@pytest.mark.parametrize("own", [{"run_file": "own.json"}, {"run_name": "aoa{aoa}"}])
def test_no_row_overrides_what_a_purged_run_stated_itself(stages, runs, out, tmp_path, own):
    write_run(runs / "aoa2", "result", 1)
    (runs / "aoa2/own.json").write_text(json.dumps({"aoa": 2}))
    (table := tmp_path / "table.csv").write_text("run,aoa\naoa2,2\n")
    stages.ingest(parameters={"file": table, **own})
    shutil.rmtree(runs / "aoa2")
    table.write_text("run,aoa\naoa2,3\n")
    report = stages.ingest(parameters={"file": table, **own})
    assert (list(reasons(report.quarantined)), first(out)["aoa"]) == (["aoa2"], 2)


@pytest.mark.parametrize(
    ("file", "old", "new", "change"),
    [(NU, "0.1;", "0.3;", "nu 0.1 -> 0.3"), ("0/U", "(0.1 ", "(0.4 ", "inlet_0 0.1 -> 0.4")],
)
def test_a_case_that_was_edited_and_not_rerun_is_held(ingest, case, out, file, old, new, change):
    ingest()
    edit(case / file, old, new)
    for _ in range(2):
        report = ingest()
        assert (change in reasons(report.held)["a"], report.version) == (True, 1)
        for path in case.rglob("*"):
            path.touch()
    edit(case / file, new, old)
    assert (ingest().held, first(out)["nu"]) == ([], 0.1)
    edit(case / file, old, new)
    assert ingest(replace=["a"]).relabelled == [f"a: {change}"]


@pytest.mark.parametrize("other", ["transform", "recipe"])
def test_new_values_that_the_recipe_makes_are_no_rerun(ingest, case, reader, other):
    scaled = {"transforms": [{"function": reader(SCALED_BY_NU)}]}
    ingest(**scaled if other == "transform" else {})
    edit(case / NU, "0.1;", "0.3;")
    assert "nu 0.1 -> 0.3" in reasons(ingest(**scaled).held)["a"]


def test_the_row_of_a_case_that_was_never_rerun_is_not_taken_after_a_purge(ingest, case, out):
    ingest(0.1)
    edit(case / NU, "0.1;", "0.3;")
    assert list(reasons(ingest(0.3).held)) == ["a"]
    purge(case, "a")
    assert (list(reasons(ingest(0.3).held)), first(out)["nu"]) == (["a"], 0.1)


def test_a_rerun_takes_its_new_parameters_and_shows_both_values(ingest, sweep, case, out):
    ingest()
    edit(case / NU, "0.1;", "0.2;")
    assert ingest().newly_held == 1
    shutil.rmtree(case)
    shutil.copytree(sweep / "run_6", case)
    report = ingest()
    assert (report.held, report.relabelled) == ([], ["a: nu 0.1 -> 0.2, inlet_0 0.1 -> 0.6"])


@pytest.mark.parametrize("name", ["{run}/own.json", "{run}.json"])
@pytest.mark.parametrize("is_touched", [False, True])
def test_a_run_that_loses_its_run_file_is_held_until_that_is_back(
    stages, runs, out, name, is_touched
):
    result = write_run(runs / "a", "result", 1)
    (file := runs / name.format(run="a")).write_text('{"aoa": 2}')
    parameters = {"run_file": name.removeprefix("{run}/")}
    stages.ingest(parameters=parameters)
    file.unlink()
    if is_touched:
        result.touch()
    for replace in ([], [], ["a"]):
        report = stages.ingest(parameters=parameters, replace=replace)
        assert (file.name in reasons(report.held)["a"], report.quarantined) == (True, [])
    file.write_text('{"aoa": 3}')
    report = stages.ingest(parameters=parameters)
    assert (report.held, report.relabelled) == ([], ["a: aoa 2 -> 3"])


def test_a_changed_recipe_does_not_explain_a_dropped_column(stages, runs, tmp_path):
    write_run(runs, "a", 1)
    (table := tmp_path / "table.csv").write_text("run,mach,aoa\na,0.5,2\n")
    stages.ingest(parameters=table)
    table.write_text("run,mach\na,0.5\n")
    report = stages.ingest(parameters=table, float32=True)
    assert reasons(report.held) == {"a": "it would lose Global/aoa."}


def test_the_row_of_an_attempt_without_results_labels_nothing_unless_the_run_is_named(
    stages, runs, out, tmp_path
):
    result = write_run(runs / "a", "result", 1)
    (table := tmp_path / "table.csv").write_text("run,mach\na,0.5\n")
    stages.ingest(parameters=table)
    result.unlink()
    (runs / "a/log").write_text("out of memory")
    table.write_text("run,mach\na,0.6\n")
    for _ in range(2):
        assert "earlier row" in reasons(stages.ingest(parameters=table).held)["a"]
        assert first(out)["mach"] == 0.5
    assert stages.ingest(parameters=table, replace=["a"]).relabelled == ["a: mach 0.5 -> 0.6"]


@pytest.fixture
def by_table(stages, tmp_path):
    """Ingest with this viscosity in the table, and no entry of a dictionary named."""

    def ingest(nu, **settings):
        (table := tmp_path / "table.csv").write_text(f"run,nu\na,{nu}\n")
        return stages.ingest(parameters=table, **settings)

    return ingest


@pytest.mark.parametrize("is_seen_first", [False, True])
@pytest.mark.parametrize("lost", ["nothing", "a/0/p", "a/log.*"])
def test_the_row_of_an_edited_case_waits_for_its_rerun(
    by_table, sweep, case, out, is_seen_first, lost
):
    by_table(0.1)
    edit(case / NU, "0.1;", "0.2;")
    purge(case, lost)
    if is_seen_first:
        assert by_table(0.1).version == 1
    for _ in range(2):
        report = by_table(0.2)
        assert f"({NU}) and its parameters (nu 0.1 -> 0.2)" in reasons(report.held)["a"]
        assert report.version == 1
    shutil.rmtree(case)
    shutil.copytree(sweep / "run_6", case)
    assert by_table(0.2).relabelled == ["a: nu 0.1 -> 0.2"]
    assert by_table(0.25).relabelled == ["a: nu 0.2 -> 0.25"]


def test_an_edit_that_the_user_has_accepted_holds_no_later_row(by_table, case):
    by_table(0.1)
    edit(case / "system/controlDict", "300", "400")
    assert "system/controlDict" in reasons(by_table(0.2).held)["a"]
    assert by_table(0.2, replace=["a"]).relabelled == ["a: nu 0.1 -> 0.2"]
    assert by_table(0.3).relabelled == ["a: nu 0.2 -> 0.3"]


def test_a_case_that_was_only_touched_or_tidied_takes_a_corrected_row(by_table, case):
    by_table(0.1)
    (case / NU).touch()
    (case / "system/sampleDict").write_text("sets ();")
    (case / "system/blockMeshDict").unlink()
    assert by_table(0.2).relabelled == ["a: nu 0.1 -> 0.2"]


def test_edited_initial_conditions_are_not_stored_with_the_old_results(by_table, case):
    by_table(0.1)
    edit(case / "0/U", "(0.1 ", "(0.4 ")
    assert "(0/U)" in reasons(by_table(0.1).held)["a"]


def test_a_case_without_recorded_dictionaries_is_not_trusted_with_a_row(by_table, case, out):
    by_table(0.1)
    (out / ".simshard/quarantine.json").unlink()
    edit(case / NU, "0.1;", "0.2;")
    for _ in range(2):
        assert "nu 0.1 -> 0.2" in reasons(by_table(0.2).held)["a"]
        assert first(out)["nu"] == 0.1


@pytest.mark.parametrize(
    ("rewritten", "nu", "is_held"),
    [
        ("0", 0.2, True),
        ("12", 0.1, True),
        ("024", 0.1, True),
        ("1", 0.1, False),
        ("234", 0.2, False),
    ],
)
def test_a_rerun_in_place_is_not_mixed_with_the_steps_that_it_left(
    by_table, runs, rewritten, nu, is_held
):
    for step in range(5):
        write_run(runs / "a", f"step_{step}", step)
    by_table(0.1)
    for step in map(int, rewritten):
        write_run(runs / "a", f"step_{step}", 10 + step)
    report = by_table(nu)
    assert (report.replaced, "left over" in reasons(report.held).get("a", "")) == (
        not is_held,
        is_held,
    )
    for step in range(5):
        write_run(runs / "a", f"step_{step}", 20 + step)
    assert by_table(nu).replaced == 1


def test_a_rerun_may_come_to_rest_as_the_stored_run_did(by_table, runs):
    (runs / "a").mkdir()
    for load in (1, 2):
        for step, share in enumerate([0, 0.5, 1, 0]):
            np.savez(runs / f"a/step_{step}.npz", points=np.eye(5, 2), u=np.full(5, load * share))
        report = by_table(load)
    assert report.relabelled == ["a: nu 1 -> 2"]


def test_a_derived_dataset_shows_the_values_that_its_parent_changed(by_table, runs, out, tmp_path):
    write_run(runs, "a", 1)
    derived = Stages(out, tmp_path / "derived")
    for nu in (0.1, 0.2):
        by_table(nu)
        report = derived.ingest()
    assert report.relabelled == ["a: nu 0.1 -> 0.2"]


@pytest.mark.parametrize("lost", ["0.5/uniform/time", "1/uniform"])
def test_a_case_that_loses_the_solvers_state_keeps_it_and_takes_a_row(by_table, sweep, runs, lost):
    case = shutil.copytree(sweep.parent / "timed", runs / "a")
    by_table(0.1)
    purge(case, f"a/{lost}")
    report = by_table(0.1)
    assert (report.version, "Zone/Uniform" in reasons(report.held)["a"]) == (1, True)
    assert by_table(0.2).relabelled == ["a: nu 0.1 -> 0.2"]


def test_a_dropped_column_is_held_though_the_ledger_has_no_names(stages, runs, out, tmp_path):
    write_run(runs, "a", 1)
    (table := tmp_path / "table.csv").write_text("run,mach,aoa\na,0.5,2\n")
    stages.ingest(parameters=table)
    (out / ".simshard/quarantine.json").unlink()
    table.write_text("run,mach\na,0.5\n")
    report = stages.ingest(parameters=table, float32=True)
    assert reasons(report.held) == {"a": "it would lose Global/aoa."}


@pytest.mark.parametrize("lost", ["log.* postProcessing", "23", "system", "[0-9]* log.*"])
def test_a_purge_does_not_make_a_stored_case_unconverged(by_table, case, out, lost):
    converged = {"checks": {"converged": True}}
    by_table(0.1, **converged)
    times = first(out).times
    for pattern in lost.split():
        purge(case, f"a/{pattern}")
    for nu in (0.1, 0.2):
        report = by_table(nu, **converged)
        assert (report.quarantined, first(out)["nu"], first(out).times) == ([], nu, times)


@pytest.mark.parametrize("rerun", ["run_4", "run_5"])
def test_an_unconverged_rerun_is_quarantined_and_status_says_how_to_end_that(
    by_table, sweep, case, out, rerun
):
    converged = {"checks": {"converged": True}}
    by_table(0.1, **converged)
    shutil.rmtree(case)
    shutil.copytree(sweep / rerun, case, copy_function=shutil.copy)
    for replace in ([], ["a"]):
        (case / "notes").write_text(str(replace))
        report = by_table(0.2, replace=replace, **converged)
        assert ("checks.converged" in reasons(report.quarantined)["a"], report.held) == (True, [])
    shutil.rmtree(case)
    assert "put the earlier row back" in reasons(status(out).runs)["a"]
    assert (by_table(0.1, **converged).quarantined, first(out)["nu"]) == ([], 0.1)
