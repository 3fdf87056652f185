"""Shards are what docs/format.md says, as tools other than simshard see them."""

import io
import json
import subprocess
import tarfile
from collections import Counter
from io import FileIO
from pathlib import PurePath

import numpy as np
import pyarrow.parquet
import pytest
import xxhash
from samples import arrays, assert_same, contents, sample, tree_of
from webdataset.tariterators import group_by_keys, tar_file_expander

import simshard
from simshard.codec.blocks import Spool
from simshard.codec.checksums import to_json
from simshard.codec.description import npy_header
from simshard.codec.encode import encode
from simshard.codec.flatten import flatten
from simshard.codec.member_names import member_names
from simshard.config.settings import Encoding
from simshard.store import shard_writer
from simshard.store.names import is_shard_file, shard_file
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import ShardWriter
from simshard.store.stored_sample import StoredSample

PRESSURE = "base_2_2__zone__vertexfields__pressure.npy"
CONNECTIVITY = "base_2_2__zone__elements_tri_3__elementconnectivity.npy"


def stock_samples(shard):
    with shard.open("rb") as stream:
        return list(group_by_keys(tar_file_expander([{"url": shard.name, "stream": stream}])))


def shards(out):
    return sorted(out.glob("data/train/*.tar"))


def test_system_tar_lists_ordinary_names_unchanged(out):
    simshard.save_to_disk(out, lambda i: sample(i, mach=0.8), {"train": [0]})
    listing = subprocess.run(
        ["tar", "tf", *shards(out)], capture_output=True, text=True, check=True
    )
    assert [name.removeprefix("sample_000000000.") for name in listing.stdout.split()] == [
        "json",
        "Base_2_2__Zone__GridCoordinates__CoordinateX.npy",
        "Base_2_2__Zone__GridCoordinates__CoordinateY.npy",
        "Base_2_2__Zone__Elements_TRI_3__ElementConnectivity.npy",
        "Base_2_2__Zone__VertexFields__pressure.npy",
        "Global__mach.npy",
    ]


def test_only_ambiguous_unsafe_or_long_names_are_escaped():
    ordinary = [("Zone", "alpha.water"), ("Zone", "U_0"), ("x" * 79,)]
    awkward = [
        ("P",),
        ("p",),
        ("a__b",),
        ("a_", "c"),
        ("é",),
        ("../x",),
        ("y" * 80,),
        ("d",),
        ("d",),
    ]
    names = member_names((*ordinary, *awkward), ".npy")
    assert names[:3] == ["Zone__alpha.water.npy", "Zone__U_0.npy", "x" * 79 + ".npy"]
    assert all("~" in name and len(name) <= 83 for name in names[3:])
    assert len({name.lower() for name in names}) == len(names)
    assert member_names((("p",), ("P",)), ".npy") == [names[4], names[3]]


def test_time_steps_lie_in_one_member_and_what_stays_is_stored_once(out):
    pressure = arrays(0, steps=5)["pressure"]
    pressure[1] = pressure[0]
    built = sample(0, steps=5, pressure=pressure.astype(">f8"), wall=np.arange(16.0))
    simshard.save_to_disk(out, lambda _: built, {"train": [0]})
    (stock,) = stock_samples(*shards(out))
    stored = np.load(io.BytesIO(stock[PRESSURE]))
    assert stored.dtype.str == "<f8"
    assert np.array_equal(stored.reshape(5, 16), pressure)
    assert np.load(io.BytesIO(stock["base_2_2__zone__vertexfields__wall.npy"])).shape == (16,)
    assert np.load(io.BytesIO(stock[CONNECTIVITY])).shape == (54,)


@pytest.mark.parametrize(("share", "expected"), [(True, [1, 0, 0]), (False, [1, 1, 1])])
def test_a_repeated_mesh_is_stored_once_per_shard_but_fields_never_shared(out, share, expected):
    options = {"shard_size": "1MB", "share_meshes": share}
    simshard.save_to_disk(out, lambda _: sample(0, side=60), {"train": range(40)}, **options)
    assert len(shards(out)) > 1
    for shard in shards(out)[:-1]:
        stock = stock_samples(shard)
        assert [CONNECTIVITY in each for each in stock[:3]] == expected
        assert all(PRESSURE in each for each in stock)
    for shard in shards(out)[:-1]:
        shard.unlink()
    assert_same(sample(0, side=60), simshard.open_dataset(out)["train"][-1])


