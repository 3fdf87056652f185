"""The cache of remote reads."""

import multiprocessing
import os

import pytest
from networks import tar_bytes, tar_requests
from samples import assert_same, sample

import simshard
from simshard.remote.cache import Cache

forks = pytest.mark.filterwarnings("ignore:This process.*is multi-threaded")


def build(i):
    return sample(i, side=30)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    simshard.save_to_disk(root, build, {"train": range(8)}, shard_size="80kB")
    return root


def entries(folder):
    return [path for path in folder.glob("*/*") if len(path.name) >= 32]


def key(number):
    return f"{number:02x}" * 16


def read_all(url, **options):
    read = list(simshard.open_dataset(url, **options)["train"])
    assert len(read) == 8
    for i, each in enumerate(read):
        assert_same(build(i), each)


def test_files_of_one_name_are_told_apart_by_content(hub, tmp_path):
    for seed in (1, 2):
        simshard.save_to_disk(
            tmp_path / "a", sample, {"train": [seed]}, overwrite=True, layout="single"
        )
        (read,) = simshard.open_dataset(hub.serve(tmp_path / "a"), cache=tmp_path / "cache")[
            "train"
        ]
        assert_same(sample(seed), read)


@pytest.mark.parametrize("spoil", ["flip", "cut"])
def test_a_spoilt_entry_is_never_used_and_is_fetched_again(hub, root, tmp_path, spoil):
    url = hub.serve(root)
    simshard.open_dataset(url, cache=tmp_path)["train"].read(0, "pressure")
    read_all(url, cache=tmp_path)
    for path in entries(tmp_path):
        if spoil == "flip":
            path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))
        else:
            os.truncate(path, 100)
    partial = simshard.open_dataset(url, cache=tmp_path)["train"].read(0, "pressure")
    assert partial["pressure"].tobytes() == build(0)["pressure"].tobytes()
    for _ in range(3):
        hub.log.clear()
        read_all(url, cache=tmp_path)
    assert len(hub.log) == 1


def test_a_bad_transfer_is_not_kept(hub, root, tmp_path):
    train = simshard.open_dataset(hub.serve(root), cache=tmp_path)["train"]
    hub.fail("GET", r"\.tar", corrupt=True, skip=1)
    for _ in range(2):
        hub.log.clear()
        assert train.read(0, "pressure")["pressure"].tobytes() == build(0)["pressure"].tobytes()
    assert (hub.faults[0]["times"], hub.log) == (0, [])


def test_the_least_recently_used_go_first_and_other_files_never(tmp_path):
    cache = Cache(tmp_path, 1000)
    for number in range(3):
        cache.put(key(number), bytes(300))
        os.utime(tmp_path / key(number)[:2] / key(number), (number, number))
    (tmp_path / "00" / "notes.txt").write_bytes(bytes(5000))
    cache.open(key(0)).close()
    cache.put(key(3), bytes(300))
    cache.put(key(4), bytes(1001))
    assert sorted(path.name for path in entries(tmp_path)) == [key(0), key(2), key(3)]
    assert (tmp_path / "00" / "notes.txt").exists()


@pytest.mark.parametrize("size", [1000, 200_000])
def test_a_cache_smaller_than_the_dataset_keeps_to_its_size(hub, root, tmp_path, size):
    for _ in range(2):
        read_all(hub.serve(root), cache=tmp_path, cache_size=size)
        assert sum(path.stat().st_size for path in entries(tmp_path)) <= size


def test_a_cache_that_cannot_be_written_costs_one_warning(hub, root, tmp_path, monkeypatch):
    warned = []
    monkeypatch.setattr("simshard.remote.cache.log.warning", lambda *said: warned.append(said))
    (tmp_path / "file").touch()
    read_all(hub.serve(root), cache=tmp_path / "file")
    assert len(warned) == 1


def in_processes(function, count):
    processes = [
        multiprocessing.get_context("fork").Process(target=function, args=(n,))
        for n in range(count)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


@forks
def test_processes_share_it_within_its_size_and_what_a_dead_one_left_is_evicted(tmp_path):
    def die(_):
        with Cache(tmp_path, 10_000).adding(key(255), 4000):
            os._exit(9)

    def churn(number):
        cache = Cache(tmp_path, 10_000)
        for turn in range(150):
            mark = (number * 7 + turn) % 40
            cache.put(key(mark), bytes([mark]) * 900)
            if file := cache.open(key(mark // 2)):
                with file:
                    assert file.read() == bytes([mark // 2]) * 900

    assert (in_processes(die, 1), len(entries(tmp_path))) == ([9], 1)
    assert in_processes(churn, 3) == [0, 0, 0]
    assert 0 < sum(path.stat().st_size for path in entries(tmp_path)) <= 10_000
    assert not any(tmp_path.glob(f"ff/{key(255)}*"))


@forks
def test_ranks_that_share_it_fetch_each_shard_once_and_nothing_in_the_second_epoch(
    hub, root, tmp_path
):
    train = simshard.open_dataset(hub.serve(root), cache=tmp_path)["train"]
    loaders = [train.loader(2, rank=rank, world_size=2) for rank in range(2)]
    assert in_processes(lambda rank: list(loaders[rank]), 2) == [0, 0]
    shards = list(root.glob("data/train/*"))
    assert len(tar_requests(hub)) == len(shards) > 1
    assert tar_bytes(hub) == sum(path.stat().st_size for path in shards)
    hub.log.clear()
    for loader in loaders:
        loader.set_epoch(1)
        assert len(list(loader)) == 2
    assert hub.log == []
