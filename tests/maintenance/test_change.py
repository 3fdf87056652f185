"""A dataset that changes: removal, compaction, history and drift."""

import json
import pickle

import numpy as np
import pytest
from in_process import invoke
from samples import assert_same, contents, sample, write_run, write_runs

import simshard

NOW = {"retention": {"versions": 1}}


def identities(out):
    return {path.name: path.stat().st_ino for path in out.glob("data/*/*")}


def trickle(stages, numbers, **settings):
    for number in numbers:
        write_runs(stages.runs, [number])
        stages.ingest(**settings)


def test_a_removed_run_stays_out_and_only_its_shard_is_written_again(stages, runs, out):
    write_runs(runs, range(6))
    stages.ingest(shard_samples=2)
    before = identities(out)
    assert stages.remove("run_2").num_samples == {"train": 5}
    assert len(before.items() & identities(out).items()) == 2

    write_run(runs, "run_2", 50)
    write_runs(runs, [6])
    assert stages.preview().removed == ["run_2"]
    assert stages.ingest().added == 1
    train = simshard.open_dataset(out)["train"]
    assert train.catalog["position"].tolist() == list(range(6))
    for seed, read in zip([0, 1, 3, 4, 5, 6], train, strict=True):
        assert_same(sample(seed), read)
    assert train.stats["Base_2_2/Zone/VertexFields/pressure"]["num_samples"] == 6


def test_removal_renumbers_the_problem_definitions_and_can_empty_a_split(stages, out):
    fit = {"train_split": {"train": [0, 1, 3]}, "test_split": {"test": "all"}}
    simshard.save_to_disk(out, sample, {"train": range(4), "test": [9]}, pb_defs={"fit": fit})
    stages.remove("1", "9")
    dataset = simshard.open_dataset(out)
    assert dataset.problem_definitions["fit"]["train_split"] == {"train": [0, 2]}
    assert (len(dataset["test"]), list(out.glob("data/test/*"))) == (0, [])


def test_one_unknown_id_removes_nothing_and_a_quarantined_run_can_be_removed(stages, runs, out):
    write_runs(runs, range(2))
    (runs / "bad.npz").write_text("x")
    stages.ingest()
    with pytest.raises(ValueError, match=r'no run "run_l". Did you mean "run_1"'):
        stages.remove("run_0", "run_l")
    stages.remove("bad")
    assert (stages.ids(), stages.ingest().quarantined) == (["run_0", "run_1"], [])
    assert stages.remove("bad").version == 2


def test_compact_merges_small_neighbours_and_leaves_the_others(stages, runs, out):
    trickle(stages, range(3), shard_samples=4)
    write_runs(runs, range(3, 6))
    stages.ingest(shard_samples=4)
    trickle(stages, range(6, 11), shard_samples=4)
    order, before = stages.ids(), identities(out)
    done = stages.compact()
    assert (done.merged_shards, done.new_shards, done.pruned_versions) == (7, 2, [])
    assert (stages.ids(), len(before.items() & identities(out).items())) == (order, 2)
    shards = json.loads((out / "manifest.json").read_text())["splits"]["train"]["shards"]
    assert [each["num_samples"] for each in shards] == [3, 3, 4, 1]
    assert [out / each["tar"]["path"] for each in shards] == sorted(out.glob("data/*/*"))
    assert stages.compact().version == done.version


def test_retention_keeps_by_number_or_by_age_and_frees_the_rest(stages, out):
    trickle(stages, range(4))
    assert stages.compact(retention={"versions": 1, "days": 1}).pruned_versions == []
    assert stages.compact(retention={"versions": 2}).pruned_versions == [1, 2, 3]
    assert len(stages.ids(version=4)) == 4
    with pytest.raises(ValueError, match="has no version 3; it has 4, 5"):
        stages.ids(version=3)
    assert stages.compact(**NOW).freed_bytes > 40_000
    assert contents(out / ".simshard" / "retired") == {}


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_an_open_reader_keeps_its_version_through_every_change(stages, runs, out, layout):
    trickle(stages, range(3), layout=layout)
    opened = pickle.loads(pickle.dumps(simshard.open_dataset(out)["train"]))
    write_run(runs, "run_0", 50)
    stages.ingest(layout=layout)
    stages.remove("run_1")
    done = stages.compact(**NOW)
    assert (done.pruned_versions, done.version_in_use) == ([1, 2], 3)
    for seed in range(3):
        assert_same(sample(seed), opened[seed])
    del opened
    assert 3 in stages.compact(**NOW).pruned_versions


def test_new_changed_and_vanished_fields_are_drift(stages, runs):
    write_runs(runs, range(2), heat=np.ones(16))
    assert stages.ingest().drift == []
    write_run(runs, "run_2", 2, pressure=np.ones(16, "f4"), swirl=np.ones(16))
    assert [line.replace("Base_2_2/Zone/VertexFields/", "") for line in stages.ingest().drift] == [
        '"pressure" is float32, and was float64 in train (run_2).',
        '"swirl" is new in train (run_2).',
        '"heat" has vanished from train (run_2).',
    ]


def test_in_a_first_ingest_other_kinds_of_cells_are_no_drift(stages, runs):
    write_runs(runs, [0])
    write_run(runs, "run_1", 1, triangles=None, quads=np.array([[0, 1, 5, 4]]), swirl=np.ones(16))
    assert stages.ingest().drift == ['"Base_2_2/Zone/VertexFields/swirl" is new in train (run_1).']


def test_the_commands_remove_undo_compact_and_log(stages, out, tmp_path):
    trickle(stages, range(3))
    assert "Removed 1 run (run_1)" in invoke("remove", "out", "run_1", cwd=tmp_path).stdout
    invoke("remove", "out", "run_1", "--undo", cwd=tmp_path)
    stages.ingest()
    assert stages.ids() == ["run_0", "run_2", "run_1"]
    compacted = invoke("compact", "out", "--keep-versions", 4, cwd=tmp_path).stdout
    assert "Merged 3 shards into 1.\nPruned 3 old versions" in compacted
    changes = [
        line.split("samples  ")[1] for line in invoke("log", out, cwd=out).stdout.splitlines()
    ]
    assert changes == ["compact", "ingest: 1 added", "undo remove", "remove: 1 removed"]
