"""WebDataset's own samples, and dicts of named arrays, as what is written."""

import json
import pickle
import subprocess
from collections import UserDict

import numpy as np
import pytest
from ingests import reasons
from samples import arrays, assert_same, contents, flip, sample, write_run, write_runs
from shards import by_webdataset, keyed, members_of, npy, write_shards

import simshard

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def save(out, samples, **options):
    simshard.save_to_disk(out, samples.__getitem__, {"train": range(len(samples))}, **options)
    return simshard.open_dataset(out)["train"]


def shards_of(out):
    return sorted(out.glob("data/train/*.tar"))


@pytest.mark.parametrize("num_proc", [1, 2])
def test_the_stock_reader_gets_what_webdatasets_own_writer_would_give(out, tmp_path, num_proc):
    more = {"text.txt": "é", "meta.json": '{"a": 1}', "p.npz": {"p": np.arange(2)}}
    samples = [keyed(number, **more) for number in range(9)]
    train = save(out, samples, shard_size="20kB", num_proc=num_proc)
    expected = by_webdataset(write_shards(tmp_path / "stock", samples))
    assert len(shards_of(out)) > 2
    assert all(shard.stat().st_size <= 20_000 for shard in shards_of(out))
    assert by_webdataset(shards_of(out)) == members_of(train.webdataset()) == expected
    assert json.loads((out / "manifest.json").read_bytes())["format_version"] == 2


def test_npy_members_are_features_and_the_others_extras(out):
    train = save(out, [keyed(number, **{"P.npy": np.float64(number)}) for number in range(4)])
    third = train[3]
    assert (third.run, third["__key__"], third.features) == ("s0003", "s0003", ["p", "u"])
    assert third["u"].tolist() == third["u.npy"].tolist() == keyed(3)["u.npy"].tolist()
    assert (third["P"].shape, third["json"], third["cls"]) == ((), {"mach": 0.3}, 0)
    assert [name in third for name in ("u.npy", "GEO.stl", "v.npy")] == [True, True, False]
    assert (train.stats["u"]["max"], train.stats["u"]["count"]) == (8, 24)
    assert [each.run for each in train.where("p.max > 1")] == ["s0002", "s0003"]
    assert train.read(1, ["u.npy"]).features == ["u"]
    (batch,) = train.loader(batch_size=4, shuffle=False, normalize=True, channel_axis={"u": None})
    assert batch["u.npy"].shape == (4, 3, 2)
    assert (batch["u"].mean(), batch["u"].std()) == pytest.approx((0, 1), abs=1e-6)


AWKWARD = {
    "big.npy": np.arange(4, dtype=">f8"),
    "columns.npy": np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)),
    "empty.npy": np.empty((0, 3)),
    "names.npy": np.array(["é", "b"]),
    "npy": np.array(True),
}


def test_arrays_and_their_bytes_stay_exact_also_in_a_copy(out, tmp_path):
    header = (
        b"\x93NUMPY\x01\x00\x46\x00"
        + b"{'shape':(2,),'descr':'<i4','fortran_order':True}".ljust(69)
    )
    given = {name: npy(array) for name, array in AWKWARD.items()}
    given |= {"Odd.NPY": header + b"\n" + bytes(8), "records.npy": npy(np.zeros(2, "i4,f8"))}
    train = save(out, [{"__key__": "a", **given}])
    assert by_webdataset(shards_of(out)) == [
        {"__key__": "a"} | {k.lower(): v for k, v in given.items()}
    ]
    read = train[0]
    for name, array in AWKWARD.items():
        assert (read[name].dtype, read[name].shape) == (array.dtype, array.shape)
        assert (read[name].tolist(), read[name].flags.fnc) == (array.tolist(), array.flags.fnc)
    assert (read["odd"].tolist(), list(read.extras)) == ([0, 0], ["records.npy"])
    save(tmp_path / "copy", [read])
    assert contents(tmp_path / "copy" / "data") == contents(out / "data")


