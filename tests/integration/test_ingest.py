"""The ingest flow, on a real Prefect server."""

import os
import shutil
import threading

import numpy as np
import pytest
from history import last_flow_run
from samples import arrays, assert_same, contents, flip, sample, write_run, write_runs

import simshard
from simshard.cli.commands.inspection import audit_dataset, describe_dataset
from simshard.model.reports import IngestRefusedError
from simshard.stages import commit
from simshard.stages import write as write_stage
from simshard.writing import pack, read_back

NAN = np.full(16, np.nan)

COUNTING_READER = """
import numpy

def read(path):
    with open(path.parents[1] / "reads", "a") as log:
        log.write(path.stem + "\\n")
    tries = (path.parents[1] / "reads").read_text().split().count(path.stem)
    {fault}
    with numpy.load(path) as arrays:
        return dict(arrays)
"""


@pytest.fixture
def counting(reader):
    return lambda fault="pass": reader(COUNTING_READER.format(fault=fault))


def reads(runs):
    return sorted((runs.parent / "reads").read_text().split())


def stored(out, split="train"):
    return [each.run for each in simshard.open_dataset(out)[split]]


def reasons(report):
    return {each.run: each.reason for each in report.quarantined}


def test_every_stage_is_a_named_task_that_completes(ingest_with_workers, runs, out):
    write_runs(runs, [1, 2, 10])
    before = contents(runs)
    report = ingest_with_workers(workers=2, shard_samples=2)

    assert (report.added, report.version, report.num_samples) == (3, 1, {"train": 3})
    assert stored(out) == ["run_1", "run_2", "run_10"]
    assert_same(sample(10), simshard.open_dataset(out)["train"][2])
    assert contents(runs) == before
    assert list(contents(out / ".simshard")) == ["lock", "settings.json"]
    flow_run, tasks = last_flow_run("commit")
    assert (flow_run.name, flow_run.state.is_completed()) == ("ingest out", True)
    assert set(tasks) == {
        *("discover", "validate", "screen", "commit"),
        *(f"generate run_{n}" for n in (1, 2, 10)),
        *(f"{stage} train-00000{n}" for stage in ("write", "verify") for n in (0, 1)),
    }
    assert all(task.state.is_completed() for task in tasks.values())


