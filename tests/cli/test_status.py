"""`simshard status` lists every run with its state and reason, and only looks."""

import json
import shutil
import subprocess
import sys

import pytest
from configs import Project
from in_process import invoke
from ingests import NAN, reads
from release.a4c73ae import unpack
from samples import contents, flip, sample, write_run, write_runs

import simshard
from simshard.cli.commands.summaries import ingest_lines
from simshard.maintenance.status import STATES, status
from simshard.writing.workspace import workspace


@pytest.fixture
def project(runs, tmp_path):
    return Project(tmp_path)


def states(target):
    return {own.run: own.state for own in status(target).runs}


@pytest.fixture
def every_state(project, runs):
    """A run in each state, which is its name."""
    for seed, state in enumerate(["changed", "outdated", "held", "gone", "removed"]):
        write_run(runs, state, seed, steps=3)
    project.take()
    project.remove("removed")
    write_run(runs, "stored", 5, steps=3)
    write_run(runs, "quarantined", 6, pressure=NAN)
    write_run(runs, "held", 2, steps=2)
    project.take(float32=True)
    (runs / "gone.npz").unlink()
    for seed, state in enumerate(["new", "changed", "waiting"], 7):
        write_run(runs, state, seed, steps=3)
    for state in ("new", "changed"):
        invoke("notify", f"runs/{state}.npz", cwd=runs.parent, PREFECT_API_URL=None)
    project.configure(float32=True, finished="notify")


def test_each_state_has_its_run_and_its_reason(every_state, tmp_path):
    before = contents(tmp_path)
    result = json.loads(invoke("status", "--json", cwd=tmp_path).stdout)
    assert contents(tmp_path) == before
    assert result["counts"] == dict.fromkeys(STATES, 1)
    assert [(run["run"], run["state"]) for run in result["runs"]] == [
        (s, s) for s in sorted(STATES)
    ]
    reasons = {run["run"]: run["reason"] for run in result["runs"]}
    assert [run for run in reasons if not reasons[run] and run != "new"] == ["stored"]
    expected = {"held": "1 of its 3 steps", "outdated": "float32", "quarantined": "NaN"}
    assert [run for run, text in expected.items() if text not in reasons[run]] == []


def test_the_counts_come_first_and_a_filter_keeps_them(every_state, tmp_path):
    shown = invoke("status", "--state", "held", "--state", "waiting", cwd=tmp_path).stdout
    counts, version, _, held, waiting, _, advice = shown.splitlines()
    assert counts == f"9 runs: {', '.join(f'1 {state}' for state in STATES)}."
    assert version == "out is at version 3."
    assert held.startswith("held     held     it would lose")
    assert waiting == "waiting  waiting  it has no marker."
    assert advice.endswith("simshard ingest simshard.yaml --replace RUN")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--state", "hold"], 'Did you mean "held"? The states are: new, changed, waiting'),
        (["--state", "held", "--deletable"], "takes no --state"),
        (["other.yaml"], "other.yaml does not exist"),
        (["runs"], "runs is not a simshard dataset"),
        (["saved"], "saved has no record of an ingest"),
    ],
)
def test_a_mistake_is_named(arguments, message, project, tmp_path):
    simshard.save_to_disk(tmp_path / "saved", sample, {"train": [0]})
    result = invoke("status", *arguments, cwd=tmp_path, status=2)
    assert (message in result.stderr, result.stdout) == (True, "")


def test_before_the_first_ingest_nothing_is_made_and_a_missing_row_shows(project, runs, tmp_path):
    assert status(project.file).lines()[:1] == ["No runs."]
    write_runs(runs, range(2))
    (tmp_path / "table.csv").write_text("run,k\nrun_0,1\n")
    project.configure(parameters="table.csv")
    first, second = status(project.file).runs
    assert (first.state, second.state) == ("new", "new")
    assert "cannot be stored as it is: table.csv has no row for it" in second.reason
    assert not project.out.exists()


