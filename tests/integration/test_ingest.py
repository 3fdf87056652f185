"""The ingest flow, on a real Prefect server."""

import shutil
import threading

import pytest
from history import last_flow_run
from ingests import reasons, stored
from samples import assert_same, contents, sample, write_runs
from shards import by_webdataset, keyed, write_shards

import simshard


def test_every_stage_is_a_named_task_that_completes(ingest_with_workers, runs, out):
    write_runs(runs, [1, 2, 10])
    before = contents(runs)
    report = ingest_with_workers(workers=2, shard_samples=2)

    assert (report.added, report.version, report.num_samples) == (3, 1, {"train": 3})
    assert stored(out) == ["run_1", "run_2", "run_10"]
    assert_same(sample(10), simshard.open_dataset(out)["train"][2])
    assert contents(runs) == before
    kept = {name.partition("/")[0] for name in contents(out / ".simshard")}
    assert kept == {"identities.json", "lock", "results", "settings.json"}
    flow_run, tasks = last_flow_run("commit")
    assert (flow_run.name, flow_run.state.is_completed()) == (
        "ingest out: 3 added, version 1",
        True,
    )
    assert set(tasks) == {
        *("discover", "validate", "screen", "commit"),
        *(f"generate run_{n}" for n in (1, 2, 10)),
        *(f"{stage} train-00000{n}" for stage in ("write", "verify") for n in (0, 1)),
    }
    assert all(task.state.is_completed() for task in tasks.values())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_ordinary_shards_go_through_the_same_flow(ingest_with_workers, runs, out):
    shards = write_shards(runs, map(keyed, range(10)), name="%03d.tar.gz")
    report = ingest_with_workers(runs=runs / "{000..002}.tar.gz", workers=2, shard_samples=6)

    assert (report.added, report.version, report.quarantined) == (10, 1, [])
    assert by_webdataset(sorted(out.glob("data/train/*.tar"))) == by_webdataset(shards)
    _, tasks = last_flow_run("commit")
    assert {"discover", "write train-000001", "verify train-000001"} <= set(tasks)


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
