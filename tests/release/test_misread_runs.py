"""A repair of samples that release a4c73ae read otherwise than today's code does.

`data/make_release_misread.py` describes the archive.
"""

import shutil
import tarfile

import pyarrow.parquet
import pytest
from data.make_release_misread import ARCHIVE, BUILD_FOLDER, pressure_of
from in_process import invoke
from release.a4c73ae import result_of
from samples import contents, flip

import simshard

REPAIR = "verify simshard.yaml --repair"


@pytest.fixture
def released(tmp_path):
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(tmp_path, filter="data")
    for file in tmp_path.glob("*/dataset/.simshard/*.json"):
        file.write_bytes(file.read_bytes().replace(bytes(BUILD_FOLDER), bytes(tmp_path)))
    return tmp_path


def spoil(folder, number):
    """Damage one sample, and return its shard."""
    (shard,) = folder.glob("dataset/data/train/*.tar")
    flip(shard, shard.read_bytes().index(pressure_of(number)[1].tobytes()))
    return shard


def checksums(folder):
    (catalog,) = folder.glob("dataset/index/train/*.parquet")
    return pyarrow.parquet.read_table(catalog)["checksum"].to_pylist()


def test_a_run_that_reads_as_before_is_restored_beside_one_that_does_not(released):
    jobs = released / "jobs"
    whole = contents(jobs, "dataset/[di]*/train/*")
    spoil(jobs, 0)
    repair = result_of(REPAIR, jobs)
    assert (repair["ok"], repair["version"], repair["replaced"]) == (True, 1, [])
    assert contents(jobs, "dataset/[di]*/train/*") == whole


def test_a_run_that_reads_differently_gives_a_new_version_and_says_so(released):
    jobs = released / "jobs"
    before, shard = checksums(jobs), spoil(jobs, 1)
    damaged = shard.read_bytes()
    assert "Replaced in version 2: run_1." in invoke(*REPAIR.split(), cwd=jobs).stdout

    train = simshard.open_dataset(jobs / "dataset")["train"]
    assert [sample.run for sample in train] == ["run_0", "run_1", "run_2"]
    assert [train[1]["p", time].tolist() for time in (0, 1, 2)] == pressure_of(1).tolist()
    assert b"starts with '<path>" in train[1]["ReaderNotes"].tobytes()
    assert [old == new for old, new in zip(before, checksums(jobs), strict=True)] == [
        True,
        False,
        True,
    ]
    assert "repair: 1 replaced" in invoke("log", "dataset", cwd=jobs).stdout
    assert damaged in contents(jobs, "dataset/.simshard/set-aside/**/*").values()
    assert result_of("verify dataset", jobs)["ok"]
    preview = result_of("ingest --dry-run", jobs)
    assert (preview["add"], preview["replace"], preview["unchanged"]) == ([], [], 3)


def test_a_lost_catalog_replaces_no_intact_sample(released):
    jobs = released / "jobs"
    shards = contents(jobs, "dataset/data/train/*")
    next(jobs.glob("dataset/index/train/*.parquet")).unlink()
    repair = result_of(REPAIR, jobs)
    assert (repair["ok"], repair["replaced"]) == (True, [])
    assert contents(jobs, "dataset/data/train/*") == shards


DOUBTS = {
    "touched": lambda jobs: (jobs / "runs/run_1/flow.npz").touch(),
    "partly purged": lambda jobs: (jobs / "runs/run_1/job.e").unlink(),
    "purged": lambda jobs: shutil.rmtree(jobs / "runs/run_1"),
    "no record of its files": lambda jobs: next(jobs.glob("dataset/index/*/*.parquet")).unlink(),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_nothing_is_replaced_unless_the_files_are_known_to_be_unchanged(released, doubt):
    jobs = released / "jobs"
    spoil(jobs, 1)
    DOUBTS[doubt](jobs)
    damaged = contents(jobs, "dataset/data/train/*")
    repair = result_of(REPAIR, jobs, status=1)
    assert ([entry["run"] for entry in repair["lost"]], repair["version"]) == (["run_1"], 1)
    assert contents(jobs, "dataset/data/train/*") == damaged


def test_a_removal_replaces_no_other_sample(released):
    jobs = released / "jobs"
    spoil(jobs, 1)
    refused = invoke("remove", "simshard.yaml", "run_0", cwd=jobs, status=1)
    assert "run_1 cannot be rebuilt" in " ".join(refused.stderr.split())


def test_a_sample_with_other_axes_is_not_put_among_the_released_ones(released):
    grids = released / "grids"
    spoil(grids, 1)
    (lost,) = result_of(REPAIR, grids, status=1)["lost"]
    assert (lost["run"], "formats: [netcdf]" in lost["reason"]) == ("run_1", True)
