"""Random access, partial reads, statistics and the catalog."""

import gc
import json
import os
import pickle
import tarfile
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from io import FileIO
from pathlib import Path

import numpy as np
import pytest
from samples import PRESSURE, arrays, assert_same, flip, sample, tree_of

import simshard
from simshard.model.tree import walk
from simshard.store import local

SIDE, STEPS = 50, 20
STEP_BYTES = SIDE * SIDE * 8


def build(i):
    heat = arrays(100 + i, side=SIDE, steps=STEPS)["pressure"]
    return sample(i, side=SIDE, steps=STEPS, heat=heat, mach=i / 10, wing=f"naca{i}")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    simshard.save_to_disk(root, build, {"train": range(7), "test": []}, shard_size="3MB")
    return root


@pytest.fixture
def train(root):
    return simshard.open_dataset(root)["train"]


@pytest.fixture
def reads(monkeypatch):
    """Each read of a dataset's file, as (name, bytes)."""
    log = []

    names, preadv = {}, os.preadv

    class Counting(FileIO):
        def __init__(self, path):
            super().__init__(path)
            names[self.fileno()] = Path(path).name

        def readall(self):
            data = super().readall()
            log.append((names[self.fileno()], len(data)))
            return data

    def counting(descriptor, buffers, offset):
        count = preadv(descriptor, buffers, offset)
        log.append((names[descriptor], count))
        return count

    monkeypatch.setattr(local, "FileIO", Counting)
    monkeypatch.setattr(os, "preadv", counting)
    return log


def test_a_split_is_a_sequence(root, train):
    assert [each.run for each in train] == list("0123456")
    assert [each.run for each in train[5:1:-2]] == ["5", "3"]
    assert_same(build(6), train[-1])
    assert_same(build(4), train[np.int64(4)])
    for position in (7, -8):
        with pytest.raises(IndexError, match="7 samples"):
            train[position]
    assert list(simshard.open_dataset(root)["test"]) == []
    with pytest.raises(KeyError, match="the splits are train, test"):
        simshard.open_dataset(root)["valid"]


def test_length_reads_nothing_and_a_sample_only_its_own_shard_and_index(root, reads):
    train = simshard.open_dataset(root)["train"]
    assert (len(train), reads) == (7, [])
    train[4]
    assert sorted({name[:12] + name[29:] for name, _ in reads}) == [
        "train-000001.json",
        "train-000001.tar",
    ]
    assert sum(size for _, size in reads) < 1.25 * 2 * STEPS * STEP_BYTES


def test_a_window_of_one_field_is_one_read_of_just_those_bytes(root, train, reads):
    window = train.read(0, features=["pressure"], times=slice(10, 13))
    with tarfile.open(min(root.glob("data/train/*.tar"))) as tar:
        description = tar.next().size
    assert [size for name, size in reads if name.endswith(".tar")] == [description, 3 * STEP_BYTES]
    assert window.times == [2.5, 2.75, 3.0]
    assert [path for path in window.features if "/Time/" not in path] == [PRESSURE]
    for when in window.times:
        assert np.array_equal(window["pressure", when], build(0)["pressure", when])


def test_features_go_by_any_stretch_of_their_path(train):
    read = train.read(1, features=["GridCoordinates", "Global/mach"], times=[-1, 0])
    assert read.times == [0.0, 4.75]
    assert ("CoordinateY" in read, "mach" in read, "heat" in read) == (True, True, False)
    assert train.read(1, "heat", 3).times == [0.75]


def test_mistakes_in_a_selection_are_named(train):
    with pytest.raises(KeyError, match='Did you mean "pressure"'):
        train.read(0, features=["presure"])
    with pytest.raises(TypeError, match="times counts steps"):
        train.read(0, times=slice(0.5, 1.0))
    with pytest.raises(IndexError, match="20 steps"):
        train.read(0, times=[20])


