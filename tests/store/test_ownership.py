"""A writer deletes or retires a file only by a manifest that is shown to be the folder's own."""

import os
import re
import shutil

import pytest
from in_process import invoke
from plain import Stages
from samples import contents, flip, sample, write_runs

import simshard
from simshard.model.errors import DamageError

WRITERS = {
    "ingest": lambda stages: stages.ingest(),
    "remove": lambda stages: stages.remove("run_0"),
    "compact": lambda stages: stages.compact(retention={"versions": 1}),
    "repair": lambda stages: stages.repair(),
    "save": lambda stages: simshard.save_to_disk(
        stages.out, sample, {"train": [9]}, overwrite=True
    ),
}


@pytest.fixture(params=["sharded", "single"])
def layout(request):
    return request.param


@pytest.fixture
def dataset(stages, runs, out, layout):
    """Version 2, with a run from each ingest."""
    for number in range(2):
        write_runs(runs, [number])
        stages.ingest(layout=layout)
    return out


def other_dataset(folder, version, layout="sharded", ids=(7,)):
    for _ in range(version):
        simshard.save_to_disk(folder, sample, {"train": ids}, overwrite=True, layout=layout)
    return folder


def files_of(out):
    ours = (".simshard/lock", ".simshard/damage.json")
    return {path: data for path, data in contents(out).items() if path not in ours}


def assert_every_writer_stops(stages, advice):
    before = files_of(stages.out)
    for write in WRITERS.values():
        with pytest.raises(DamageError, match=f"(?s){advice}"):
            write(stages)
        assert files_of(stages.out) == before


def assert_verify_says(stages, advice):
    printed = invoke("verify", stages.out, cwd=stages.runs, status=1).stdout
    assert re.search(advice, printed), printed
    assert "--repair" not in printed


@pytest.mark.parametrize(("version", "ids"), [(1, [7]), (2, [7]), (3, [7]), (9, [7]), (3, [])])
def test_another_datasets_manifest_stops_every_writer(
    stages, dataset, tmp_path, layout, version, ids
):
    shutil.copy(other_dataset(tmp_path / "other", version, layout, ids) / "manifest.json", dataset)
    advice = r"by copying \S*versions/000002.json over manifest.json"
    assert_every_writer_stops(stages, f"Nothing was changed.*{advice}")
    assert_verify_says(stages, advice)
    shutil.copy(dataset / "versions/000002.json", dataset / "manifest.json")
    assert (stages.audit().ok, stages.ids(), stages.ids(1)) == (True, ["run_0", "run_1"], ["run_0"])


@pytest.mark.parametrize("extra", ["versions", "index"])
def test_it_does_so_with_more_of_the_other_dataset_copied_in(
    stages, dataset, tmp_path, layout, extra
):
    other = other_dataset(tmp_path / "other", 3, layout)
    shutil.copy(other / "manifest.json", dataset)
    shutil.copytree(other / extra, dataset / extra, dirs_exist_ok=True)
    assert_every_writer_stops(stages, "does not fit the folder")


@pytest.mark.parametrize("without", [["versions"], ["versions", ".simshard"]])
def test_an_older_manifest_in_a_copy_without_history_stops_every_writer(stages, dataset, without):
    right = (dataset / "manifest.json").read_bytes()
    shutil.copy(dataset / "versions/000001.json", dataset / "manifest.json")
    for name in without:
        shutil.rmtree(dataset / name)
    assert_every_writer_stops(stages, "does not fit the folder.*from a backup")
    assert_verify_says(stages, "from a backup")
    (dataset / "manifest.json").write_bytes(right)
    assert stages.remove("run_0").num_samples == {"train": 1}


def test_shards_without_any_manifest_are_not_taken_for_a_first_commit_that_failed(stages, dataset):
    (dataset / "manifest.json").unlink()
    for path in [*dataset.glob("*.*[ld]"), *dataset.glob("[cv]*/")]:
        if path.name != ".simshard":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = files_of(dataset)
    for name in ("ingest", "save"):
        with pytest.raises(DamageError, match=r"but no manifest\.json\. Nothing was changed"):
            WRITERS[name](stages)
    assert files_of(dataset) == before


def test_another_datasets_version_file_is_named_as_the_one_to_go(stages, dataset, tmp_path):
    copy = other_dataset(tmp_path / "other", 5) / "versions/000005.json"
    shutil.copy(copy, dataset / "versions")
    assert_every_writer_stops(stages, r"so move \S*000005.json out of the folder")


def test_a_shard_that_no_version_names_is_set_aside(stages, dataset, tmp_path, caplog):
    (stray,) = other_dataset(tmp_path / "other", 1).glob("data/train/*.tar")
    (dataset / "data/train").mkdir(exist_ok=True)
    shutil.copy(stray, dataset / "data/train")
    stages.compact(retention={"versions": 1})
    assert contents(dataset / ".simshard/set-aside") == {
        f"data/train/{stray.name}": stray.read_bytes()
    }
    assert not (dataset / "data/train" / stray.name).exists()
    assert "Moved 1 file that no version names" in caplog.text