def test_it_reads_no_result_waits_for_no_ingest_and_loads_no_prefect(project, runs, counting):
    write_runs(runs, [0])
    project.take(reader=counting())
    write_runs(runs, [1])
    code = (
        "import sys; from simshard.cli.app import app\n"
        "try: app(sys.argv[1:])\n"
        "finally: assert 'prefect' not in sys.modules"
    )
    with workspace(project.config()):
        for more, text in (([], "1 new, 1 stored"), (["--deletable"], "run_0.npz")):
            command = [sys.executable, "-c", code, "status", project.file, *more]
            assert text in subprocess.check_output(command, text=True, timeout=120)
    assert reads(runs) == ["run_0"]


@pytest.mark.parametrize("is_mount_point", [False, True])
def test_without_the_folder_of_runs_and_its_table_all_are_gone(is_mount_point, project, runs):
    write_runs(runs, range(2))
    (runs / "table.csv").write_text("run,k\nrun_0,1\nrun_1,2\n")
    project.take(parameters="runs/table.csv")
    project.remove("run_1")
    (runs / "table.csv").unlink()
    with pytest.raises(simshard.UsageError, match=r"table\.csv"):
        status(project.file)
    shutil.rmtree(runs)
    if is_mount_point:
        runs.mkdir()
    for target in (project.file, project.out):
        assert states(target) == {"run_0": "gone", "run_1": "removed"}
        assert str(runs) in status(target).warnings[0]


def test_a_datasets_folder_stands_for_all_its_folders_of_runs(project, runs, tmp_path):
    write_runs(runs, [0])
    project.take(layout="single")
    write_runs(tmp_path / "more", [1])
    project.take(layout="single", runs="more")
    (tmp_path / "more").rename(tmp_path / "moved")
    project.take(layout="single", runs="moved")
    write_runs(runs, [2])
    assert states(project.out) == {"run_0": "stored", "run_1": "stored", "run_2": "new"}
    assert status(project.out).warnings == []
    other = status(project.file).runs[0]
    assert (other.state, other.reason) == (
        "gone",
        "its sample did not come from this folder of runs.",
    )


def test_code_that_a_dataset_names_is_not_run(project, runs, reader):
    (runs / "all.txt").write_text("1")
    project.take(reader=reader("def read(path):\n    yield 'a', {'u': [1.0, 2.0]}"))
    assert states(project.file) == {"all/a": "stored"}
    with pytest.raises(simshard.UsageError, match="Only my_reader:read can list the runs"):
        status(project.out)


def test_known_damage_an_accepted_run_and_a_line_break_show(project, runs):
    write_run(runs, "a\nb", 0, pressure=NAN)
    project.take(checks={"accept": ["a\nb"]})
    flip(next(project.out.glob("data/*/*")), 2000)
    project.audit()
    lines = status(project.file).lines()
    assert lines[3].startswith("a\\nb  stored  accepted despite the checks: ")
    assert "Damage was found, and is not repaired:" in lines


def test_long_lists_elsewhere_point_to_the_command_that_has_them_all(project, runs, tmp_path):
    write_runs(runs, range(7), steps=3)
    project.take()
    write_runs(runs, range(7), steps=2)
    for number in range(7):
        write_run(runs, f"bad_{number}", number, pressure=NAN)
    report = project.take(checks={"max_failed_share": 1})
    info = invoke("info", "out", cwd=tmp_path).stdout
    for text in (info, "\n".join(ingest_lines(report))):
        pointers = [line.split("`")[1] for line in text.splitlines() if "and 2 more, " in line]
        listings = [invoke(*line.split()[1:], cwd=tmp_path).stdout for line in pointers]
        assert [(own.count("\nrun_"), own.count("\nbad_")) for own in listings] == [(7, 0), (0, 7)]


def test_an_ingest_shows_the_old_and_new_values_of_a_relabelled_run(project, runs, tmp_path):
    write_runs(runs, [0])
    for value in (1, 2):
        (tmp_path / "table.csv").write_text(f"run,k\nrun_0,{value}\n")
        report = project.take(parameters="table.csv")
    assert "relabelled: run_0: k 1 -> 2" in report.lines()


def test_a_released_datasets_checks_are_not_said_to_have_changed(tmp_path, runs):
    unpack(tmp_path)
    assert not any("checks have changed" in line for line in status(tmp_path / "archive").warnings)
