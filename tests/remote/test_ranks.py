"""What training asks of the Hub's quotas, and of a cache that several ranks share."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

import pytest
from networks import skip_waits, tar_bytes, tar_requests
from samples import assert_same, sample

import simshard

URL = "hf://datasets/me/cfd"
SHARDS, PER_SHARD, RANKS = 72, 4, 4


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    ids = {"train": range(SHARDS * PER_SHARD)}
    options = {"shard_size": "370kB", "share_meshes": False}
    simshard.save_to_disk(root, lambda i: sample(i, side=40), ids, **options)
    assert len(list(root.glob("data/train/*"))) == SHARDS
    return root


@pytest.fixture
def published(hub, out, no_card_picture, monkeypatch):
    skip_waits(monkeypatch)
    simshard.save_to_disk(out, sample, {"train": range(20), "test": [20]})
    simshard.push_to_hub("me/cfd", out)
    hub.log.clear()
    return simshard.open_dataset(URL, cache=False)["train"]


def resolves(hub):
    return [each for each in hub.log if "/resolve/" in each.path and each.path.endswith(".tar")]


def refusals(hub):
    return sum(each.status >= 400 for each in hub.log)


def test_a_shard_is_resolved_once_for_all_ranges_and_threads_and_again_on_expiry(hub, published):
    hub.latency = 0.01
    for count in (1, 2):
        assert sum(map(len, published.loader(features="pressure"))) == 20
        assert [each.range for each in resolves(hub)] == [None] * count
        assert (refusals(hub) == 0) == (count == 1)
        hub.signing_key += 1


@pytest.mark.parametrize("fault", [{"status": 503}, {"drop": True}, {"cut": 10}])
def test_an_outage_of_the_storage_costs_no_resolve(hub, published, fault):
    hub.fail("GET", "/blob/", times=4, **fault)
    assert_same(sample(3), published[3])
    assert (hub.faults[0]["times"], len(resolves(hub))) == (0, 1)


def test_a_403_from_the_storage_is_retried_but_not_for_ever(hub, published):
    hub.fail("GET", "/blob/", status=403, times=5)
    assert_same(sample(3), published[3])
    hub.fail("GET", "/blob/", status=403, times=100)
    with pytest.raises(simshard.SimshardError, match="storage behind me/cfd answered 403"):
        published[4]


@pytest.mark.parametrize("at_first", [True, False])
def test_a_mirror_that_serves_files_itself_is_asked_for_ranges(hub, published, at_first):
    if not at_first:
        published[0]
        hub.signing_key += 1
    hub.redirects = False
    hub.log.clear()
    for position in range(10, 20):
        assert_same(sample(position), published[position])
    assert [each.range for each in resolves(hub)].count(None) == 1


def test_the_hubs_https_address_costs_one_refusal(hub, published):
    options = {"headers": {"Authorization": f"Bearer {hub.token}"}}
    url = f"{hub.url}/datasets/me/cfd/resolve/main"
    train = simshard.open_dataset(url, cache=False, storage_options=options)["train"]
    for position in range(20):
        train.read(position, "pressure")
    assert (len(resolves(hub)), refusals(hub)) == (2, 1)
    assert not any(each.had_auth for each in hub.log if "/blob/" in each.path)


def run_ranks(url, cache, size, ranks=RANKS, world_size=RANKS):
    """Take an epoch on ranks that keep in step, and return the runs that they got."""
    loaders = [
        simshard.open_dataset(url, cache=cache, cache_size=size)["train"].loader(
            2, rank=rank, world_size=world_size, shuffle_shards=2
        )
        for rank in range(ranks)
    ]
    return {run for step in zip_longest(*loaders) for batch in step for run in batch.runs}


def sizes(root):
    return [path.stat().st_size for path in root.glob("data/train/*")]


@pytest.mark.parametrize(("ranks", "room"), [(4, 21), (5, 26), (5, 80)])
def test_ranks_with_room_fetch_whole_shards_and_little_twice(hub, root, tmp_path, ranks, room):
    runs = run_ranks(hub.serve(root), tmp_path, room * max(sizes(root)), ranks, ranks)
    assert len(runs) == SHARDS * PER_SHARD
    assert tar_bytes(hub) < 1.1 * sum(sizes(root))
    assert sum(each.size in sizes(root) for each in tar_requests(hub)) >= SHARDS - 8


def test_ranks_without_room_fetch_each_sample_once_and_say_what_to_set(hub, root, tmp_path):
    with pytest.warns(UserWarning, match=r"4 ranks.*cache_size.* 1GB.*LOCAL_WORLD_SIZE") as warned:
        run_ranks(hub.serve(root), tmp_path, 6 * max(sizes(root)))
    assert len(warned) == RANKS
    assert tar_bytes(hub) < 1.1 * sum(sizes(root))


def test_only_the_ranks_of_this_node_share_its_cache(hub, root, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    run_ranks(hub.serve(root), tmp_path, 6 * max(sizes(root)), ranks=1)
    assert len(tar_requests(hub)) == SHARDS // RANKS


def test_a_shard_that_something_else_evicts_is_noticed(hub, root, tmp_path):
    train = simshard.open_dataset(hub.serve(root), cache=tmp_path / "cache")["train"]
    batches = iter(train.loader(1, shuffle=False))
    next(batches)
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    with pytest.warns(UserWarning, match="left the cache"):
        assert next(batches).runs == ["1"]


def test_ranks_that_start_together_fetch_each_catalog_once(hub, root, tmp_path):
    url, hub.latency = hub.serve(root), 0.01

    def start(_):
        return simshard.open_dataset(url, cache=tmp_path)["train"].loader()

    with ThreadPoolExecutor(RANKS) as threads:
        list(threads.map(start, range(RANKS)))
    assert sum(each.path.endswith(".parquet") for each in hub.log) == SHARDS
