"""A dataset of format version 2 opens, whole, and can still be added to and repaired."""

import tarfile
from pathlib import Path

import pytest
from format_2 import EXTRAS, KEYS, members, write_shard
from plain import Stages
from samples import contents, flip

import simshard
from simshard.cli.commands.inspection import audit_dataset

ADOPTED = [*KEYS, *(f"b/{key}" for key in KEYS)]


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "data" / "format-2.tar.gz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


@pytest.mark.parametrize(("name", "keys"), [("keyed", KEYS), ("adopted", ADOPTED)])
def test_keyed_samples_have_their_keys_and_members(released, name, keys):
    train = simshard.open_dataset(released / name)["train"]
    for number, (key, sample, raw) in enumerate(zip(keys, train, train.webdataset(), strict=True)):
        assert (sample.run, sample["__key__"], raw["__key__"]) == (key, key, key)
        assert (sample["u"].dtype, sample["u"].tolist()) == (">i4", [number, -1])
        assert sample["json"] == {"number": number}
        assert all(raw[member.lower()] == content for member, content in members(number).items())
    assert train.stats["u"]["max"] == len(keys) - 1
    assert audit_dataset(released / name).ok


def test_extras_of_any_extension_come_back(released):
    (sample,) = simshard.open_dataset(released / "extras")["train"]
    assert (sample["p"].tolist(), dict(sample.extras)) == ([1.5, 2.5], EXTRAS)


def test_an_adopted_dataset_grows_and_is_repaired_to_the_same_bytes(released):
    stages = Stages(released / "shards", released / "adopted")
    (shard,) = stages.out.glob("data/train/*.tar")
    write_shard(stages.runs / "0.tar", 6)
    report = stages.ingest()
    assert (report.added, report.replaced, report.quarantined) == (3, 0, [])
    assert stages.ids() == [*ADOPTED, *(f"0/{key}" for key in KEYS)]
    before = contents(stages.out / "data")
    flip(shard, shard.read_bytes().index(b'{"number": 4}'))
    stages.repair()
    assert contents(stages.out / "data") == before
