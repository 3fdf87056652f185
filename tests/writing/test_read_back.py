"""The read-back holds a shard to WebDataset's rules, in little memory."""

import io
import tarfile
import tracemalloc

import numpy as np
import pytest
import webdataset
from samples import sample, tree_of

import simshard
from simshard.store.local import LocalStore
from simshard.writing.pack import write_shard
from simshard.writing.plan import plan_shard, stored_items
from simshard.writing.read_back import ReadBackError, verify_shard

PRESSURE = "Base_2_2__Zone__VertexFields__pressure.npy"


def staged_copy(out):
    """The dataset's first shard, written again in staging, and the path of its tar."""
    folder = LocalStore(out)
    items = stored_items(folder, folder.committed().shards[0])
    written = write_shard(plan_shard(folder, 0, items, "sharded"))
    return written, folder.staged / written.shard.tar.path


def files_of(path):
    with tarfile.open(path) as tar:
        return [(header.name, tar.extractfile(header).read()) for header in tar]


def write_tar(path, files):
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as tar:
        for name, content in files:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))


def second_json(files):
    return [name for name, _ in files].index("sample_000000001.json")


def with_a_member_in_the_next_sample(files):
    at = second_json(files)
    return [*files[: at - 1], files[at], files[at - 1], *files[at + 1 :]]


def without_the_shared_mesh(files):
    return [file for file in files if "CoordinateX" not in file[0]]


@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (with_a_member_in_the_next_sample, rf"sample_000000000 \(run 0\) differs in {PRESSURE}"),
        (without_the_shared_mesh, r"sample_000000000 \(run 0\) differs in .*CoordinateX"),
        (lambda files: [*files, ("sample_000000001.JSON", b"{}")], "JSON, which it has twice"),
        (lambda files: [*files, ("sample_000000001.x.txt", b"")], "x.txt, which it should not"),
        (lambda files: [*files, ("sample_000000002.json", b"{}")], "more samples than were"),
        (lambda files: [*files[:-1], (files[-1][0], files[-1][1] + b"0")], f"in {PRESSURE}"),
        (lambda files: files[second_json(files) :], r"sample_000000000 \(run 0\) is missing"),
    ],
)
def test_a_tar_whose_members_are_grouped_or_named_wrongly_is_deleted(out, alter, cause):
    simshard.save_to_disk(out, lambda seed: sample(seed, side=50), {"train": range(2)})
    written, tar = staged_copy(out)
    write_tar(tar, alter(files_of(tar)))
    with pytest.raises(ReadBackError, match=cause):
        verify_shard(written)
    assert not tar.exists()


def test_a_damaged_gzip_member_is_named(out):
    simshard.save_to_disk(out, sample, {"train": [0]}, compression="gzip")
    written, tar = staged_copy(out)
    *others, (name, content) = files_of(tar)
    write_tar(tar, [*others, (name, content[:-60] + bytes(60))])
    with pytest.raises(ReadBackError, match=f"differs in {PRESSURE}.gz"):
        verify_shard(written)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_the_read_back_holds_no_whole_array(out, compression):
    large = simshard.Sample({0.0: tree_of(u=np.ones(4_000_000))})
    simshard.save_to_disk(out, lambda _: large, {"train": [0]}, compression=compression)
    written, _ = staged_copy(out)
    tracemalloc.start()
    try:
        assert verify_shard(written).shard == written.shard
        assert tracemalloc.get_traced_memory()[1] < large["u"].nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # webdataset leaves its files open
def test_webdataset_groups_a_verified_shard_as_the_read_back_does(out):
    def awkward(number):
        names = ("p", "P", "a.b", "__meta__", "é/x", "json")
        tree = tree_of(**{name: np.arange(3) + number for name in names})
        return simshard.Sample({0.0: tree}, extras={"Notes.v2.txt": "fine"})

    simshard.save_to_disk(out, awkward, {"train": range(3)})
    (tar,) = out.glob("data/train/*.tar")
    found = [
        (f"{each['__key__']}.{name}", content)
        for each in webdataset.WebDataset(str(tar), shardshuffle=False)
        for name, content in each.items()
        if not name.startswith("__")
    ]
    assert len(found) == 3 * 8
    assert found == [(name.lower(), content) for name, content in files_of(tar)]
