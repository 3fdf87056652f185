"""The cache of remote reads."""

import multiprocessing
import os

import pytest
from networks import tar_bytes, tar_requests
from samples import assert_same, sample

import simshard
from simshard.store.cache import Cache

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
        cache.remember(number, lambda: bytes(260))
    (notes := entries(tmp_path)[0].with_name("notes.txt")).write_bytes(bytes(5000))
    assert cache.recall(0) == bytes(260)
    cache.remember(3, lambda: bytes(260))
    assert cache.remember(4, lambda: bytes(1001)) == bytes(1001)
    assert [number for number in range(5) if cache.recall(number)] == [0, 2, 3]
    assert notes.exists()


@pytest.mark.parametrize("spoil", [lambda data: data[:-1], lambda data: data + b"0", bytes.upper])
def test_a_value_is_made_once_and_again_if_its_entry_is_damaged(tmp_path, spoil):
    cache, values = Cache(tmp_path, 1000), iter([b"refused", b"first", b"second"])
    assert cache.remember(["a", 1], values.__next__, keep=lambda _: False) == b"refused"
    assert [cache.remember(["a", 1], values.__next__) for _ in range(2)] == [b"first"] * 2
    (entry,) = entries(tmp_path)
    entry.write_bytes(spoil(entry.read_bytes()))
    assert [cache.remember(["a", 1], values.__next__) for _ in range(2)] == [b"second"] * 2


@pytest.mark.parametrize("size", [1000, 200_000])
def test_a_cache_smaller_than_the_dataset_keeps_to_its_size(hub, root, tmp_path, size):
    for _ in range(2):
        read_all(hub.serve(root), cache=tmp_path, cache_size=size)
        assert sum(path.stat().st_size for path in entries(tmp_path)) <= size


def test_a_cache_that_cannot_be_written_costs_one_warning(hub, root, tmp_path, monkeypatch):
    warned = []
    monkeypatch.setattr("simshard.store.cache.log.warning", lambda *said: warned.append(said))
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
        for _ in Cache(tmp_path, 10_000).copying("unfinished", 4000, [b"begun"]):
            os._exit(9)

    def churn(number):
        cache = Cache(tmp_path, 10_000)
        for turn in range(150):
            key = (number * 7 + turn) % 40
            list(cache.copying(key, 900, [bytes([key]) * 900]))
            if file := cache.open(key // 2):
                with file:
                    assert file.read() == bytes([key // 2]) * 900

    assert in_processes(die, 1) == [9]
    (unfinished,) = entries(tmp_path)
    assert in_processes(churn, 3) == [0, 0, 0]
    assert 0 < sum(path.stat().st_size for path in entries(tmp_path)) <= 10_000
    assert not unfinished.exists()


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


def test_a_user_without_a_home_folder_reads_without_a_cache(hub, root, tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "SIMSHARD_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    read_all(root)
    read_all(hub.serve(root))
    assert list(tmp_path.iterdir()) == []