def test_the_number_of_task_runs_follows_the_shards_and_not_the_samples(ingest, runs, tmp_path):
    def task_runs(samples, shards):
        write_runs(runs, range(samples))
        output = tmp_path / f"{samples}_in_{shards}"
        assert ingest(output=output, shard_samples=samples // shards).added == samples
        return len(last_flow_run("commit")[1])

    few = task_runs(8, shards=1)
    assert task_runs(120, shards=1) == few
    assert task_runs(120, shards=3) == few + 4  # a write and a verify for each


def test_shards_are_byte_identical_whatever_the_workers(ingest_with_workers, runs, tmp_path):
    write_runs(runs, range(14), side=40)
    for workers in (1, 3):
        ingest_with_workers(output=tmp_path / str(workers), workers=workers, shard_size="200kB")
    assert len(contents(tmp_path / "1" / "data")) > 2
    assert contents(tmp_path / "1" / "data") == contents(tmp_path / "3" / "data")


def test_a_second_ingest_reads_only_new_runs_and_moves_nothing(ingest, counting, runs, out):
    settings = {"reader": counting()}
    write_runs(runs, [5, 6])
    ingest(**settings)
    (first,) = out.glob("data/train/*")
    untouched = first.stat()

    write_runs(runs, [1])
    (runs / "run_5.npz").unlink()
    report = ingest(**settings)
    assert (report.added, report.version) == (1, 2)
    assert stored(out) == ["run_5", "run_6", "run_1"]
    assert (first.stat().st_ino, first.stat().st_mtime_ns) == (
        untouched.st_ino,
        untouched.st_mtime_ns,
    )

    assert ingest(**settings).version == 2
    assert reads(runs) == ["run_1", "run_5", "run_6"]


def test_a_run_that_was_only_touched_is_read_once_and_makes_no_version(ingest, counting, runs):
    settings = {"reader": counting()}
    write_runs(runs, [0])
    ingest(**settings)
    os.utime(runs / "run_0.npz", (1, 1))
    report = ingest(**settings)
    assert (report.unchanged, report.version) == (1, 1)
    ingest(**settings)
    assert reads(runs) == ["run_0", "run_0"]


def test_a_changed_run_is_replaced_in_place_and_open_readers_keep_their_version(ingest, runs, out):
    write_runs(runs, range(4), side=40)
    ingest(shard_samples=3)
    opened = simshard.open_dataset(out)["train"]
    write_run(runs, "run_0", 99, side=5)  # the sample that held the shard's mesh
    assert ingest(shard_samples=3).replaced == 1

    now = simshard.open_dataset(out)["train"]
    assert_same(sample(99, side=5), now[0])
    assert_same(sample(2, side=40), now[2])
    assert len(list(out.glob("data/train/*"))) == 2
    assert audit_dataset(out).ok
    for old in (opened, simshard.open_dataset(out, version=1)["train"]):
        assert_same(sample(0, side=40), old[0])


def test_a_rerun_that_fails_leaves_the_earlier_result(ingest, runs, out):
    write_runs(runs, range(2))
    ingest()
    write_run(runs, "run_1", 1, pressure=NAN)
    write_runs(runs, [2])
    assert "earlier result stays" in reasons(ingest())["run_1"]
    assert_same(sample(1), simshard.open_dataset(out)["train"][1])


def test_damage_in_a_shard_is_not_copied_into_its_replacement(ingest, runs, out):
    write_runs(runs, range(2))
    ingest()
    (shard,) = out.glob("data/train/*")
    flip(shard, -1400)
    write_run(runs, "run_0", 99)
    with pytest.raises(simshard.DamageError, match=rf"{shard.name}: sample_000000001"):
        ingest()
    assert simshard.open_dataset(out).version == 1


def test_a_quarantined_run_is_tried_again_only_when_its_files_or_the_checks_change(
    ingest, counting, runs, out
):
    settings = {"reader": counting()}
    write_runs(runs, range(3))
    write_run(runs, "nan", 7, pressure=NAN)
    write_run(runs, "cut", 8).write_bytes(b"PK")
    write_run(runs, "lost", 9).write_bytes(b"PK")
    assert set(reasons(ingest(**settings))) == {"cut", "lost", "nan"}
    assert set(reasons(ingest(**settings))) == {"cut", "lost", "nan"}
    assert len(reads(runs)) == 6

    write_run(runs, "cut", 8)
    assert set(reasons(ingest(**settings))) == {"lost", "nan"}
    assert reads(runs).count("nan") == 1

    report = ingest(**settings, checks={"fields": {"pressure": {"allow_nan": True}}})
    assert (report.added, report.failed, set(reasons(report))) == (1, 0, {"lost"})
    assert stored(out)[3:] == ["cut", "nan"]

    (runs / "lost.npz").unlink()
    assert ingest(**settings).quarantined == describe_dataset(out).quarantined == []


def test_more_than_half_failing_commits_nothing_however_often_it_is_run(ingest, runs, out):
    write_runs(runs, [0])
    ingest()
    write_runs(runs, [1])
    write_run(runs, "bad_1", 2, pressure=NAN)
    write_run(runs, "bad_2", 3, pressure=-NAN)
    for _ in range(2):
        with pytest.raises(IngestRefusedError, match=r"2 of 3 runs failed.*Nothing was committed"):
            ingest()
        assert stored(out) == ["run_0"]
    assert len(describe_dataset(out).quarantined) == 2
    assert ingest(checks={"max_failed_share": 0.7}).added == 1


def test_a_lone_failure_does_not_hold_up_the_next_good_run(ingest, runs):
    write_runs(runs, [0])
    ingest()
    for number in (1, 2):
        write_run(runs, f"bad_{number}", number, pressure=NAN)
        with pytest.raises(IngestRefusedError, match="1 of 1 run failed"):
            ingest()
    write_runs(runs, [3])
    report = ingest()
    assert (report.added, len(report.quarantined)) == (1, 2)


@pytest.mark.parametrize("share", [0.5, 1])
def test_no_dataset_is_made_of_failures_alone(ingest, runs, out, share):
    write_run(runs, "bad", 0, pressure=NAN)
    for _ in range(2):
        with pytest.raises(IngestRefusedError) as caught:
            ingest(checks={"max_failed_share": share})
        assert "16 NaN values" in reasons(caught.value)["bad"]
    assert not (out / "manifest.json").exists()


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
    ingest, counting, runs
):
    write_runs(runs, range(2))
    settings = {"reader": counting("if path.stem == 'run_0' and tries < 5: raise TimeoutError")}
    assert list(reasons(ingest(**settings))) == ["run_0"]
    assert reads(runs).count("run_0") == 4
    assert ingest(**settings).added == 1