def test_shards_fill_up_to_their_size_and_an_oversized_sample_lies_alone(out):
    def build(i):
        return sample(i, side=100 if i == 20 else 30)

    simshard.save_to_disk(out, build, {"train": range(40)}, shard_size=200_000)
    held = {shard: [each["__key__"] for each in stock_samples(shard)] for shard in shards(out)}
    assert [key for keys in held.values() for key in keys] == [f"sample_{i:09d}" for i in range(40)]
    oversized = [keys for shard, keys in held.items() if shard.stat().st_size > 200_000]
    assert oversized == [["sample_000000020"]]
    one_more = tarfile.BLOCKSIZE * 60
    assert shards(out)[0].stat().st_size + one_more > 200_000


def test_files_are_byte_identical_whatever_the_number_of_processes(tmp_path):
    for workers in (1, 3):
        ids = {"train": range(300), "test": range(300, 310)}
        options = {"num_proc": workers, "shard_size": "400kB"}
        simshard.save_to_disk(tmp_path / str(workers), sample, ids, **options)
    one, three = (contents(tmp_path / name, "[di]*/*/*") for name in ("1", "3"))
    assert len(one) > 12
    assert one == three


def test_manifest_and_catalog_are_readable_without_simshard(out):
    simshard.save_to_disk(out, lambda i: sample(i, mach=i / 2), {"train": [3, 4]})
    manifest = json.loads((out / "manifest.json").read_bytes())
    assert manifest == json.loads((out / "versions" / "000001.json").read_bytes())
    (shard,) = manifest["splits"]["train"]["shards"]
    for file in (shard["tar"], shard["index"], shard["catalog"]):
        data = (out / file["path"]).read_bytes()
        assert (len(data), xxhash.xxh3_128_hexdigest(data)) == (file["size"], file["xxh3"])
    rows = pyarrow.parquet.read_table(out / shard["catalog"]["path"]).to_pylist()
    assert [(r["run"], r["key"], json.loads(r["parameters"])) for r in rows] == [
        ("3", "sample_000000000", {"mach": 1.5}),
        ("4", "sample_000000001", {"mach": 2.0}),
    ]


class Sparse:
    """A file that leaves a hole where it is given `zeros`."""

    def __init__(self, file, zeros):
        self.file, self.zeros = file, zeros

    def write(self, buffer):
        if memoryview(buffer).obj is self.zeros:
            self.file.seek(len(buffer), io.SEEK_CUR)
        else:
            self.file.write(buffer)


def test_a_member_over_8_gib_is_one_plain_tar_entry_and_what_follows_it_reads(on_disk):
    zeros, pieces = bytes(1 << 20), 8200
    data = {0.0: tree_of(huge=np.zeros(1, np.uint8), after=np.arange(5.0))}
    text, members, buffers, _ = encode(flatten(data), "big", Encoding(), {}, None, Spool())
    size = len(zeros) * pieces
    header = npy_header("|u1", [size], False)
    members[0].update(shape=[size], blocks=[(len(header), size, "unread")])
    text = to_json(json.loads(text) | {"members": members})
    buffers[0] = [header, *[zeros] * pieces]

    path = on_disk / "big.tar"
    with path.open("wb") as file:
        writer = ShardWriter(Sparse(file, zeros))
        entry = writer.add("sample_0", "big", text, members, buffers.__getitem__, None)
        writer.finish()

    with tarfile.open(path) as tar:
        _, huge, _ = tar.getmembers()
    assert huge.size == len(header) + size > 8 << 30
    assert path.stat().st_blocks * 512 < 1 << 20
    assert huge.offset_data - huge.offset == tarfile.BLOCKSIZE
    with FileIO(path) as file:
        stored = StoredSample(ShardBytes(file), entry)
        assert stored.load(paths={"after"})["after"].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("size", [0, 1, 8**11 - 1, 8**11, 2**50])
def test_a_header_is_what_tarfile_would_write(size):
    for name in ("a", "n" * 100):
        info = tarfile.TarInfo(name)
        info.size = size
        assert shard_writer.tar_header(name, size) == info.tobuf(tarfile.GNU_FORMAT)


def test_no_folder_outgrows_the_hubs_limit_and_sorted_paths_stay_in_order():
    for suffixes in (["tar"], ["json", "parquet"]):
        paths = [shard_file("a-1", n, "0" * 32, each) for n in range(20_000) for each in suffixes]
        entries = {*map(PurePath, paths), *(PurePath(path).parent for path in paths)}
        assert max(Counter(entry.parent for entry in entries).values()) < 10_000
        assert (sorted(paths), all(map(is_shard_file, paths))) == (paths, True)