def test_a_members_own_name_wins_over_a_features(out):
    arrays = {"json.npy": np.ones(1), "u.npy.npy": np.zeros(1)}
    read = save(out, [keyed(1, **arrays)])[0]
    np.testing.assert_equal({name: read[name] for name in keyed(1, **arrays)}, keyed(1, **arrays))


def test_a_changed_array_is_what_a_copy_gets(out, tmp_path):
    read = save(out, [keyed(1)])[0]
    read.data[0.0][2][0][1] = np.arange(3)
    save(tmp_path / "copy", [read])
    assert by_webdataset(shards_of(tmp_path / "copy"), decode=True)[0]["u.npy"].tolist() == [
        0,
        1,
        2,
    ]


def test_long_keys_with_folders_are_what_tar_lists(out):
    keys = ["v1.0/wing/Flügel", "./b", "x" * 95, "long/" * 40 + "key"]
    train = save(out, [{"__key__": key, "u.npy": np.ones(2), "cls": 1} for key in keys])
    assert [each["__key__"] for each in by_webdataset(shards_of(out))] == keys
    assert [(each.run, each["cls"]) for each in train] == [(key, 1) for key in keys]
    listing = ["tar", "--quoting-style=literal", "-tf", *shards_of(out)]
    assert f"{keys[-1]}.u.npy" in subprocess.check_output(listing, encoding="utf-8").split()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"__key__": "s0000"}, 'train: two samples have the key "s0000"'),
        ({"__key__": "mach0.8"}, 'the key "mach0.8" has a dot'),
        *(({"__key__": key}, "cannot be a key") for key in ("", "a/", "/a", "../a", "a\n", "__a")),
        ({"__key__": None}, "Use text or a whole number"),
        *(({name: b""}, "Pickle and torch") for name in ("pkl", "model.pth", "x.pyd.gz")),
        ({"a.npy": np.array([{}])}, "allow_pickle"),
        ({"a.npy": pickle.dumps(1)}, "not a valid .npy"),
        ({"a.npy": npy(np.ones(9))[:-1]}, "claims to hold 72"),
        ({"a.npy": np.ma.masked_all(2)}, "masked"),
        ({"U.npy": np.ones(2)}, '"u.npy" and "U.npy" would be read as one'),
        ({"a/b.txt": ""}, "cannot name a member"),
        ({"u": np.ones(2)}, "no encoder for that extension"),
    ],
)
def test_a_sample_that_would_not_read_back_is_refused(out, changes, message):
    with pytest.raises(simshard.SampleError, match=message):
        save(out, [keyed(0), keyed(1) | changes])
    assert not (out / "manifest.json").exists()


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({"__key__": "a"}, {}, "at least one member"),
        ({"u.npy": np.ones(2)}, {}, 'no "__key__"'),
        ({"json": {}}, {}, 'add "__key__"'),
        ({"cls": 3, "img.png": np.ones((2, 2))}, {}, 'no "__key__"'),
        ({"p": [[1], [1, 2]]}, {}, '"p" is not an array'),
        (keyed(0), {"compression": "gzip"}, "compression would rename"),
    ],
)
def test_other_mistakes_are_named(out, given, options, message):
    with pytest.raises(simshard.SampleError, match=message):
        save(out, [given], **options)


def test_keys_may_start_again_in_each_split_and_pipelines_can_be_saved(out, tmp_path):
    shards = write_shards(tmp_path / "stock", map(keyed, range(3)))
    pipeline = simshard.open_dataset(shards)["train"].webdataset
    simshard.save_to_disk(out, generators={"train": pipeline, "test": pipeline})
    assert by_webdataset(out.glob("data/test/*.tar")) == by_webdataset(shards)