def test_a_run_that_crashes_its_reader_is_quarantined_alone(ingest_with_workers, counting, runs):
    write_runs(runs, range(8))
    fault = """import os, signal
    if path.stem == "run_3": os.kill(os.getpid(), signal.SIGSEGV)
    if path.stem == "run_4" and tries == 1: os.kill(os.getpid(), signal.SIGKILL)"""
    report = ingest_with_workers(reader=counting(fault), workers=1)
    assert (report.added, list(reasons(report))) == (7, ["run_3"])
    assert "Segmentation fault" in reasons(report)["run_3"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent_solver", "cannot import my_reader.*absent_solver"),
        ("def read(path):\n    import absent_solver", "package that is missing.*absent_solver"),
        ("def reads(path): ...", 'no function "read". Did you mean "reads"'),
    ],
)
def test_a_broken_set_up_stops_the_ingest_and_blames_no_run(
    ingest, reader, runs, out, source, message
):
    write_runs(runs, [0])
    with pytest.raises(ValueError, match=message):
        ingest(reader=reader(source))
    assert not (out / ".simshard" / "quarantine.json").exists()


def test_correcting_the_reader_gives_quarantined_runs_another_try(ingest, counting, runs):
    write_runs(runs, range(2))
    assert ingest(reader=counting("assert path.stem == 'run_0'")).added == 1
    assert ingest(reader=counting()).added == 1


def test_a_reader_may_return_a_sample_and_nothing_else_passes(ingest, reader, runs, out):
    write_runs(runs, range(2))
    source = (
        "import samples\ndef read(path): return samples.sample(4) if '0' in path.stem else None"
    )
    report = ingest(reader=reader(source))
    assert "expected a sample" in reasons(report)["run_1"]
    assert_same(sample(4), simshard.open_dataset(out)["train"][0])


def test_a_shard_that_fails_read_back_is_rewritten_by_the_retry(ingest, runs, out, monkeypatch):
    def write_badly(plan):
        written = pack.write_shard(plan)
        flip(out / ".simshard/staging/next" / written.shard.tar.path, -1400)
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

    def views_failing_once(manifest):
        if not failed:
            failed.append(manifest.version)
            raise TimeoutError
        return real(manifest)

    write_runs(runs, range(2))
    monkeypatch.setattr(commit, "derived_files", views_failing_once)
    assert (ingest().version, failed) == (1, [1])
    assert (stored(out), (out / "README.md").exists()) == (["run_0", "run_1"], True)


def test_a_large_campaign_is_committed_in_waves_that_see_each_other(ingest, runs, out):
    write_runs(runs, range(5))
    shutil.copy(runs / "run_0.npz", runs / "run_9.npz")
    report = ingest(wave_size=2 * (runs / "run_0.npz").stat().st_size)
    assert (report.version, report.added) == (3, 5)
    assert "duplicate of run_0" in reasons(report)["run_9"]
    assert stored(out) == [f"run_{n}" for n in range(5)]