def test_a_feature_that_only_other_samples_have_is_simply_absent(out):
    simshard.save_to_disk(out, lambda i: sample(i, q=np.ones(16) if i else None), {"train": [0, 1]})
    train = simshard.open_dataset(out)["train"]
    assert ["q" in train.read(i, ["q"]) for i in (0, 1)] == [False, True]


def test_a_sample_names_what_is_ambiguous_or_absent(train):
    read = train[0]
    with pytest.raises(KeyError, match="could be any of Base_2_2/Time/TimeValues, Global/Time"):
        read["TimeValues"]
    with pytest.raises(KeyError, match='Did you mean "heat"'):
        read["heet"]
    with pytest.raises(KeyError, match=r"no time 0\.3"):
        read["heat", 0.3]
    with pytest.raises(KeyError, match=r'no feature "mach" at time 0\.25'):
        read["mach", 0.25]


def test_an_edit_at_one_time_never_changes_another(out):
    simshard.save_to_disk(out, lambda i: sample(i, steps=2, wall=np.ones(16)), {"train": [0]})
    read = simshard.open_dataset(out)["train"][0]
    read["wall", 0.0][:] = 5
    assert read["wall", 0.25].max() == 1
    with pytest.raises(ValueError, match="read-only"):
        read["CoordinateX", 0.0][:] = 5


def test_statistics_are_those_of_all_finite_values_of_the_split(out):
    fields = [1e6 + np.random.default_rng(i).normal(i, i + 1, 70_000 + i) for i in range(5)]
    fields[1][:3] = np.nan, np.inf, -np.inf
    fields[2] = fields[2].astype(np.float32)
    fields[3][:] = np.nan
    ids = {"train": range(5)}
    simshard.save_to_disk(out, lambda i: sample(i, pressure=fields[i]), ids, shard_size="1MB")
    stats = simshard.open_dataset(out)["train"].stats[PRESSURE]
    values = np.concatenate(fields)
    values = values[np.isfinite(values)]
    assert (stats["count"], stats["min"], stats["max"]) == (values.size, values.min(), values.max())
    assert stats["mean"] == pytest.approx(values.mean(), rel=1e-14)
    assert stats["variance"] == pytest.approx(values.var(), rel=1e-9)
    assert (stats["dtypes"], stats["num_samples"]) == (["float32", "float64"], 5)


def test_catalog_has_parameters_and_ranges_without_reading_a_shard(train, reads):
    catalog = train.catalog
    assert {name.rpartition(".")[2] for name, _ in reads} == {"parquet"}
    assert catalog["mach"].tolist() == [i / 10 for i in range(7)]
    assert catalog.loc[3, ["run", "position", "steps", "wing"]].tolist() == ["3", 3, STEPS, "naca3"]
    assert catalog.loc[3, f"{PRESSURE}.max"] == arrays(3, SIDE, STEPS)["pressure"].max()


def test_a_split_can_be_pickled(train):
    train[0]
    assert_same(build(2), pickle.loads(pickle.dumps(train))[2])


@pytest.mark.filterwarnings("ignore:This process.*is multi-threaded")
def test_a_split_feeds_a_torch_loader_with_workers(train):
    data = pytest.importorskip("torch.utils.data", reason="torch is not installed")
    batches = list(data.DataLoader(train, batch_size=3, num_workers=1))
    assert [[each.run for each in batch] for batch in batches] == [list("012"), list("345"), ["6"]]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(format_version=4), "format version 4.*Upgrade simshard"),
        (lambda m: m["splits"]["train"].update(num_samples=2), "the shards hold 1"),
        *(
            (lambda m, p=path: m["splits"]["train"]["shards"][0]["tar"].update(path=p), "inside")
            for path in ("../x.tar", "/tmp/x.tar", "data/../../x.tar", "data\\..\\x", "pipe:ls")
        ),
    ],
)
def test_a_manifest_from_the_future_or_pointing_outside_is_refused(out, edit, message):
    simshard.save_to_disk(out, sample, {"train": [0]})
    manifest = json.loads((out / "manifest.json").read_bytes())
    edit(manifest)
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.open_dataset(out)


