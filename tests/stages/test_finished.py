"""Which runs count as finished, and telling the flow of one."""

import json
import os
import socket
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from commands import run
from in_process import invoke
from samples import contents, write_run, write_runs

from simshard.cli.server import watcher
from simshard.cli.server.notify import mark
from simshard.model.handoffs import IngestOptions
from simshard.stages.discover import discover
from simshard.writing.workspace import workspace

NOTIFY = {"finished": "notify"}


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_only_marked_runs_are_taken_and_an_empty_folder_is_waited_on(stages, runs):
    assert stages.ingest(**NOTIFY).version == 0
    write_runs(runs, range(3))
    mark(runs / "run_0.npz")
    (runs / "run_1.done").touch()
    report = stages.ingest(**NOTIFY)
    assert (stages.ids(), report.waiting, report.quarantined) == (["run_0", "run_1"], 1, [])


def test_a_run_that_starts_again_waits_for_its_next_marker(stages, runs):
    age(write_run(runs, "run_0", 0), 9)
    age(mark(runs / "run_0.npz"), 5)
    stages.ingest(**NOTIFY)
    write_run(runs, "run_0", 50)
    assert stages.preview(**NOTIFY).waiting[0].reason == "it was written to after its marker."
    mark(runs / "run_0.npz")
    assert stages.ingest(**NOTIFY).replaced == 1


@pytest.mark.parametrize(("marked_ago", "added"), [(5, 1), (500, 0)])
def test_the_jobs_log_may_go_on_for_a_moment_after_the_marker(stages, runs, marked_ago, added):
    age(write_run(runs / "case", "result", 0), 1000)
    age(mark(runs / "case"), marked_ago)
    (runs / "case" / "slurm-1.out").write_text("Marked case as finished.")
    assert stages.ingest(**NOTIFY).added == added


def test_the_solvers_own_marker_or_a_quiet_period_will_do(stages, runs):
    for seed, name in enumerate(["busy", "marked", "quiet"]):
        age(write_run(runs / name, "result", seed), 700 if name == "quiet" else 30)
    (runs / "marked" / "DONE").touch()
    assert stages.ingest(finished={"marker": "DONE", "quiet": "10m"}).waiting == 1
    assert stages.ids() == ["marked", "quiet"]


@pytest.mark.parametrize("then", ["return arrays", "raise ValueError('half written')"])
def test_a_run_that_changes_while_it_is_read_is_left_for_next_time(stages, reader, runs, then):
    write_runs(runs, range(2))
    own = reader(f"""
import numpy, os
def read(path):
    arrays = dict(numpy.load(path))
    if path.stem == "run_1" and path.stat().st_mtime != 5:
        os.utime(path, (5, 5))
        {then}
    return arrays
""")
    first = stages.ingest(reader=own)
    assert (first.added, first.waiting, first.quarantined) == (1, 1, [])
    assert stages.ingest(reader=own).added == 1


def test_a_dry_run_says_what_would_happen_and_writes_nothing(stages, runs, tmp_path):
    write_runs(runs, range(2))
    stages.ingest()
    write_runs(runs, [1, 2, 3], side=5)
    for name in ("run_1", "run_2"):
        mark(runs / f"{name}.npz")
    (tmp_path / "simshard.yaml").write_text("runs: runs\noutput: out\nfinished: notify\n")
    before = contents(tmp_path)
    assert invoke("ingest", "--dry-run", cwd=tmp_path).stdout.splitlines() == [
        "Would add: 1 run (run_2).",
        "Would replace: 1 run (run_1).",
        "A run that turns out to give less than its sample is held, unless named.",
        "Unchanged: 1 run.",
        "Read: *.npz.",
        "Not read: none.",
        "Left waiting:",
        "  run_3: it has no marker.",
    ]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("listening", [False, True])
def test_notify_succeeds_with_a_warning_if_the_server_is_down_or_mute(runs, listening):
    write_runs(runs, [0])
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}/api"
        done = run("notify", "run_0.npz", "--json", cwd=runs, PREFECT_API_URL=url)
    marker = str(runs / "run_0.npz.done")
    assert json.loads(done.stdout) == {"marker": marker, "markers": [marker], "event_sent": False}
    assert done.stderr.startswith(f"warning: no event was sent: {url} did not")