def test_two_ingests_at_once_store_each_run_once(ingest, runs, out):
    write_runs(runs, range(3))
    reports = []
    threads = [threading.Thread(target=lambda: reports.append(ingest())) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(report.added for report in reports) == [0, 3]
    assert len(stored(out)) == 3


def test_our_own_files_among_the_runs_are_not_runs_and_others_are_accounted_for(ingest, runs):
    write_runs(runs, range(3))
    (runs / "table.csv").write_text(
        "run,k\n" + "".join(f"run_{n},{n}\n" for n in range(3)) + "notes,1"
    )
    for name in ("simshard.yaml", ".hidden", "notes.txt", "run_2.log"):
        (runs / name).write_text("-")
    settings = {"output": runs / "dataset", "parameters": runs / "table.csv"}
    found = reasons(ingest(**settings))
    assert list(found) == ["notes", "run_2"]
    assert "leave it out with pattern" in found["notes"]
    assert "run_2.log, run_2.npz all have this id" in found["run_2"]

    report = ingest(**settings, pattern="*.npz")
    assert (report.num_samples, report.quarantined) == ({"train": 3}, [])


def test_a_change_of_infos_alone_makes_a_version(ingest, runs, out):
    write_runs(runs, [0])
    ingest(infos={"owner": "lab"})
    assert ingest(infos={"license": "mit"}).version == 2
    assert simshard.open_dataset(out).infos == {"owner": "lab", "license": "mit"}


def test_an_ingest_adds_to_a_saved_dataset_but_never_replaces_its_samples(ingest, runs, out):
    simshard.save_to_disk(out, lambda _: sample(50), {"train": ["run_0"]})
    write_runs(runs, range(2))
    assert "save_to_disk" in reasons(ingest())["run_0"]
    assert np.array_equal(
        simshard.open_dataset(out)["train"][0]["pressure"], arrays(50)["pressure"]
    )
    assert stored(out) == ["run_0", "run_1"]


def test_another_campaign_with_the_same_ids_replaces_nothing(ingest, runs, out, tmp_path):
    write_runs(runs, range(2))
    ingest()
    write_run(tmp_path / "other", "run_0", 50)
    write_runs(tmp_path / "other", [7])
    (held,) = ingest(runs=tmp_path / "other").quarantined
    assert held.reason.startswith("a run from another folder has this id")
    assert ingest(runs=tmp_path / "other", checks={"allow_other_folder": True}).replaced == 1


def test_a_moved_campaign_is_known_again_by_its_unchanged_runs(ingest, runs, tmp_path):
    write_runs(runs, range(2))
    ingest()
    moved = runs.rename(tmp_path / "moved")
    write_run(moved, "run_0", 50)
    assert ingest(runs=moved).replaced == 1


def test_a_duplicate_gets_in_once_its_original_has_changed(ingest, runs):
    write_runs(runs, range(2))
    write_run(runs, "run_2", 0)
    assert len(ingest().quarantined) == 1
    write_run(runs, "run_0", 50)
    ingest()
    assert ingest().num_samples == {"train": 3}


def test_a_change_to_a_module_beside_the_reader_tries_the_quarantine_again(ingest, reader, runs):
    write_runs(runs, range(2))
    helper = runs.parent / "limits.py"
    helper.write_text("BAD = 'run_1'")
    own = reader(
        "import numpy, runpy\n"
        "def read(path):\n"
        f"    assert path.stem != runpy.run_path({str(helper)!r})['BAD']\n"
        "    return dict(numpy.load(path))\n"
    )
    assert len(ingest(reader=own).quarantined) == 1
    helper.write_text("BAD = None")
    assert ingest(reader=own).added == 1
