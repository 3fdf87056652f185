"""`compression: gzip`."""

import gzip
import io
import tarfile

import numpy as np
import pytest
import webdataset
from samples import assert_same, flip, sample, tree_of, write_runs

import simshard

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def build(i):
    return sample(i, side=40, steps=3, heat=np.arange(3 * 1600.0).reshape(3, -1) + i)


@pytest.fixture
def shard(out):
    simshard.save_to_disk(out, build, {"train": range(3)}, compression="gzip")
    return next(out.glob("data/*/*"))


def test_it_is_smaller_and_exact_whole_or_in_a_window(shard, out, tmp_path):
    simshard.save_to_disk(tmp_path / "plain", build, {"train": range(3)})
    assert shard.stat().st_size < 0.75 * next(tmp_path.glob("plain/data/*/*")).stat().st_size
    for verify in (True, False):
        train = simshard.open_dataset(out, verify=verify)["train"]
        assert_same(build(2), train[2])
        assert np.array_equal(train.read(1, ["heat"], [1])["heat"], build(1)["heat", 0.25])


def test_steps_without_values_and_long_names_survive(out):
    steps = [np.ones(0), np.ones(2), np.ones(0), np.ones(0, "f4")]
    written = simshard.Sample({t: tree_of(**{"n" * 79: each}) for t, each in enumerate(steps)})
    simshard.save_to_disk(out, lambda _: written, {"train": [0]}, compression="gzip")
    train = simshard.open_dataset(out)["train"]
    assert_same(written, train[0])
    assert [train.read(0, times=t)["n" * 79].size for t in range(4)] == [0, 2, 0, 0]


def test_stock_readers_decode_it(shard, out):
    name = "Base_2_2__Zone__VertexFields__heat.npy.gz"
    expected = (np.arange(3 * 1600.0) + 1).tolist()
    with tarfile.open(shard) as tar:
        content = tar.extractfile(f"sample_000000001.{name}").read()
    assert np.load(io.BytesIO(gzip.decompress(content))).tolist() == expected
    stock = webdataset.WebDataset([str(shard)], shardshuffle=False)
    assert list(stock.decode())[1][name.lower()].tolist() == expected
    datasets = pytest.importorskip("datasets", reason="datasets is not installed")
    assert list(datasets.load_dataset(str(out), split="train", streaming=True))[1][name] == expected


@pytest.mark.parametrize("decoded", [False, True])
def test_the_stage_and_the_pipeline_give_exact_samples(shard, out, decoded):
    ours = simshard.open_dataset(out)["train"].webdataset()
    for pipeline in (webdataset.WebDataset([str(shard)], shardshuffle=False), ours):
        read = (pipeline.decode() if decoded else pipeline).compose(simshard.decode_samples)
        assert_same(build(2), list(read)[2])


def test_damage_is_loud_and_is_repaired_also_beside_plain_samples(stages, runs, out):
    write_runs(runs, [0], side=40)
    stages.ingest()
    write_runs(runs, [1], side=40)
    stages.ingest(compression="gzip")
    stages.compact()
    (shard,) = out.glob("data/*/*")
    flip(shard, -3000)
    with pytest.raises(simshard.DamageError, match=r"run run_1.*pressure"):
        simshard.open_dataset(out)["train"][1]
    assert stages.repair().ok
    assert_same(sample(1, side=40), simshard.open_dataset(out)["train"][1])
