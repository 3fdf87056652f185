"""Many small ingests leave a small history, in which every version still opens as it was."""

import itertools
import json
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from crashes import Death, failing_from
from in_process import invoke
from samples import assert_same, contents, flip, sample, write_run, write_runs

import simshard
from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.config.operation import Retention
from simshard.maintenance.diff import diff
from simshard.maintenance.log import read_run_log
from simshard.maintenance.restore import restore
from simshard.model.errors import DamageError
from simshard.stages.publish import publish, publish_to_bucket
from simshard.store.base import manifest_bytes
from simshard.store.catalog.table import read_catalog
from simshard.store.commit import commit, writing
from simshard.store.local import LocalStore
from simshard.writing.derived_files import derived_files

FIRST = 20  # runs in version 1, each in a shard of its own
LAST = 14  # version


def trickle(stages, numbers):
    """Ingest each run alone, and return the bytes of each version's manifest."""
    committed = {}
    for number in numbers:
        write_runs(stages.runs, [number])
        version = stages.ingest().version
        committed[version] = (stages.out / "manifest.json").read_bytes()
    return committed


@pytest.fixture
def committed(stages, runs, out):
    write_runs(runs, range(FIRST))
    stages.ingest(shard_samples=1)
    first = {1: (out / "manifest.json").read_bytes()}
    return first | trickle(stages, range(FIRST, FIRST + LAST - 1))


def copy_of(out, version):
    return out / f"versions/{version:06d}.json"


def short_versions(out):
    files = sorted(out.glob("versions/*"))
    return [int(file.stem) for file in files if "short_copy" in json.loads(file.read_bytes())]


def history(out):
    folder = LocalStore(out)
    kept = folder.history(folder.committed())
    return {version: manifest_bytes(folder.manifest(version)) for version in kept}


def test_old_versions_take_little_room_and_read_back_byte_for_byte(stages, committed, out):
    assert short_versions(out) == list(range(2, LAST - 1))
    assert all(copy_of(out, v).stat().st_size < len(committed[v]) / 4 for v in range(2, LAST - 1))
    assert history(out) == committed
    assert stages.ids(5) == [f"run_{number}" for number in range(FIRST + 4)]
    assert stages.audit().ok


def test_versions_survive_removals_compactions_and_pruning(stages, committed, out):
    for change in (lambda: stages.remove("run_3"), stages.compact):
        version = change().version
        committed[version] = (out / "manifest.json").read_bytes()
        committed |= trickle(stages, [100 + version, 200 + version, 300 + version])
    assert history(out) == committed
    stages.compact(retention={"versions": 17})
    kept = history(out)
    assert (len(kept), min(kept)) == (17, 7)
    assert all(kept[version] == committed[version] for version in range(7, max(committed)))
    assert "run_3" in stages.ids(7)
    assert stages.audit().ok


def test_a_version_that_is_open_keeps_its_lock_and_is_shortened_later(stages, committed, out):
    opened = simshard.open_dataset(out)
    trickle(stages, [100, 101, 102])
    assert stages.compact(retention={"versions": 30}).pruned_versions == []
    assert LAST not in short_versions(out)
    shutil.copytree(out, closed := out.with_name("closed"))
    assert stages.compact(retention={"versions": 1}).version_in_use == opened.version
    stages.compact(output=closed)
    assert LAST in short_versions(closed)


@pytest.mark.parametrize("how", ["flipped", "deleted"])
def test_the_loss_of_a_base_costs_no_other_version(stages, committed, out, how):
    flip(copy_of(out, 8), 150) if how == "flipped" else copy_of(out, 8).unlink()
    found = [damage.file for damage in stages.audit().damage]
    assert found == (["versions/000008.json"] if how == "flipped" else [])
    assert stages.repair().ok
    del committed[8]
    assert history(out) == committed


