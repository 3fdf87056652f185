"""A dataset that release f55d840 wrote stays usable, and today's code writes the same bytes.

`data/make_release.py` describes the archive, and `released.unpack` the one change made to it.
"""

import json
import os
import shutil

import numpy as np
import pytest
import yaml
from data.make_release import arrays_of, parameters_of, shards_of
from in_process import invoke
from release.released import unpack

import simshard


@pytest.fixture
def expected(tmp_path, runs):
    return unpack(tmp_path)


@pytest.fixture
def settings(expected, tmp_path):
    """The archive's simshard.yaml, with absolute paths."""
    settings = yaml.safe_load((tmp_path / "simshard.yaml").read_text())
    return settings | {key: tmp_path / settings[key] for key in ("runs", "output", "parameters")}


def comparable(shards):
    """Tars and indexes are compared by their bytes, and catalogs by their rows.

    Parquet's bytes depend on pyarrow's version. A row's `origin` is a checksum of the path of the
    folder of runs, so it differs for the runs that a test adds. The release had no `recipe`.
    """
    return [
        shard | {"catalog": [row | {"origin": None, "recipe": None} for row in shard["catalog"]]}
        for shard in shards
    ]


def files_of(out):
    """Return the bytes of the manifests, the shards and the quarantine."""
    patterns = ("manifest.json", "versions/*", "data/*/*", "index/*/*", ".simshard/quarantine.json")
    return {path: path.read_bytes() for pattern in patterns for path in out.glob(pattern)}


def add_spare_runs(runs):
    shutil.copytree(runs.with_name("spare"), runs, dirs_exist_ok=True)


def assert_same(stored, given):
    np.testing.assert_array_equal(stored, given, strict=True)


def test_it_opens_with_the_values_of_its_runs(expected, out):
    dataset = simshard.open_dataset(out)
    assert (dataset.version, dataset.infos["owner"]) == (2, "lab")
    assert {name: [s.run for s in split] for name, split in dataset.items()} == expected["runs"]
    samples = {int(s.run.removeprefix("run_")): s for split in dataset.values() for s in split}
    assert set(samples) == set(range(14)) - {4}
    for number, sample in samples.items():
        arrays, parameters = arrays_of(number), parameters_of(number)
        assert sample.times == list(arrays.get("time", [0.0]))
        for time, pressure in zip(sample.times, np.atleast_2d(arrays["pressure"]), strict=True):
            assert_same(sample["pressure", time], pressure)
            assert_same(sample["CoordinateY", time], arrays["points"][:, 1])
        assert_same(sample["U_1"], arrays["U"][:, 1])
        assert_same(sample["region"], arrays["region"])
        assert sample["ElementConnectivity"].tolist() == [1, 2, 65, 2, 66, 65]
        assert_same(sample["mach"], np.array([parameters["mach"]]))
        assert_same(sample["cells"], np.array([parameters["cells"]]))
        assert sample["material"].tobytes().decode() == parameters["material"]


def test_its_catalog_and_its_earlier_version_open(expected, out):
    steel = simshard.open_dataset(out)["train"].where("material == 'сталь'")
    wanted = [run for run in expected["runs"]["train"] if int(run[-2:]) % 3 == 0]
    assert wanted
    assert [sample.run for sample in steel] == wanted
    first = simshard.open_dataset(out, version=1)
    assert sorted(sample.run for split in first.values() for sample in split) == [
        f"run_{number:02d}" for number in range(11) if number != 4
    ]


def test_a_loader_resumes_from_the_released_state(expected, out):
    saved = expected["loader"]
    loader = simshard.open_dataset(out)["train"].loader(**saved["options"])
    loader.load_state_dict(saved["state"])
    assert loader.epoch == 3
    assert [batch.runs for batch in loader] == saved["rest"]
    assert [batch.runs for batch in loader] == saved["next"]
    whole_epoch = [run for batch in saved["given"] + saved["rest"] for run in batch]
    assert sorted(whole_epoch) == expected["runs"]["train"]


