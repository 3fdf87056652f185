"""A restore gives runs their old samples in a new version, or changes nothing."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from format_1 import HISTORY, INGESTED
from in_process import invoke
from plain import Stages
from release.a4c73ae import unpack
from samples import assert_same, contents, flip, sample, write_run, write_runs

import simshard
from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.config.operation import Retention
from simshard.config.settings import DatasetConfig
from simshard.maintenance.remove import allow_again, remove
from simshard.maintenance.restore import restore
from simshard.stages.publish import publish, publish_to_bucket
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


def unpacked(name, folder):
    with tarfile.open(Path(__file__).parents[1] / "data" / name) as archive:
        archive.extractall(folder, filter="data")
    return folder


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
    assert manifest(out).change.summary == "restore from version 1: 1 replaced"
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
        "restore from version 1: 4 added, 1 replaced",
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


@pytest.fixture
def layout():
    return "sharded"


@pytest.fixture
def rerun(stages, runs, layout):
    """Version 2 has another run_0 than version 1, and run_3. The runs' files are gone."""
    write_runs(runs, range(3))
    stages.ingest(layout=layout)
    write_run(runs, "run_0", 50)
    write_runs(runs, [3])
    stages.ingest(layout=layout)
    shutil.rmtree(runs)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["out", 9], 2, "has no version 9. Its versions, newest first, are 2, 1."),
        (["out", 0], 2, "has no version 0. "),
        (["out", 1, "run_0", "rum_1"], 2, 'has no run "rum_1". Did you mean "run_1"?'),
        (["out", 1, "run_0", "run_3"], 2, 'has no run "run_3". `simshard log` with --run'),
        (["s3://team/out", 1], 2, "is a URL, but this must be a local path"),
        (["elsewhere", 1], 2, "is not a simshard dataset"),
        (["out", 1, "run_1"], 0, "Nothing was restored"),
        (["out", 2], 0, "Nothing was restored"),
    ],
)
def test_a_restore_that_cannot_or_need_not_be_done_changes_nothing(
    rerun, out, tmp_path, arguments, status, message
):
    before = contents(tmp_path)
    assert message in invoke("restore", *arguments, cwd=tmp_path, status=status).output
    assert contents(tmp_path) == before


def test_the_command_reports_in_text_and_in_json(rerun, tmp_path):
    assert invoke("restore", "out", 1, cwd=tmp_path).stdout.splitlines() == [
        "Restored 1 run (run_0) from version 1.",
        "An ingest leaves a restored run alone, unless you name it with --replace.",
        "Kept 1 run (run_3) that version 1 does not have.",
        "To take out what was kept:",
        "  simshard remove out run_3",
        "out is at version 3, with 4 samples (train 4).",
    ]
    result = json.loads(invoke("restore", "out", 2, "run_0", "--json", cwd=tmp_path).stdout)
    assert (result["version"], result["restored_from"], result["runs"]) == (4, 2, ["run_0"])


def test_a_version_that_was_pruned_or_overwritten_is_named_so(rerun, stages, out, back):
    stages.compact(retention={"versions": 1})
    with pytest.raises(simshard.UsageError, match="no version 1 any more, since it was pruned"):
        back(1)
    simshard.save_to_disk(out, sample, {"train": [0]}, overwrite=True, layout="single")
    with pytest.raises(simshard.UsageError, match="overwritten or downloaded at version 4"):
        back(3)


@LAYOUTS
@pytest.mark.parametrize("fault", ["sample", "tar", "catalog"])
def test_a_damaged_old_sample_is_not_restored(rerun, out, back, layout, fault):
    if fault == "sample":
        damage(out, "run_0", version=1)
    else:
        LocalStore(out).locate(getattr(manifest(out, 1).shards[0], fault)).unlink()
    before = dataset_files(out)
    with pytest.raises(simshard.DamageError, match="run_0 cannot be restored") as raised:
        back(1, "run_0")
    assert "simshard verify --repair" in raised.value.__notes__[0]
    assert dataset_files(out) == before


def test_damage_elsewhere_in_the_old_shard_does_not_matter(rerun, out, back):
    damage(out, "run_1", version=1)
    LocalStore(out).locate(manifest(out, 1).shards[0].index).unlink()
    back(1, "run_0")
    for seed, stored in enumerate(simshard.open_dataset(out)["train"]):
        assert_same(sample(seed), stored)