def test_a_repair_frees_versions_from_a_base_that_was_deleted(stages, committed, out):
    """Until then they open only because the current version happens to have their shards."""
    for version in (8, 9):
        copy_of(out, version).unlink()
        del committed[version]
    assert stages.repair().lost_versions == []
    stages.compact()
    assert history(out).items() >= committed.items()


def test_one_lost_file_takes_no_version_before_the_last_whole_one(stages, committed, out):
    folder = LocalStore(out)
    # A download may begin at any version.
    with writing(folder, derived_files):
        for version in (255, 256, 257, 258, 259):
            late = folder.committed().model_copy(update={"version": version})
            commit(folder, late, derived_files)
    stages.compact(retention={"versions": 100})
    assert [version for version in short_versions(out) if version > 250] == [255, 257, 258]


def test_a_short_version_is_restored_compared_and_published(
    stages, committed, runs, out, hub, s3, no_card_picture, tmp_path
):
    write_run(runs, "run_0", 500)
    stages.ingest()
    stages.remove("run_21")
    stages.compact(shard_samples=2)
    trickle(stages, [100, 101])
    assert 5 in short_versions(out)
    assert restore(stages.saved_config(), 5).runs == ["run_0", "run_21"]
    trickle(stages, [102, 103, 104])
    events = read_run_log(LocalStore(out), "run_0").versions
    assert [(own.version, own.restored_from) for own in events] == [(20, 5), (15, None), (1, None)]
    assert 20 in short_versions(out)
    differences = diff(LocalStore(out), 5, 20).runs
    assert (differences.changed, differences.removed) == ([], [])
    publish(out, Hub(repo="team/data"))
    publish_to_bucket(out, Bucket(url="s3://team/data"), Retention(versions=1))
    for number, url in enumerate(["hf://datasets/team/data", "s3://team/data"]):
        invoke("download", url, copy := tmp_path / f"copy_{number}", cwd=tmp_path)
        assert contents(copy / "data") == contents(out / "data")
        assert_same(sample(0), simshard.open_dataset(copy)["train"][0])


def test_a_version_that_cannot_be_rebuilt_is_damage_and_never_another_one(stages, committed, out):
    stages.remove("run_0")
    trickle(stages, [100, 101])
    copy_of(out, LAST).unlink()
    with pytest.raises(DamageError, match=r"000013.json needs versions/000014.json"):
        simshard.open_dataset(out, version=13)
    assert "versions/000013.json" in [damage.file for damage in stages.audit().damage]
    assert 13 in stages.repair().lost_versions
    assert stages.audit().ok


def test_a_repair_that_gives_up_a_base_keeps_the_versions_before_it(stages, committed, runs, out):
    stages.remove(f"run_{FIRST + 6}", "run_0")  # the first came with version 8
    trickle(stages, [100, 101])
    (runs / f"run_{FIRST + 6}.npz").unlink()
    next(out.glob(f".simshard/retired/data/train/train-{FIRST + 6:06d}-*")).write_bytes(b"")
    assert stages.repair().lost_versions == list(range(8, LAST + 1))
    assert {v: data for v, data in history(out).items() if v < 8} == {
        v: committed[v] for v in range(1, 8)
    }


def test_a_death_while_copies_are_shortened_loses_no_version(stages, committed, out, tmp_path):
    committed |= trickle(stages, [100, 101])
    start, seen = out.rename(tmp_path / "start"), set()
    for step in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(start, out)
        # Version 17 gives four versions a new base.
        with suppress(Death), failing_from(step, Death()):
            stages.remove("run_0")
            break
        assert history(out).items() >= committed.items(), step
        seen.add(b"".join(copy_of(out, version).read_bytes() for version in range(1, 17)))
    assert len(seen) == 5


def test_a_short_copy_is_never_taken_for_the_manifest(stages, committed, out):
    shutil.copy(copy_of(out, 5), out / "manifest.json")
    with pytest.raises(DamageError, match="short copy"):
        stages.ingest()
    assert stages.repair(workers=0).ok
    assert history(out) == committed


