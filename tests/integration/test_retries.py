"""Which failures Prefect retries, and what a retry does again."""

import pytest
from history import last_flow_run
from ingests import reads, reasons, stored
from samples import assert_same, flip, sample, write_runs

import simshard
from simshard.cli.commands.inspection import audit_dataset
from simshard.stages import commit
from simshard.stages import write as write_stage
from simshard.writing import pack, read_back


def test_a_transient_error_is_retried_and_bad_data_is_not(ingest, counting, runs):
    write_runs(runs, range(2))
    fault = """if path.stem == "run_0" and tries == 1: raise OSError(116, "Stale file handle")
    if path.stem == "run_1": raise KeyError("velocity")"""
    report = ingest(reader=counting(fault.replace("116", "__import__('errno').ESTALE")))
    assert reasons(report) == {
        "run_1": "it cannot be read: KeyError: 'velocity' (my_reader.py, line 9)."
    }
    assert reads(runs) == ["run_0", "run_0", "run_1"]
    _, tasks = last_flow_run("commit")
    assert (tasks["generate run_0"].run_count, tasks["generate run_1"].run_count) == (2, 1)
    assert tasks["generate run_0"].empirical_policy.retry_delay == [1, 3, 9]


def test_an_error_that_outlasts_the_retries_quarantines_until_the_next_ingest(
    ingest, counting, runs, task_waits
):
    write_runs(runs, range(2))
    settings = {"reader": counting("if path.stem == 'run_0' and tries < 5: raise TimeoutError")}
    assert list(reasons(ingest(**settings))) == ["run_0"]
    assert reads(runs).count("run_0") == 4
    assert len(task_waits) == 3
    assert ingest(**settings).added == 1


def test_a_run_that_crashes_its_reader_is_quarantined_alone(ingest_with_workers, counting, runs):
    write_runs(runs, range(8))
    fault = """import os, signal
    if path.stem == "run_3": os.kill(os.getpid(), signal.SIGSEGV)
    if path.stem == "run_4" and tries == 1: os.kill(os.getpid(), signal.SIGKILL)"""
    report = ingest_with_workers(reader=counting(fault), workers=1)
    assert (report.added, list(reasons(report))) == (7, ["run_3"])
    assert "Segmentation fault" in reasons(report)["run_3"]


def test_a_shard_that_fails_read_back_is_rewritten_by_the_retry(ingest, runs, out, monkeypatch):
    def write_badly(plan):
        written = pack.write_shard(plan)
        flip(plan.staged / written.shard.tar.path, -1400)
        return written

    write_runs(runs, range(2))
    monkeypatch.setattr(write_stage, "write_shard", write_badly)
    ingest()
    assert audit_dataset(out).ok
    assert last_flow_run("commit")[1]["verify train-000000"].run_count == 2


def test_after_a_failure_finished_parts_are_reused_unless_they_are_damaged(
    ingest, counting, runs, out, monkeypatch
):
    def no_space(*_):
        raise OSError(28, "No space left on device")

    settings = {"reader": counting()}
    write_runs(runs, range(3))
    with monkeypatch.context() as patch:
        patch.setattr(read_back, "checksum_of_file", no_space)
        with pytest.raises(OSError, match="No space"):
            ingest(**settings)
    flow_run, tasks = last_flow_run("verify train-000000")
    assert (flow_run.state.is_failed(), tasks["verify train-000000"].run_count) == (True, 1)
    assert not (out / "data").exists()

    flip(next(out.glob(".simshard/staging/parts/*.tar")), -1400)
    assert ingest(**settings).added == 3
    assert len(reads(runs)) == 4
    assert_same(sample(1), simshard.open_dataset(out)["train"][1])


def test_a_commit_that_is_retried_makes_one_version(ingest, runs, out, monkeypatch):
    real, failed = commit.derived_files, []

    def views_failing_once(folder, manifest, previous):
        if not failed:
            failed.append(manifest.version)
            raise TimeoutError
        return real(folder, manifest, previous)

    write_runs(runs, range(2))
    monkeypatch.setattr(commit, "derived_files", views_failing_once)
    assert (ingest().version, failed) == (1, [1])
    assert (stored(out), (out / "README.md").exists()) == (["run_0", "run_1"], True)