def test_damage_is_found_and_the_rest_can_be_maintained(stages, out):
    train = save(out, [keyed(number) for number in range(6)], shard_size="12kB")
    before = members_of(train.webdataset())
    for lost in (*sorted(out.glob("index/train/*"))[:2], sorted(out.glob("index/train/*"))[3]):
        lost.unlink()
    stages.repair()
    assert stages.audit().ok
    stages.remove("s0001")
    stages.compact(shard_size="1MB")
    assert by_webdataset(shards_of(out)) == [before[0], *before[2:]]
    (shard,) = shards_of(out)
    flip(shard, shard.read_bytes().index(keyed(4)["u.npy"].tobytes()))
    with pytest.raises(simshard.DamageError, match=r'run s0004.*"u" does not match'):
        simshard.open_dataset(out)["train"][3]


def test_keyed_samples_are_published_and_downloaded_in_part(out, hub, tmp_path):
    save(out, [keyed(number, **{"v.npy.gz": np.ones(2)}) for number in range(3)])
    simshard.push_to_hub("me/keyed", out)
    remote = simshard.open_dataset("hf://datasets/me/keyed")["train"]
    assert members_of(remote.webdataset()) == by_webdataset(shards_of(out))
    simshard.download_from_hub("me/keyed", tmp_path / "part", {"train": [2]})
    assert by_webdataset(shards_of(tmp_path / "part")) == by_webdataset(shards_of(out))[2:]


def test_datasets_gets_every_member(out, tmp_path):
    import datasets

    save(out, [keyed(number) for number in range(2)])
    rows = datasets.load_dataset(str(out), split="train", streaming=True, cache_dir=tmp_path / "hf")
    np.testing.assert_equal(members_of(rows), [keyed(0), keyed(1)])


READER = """
import numpy as np
def read(path):
    return {"__key__": "same" if path.stem > "run_1" else "first" + path.stem[-1],
            "p.npy": np.load(path)["pressure"], "json": {"file": path.name}}
"""


def test_a_reader_may_return_a_keyed_sample_but_not_repeat_a_key(stages, reader, runs, out):
    write_runs(runs, range(3))
    stages.ingest(reader=reader(READER))
    write_runs(runs, range(3, 4))
    report = stages.ingest(reader=reader(READER), checks={"max_failed_share": 1})
    assert 'its key "same" is also that of run_2' in reasons(report)["run_3"]
    found = [
        (each["__key__"], each["json"]["file"]) for each in by_webdataset(shards_of(out), True)
    ]
    assert found == [("first0", "run_0.npz"), ("first1", "run_1.npz"), ("same", "run_2.npz")]
    assert list(simshard.open_dataset(out)["train"].catalog["__key__"]) == [
        "first0",
        "first1",
        "same",
    ]


def test_a_reader_may_yield_keyed_samples(stages, reader, runs):
    (runs / "all.dat").touch()
    source = "import shards\ndef read(path):\n    yield from map(shards.keyed, range(2))"
    stages.ingest(reader=reader(source))
    assert stages.ids() == ["all/s0000", "all/s0001"]


def test_named_arrays_give_the_sample_of_their_npz(out, runs):
    given = arrays(1, steps=2, **{"a/b": 2.0})
    write_run(runs, "a", 1, steps=2, **{"a/b": 2.0})
    made = simshard.Sample.from_arrays(given, run="a", extras={"log.txt": "done"})
    train = save(out, [given, made, UserDict(given)])
    for read in train:
        assert_same(simshard.read_run(runs / "a.npz"), read)
    assert ([each.run for each in train], train[1].extras["log.txt"]) == (["0", "a", "2"], "done")


def test_a_userdict_of_trees_is_still_a_sample(out):
    assert_same(sample(1), save(out, [UserDict(sample(1).data)])[0])


@pytest.mark.parametrize("ids", [{"train": [0, 1]}, {"train": [0], "test": [1]}])
def test_run_ids_that_repeat_give_a_warning(out, runs, ids):
    write_run(runs, "s", 0)
    with pytest.warns(UserWarning, match="the same run id, for 1 id: s"):
        simshard.save_to_disk(out, lambda _: simshard.read_run(runs / "s.npz"), ids)
    assert sum(map(len, simshard.open_dataset(out).values())) == 2