def test_notify_refuses_what_is_not_there_and_loads_no_heavy_library(runs):
    done = run("notify", "run_9", cwd=runs, status=2, PYTHONPROFILEIMPORTTIME=1)
    assert ("run_9 does not exist" in done.stderr, list(runs.iterdir())) == (True, [])
    assert [name for name in ("prefect", "numpy", "pandas") if f" {name}\n" in done.stderr] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"finished": "yes"}, "expected notify, or keys"),
        ({"finished": {"quiet": "10"}}, "not a duration such as 90s"),
        ({"finished": {"marker": "../DONE"}}, "inside a run's folder"),
        ({"schedule": {"ingest": "hourly"}}, "not an interval such as 10m"),
        ({"schedule": {"timezone": "Paris"}}, "not a time zone"),
        ({"cluster": "head"}, "not an address"),
        (
            {"cluster": {"slurm": {"jobs": 1, "cores": 1, "memory": 1, "queue": "a\nb"}}},
            "one plain",
        ),
    ],
)
def test_wrong_settings_are_refused_with_an_example(stages, settings, message):
    with pytest.raises(ValueError, match=message):
        stages.config(**settings)


@pytest.mark.parametrize("settings", [{}, NOTIFY, {"finished": {"quiet": "1s"}}])
def test_a_purge_that_goes_file_by_file_changes_no_sample(stages, reader, runs, settings):
    steps = reader(
        "import numpy\nread = lambda p: {'u': [numpy.load(f) for f in sorted(p.glob('*'))]}"
    )
    for seed, name in enumerate("abc"):
        (runs / name).mkdir()
        for step in range(3):
            np.save(runs / name / f"{step}.npy", [seed, step])
            age(runs / name / f"{step}.npy", 100 - step)
        age(mark(runs / name), 90)
        if name == "b":
            stages.ingest(reader=steps, **settings)
    for file in [runs / "a" / "0.npy", *(runs / "b").iterdir()]:
        file.unlink()
    report = stages.ingest(reader=steps, **settings)
    assert (report.added, report.replaced, report.quarantined) == (1, 0, [])
    assert [entry.run for entry in report.held] == ["a"]
    mark(runs / "a")
    assert stages.ingest(reader=steps, **settings).replaced == 0
    assert stages.ingest(reader=steps, replace=["a"], **settings).replaced == 1


def test_the_empty_folder_of_a_queued_job_is_not_quiet(stages, runs):
    (runs / "queued").mkdir()
    assert stages.preview(finished={"quiet": "1s"}).waiting[0].reason == "it is still empty."


def test_the_watcher_wakes_the_flow_until_an_ingest_has_finished(stages, runs, monkeypatch):
    woken = []
    monkeypatch.setattr(watcher, "wake", lambda *_: woken.append(1))
    mark(write_run(runs, "run_0", 0))
    with workspace(config := stages.config(**NOTIFY)):
        discover(config, IngestOptions())  # and then it is killed
    watcher.Watcher(config, None, lambda _: False).poll()
    stages.ingest(**NOTIFY)
    watcher.Watcher(config, None, lambda _: False).poll()
    assert woken == [1]


def test_after_a_cancel_the_watcher_waits_for_another_marker(stages, runs, monkeypatch):
    woken, cancels = [], []
    monkeypatch.setattr(watcher, "wake", lambda *_: woken.append(1))
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(watcher, "time", clock)

    def wakes_in(polls):
        woken.clear()
        for _ in range(polls):
            clock.now += 3600
            watching.poll()
        return len(woken)

    config = stages.config(**NOTIFY)
    watching = watcher.Watcher(config, None, lambda since: any(at > since for at in cancels))
    mark(write_run(runs, "run_0", 0))
    assert wakes_in(2) == 2
    cancels.append(datetime.now(UTC))
    assert wakes_in(3) == 0
    mark(write_run(runs, "run_1", 1))
    assert wakes_in(2) == 2