@LAYOUTS
def test_a_damaged_sample_is_cured_by_an_older_one(rerun, stages, out, back, layout):
    damage(out, "run_0")
    damage(out, "run_2")
    assert not stages.audit().ok
    back(1, "run_0")
    for seed, stored in enumerate(simshard.open_dataset(out)["train"]):
        assert_same(sample(seed), stored)
    assert [found.versions for found in stages.audit().damage] == [[2]]


@LAYOUTS
def test_a_damaged_sample_is_cured_by_its_own_copy_and_not_held(rerun, stages, out, back, layout):
    damage(out, "run_1")
    assert not stages.audit().ok
    report = back(1, "run_1")
    assert (report.runs, report.repaired, report.damage) == ([], ["run_1"], [])
    assert manifest(out).restored == {}
    assert stages.audit().ok


def test_a_neighbour_that_cannot_be_rebuilt_stops_the_restore(rerun, stages, out, back):
    stages.remove("run_2")
    damage(out, "run_0")
    damage(out, "run_0", version=2)
    before = dataset_files(out)
    with pytest.raises(simshard.DamageError, match=r"run_0 cannot be rebuilt.*Nothing was restor"):
        back(1, "run_2")
    assert dataset_files(out) == before


def test_problem_definitions_get_their_samples_back(stages, out, back):
    fit = {"train_split": {"train": [3, 0, 1]}, "test_split": {"train": [2, 4], "test": "all"}}
    simshard.save_to_disk(out, sample, {"train": range(5), "test": [9]}, pb_defs={"fit": fit})
    stages.remove("0", "2", "9")
    back(1, "0")
    now = simshard.open_dataset(out).problem_definitions["fit"]
    assert (now["train_split"], now["test_split"]["train"]) == ({"train": [2, 0, 1]}, [3])
    back(1)
    assert manifest(out).metadata == manifest(out, 1).metadata
    assert manifest(out).splits == manifest(out, 1).splits


def test_keyed_samples_whose_ids_recur_in_each_split_all_come_back(stages, out, back):
    def keyed(number):
        return {"__key__": f"k{number % 2}", "label.txt": str(number)}

    simshard.save_to_disk(out, keyed, {"train": [0, 1], "test": [2, 3]})
    stages.remove("k0")
    back(1, "k0")
    assert manifest(out).splits == manifest(out, 1).splits
    assert manifest(out).change.summary == "restore from version 1: 2 added"


def test_a_key_that_another_run_has_taken_is_refused(stages, runs, out, back, reader):
    own = reader("def read(path):\n    return {'__key__': 'same', 'name.txt': path.stem}")
    write_runs(runs, [0])
    stages.ingest(reader=own)
    stages.remove("run_0")
    write_runs(runs, [1])
    stages.ingest(reader=own)
    before = dataset_files(out)
    with pytest.raises(simshard.UsageError, match='run_0 and run_1 would both have the key "same"'):
        back(1)
    assert dataset_files(out) == before


def test_a_run_that_was_renamed_meanwhile_is_named_as_a_duplicate(stages, runs, back):
    write_runs(runs, range(2))
    stages.ingest()
    stages.remove("run_0", "run_1")
    (runs / "run_0.npz").rename(runs / "renamed.npz")
    stages.ingest()
    found = [line for line in back(1).lines() if "has the results" in line]
    assert found == ["  run_0: it has the results of renamed in train."]


def test_a_run_does_not_come_back_to_another_split_than_its_group_has(
    stages, runs, out, back, tmp_path
):
    def ingest(split):
        stages.ingest(parameters=table, splits={"fractions": {split: 1}, "group": "wing"})

    (table := tmp_path / "table.csv").write_text("run,wing\nrun_0,a\nrun_1,b\nrun_2,a\n")
    write_runs(runs, range(2))
    ingest("test")
    stages.remove("run_0", "run_1")
    write_runs(runs, [2])
    ingest("train")
    before = dataset_files(out)
    with pytest.raises(simshard.UsageError, match=r"run_0 .* test, .* same wing as run_2 in train"):
        back(1)
    assert dataset_files(out) == before
    assert back(1, "run_1").num_samples == {"test": 1, "train": 1}
    stages.remove("run_2")
    assert back(1).num_samples == {"test": 2, "train": 0}


def test_a_group_that_is_spread_already_stops_no_restore(stages, runs, back, tmp_path):
    (table := tmp_path / "table.csv").write_text("run,wing\nrun_0,a\nrun_1,a\n")
    for number, split in enumerate(["test", "train"]):
        write_runs(runs, [number])
        stages.ingest(parameters=table, splits={"fractions": {split: 1}})
    write_run(runs, "run_0", 50)
    stages.ingest(parameters=table, splits={"fractions": {"train": 1}, "group": "wing"})
    assert back(1).runs == ["run_0"]