def test_opening_what_is_no_dataset_says_why(tmp_path, root):
    for path, version, message in [
        (tmp_path / "absent", None, "there is no such folder"),
        (tmp_path, None, r"it has no manifest\.json"),
        (root / "manifest.json", None, "it is a file"),
        (root, 9, "has no version 9; it has 1"),
    ]:
        with pytest.raises(simshard.SimshardError, match=message):
            simshard.open_dataset(path, version)


def test_unchecked_arrays_are_read_only_views_of_the_shard(root):
    train = pickle.loads(pickle.dumps(simshard.open_dataset(root, verify=False)["train"]))
    assert_same(build(3), train[3])
    first, again = train[3]["pressure"], train[3]["pressure"]
    assert (np.shares_memory(first, again), first.flags.writeable) == (True, False)


def test_a_samples_memory_is_freed_with_it(train):
    gc.disable()
    try:
        pressure = weakref.ref(train[0]["pressure"])
        assert pressure() is None
    finally:
        gc.enable()


def test_threads_do_not_wait_for_each_others_descriptions(train, monkeypatch):
    both_read, preadv, waited = threading.Barrier(2, timeout=20), os.preadv, set()

    def meeting(*arguments):
        if threading.current_thread() not in waited:
            waited.add(threading.current_thread())
            both_read.wait()
        return preadv(*arguments)

    monkeypatch.setattr(os, "preadv", meeting)
    with ThreadPoolExecutor(2) as threads:
        samples = list(threads.map(lambda position: train.read(position, "mach"), [0, 1]))
    assert [read["mach"] for read in samples] == [0, 0.1]


def test_a_large_sample_is_read_by_two_threads_and_damage_anywhere_in_it_is_found(out, monkeypatch):
    large = sample(0, side=200, steps=30)
    simshard.save_to_disk(out, lambda _: large, {"train": [0]})
    train, threads, preadv = simshard.open_dataset(out)["train"], set(), os.preadv

    def slowly(*arguments):
        threads.add(threading.current_thread())
        time.sleep(0.002)
        return preadv(*arguments)

    monkeypatch.setattr(os, "preadv", slowly)
    assert_same(large, train[0])
    assert sorted(thread.is_alive() for thread in threads) == [False, True]

    (shard,) = out.glob("data/train/*.tar")
    for step in range(0, 30, 4):
        flip(shard, offset := -10_000 - step * 200 * 200 * 8)
        with pytest.raises(simshard.DamageError, match=r"sample_000000000.*pressure"):
            train[0]
        flip(shard, offset)


def test_samples_with_one_outline_share_no_list_and_no_array(out):
    simshard.save_to_disk(out, sample, {"train": [0, 1]})
    train = simshard.open_dataset(out)["train"]
    for _, node in list(walk(train[0].data[0.0])):
        if node[1] is not None:
            node[1][...] = 7
        node.clear()
    assert_same(sample(1), train[1])


def test_statistics_are_right_when_they_are_merged_a_few_shards_at_a_time(out):
    # The catalog is merged 50,000 feature rows at a time.
    filler = {f"f{number}": 0.0 for number in range(1000)}

    def tiny(i):
        values = {"q": np.arange(i % 7) * i / 3, f"r{i % 2}": i}
        return simshard.Sample({0.0: tree_of(**values, **filler)})

    simshard.save_to_disk(out, tiny, {"train": range(60)}, shard_size="8MB")
    stats = simshard.open_dataset(out)["train"].stats
    values, q = np.concatenate([tiny(i)["q"] for i in range(60)]), stats["q"]
    assert (q["num_samples"], q["count"], q["max"]) == (60, values.size, values.max())
    assert (q["mean"], q["variance"]) == pytest.approx((values.mean(), values.var()))
    assert (stats["r1"]["num_samples"], stats["r1"]["mean"]) == (30, pytest.approx(30))