@pytest.mark.parametrize("how", ["missing", "cut", "known to be altered"])
def test_no_version_is_pruned_while_the_current_one_is_damaged(stages, runs, out, how):
    for number in range(2):
        write_runs(runs, [number])
        stages.ingest()
    stages.compact()
    (tar,) = out.glob("data/train/*.tar")
    if how == "known to be altered":
        flip(tar, 600)
        stages.audit()
    else:
        tar.unlink() if how == "missing" else tar.write_bytes(b"")
    with pytest.raises(DamageError, match=tar.name):
        stages.compact(retention={"versions": 1})
    assert stages.ids(2) == ["run_0", "run_1"]


def test_a_retired_file_that_the_manifest_names_is_put_back_and_not_pruned(stages, runs, out):
    write_runs(runs, [0])
    stages.ingest()
    (tar,) = out.glob("data/train/*.tar")
    retired = out / ".simshard/retired" / tar.relative_to(out)
    retired.parent.mkdir(parents=True)
    tar.rename(retired)
    stages.compact(retention={"versions": 1})
    assert (tar.exists(), stages.audit().ok) == (True, True)


@pytest.mark.parametrize("how", ["lost", "damaged"])
def test_a_repair_restores_the_manifest_from_its_copy(stages, dataset, how):
    manifest = dataset / "manifest.json"
    whole = manifest.read_bytes()
    manifest.unlink() if how == "lost" else flip(manifest, 200)
    assert "--repair" in invoke("verify", dataset, cwd=stages.runs, status=1).stderr
    printed = invoke("verify", "--repair", dataset, cwd=stages.runs).stdout
    assert re.match(r"Repaired:\n.*manifest.json", printed)
    assert manifest.read_bytes() == whole


@pytest.mark.parametrize("copy", ["lost", "damaged"])
def test_without_its_copy_the_way_back_to_an_older_version_keeps_every_tar(stages, dataset, copy):
    tars = set(contents(dataset, "**/*.tar").values())
    (dataset / "manifest.json").unlink()
    latest = dataset / "versions/000002.json"
    latest.unlink() if copy == "lost" else flip(latest, 200)
    assert_every_writer_stops(stages, "has lost its manifest.json")
    printed = invoke("verify", "--repair", dataset, cwd=stages.runs, status=1).stderr
    assert re.search(r"go back to version 1 by copying \S*000001.json", printed)
    shutil.copy(dataset / "versions/000001.json", dataset / "manifest.json")
    assert stages.repair().ok
    stages.compact(retention={"versions": 1})
    assert (stages.audit().ok, stages.ids()) == (True, ["run_0"])
    assert set(contents(dataset, "**/*.tar").values()) == tars


def test_the_manifest_of_a_copy_that_went_its_own_way_stops_every_writer(stages, runs, out):
    write_runs(runs, range(2))
    stages.ingest(shard_samples=1)
    copy = shutil.copytree(out, out.with_name("copy"))
    Stages(runs, copy).remove("run_1")
    shutil.copy(copy / "manifest.json", out)
    assert_every_writer_stops(stages, r"by copying \S*000001.json")


def test_a_commit_that_stood_is_not_undone_by_the_old_manifest(stages, dataset, monkeypatch):
    replace = os.replace

    def fail_at_a_derived_file(source, target):
        if str(target).endswith("infos.yaml"):
            raise OSError("The disk is gone")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail_at_a_derived_file)
        with pytest.raises(OSError, match="gone"):
            WRITERS["save"](stages)
    shutil.copy(dataset / "versions/000002.json", dataset / "manifest.json")
    assert_every_writer_stops(stages, "does not fit the folder")


def test_a_backup_that_is_restored_over_a_later_single_tar_is_not_advised_away(stages, runs, out):
    write_runs(runs, [0])
    stages.ingest(layout="single")
    backup = shutil.copytree(out, out.with_name("backup"))
    write_runs(runs, range(1, 9))
    stages.ingest(layout="single")
    shutil.copytree(backup, out, dirs_exist_ok=True)
    assert_every_writer_stops(stages, r"If this one is right, move \S*000002.json out")
    (out / "versions/000002.json").unlink()
    assert (stages.repair().ok, stages.ids()) == (True, ["run_0"])


def test_files_that_only_look_like_simshards_block_nothing(stages, dataset):
    shutil.copy(dataset / "versions/000001.json", dataset / "versions/7.json")
    (dataset / ".simshard/writer/free").rmdir()
    (dataset / ".simshard/writer/.DS_Store").touch()
    assert stages.compact(retention={"versions": 1}).num_samples == {"train": 2}
