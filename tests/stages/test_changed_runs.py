"""What a later ingest does with runs that are new, changed or moved."""

import os

import numpy as np
import pytest
from ingests import NAN, reads, reasons, stored
from samples import arrays, assert_same, flip, sample, write_run, write_runs

import simshard
from simshard.cli.commands.inspection import audit_dataset


def test_a_second_ingest_reads_only_new_runs_and_moves_nothing(stages, counting, runs, out):
    settings = {"reader": counting()}
    write_runs(runs, [5, 6])
    stages.ingest(**settings)
    (first,) = out.glob("data/train/*")
    untouched = first.stat()

    write_runs(runs, [1])
    (runs / "run_5.npz").unlink()
    report = stages.ingest(**settings)
    assert (report.added, report.version) == (1, 2)
    assert stored(out) == ["run_5", "run_6", "run_1"]
    assert (first.stat().st_ino, first.stat().st_mtime_ns) == (
        untouched.st_ino,
        untouched.st_mtime_ns,
    )

    assert stages.ingest(**settings).version == 2
    assert reads(runs) == ["run_1", "run_5", "run_6"]


def test_a_run_that_was_only_touched_is_read_once_and_makes_no_version(stages, counting, runs):
    settings = {"reader": counting()}
    write_runs(runs, [0])
    stages.ingest(**settings)
    os.utime(runs / "run_0.npz", (1, 1))
    report = stages.ingest(**settings)
    assert (report.unchanged, report.version) == (1, 1)
    stages.ingest(**settings)
    assert reads(runs) == ["run_0", "run_0"]


def test_a_changed_run_is_replaced_in_place_and_open_readers_keep_their_version(stages, runs, out):
    write_runs(runs, range(4), side=40)
    stages.ingest(shard_samples=3)
    opened = simshard.open_dataset(out)["train"]
    write_run(runs, "run_0", 99, side=5)  # the sample that held the shard's mesh
    assert stages.ingest(shard_samples=3).replaced == 1

    now = simshard.open_dataset(out)["train"]
    assert_same(sample(99, side=5), now[0])
    assert_same(sample(2, side=40), now[2])
    assert len(list(out.glob("data/train/*"))) == 2
    assert audit_dataset(out).ok
    for old in (opened, simshard.open_dataset(out, version=1)["train"]):
        assert_same(sample(0, side=40), old[0])


def test_a_rerun_that_fails_leaves_the_earlier_result(stages, runs, out):
    write_runs(runs, range(2))
    stages.ingest()
    write_run(runs, "run_1", 1, pressure=NAN)
    write_runs(runs, [2])
    assert "earlier result stays" in reasons(stages.ingest())["run_1"]
    assert_same(sample(1), simshard.open_dataset(out)["train"][1])


def test_damage_in_a_shard_is_not_copied_into_its_replacement(stages, runs, out):
    write_runs(runs, range(2))
    stages.ingest()
    (shard,) = out.glob("data/train/*")
    flip(shard, -1400)
    write_run(runs, "run_0", 99)
    with pytest.raises(simshard.DamageError, match=rf"{shard.name}: sample_000000001"):
        stages.ingest()
    assert simshard.open_dataset(out).version == 1


def test_our_own_files_among_the_runs_are_not_runs_and_others_are_accounted_for(stages, runs):
    write_runs(runs, range(3))
    (runs / "table.csv").write_text(
        "run,k\n" + "".join(f"run_{n},{n}\n" for n in range(3)) + "notes,1"
    )
    for name in ("simshard.yaml", ".hidden", "notes.txt", "run_2.log"):
        (runs / name).write_text("-")
    settings = {"output": runs / "dataset", "parameters": runs / "table.csv"}
    found = reasons(stages.ingest(**settings))
    assert list(found) == ["notes", "run_2"]
    assert "leave it out with pattern" in found["notes"]
    assert "run_2.log, run_2.npz all have this id" in found["run_2"]

    report = stages.ingest(**settings, pattern="*.npz")
    assert (report.num_samples, report.quarantined) == ({"train": 3}, [])


def test_a_change_of_infos_alone_makes_a_version(stages, runs, out):
    write_runs(runs, [0])
    stages.ingest(infos={"owner": "lab"})
    assert stages.ingest(infos={"license": "mit"}).version == 2
    assert simshard.open_dataset(out).infos == {"owner": "lab", "license": "mit"}


def test_an_ingest_adds_to_a_saved_dataset_but_never_replaces_its_samples(stages, runs, out):
    simshard.save_to_disk(out, lambda _: sample(50), {"train": ["run_0"]})
    write_runs(runs, range(2))
    assert "save_to_disk" in reasons(stages.ingest())["run_0"]
    assert np.array_equal(
        simshard.open_dataset(out)["train"][0]["pressure"], arrays(50)["pressure"]
    )
    assert stored(out) == ["run_0", "run_1"]


def test_another_campaign_with_the_same_ids_replaces_nothing(stages, runs, out, tmp_path):
    write_runs(runs, range(2))
    stages.ingest()
    write_run(tmp_path / "other", "run_0", 50)
    write_runs(tmp_path / "other", [7])
    (held,) = stages.ingest(runs=tmp_path / "other").quarantined
    assert held.reason.startswith("a run from another folder has this id")
    assert stages.ingest(runs=tmp_path / "other", checks={"allow_other_folder": True}).replaced == 1


def test_a_moved_campaign_is_known_again_by_its_unchanged_runs(stages, runs, tmp_path):
    write_runs(runs, range(2))
    stages.ingest()
    moved = runs.rename(tmp_path / "moved")
    write_run(moved, "run_0", 50)
    assert stages.ingest(runs=moved).replaced == 1
