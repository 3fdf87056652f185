"""`layout: single`: one tar for each split."""

import pytest
from samples import assert_same, contents, sample, write_run, write_runs

import simshard
from simshard.cli.commands.inspection import audit_dataset

pytestmark = pytest.mark.usefixtures("no_card_picture")

SINGLE = {"layout": "single"}


def test_each_split_is_one_tar_whatever_the_shard_size(out):
    ids = {"train": range(600), "test": [7], "same": [7]}
    simshard.save_to_disk(out, sample, ids, shard_size="10kB", **SINGLE)
    assert sorted(contents(out / "data")) == ["same.tar", "test.tar", "train.tar"]
    assert_same(sample(599), simshard.open_dataset(out)["train"][599])

    simshard.save_to_disk(out, sample, {"train": [1]}, overwrite=True)
    assert [path.partition("-")[0] for path in contents(out / "data")] == ["train/train"]


def test_ingests_repack_the_tar_and_readers_keep_their_version(stages, hub, runs, out, tmp_path):
    write_runs(runs, range(2))
    stages.ingest(**SINGLE)
    simshard.push_to_hub("me/cfd", out)
    opened = simshard.open_dataset(out)["train"]
    write_run(runs, "run_0", 99)
    write_runs(runs, [2])
    stages.ingest(**SINGLE)
    simshard.push_to_hub("me/cfd", out)

    copy = simshard.download_from_hub("me/cfd", tmp_path / "copy")
    for folder in (out, tmp_path / "copy"):
        assert (list(contents(folder / "data")), audit_dataset(folder).ok) == (["train.tar"], True)
    for seed, read in zip([99, 1, 2], simshard.open_dataset(copy)["train"], strict=True):
        assert_same(sample(seed), read)
    assert_same(sample(0), opened[0])
    with pytest.raises(ValueError, match="has the single layout"):
        stages.ingest()
