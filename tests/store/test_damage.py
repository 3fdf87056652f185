"""A changed, cut or missing file is an error that names the shard and the sample."""

import tarfile

import numpy as np
import pytest
from samples import assert_same, contents, flip, sample

import simshard
from simshard.cli.commands.inspection import audit_dataset


def build(i):
    return sample(i, side=40)


@pytest.fixture
def shard(out):
    simshard.save_to_disk(out, build, {"train": range(3)})
    (shard,) = out.glob("data/train/*.tar")
    return shard


def member(shard, position, ending):
    with tarfile.open(shard) as tar:
        prefix = f"sample_{position:09d}"
        return next(m for m in tar if m.name.startswith(prefix) and m.name.endswith(ending))


def affected(out):
    return [label.split()[0][-1] for each in audit_dataset(out).damage for label in each.samples]


@pytest.mark.parametrize("ending", ["pressure.npy", ".json"])
def test_reads_are_checked_by_default(out, shard, ending):
    hit = member(shard, 1, ending)
    flip(shard, hit.offset_data + hit.size - 3)
    train = simshard.open_dataset(out)["train"]
    with pytest.raises(simshard.DamageError, match=rf"{shard.name}: sample_000000001 \(run 1\)"):
        train[1]
    assert_same(build(2), train[2])


def test_the_caller_can_switch_the_check_of_arrays_off(out, shard):
    flip(shard, member(shard, 1, "pressure.npy").offset_data + 128)
    read = simshard.open_dataset(out, verify=False)["train"][1]
    assert np.count_nonzero(read["pressure"] != build(1)["pressure"]) == 1


@pytest.mark.parametrize("verify", [True, False])
def test_a_cut_shard_is_never_a_short_read(out, shard, verify):
    shard.write_bytes(shard.read_bytes()[: member(shard, 2, ".json").offset])
    with pytest.raises(simshard.DamageError, match=r"sample_000000002.*cut short"):
        list(simshard.open_dataset(out, verify=verify)["train"])
    assert affected(out) == ["2"]


def test_a_missing_shard_names_all_its_samples(out, shard):
    shard.unlink()
    with pytest.raises(simshard.DamageError, match=f"sample_000000000.*{shard.name} is missing"):
        simshard.open_dataset(out)["train"][0]
    assert affected(out) == ["0", "1", "2"]


def test_verify_finds_a_flip_in_any_header_content_or_padding(out, shard):
    assert audit_dataset(out).ok
    with tarfile.open(shard) as tar:
        members = tar.getmembers()
    for each in members:
        own = [each.name[15]]
        shared = ["0", "1", "2"] if "Connectivity" in each.name else own
        end = each.offset_data + each.size
        places = {each.offset + 140: own, each.offset_data + 9: own, end - 1: shared}
        for offset, expected in (places | ({end: own} if end % 512 else {})).items():
            flip(shard, offset)
            assert affected(out) == expected, (each.name, offset)
            flip(shard, offset)
    flip(shard, -1)
    assert [each.file for each in audit_dataset(out).damage] == [f"data/train/{shard.name}"]


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_a_damaged_index_or_catalog_is_found_and_never_used(out, shard, suffix):
    (file,) = out.glob(f"index/train/*.{suffix}")
    flip(file, 60)
    (damage,) = audit_dataset(out).damage
    assert file.name in damage.problem
    assert shard.name in damage.problem
    train = simshard.open_dataset(out)["train"]
    with pytest.raises(simshard.DamageError, match=file.name):
        _ = train[0] if suffix == "json" else train.catalog


def test_an_edited_manifest_is_found(out, shard):
    manifest = out / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"count":4800', '"count":4801'))
    before = contents(out)
    for use in (audit_dataset, simshard.open_dataset):
        with pytest.raises(simshard.DamageError, match=r"(?s)manifest.json does not.*000001.json"):
            use(out)
    with pytest.raises(simshard.DamageError):
        simshard.save_to_disk(out, sample, {"train": [0]}, overwrite=True)
    assert contents(out) == before
