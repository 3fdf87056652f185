"""A stored sample outlives what happens to scratch space: purges, links, moves and wrong clocks."""

import os
import shutil
import time

import numpy as np
import pytest
from samples import arrays, write_run, write_runs

import simshard
from simshard.cli.server.notify import mark


def train(out):
    return list(simshard.open_dataset(out)["train"])


def table(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    return {"parameters": tmp_path / "table.csv"}


@pytest.mark.parametrize("kind", ["", ".npz"])
def test_a_link_is_not_stored_in_place_of_its_run(stages, runs, kind):
    for number in (1, 2):
        write_run(runs if kind else runs / f"run_{number}", f"run_{number}", number)
    (runs / f"latest{kind}").symlink_to(f"run_2{kind}")
    mark(runs / f"latest{kind}")
    assert stages.ingest(finished="notify").quarantined == []
    assert stages.ids() == ["run_2"]


def test_runs_that_are_all_links_stay_runs(stages, runs, tmp_path):
    write_runs(tmp_path / "scratch", [1, 2])
    for number in (1, 2):
        (runs / f"run_{number}.npz").symlink_to(tmp_path / f"scratch/run_{number}.npz")
    (runs / "latest.npz").symlink_to("run_2.npz")
    assert (stages.ingest().quarantined, stages.ids()) == ([], ["run_1", "run_2"])


def test_a_stored_link_is_to_be_removed_and_not_its_run(stages, runs):
    write_runs(runs, [1])
    write_run(runs, "latest", 2)
    stages.ingest()
    (runs / "latest.npz").rename(runs / "run_2.npz")
    (runs / "latest.npz").symlink_to("run_2.npz")
    (failed,) = stages.ingest(checks={"max_failed_share": 1}).quarantined
    assert "the link latest. Keep its files" in failed.reason
    stages.remove("latest")
    assert (stages.ingest().added, stages.ids()) == (1, ["run_1", "run_2"])


@pytest.mark.parametrize("gone", [[1], [0, 1]])
def test_a_corrected_row_reaches_a_sample_whose_files_are_gone(stages, runs, out, tmp_path, gone):
    write_runs(runs, range(2), steps=2, own=3.5)
    stages.ingest(**table(tmp_path, "run,mach,wing\nrun_0,0.5,a\nrun_1,0.6,b\n"))
    for number in gone:
        (runs / f"run_{number}.npz").rename(tmp_path / f"run_{number}.npz")
    settings = table(tmp_path, "run,mach,wing\nrun_0,0.5,a\nrun_1,0.7,longer\n")
    assert stages.preview(**settings).replace == ["run_1"]
    assert stages.ingest(**settings).replaced == 1
    sample = train(out)[1]
    assert (sample["mach"], sample["wing"].tobytes(), sample["own"]) == (0.7, b"longer", 3.5)
    assert np.array_equal(sample["pressure", 0.25], arrays(1, steps=2)["pressure"][1])

    # It is the sample that its files would give.
    for number in gone:
        shutil.copy(tmp_path / f"run_{number}.npz", runs)
    report = stages.ingest(**settings)
    assert (report.version, report.unchanged) == (2, len(gone))


def test_a_correction_that_fails_leaves_the_sample(stages, runs, out, tmp_path):
    write_runs(runs, range(2), own=3.5)
    stages.ingest(**table(tmp_path, "run,own\nrun_0,3.5\nrun_1,3.5\n"))
    (runs / "run_1.npz").unlink()
    settings = table(tmp_path, "run,own\nrun_0,3.5\nrun_1,4.5\n")
    for _ in range(2):
        (failed,) = stages.ingest(checks={"max_failed_share": 1}, **settings).quarantined
        assert ('its own "own" is [3.5]' in failed.reason, train(out)[1]["own"]) == (True, 3.5)
    assert stages.ingest(**table(tmp_path, "run,own\nrun_0,3.5\nrun_1,3.5\n")).quarantined == []


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
@pytest.mark.parametrize("ingested", [False, True])
def test_moved_runs_take_a_new_column(stages, runs, tmp_path, copy, ingested):
    write_runs(runs, range(2))
    settings = table(tmp_path, "run,mach\nrun_0,0.5\nrun_1,0.6\n")
    stages.ingest(**settings)
    moved = shutil.copytree(runs, tmp_path / "moved", copy_function=copy)
    if ingested:
        stages.ingest(runs=moved, **settings)
    report = stages.ingest(
        runs=moved, **table(tmp_path, "run,mach,aoa\nrun_0,0.5,1\nrun_1,0.6,2\n")
    )
    assert (report.replaced, report.quarantined) == (2, [])


def test_files_dated_in_the_future_are_taken_when_marked(stages, runs):
    for seed in (1, 2):
        os.utime(write_run(runs, "run_1", seed), (time.time() + 86_400 + seed,) * 2)
        assert stages.ingest(finished="notify").waiting == 1
        mark(runs / "run_1.npz")
        assert stages.ingest(finished="notify").version == seed