def test_results_that_another_split_has_do_not_come_back_unless_allowed(stages, runs, back):
    write_runs(runs, [0])
    stages.ingest(splits={"fractions": {"test": 1}})
    stages.remove("run_0")
    (runs / "run_0.npz").rename(runs / "renamed.npz")
    stages.ingest(splits={"fractions": {"train": 1}})
    with pytest.raises(simshard.UsageError, match="same results as renamed in train"):
        back(1)
    stages.ingest(splits={"fractions": {"train": 1}}, checks={"allow_duplicates": True})
    assert back(1).num_samples == {"test": 1, "train": 1}


def test_the_format_version_is_3_only_while_a_run_is_restored(rerun, stages, out, back):
    back(1, "run_0")
    stages.remove("run_1")
    stages.remove("run_0")
    assert [manifest(out, version).format_version for version in (2, 3, 4, 5)] == [1, 3, 3, 1]
    assert "restore from version 1: 1 replaced" in invoke("log", out, cwd=out.parent).stdout


@pytest.mark.parametrize("name", INGESTED)
def test_each_version_of_format_1_is_restored(tmp_path, name):
    out = unpacked("format-1.tar.gz", tmp_path) / name
    config = DatasetConfig(output=out, workers=0)
    for version in HISTORY:
        restore(config, version)
        assert rows(out).items() >= rows(out, version).items()
    assert manifest(out).version > max(HISTORY)
    invoke("verify", out, cwd=tmp_path)


@pytest.mark.parametrize("name", ["keyed", "adopted", "extras"])
def test_a_removed_run_of_format_2_comes_back(tmp_path, name):
    out = unpacked("format-2.tar.gz", tmp_path) / name
    config, first, tars = (
        DatasetConfig(output=out, workers=0),
        manifest(out),
        contents(out / "data"),
    )
    remove(config, [min(rows(out))])
    restore(config, first.version)
    assert (rows(out), contents(out / "data")) == (rows(out, first.version), tars)
    invoke("verify", out, cwd=tmp_path)


def test_a_derived_dataset_follows_a_restore_and_can_be_restored(rerun, out, back, tmp_path):
    child = Stages(out, tmp_path / "child")
    child.ingest()
    back(1, "run_0")
    assert child.ingest().replaced == 1
    assert_same(sample(0), simshard.open_dataset(child.out)["train"][0])
    restore(child.saved_config(), 1)
    assert_same(sample(50), simshard.open_dataset(child.out)["train"][0])
    assert [manifest(child.out, version).parent.version for version in (1, 2, 3)] == [2, 3, 2]


def test_a_dataset_that_a_release_wrote_is_restored(tmp_path, runs):
    unpack(tmp_path)
    archive = tmp_path / "archive"
    result = json.loads(invoke("restore", archive, 1, "--json", cwd=tmp_path).stdout)
    assert result["runs"] == ["run_02", "run_07"]  # one was replaced, and one removed
    assert rows(archive) == rows(archive, 3) | rows(archive, 1)
    invoke("verify", archive, cwd=tmp_path)


@LAYOUTS
def test_a_restored_version_is_published(stages, runs, out, back, hub, s3, no_card_picture, layout):
    """Its shard is one that the destinations had, and have deleted since."""

    def publish_all():
        publish(out, Hub(repo="team/data"))
        publish_to_bucket(out, Bucket(url="s3://team/data"), Retention(versions=1))

    for seed in (0, 50):
        write_run(runs, "run_0", seed)
        stages.ingest(layout=layout)
        publish_all()
    back(1)
    publish_all()
    for url in ("hf://datasets/team/data", "s3://team/data"):
        published = simshard.open_dataset(url)
        assert published.version == 3
        assert_same(sample(0), published["train"][0])


def test_no_ingest_undoes_a_restore_until_the_run_is_named(stages, runs, out, back):
    write_runs(runs, range(2))
    stages.ingest()
    write_run(runs, "run_0", 50)
    stages.ingest()
    back(1)
    for seed in (None, 50, 51):
        if seed:
            write_run(runs, "run_0", seed)
        report = stages.ingest(reread=True)
        assert (report.version, [entry.run for entry in report.held]) == (3, ["run_0"])
    assert stages.ingest(replace=["run_0"]).replaced == 1
    assert_same(sample(51), simshard.open_dataset(out)["train"][0])
    assert manifest(out).restored == {}
