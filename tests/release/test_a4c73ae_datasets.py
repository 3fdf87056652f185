"""The datasets that release a4c73ae wrote stay usable, and today's code writes the same bytes.

`data/make_release_a4c73ae.py` describes the archive, and `a4c73ae.unpack` the change made to it.
"""

import os
import shutil

import numpy as np
import pytest
from data.make_release import shards_of
from data.make_release_a4c73ae import (
    CONFIGS,
    LOADERS,
    NUM_POINTS,
    arrays_of,
    loader_of,
    parameters_of,
    summary_of,
)
from in_process import invoke
from release.a4c73ae import result_of, unpack
from release.test_public_surface import restricted
from release.test_released_dataset import assert_same, comparable, files_of, flip_a_byte

import simshard
from simshard.config.loader import load_config

VERSIONS = {"archive": 3, "cloud": 1, "edges": 2, "excerpt": 1}


@pytest.fixture
def expected(tmp_path, runs):
    return unpack(tmp_path)


@pytest.fixture
def ingest(expected, stages, tmp_path, monkeypatch):
    """Ingest a dataset by its released configuration."""
    monkeypatch.chdir(tmp_path)  # where its functions are looked for

    def ingest(name, **changes):
        settings = load_config(tmp_path / f"{name}.yaml").model_dump(exclude_unset=True)
        return stages.ingest(**settings | changes)

    return ingest


def runs_in(folder, version=None):
    dataset = simshard.open_dataset(folder, version)
    return {name: [sample.run for sample in split] for name, split in dataset.items()}


def samples_with_arrays(folder):
    """Yield each sample with the arrays of its run, once its parameters are seen to be right."""
    for split in simshard.open_dataset(folder).values():
        for sample in split:
            number = int(sample.run.removeprefix("run_"))
            assert_same(sample["mach"], np.array([parameters_of(number)["mach"]]))
            assert sample["material"].tobytes().decode() == parameters_of(number)["material"]
            yield sample, arrays_of(102 if number == 2 else number)


def assert_has_shards(folder, released):
    """The tars and indexes are the released ones. A catalog may have gained columns."""
    for shard, wanted in zip(comparable(shards_of(folder)), comparable(released), strict=True):
        rows = list(map(restricted, shard["catalog"], wanted["catalog"]))
        assert shard | {"catalog": rows} == wanted


def add_spare_runs(folder):
    shutil.copytree(folder / "spare", folder / "runs", dirs_exist_ok=True)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_dataset_opens_whole_and_verifies(expected, tmp_path, name):
    assert runs_in(tmp_path / name) == expected["runs"][name]
    before = files_of(tmp_path / name)
    verified = result_of(f"verify {name}", tmp_path)
    assert (verified["ok"], verified["damage"], verified["version"]) == (True, [], VERSIONS[name])
    assert files_of(tmp_path / name) == before


def test_the_archive_has_the_values_of_its_runs(expected, tmp_path):
    samples = list(samples_with_arrays(tmp_path / "archive"))
    assert len(samples) == 9
    for sample, arrays in samples:
        assert sample.times == list(arrays["time"])
        assert_same(np.stack([sample["pressure", t] for t in sample.times]), arrays["pressure"])
        assert_same(sample["heat"], arrays["heat"])
        assert_same(sample["CoordinateY"], arrays["points"][:, 1])
        assert sample["ElementConnectivity"].tolist() == list(arrays["quads"].ravel() + 1)


def test_the_cloud_has_the_values_of_its_runs_whole_and_in_part(expected, tmp_path):
    def point_numbers(sample, arrays):
        numbers = (64 * (sample["CoordinateX"] + 64 * sample["CoordinateY"])).astype(int)
        assert_same(sample["pressure"], arrays["pressure"][-1, numbers])
        assert_same(sample["load"], sample["pressure"] * sample["mach"])
        return numbers.tolist()

    train = simshard.open_dataset(tmp_path / "cloud")["train"]
    assert len(train) == 10
    for position, (sample, arrays) in enumerate(samples_with_arrays(tmp_path / "cloud")):
        assert sample.times == [0.75]
        numbers = point_numbers(sample, arrays)
        assert sorted(numbers) == list(range(NUM_POINTS)) != numbers
        assert len(set(point_numbers(train.read(position, points=700, seed=1), arrays))) == 700