def test_an_ingest_reads_no_run_and_makes_no_version(expected, settings, stages, runs, out):
    if simshard.__version__ != expected["release"]:
        # As documented, another release tries the quarantined runs once more.
        assert stages.preview(**settings).add == ["run_04"]
        stages.ingest(**settings)
    # With the same size and time a run counts as unchanged, and reading it would now fail.
    for path in runs.iterdir():
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    before = files_of(out)

    preview = stages.preview(**settings)
    assert (preview.add, preview.replace, preview.unchanged) == ([], [], 13)
    report = stages.ingest(**settings)
    assert (report.added, report.replaced, report.unchanged, report.failed) == (0, 0, 0, 0)
    assert report.version == 2
    (quarantined,) = report.quarantined
    assert quarantined.run == "run_04"
    assert "NaN" in quarantined.reason
    assert files_of(out) == before


def test_it_grows_and_compacts_to_the_released_bytes(expected, settings, stages, runs, out):
    add_spare_runs(runs)
    report = stages.ingest(**settings)
    assert (report.version, report.added, report.replaced, report.unchanged) == (3, 3, 1, 0)
    assert [each.run for each in report.quarantined] == ["run_04"]
    assert comparable(shards_of(out)) == comparable(expected["grown"])

    # Without settings, it goes by those that the dataset remembers.
    assert stages.compact().version == 4
    assert len(expected["compacted"]) < len(expected["grown"])
    assert comparable(shards_of(out)) == comparable(expected["compacted"])
    assert stages.audit().ok
    released = simshard.open_dataset(out, version=2)
    assert {name: [s.run for s in split] for name, split in released.items()} == expected["runs"]


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("kind", "damage"),
    [("tar", flip_a_byte), ("tar", os.remove), ("index", os.remove)],
    ids=["altered tars", "deleted tars", "deleted indexes"],
)
def test_a_repair_gives_back_the_released_bytes(expected, stages, out, kind, damage):
    paths = [shard[kind][0] for shard in expected["stored"]]
    for path in paths:
        damage(out / path)
    assert {each.file for each in stages.audit().damage} == set(paths)

    # Without settings, it finds the runs by what the dataset remembers.
    repair = stages.repair()
    assert (repair.ok, repair.lost) == (True, [])
    assert shards_of(out) == expected["stored"]
    assert stages.audit().ok


def test_a_new_dataset_from_the_same_runs_has_the_released_bytes(
    expected, settings, stages, runs, out, tmp_path
):
    def splits_of_manifest():
        splits = json.loads((out / "manifest.json").read_bytes())["splits"]
        return {name: split | {"shards": None, "recipes": None} for name, split in splits.items()}

    released = splits_of_manifest()
    shutil.rmtree(out)
    second_ingest = [f"run_{number}.npz" for number in range(11, 14)]
    for name in second_ingest:
        (runs / name).rename(tmp_path / name)
    stages.ingest(**settings)
    for name in second_ingest:
        (tmp_path / name).rename(runs / name)
    stages.ingest(**settings)
    assert comparable(shards_of(out)) == comparable(expected["stored"])
    assert splits_of_manifest() == released


def test_the_recipe_of_its_samples_is_unknown(expected, settings, stages, runs, out):
    assert "The recipe of 13 samples is unknown" in invoke("info", out, cwd=out).stdout
    changed = settings | {"float32": True}
    assert [stages.ingest(**each).outdated for each in (changed, settings)] == [0, 0]

    for shard in expected["stored"]:
        (out / shard["tar"][0]).unlink()
    assert stages.repair().ok
    assert shards_of(out) == expected["stored"]

    add_spare_runs(runs)
    stages.ingest(**changed)
    recorded = [row.get("recipe") for shard in shards_of(out) for row in shard["catalog"]]
    assert (recorded.count(None), len(set(recorded))) == (12, 2)
    assert "No recipe is recorded for 12 samples" in (out / "README.md").read_text()
    assert stages.ingest(**changed, reread=True).replaced == 12


def test_a_reread_records_their_recipe(expected, settings, stages, out):
    assert (stages.preview(**settings).outdated, stages.ingest(**settings).version) == (0, 2)
    report = stages.ingest(**settings, reread=True)
    assert (report.unchanged, report.replaced) == (13, 0)
    assert stages.ingest(**settings, reread=True).unchanged == 0
    assert stages.ingest(**settings, float32=True).outdated == 13
    assert stages.ingest(**settings, float32=True, reread=True).replaced == 13
