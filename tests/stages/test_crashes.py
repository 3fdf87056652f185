"""Whatever fails, wherever: the dataset is whole, and the next writer finishes the work."""

import errno
import itertools
import os
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest
from commands import wait_for
from crashes import Death, failing_from
from plain import Stages
from samples import contents, write_run, write_runs

from simshard.execution import executors
from simshard.model.errors import WorkerStuckError
from simshard.sources.kinds import folder
from simshard.store.commit import writing
from simshard.store.local import LocalStore
from simshard.writing.derived_files import derived_files


def dataset_files(out):
    """Less the times of the commits, and what a writer keeps for itself."""
    found = contents(out, "[di]*/**/*")
    return found, sorted(contents(out).keys() - found.keys())


OPERATIONS = {
    "ingest": lambda stages: stages.ingest(),
    "remove": lambda stages: stages.remove("run_1"),
    "compact": lambda stages: stages.compact(retention={"versions": 1}),
}


@pytest.mark.parametrize(
    ("operation", "error"),
    [*((name, Death()) for name in OPERATIONS), ("ingest", OSError(errno.ENOSPC, "Disk full"))],
)
def test_failing_each_step_in_turn_loses_nothing(stages, runs, out, tmp_path, operation, error):
    for numbers in ([0, 1], [2]):
        write_runs(runs, numbers)
        stages.ingest()
    write_run(runs, "run_0", 50)
    write_runs(runs, [3])
    start = out.rename(tmp_path / "start")
    shutil.copytree(start, out)
    OPERATIONS[operation](stages)
    undisturbed, versions = dataset_files(out), []

    for step in itertools.count():
        shutil.rmtree(out)
        shutil.copytree(start, out)
        with suppress(type(error)), failing_from(step, error):
            OPERATIONS[operation](stages)
            break
        audit = stages.audit()
        assert audit.ok
        versions.append(audit.version)
        assert OPERATIONS[operation](stages).version == 3
        assert dataset_files(out) == undisturbed, step
    assert [version for version, _ in itertools.groupby(versions)] == [2, 3]


def test_finished_batches_are_kept_also_if_more_runs_have_arrived(stages, runs, out, monkeypatch):
    write_runs(runs, range(0, 16, 2))
    reads, real = [], folder.open_results

    def read(results, path, *rest):
        reads.append(path.stem)
        if len(reads) == 6:
            raise Death
        return real(results, path, *rest)

    monkeypatch.setattr(folder, "open_results", read)
    with pytest.raises(Death):
        stages.ingest()
    with writing(LocalStore(out), derived_files):
        pass  # as a compaction would
    write_runs(runs, [1, 3, 5])
    stages.ingest()
    assert [reads.count(f"run_{number}") for number in (0, 2, 4, 6, 8)] == [1, 1, 1, 1, 2]
    fresh = Stages(runs, out.with_name("fresh"))
    fresh.ingest()
    assert contents(out / "data") == contents(fresh.out / "data")


def test_compact_frees_space_even_if_there_is_none_to_merge_in(stages, runs, out, monkeypatch):
    for number in range(3):
        write_runs(runs, [number])
        stages.ingest(retention={"versions": 1})
    monkeypatch.setattr(Path, "write_bytes", mock.Mock(side_effect=OSError(errno.ENOSPC, "Full")))
    with pytest.raises(OSError, match="Full"):
        stages.compact()
    assert LocalStore(out).versions() == [3]


def test_a_stuck_readers_own_children_end_with_it(tmp_path):
    (noted := tmp_path / "child").touch()

    def convert():
        with subprocess.Popen(["sleep", "600"]) as converter:
            noted.write_text(str(converter.pid))

    with executors.stopping(executors.ProcessExecutor(1)) as executor:
        executor.run(os.getpid)
        with pytest.raises(WorkerStuckError):
            executor.run(convert, watch=executors.Watch(noted, 2))
    wait_for(lambda: has_ended(int(noted.read_text())))


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_two_ingests_at_once_add_each_run_once(stages, runs):
    write_runs(runs, range(8))
    reports = []
    both = [threading.Thread(target=lambda: reports.append(stages.ingest())) for _ in range(2)]
    for thread in both:
        thread.start()
    for thread in both:
        thread.join()
    assert sorted((each.added, each.version) for each in reports) == [(0, 1), (8, 1)]


def test_only_the_run_that_hangs_or_crashes_its_worker_is_quarantined(reader, runs, out):
    write_runs(runs, range(9))
    own = reader("""
import ctypes, numpy, os, signal
def read(path):
    once = path.parent.parent / "killed"
    # Again after a SIGCONT, which the system sends if the shell that began the tests ends.
    while path.stem == "run_1":
        os.kill(os.getpid(), signal.SIGSTOP)
    if path.stem == "run_3":
        ctypes.string_at(0)
    if path.stem == "run_5" and not once.exists():
        once.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return dict(numpy.load(path))
""")
    stages = Stages(runs, out)
    options = {"reader": own, "workers": 1, "read_timeout": "3s"}
    report = stages.ingest(**options)
    stuck, crashed = report.quarantined
    assert (stuck.run, "stuck for 3 s" in stuck.reason) == ("run_1", True)
    assert (crashed.run, "Segmentation fault" in crashed.reason) == ("run_3", True)
    assert (report.added, stages.preview(**options).add) == (7, [])