def test_the_derived_dataset_has_the_values_of_its_runs(expected, tmp_path):
    samples = list(samples_with_arrays(tmp_path / "edges"))
    assert len(samples) == 7
    for sample, arrays in samples:
        numbers = (64 * (sample["CoordinateX"] + 64 * sample["CoordinateY"])).astype(int)
        assert sorted(numbers) == [0, 1, 2, 3, 64, 65, 66, 67]
        assert_same(sample["p", 0.5], arrays["pressure"][2, numbers].astype(np.float32))
        assert_same(sample["area"], np.full(8, 1 / 64, np.float32))
        outwards = ((sample["centre"] - [1.5 / 64, 0.5 / 64]) * sample["normal"]).sum(axis=1)
        assert sorted(64 * outwards) == [0.5] * 6 + [1.5] * 2


def test_the_history_and_the_retired_shards_are_there(expected, tmp_path):
    versions = result_of("log archive", tmp_path)["versions"]
    assert [sum(version["num_samples"].values()) for version in versions] == [9, 10, 8]
    first = simshard.open_dataset(tmp_path / "archive", version=1)
    heat = {sample.run: sample["heat"][2] for split in first.values() for sample in split}
    assert heat == {f"run_{number:02d}": number for number in range(9) if number != 4}
    assert result_of("diff archive 1 3", tmp_path)["runs"] == {
        "added": ["run_09", "run_10"],
        "removed": ["run_07"],
        "changed": ["run_02"],
    }
    assert simshard.open_dataset(tmp_path / "edges", 1)["train"][0]["p"].dtype == np.float64


def test_info_knows_the_quarantine_the_recipes_and_the_parent(expected, tmp_path):
    archive, cloud, edges = (result_of(f"info {name}", tmp_path) for name in list(CONFIGS)[:3])
    (quarantined,), (accepted,) = archive["quarantined"], archive["accepted"]
    assert (quarantined["run"], "NaN" in quarantined["reason"]) == ("run_04", True)
    assert (accepted["run"], "heat" in accepted["reason"]) == ("run_05", True)
    assert (archive["removed"], archive["infos"]["owner"]) == (["run_07"], "lab")
    (recipe,) = cloud["recipes"]
    assert recipe["settings"]["transforms"] == ["physics:add_load", {"point_cloud": {"seed": 3}}]
    assert (list(recipe["code"]), recipe["num_samples"]) == (["physics:add_load"], 10)
    assert (edges["parent"]["name"], edges["parent"]["version"]) == ("archive", 3)


@pytest.mark.parametrize("name", LOADERS)
def test_a_loader_resumes_from_the_released_state(expected, tmp_path, name):
    saved, loader = expected["loaders"][name], loader_of(tmp_path, name)
    loader.load_state_dict(saved["state"])
    assert (loader.epoch, len(saved["rest"])) == (2, len(loader) - 1)
    assert [summary_of(batch, name) for batch in loader] == saved["rest"]
    assert [summary_of(batch, name) for batch in loader] == saved["next"]


@pytest.mark.parametrize("reread", [False, True])
@pytest.mark.parametrize("name", CONFIGS)
def test_an_ingest_finds_nothing_outdated_and_reads_no_run(
    expected, ingest, tmp_path, name, reread
):
    if simshard.__version__ != expected["release"]:
        ingest("archive")  # as documented, another release tries the quarantined runs once more
    # With the same size and time a file counts as unchanged, and reading it would now fail.
    for path in tmp_path.glob("archive/data/*/*" if name == "edges" else "runs/*"):
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert result_of(f"info {name}.yaml", tmp_path)["outdated"] == 0

    report = ingest(name, reread=reread)
    counts = (report.added, report.replaced, report.unchanged, report.removed, report.failed)
    assert (counts, report.outdated, report.version) == ((0, 0, 0, 0, 0), 0, VERSIONS[name])
    assert [entry.run for entry in report.quarantined] == (["run_04"] if name == "archive" else [])
    assert shards_of(tmp_path / name) == expected["stored"][name]


def test_a_change_of_settings_or_code_outdates_the_released_samples(ingest, tmp_path):
    report = ingest("edges", float32=False)
    assert (report.outdated, report.outdated_keys) == (7, ["float32"])
    code = tmp_path / "physics.py"
    code.write_text(code.read_text().replace('* sample["mach"]', '/ sample["mach"]'))
    assert ingest("cloud").outdated == 10
    assert ingest("cloud", reread=True).replaced == 10


