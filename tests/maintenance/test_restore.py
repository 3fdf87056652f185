"""A restore gives runs their old samples in a new version, or changes nothing."""

import shutil

import pytest
from samples import assert_same, contents, flip, sample, write_run, write_runs

import simshard
from simshard.maintenance.remove import allow_again
from simshard.maintenance.restore import restore
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER

LAYOUTS = pytest.mark.parametrize("layout", ["sharded", "single"])


@pytest.fixture
def back(stages):
    return lambda version, *runs: restore(stages.saved_config(), version, runs)


def manifest(out, version=None):
    folder = LocalStore(out)
    return folder.read_version(version) if version else folder.committed()


def rows(out, version=None):
    table = read_catalog(LocalStore(out), manifest(out, version).shards)
    return {row["run"]: row for row in table.to_pylist()}


def dataset_files(out):
    return {name: data for name, data in contents(out).items() if "damage.json" not in name}


def damage(out, run, version=None):
    """Flip a bit in the last array of a run's sample."""
    folder = LocalStore(out)
    for shard in manifest(out, version).shards:
        for entry in folder.index(shard):
            if entry["run"] == run:
                flip(folder.locate(shard.tar), entry["members"][-1] + 130)


@LAYOUTS
def test_only_the_named_run_goes_back(stages, runs, out, back, layout):
    write_runs(runs, range(3))
    stages.ingest(layout=layout)
    write_run(runs, "run_0", 50)
    write_run(runs, "run_1", 51)
    write_runs(runs, [3])
    stages.ingest(layout=layout)
    shutil.rmtree(runs)
    report = back(1, "run_1")
    assert (report.version, report.runs, report.later) == (3, ["run_1"], [])
    for seed, stored in zip([50, 1, 2, 3], simshard.open_dataset(out)["train"], strict=True):
        assert_same(sample(seed), stored)
    assert rows(out) == rows(out, 2) | {"run_1": rows(out, 1)["run_1"]}
    assert manifest(out).restored == {"run_1": 1}
    assert manifest(out).change.summary == "restore: 1 replaced"
    assert stages.audit().ok


@LAYOUTS
def test_all_runs_go_back_to_the_very_files_and_forward_again(stages, runs, out, back, layout):
    write_runs(runs, range(6))
    stages.ingest(layout=layout, shard_samples=2)
    first = contents(out, "[di]*/**/*")
    write_run(runs, "run_0", 50)
    stages.ingest(layout=layout, shard_samples=2)
    second = contents(out, "[di]*/**/*")
    stages.remove("run_1", "run_2", "run_3", "run_5")
    assert back(1).runs == ["run_0", "run_1", "run_2", "run_3", "run_5"]
    assert contents(out, "[di]*/**/*") == first
    assert (manifest(out).removed, manifest(out).change.summary) == (
        [],
        "restore: 4 added, 1 replaced",
    )
    assert back(2).runs == ["run_0"]
    assert contents(out, "[di]*/**/*") == second
    assert back(4).runs == ["run_0"]
    assert contents(out, "[di]*/**/*") == first
    assert manifest(out).restored == {"run_0": 4, "run_1": 1, "run_2": 1, "run_3": 1, "run_5": 1}
    assert stages.audit().ok
    stages.compact(retention={"versions": 1}, layout=layout, shard_samples=2)
    assert stages.audit().ok
    stages.remove("run_0", "run_1", "run_2")
    assert manifest(out).restored == {"run_3": 1, "run_5": 1}


def test_later_runs_stay_and_the_report_says_how_to_remove_them(stages, runs, out, back):
    write_runs(runs, range(2))
    stages.ingest()
    write_run(runs, "run_0", 50)
    write_run(runs, "-new one", 7)
    stages.ingest()
    report = back(1)
    assert stages.ids() == ["run_0", "run_1", "-new one"]
    assert report.later == ["-new one"]
    assert f"  simshard remove {out} -- '-new one'" in report.lines()


@pytest.mark.parametrize("gone", [range(1, 7), range(8), range(4, 8), [0, 3, 4, 7]], ids=str)
def test_runs_come_back_in_order_and_in_shards_within_the_limit(stages, runs, out, back, gone):
    """A compaction and a later ingest have given the old shards' numbers to others."""
    write_runs(runs, range(8))
    stages.ingest(shard_samples=2)
    stages.remove(*(f"run_{number}" for number in gone))
    stages.compact()
    for number in (8, 9):
        write_runs(runs, [number])
        stages.ingest(shard_samples=2)
    back(1)
    assert stages.ids() == [f"run_{number}" for number in range(10)]
    assert max(shard.num_samples for shard in manifest(out).shards) == 2
    assert stages.audit().ok
    write_run(runs, "run_a", 10)
    stages.ingest(shard_samples=2)
    assert rows(out)["run_a"]["key"] == "sample_000000010"


def test_a_run_that_was_ingested_anew_goes_back_to_its_old_split(stages, runs, out, back):
    write_runs(runs, range(2))
    stages.ingest(splits={"fractions": {"test": 1}})
    stages.remove("run_0")
    allow_again(stages.saved_config(), ["run_0"])
    stages.ingest(splits={"fractions": {"train": 1}})
    assert manifest(out).num_samples == {"test": 1, "train": 1}
    back(1, "run_0")
    assert rows(out) == rows(out, 1)
    assert manifest(out).num_samples == {"test": 2, "train": 0}


def test_the_old_recipe_comes_back_with_its_sample(stages, runs, out, back):
    write_runs(runs, range(2), steps=4)
    stages.ingest()
    stages.ingest(times={"stride": 2}, reread=True)
    back(1, "run_0")
    assert manifest(out).recipes == manifest(out, 1).recipes | manifest(out, 2).recipes
    assert len(manifest(out).recipes) == 2


def test_the_ledger_stops_vouching_for_a_restored_run(stages, runs, out, back):
    write_runs(runs, range(2))
    stages.ingest()
    for _ in range(2):
        write_run(runs, "run_0", 50)
        write_runs(runs, [1])
        stages.ingest()
    assert set(LEDGER.require(LocalStore(out)).confirmed) == {"run_0", "run_1"}
    back(1)
    assert set(LEDGER.require(LocalStore(out)).confirmed) == {"run_1"}
