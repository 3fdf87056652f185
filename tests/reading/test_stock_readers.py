"""webdataset and datasets, as they come, on an awkward dataset."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import webdataset
from in_process import invoke
from samples import assert_same, flip, sample

import simshard

# webdataset leaves its shards to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

SPLITS = {"train": range(20, 22), "train_500": range(12), "test-far": [30]}

# A process of its own, which never imports simshard.
STOCK = """
import glob, pickle, sys
import datasets, webdataset

datasets.config.USE_PARQUET_EXPORT = False
shards = sorted(glob.glob("out/data/train_500/*.tar"))
found = {"webdataset": list(webdataset.WebDataset(shards, shardshuffle=False).decode())}
for source in ("./out", "me/cfd"):
    for streaming in (False, True):
        splits = datasets.load_dataset(source, streaming=streaming)
        sizes = {name: len(list(split)) for name, split in splits.items()}
        assert sizes == {"train": 2, "train_500": 12, "test_far": 1}
        found[source, streaming] = list(splits["train_500"])
assert "simshard" not in sys.modules
with open("found.pickle", "wb") as file:
    pickle.dump(found, file)
"""


def build(i):
    side, steps = (40, 5, 6)[i % 3], (None, 3)[i % 2]
    noise = np.random.default_rng(i).normal(size=side * side)
    fields = {
        "p": 101325 + noise * 1e-9,
        "P": noise.astype(np.float32 if i < 7 else np.float64),
        "ids": np.arange(side * side) + 2**60,
        "mask": noise > 0,
        "mode": noise * 1j,
        "wing": f"naca{i}",
        "late": noise.astype(">f8") / 3 if i >= 9 else None,
        "time": np.arange(3) / 3 if steps else None,
    }
    built = sample(i, side=side, steps=steps, **fields)
    if i == 4:
        built.extras = {"log.txt": "done", "view.png": np.eye(3), "cfl.json": {"cfl": 0.5}}
    return built


@pytest.fixture
def shards(out):
    simshard.save_to_disk(out, build, SPLITS, shard_size="700kB")
    return sorted(map(str, out.glob("data/train_500/*.tar")))


def member_of(stock, path):
    description = stock["json"]
    feature = next(f for f in description["features"] if f["path"].endswith("/" + path))
    name = description["members"][feature["arrays"][0]["member"]]["name"]
    return stock.get(name, stock.get(name.lower()))


def test_stock_readers_return_every_field_at_full_precision(hub, shards, out, tmp_path):
    pytest.importorskip("datasets", reason="datasets is not installed")
    assert len(shards) > 1
    simshard.push_to_hub("me/cfd", out)
    subprocess.run([sys.executable, "-c", STOCK], cwd=tmp_path, check=True)
    found = pickle.loads((tmp_path / "found.pickle").read_bytes())
    assert len(found) == 5
    for reader, rows in found.items():
        assert len(rows) == 12
        for i, stock in enumerate(rows):
            written = build(i)
            assert list(map(float, stock["json"]["times"])) == written.times, reader
            for name in ["p", "P", "ids", "mask"] + ["late"] * (i >= 9):
                assert list(member_of(stock, name)) == written[name].tolist(), (reader, i, name)
            steps = [written["pressure", time] for time in written.times]
            assert list(member_of(stock, "pressure")) == np.concatenate(steps).tolist()
            assert b"".join(member_of(stock, "wing")) == b"naca%d" % i
        assert (rows[4]["log.txt"], rows[4]["cfl.json"]) == ("done", {"cfl": 0.5})
    assert (
        "no exact column for: Base_2_2\\_\\_Zone\\_\\_VertexFields\\_\\_mode"
        in (out / "README.md").read_text()
    )


@pytest.mark.parametrize("decoded", [False, True])
def test_the_stage_gives_exact_samples_with_their_shared_meshes(shards, decoded):
    stock = webdataset.WebDataset(shards, shardshuffle=False)
    assert any(not any("connectivity" in name for name in each) for each in stock)
    read = list((stock.decode() if decoded else stock).compose(simshard.decode_samples))
    assert [each.run for each in read] == [str(i) for i in range(12)]
    for i, each in enumerate(read):
        assert_same(build(i), each)
    assert read[4].extras["log.txt"] == "done"


def test_the_stage_says_when_it_comes_too_late_or_the_shard_is_damaged(shards, out):
    stock = list(webdataset.WebDataset(shards[:1], shardshuffle=False))
    with pytest.raises(ValueError, match="before any shuffle"):
        list(simshard.decode_samples(stock[1:]))
    with pytest.raises(ValueError, match="no simshard description"):
        list(simshard.decode_samples([{"__key__": "cat", "jpg": b""}]))
    with pytest.raises(simshard.DamageError, match=r"sample_000000000: the member .* is missing"):
        list(simshard.decode_samples([{k: v for k, v in stock[0].items() if "ids" not in k}]))

    path = out / shards[0]
    flip(path, path.read_bytes().index(build(1)["p"].tobytes()))
    with pytest.raises(simshard.DamageError, match=rf"{path.name}: sample_000000001: .*checksum"):
        list(webdataset.WebDataset(shards, shardshuffle=False).compose(simshard.decode_samples))


def test_urls_prints_one_splits_shards_in_order(shards, tmp_path):
    assert invoke("urls", "out", "--split", "train_500", cwd=tmp_path).stdout.splitlines() == shards
    listed = json.loads(invoke("urls", "out", "--json", cwd=tmp_path).stdout)
    assert (listed["split"], listed["num_samples"], len(listed["urls"])) == ("train", 2, 1)
    assert "train_500" in invoke("urls", "out", "--split", "valid", cwd=tmp_path, status=2).stderr