def test_they_grow_and_compact_to_the_released_bytes(expected, ingest, tmp_path):
    add_spare_runs(tmp_path)
    changes = {"archive": (2, 1), "cloud": (2, 1), "edges": (2, 0), "excerpt": (0, 1)}
    for name in CONFIGS:
        report = ingest(name)
        assert (report.added, report.replaced) == changes[name]
        assert (report.unchanged, report.failed, report.outdated) == (0, 0, 0)
        assert_has_shards(tmp_path / name, expected["grown"][name])

    # Given only the folder, a compaction goes by the saved `shard_samples` and `retention`.
    for name in CONFIGS:
        pruned = result_of(f"compact {name}", tmp_path)["pruned_versions"]
        assert pruned == ([1, 2, 3] if name == "archive" else [])
        assert_has_shards(tmp_path / name, expected["compacted"][name])
        assert result_of(f"verify {name}", tmp_path)["ok"]
        if name != "archive":
            assert runs_in(tmp_path / name, VERSIONS[name]) == expected["runs"][name]


def test_the_derived_dataset_follows_a_removal_from_its_parent(ingest, tmp_path):
    result_of("remove archive run_03", tmp_path)
    report = ingest("edges")
    assert (report.removed, report.unchanged, sum(report.num_samples.values())) == (1, 0, 6)


@pytest.mark.parametrize("name", ["archive", "edges"])
def test_a_commit_leaves_nothing_stale_in_the_released_readme(expected, tmp_path, name):
    """None of its text is the user's, so the next one is as if there had been none."""
    released = (tmp_path / name / "README.md").read_text()
    copy = tmp_path / "copy"
    shutil.copytree(tmp_path / name, copy / name, ignore=shutil.ignore_patterns("README.md"))
    for folder in (tmp_path, copy):
        result_of(f"remove {name} run_03", folder)
    written = (tmp_path / name / "README.md").read_text()
    assert written == (copy / name / "README.md").read_text() != released


@pytest.mark.parametrize(
    ("kind", "damage"),
    [("tar", flip_a_byte), ("tar", os.remove), ("index", os.remove)],
    ids=["altered tars", "deleted tars", "deleted indexes"],
)
@pytest.mark.parametrize("name", CONFIGS)
def test_a_repair_gives_back_the_released_bytes(expected, tmp_path, name, kind, damage):
    paths = [shard[kind][0] for shard in expected["stored"][name]]
    for path in paths:
        damage(tmp_path / name / path)
    found = result_of(f"verify {name}", tmp_path, status=1)["damage"]
    assert {entry["file"] for entry in found} == set(paths)

    # A repair goes by the recipes that made the samples, whatever the settings are today.
    config = tmp_path / f"{name}.yaml"
    config.write_text(config.read_text() + "files: ['*.npz']\ncompression: gzip\n")
    repair = result_of(f"verify {name}.yaml --repair", tmp_path)
    assert (repair["ok"], repair["lost"]) == (True, [])
    assert shards_of(tmp_path / name) == expected["stored"][name]
    assert result_of(f"verify {name}", tmp_path)["ok"]


def test_a_repair_finds_the_parent_by_what_the_dataset_remembers(expected, tmp_path):
    for path in tmp_path.glob("edges/data/*/*.tar"):
        path.unlink()
    assert result_of("verify edges --repair", tmp_path)["ok"]
    assert shards_of(tmp_path / "edges") == expected["stored"]["edges"]


def test_damage_that_the_release_recorded_is_shown_until_it_is_repaired(expected, tmp_path):
    path = expected["stored"]["cloud"][0]["tar"][0]
    (tmp_path / "cloud" / path).unlink()
    (tmp_path / "cloud" / ".simshard" / "damage.json").write_text(expected["damage.json"])
    assert [entry["file"] for entry in result_of("info cloud", tmp_path)["damage"]] == [path]
    assert "cloud.yaml" in invoke("info", "cloud", cwd=tmp_path).stdout
    result_of("verify cloud.yaml --repair", tmp_path)
    assert result_of("info cloud", tmp_path)["damage"] == []