def test_a_web_server_gives_a_short_version(committed, out, hub):
    dataset = simshard.open_dataset(hub.serve(out), version=5)
    assert (dataset.version, dataset["train"][-1].run) == (5, f"run_{FIRST + 3}")


def test_the_stored_short_copies_open(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "data/short-copies.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert short_versions(tmp_path / "dataset") == [2, 3, 4]
    for version, first in [(1, 0), (2, 0), (3, 0), (4, 1), (5, 1), (6, 1)]:
        split = simshard.open_dataset(tmp_path / "dataset", version=version)["train"]
        expected = range(first, 9 + version - first)
        assert [own["u"].tolist() for own in split] == [[n, n + 0.5] for n in expected]


def test_the_stored_dataset_of_format_3_opens_and_keeps_its_restored_run(stages, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "data/format-3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    stages.out = tmp_path / "dataset"
    for version, first in [(1, 0), (2, 50), (3, 0)]:
        split = simshard.open_dataset(stages.out, version=version)["train"]
        assert [own["u"].tolist() for own in split] == [[first, first + 0.5], [1, 1.5]]
    np.savez(stages.runs / "run_0.npz", u=[50, 50.5])
    report = stages.ingest(checks={"allow_other_folder": True})
    assert (report.version, [entry.run for entry in report.held]) == (3, ["run_0"])


def test_the_merged_catalog_gives_what_the_catalogs_do(stages, committed, out):
    stages.remove("run_7")
    folder, merged = LocalStore(out), out / ".simshard/merged-catalog"
    shards = folder.committed().shards
    alone = [row for shard in shards for row in read_catalog(folder, [shard]).to_pylist()]
    assert read_catalog(folder, shards).to_pylist() == alone
    assert read_catalog(folder, shards[::-1]).to_pylist() == alone[::-1]

    whole = merged.read_bytes()
    flip(merged, len(whole) // 2)
    assert read_catalog(folder, shards).to_pylist() == alone
    shutil.copytree(out, other := out.with_name("other"))
    merged.write_bytes(whole)
    write_runs(stages.runs, [100])
    stages.ingest()
    stages.ingest(output=other)
    assert LocalStore(other).committed().splits == folder.committed().splits
    stages.compact()
    assert not merged.exists()


@pytest.mark.parametrize("size", [1, 20])
def test_an_ingest_does_not_decode_the_catalog_of_every_shard(stages, committed, monkeypatch, size):
    opened, original = [], pyarrow.parquet.ParquetFile

    def counting(source):
        opened.append(source)
        return original(source)

    write_runs(stages.runs, range(100, 100 + 20 * size))
    stages.ingest(shard_samples=size)
    monkeypatch.setattr(pyarrow.parquet, "ParquetFile", counting)
    trickle(stages, [900])
    assert 0 < len(opened) < 50


def test_the_merged_catalog_hides_no_damage(stages, committed, out):
    flip(min(out.glob("index/train/*.parquet")), 100)
    with pytest.raises(DamageError, match="does not match its checksum"):
        trickle(stages, [100])


def test_daily_compactions_retire_a_sample_only_once(stages, runs, out):
    for day in range(3):
        write_runs(runs, range(32 * day, 32 * day + 32))
        stages.ingest(shard_samples=16)
        assert stages.compact(shard_samples=1000).merged_shards == 2
    assert len(contents(out, ".simshard/retired/data/*/*")) == 6
    # Once the history lets go of the small shards, the merged ones are merged too.
    assert stages.compact(retention={"versions": 1}).merged_shards == 3


def test_a_readers_change_to_the_infos_stays_its_own(stages, runs, out):
    write_runs(runs, [0])
    stages.ingest(infos={"owner": "lab"})
    simshard.open_dataset(out).infos["owner"] = "other"
    assert simshard.open_dataset(out).infos["owner"] == "lab"
