"""Reading from the Hub, a web server and fsspec: what is fetched, and what a bad network does."""

import email.utils
import logging
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
from huggingface_hub import get_session
from networks import skip_waits, tar_bytes, tar_requests
from samples import arrays, assert_same, contents, flip, sample

import simshard
from simshard.remote.openers import open_store
from simshard.remote.store import without_credentials
from simshard.store import stored_split
from simshard.store.read_ahead import read_ahead

SIDE, STEPS, COUNT = 50, 4, 9
STEP_BYTES = SIDE * SIDE * 8


def build(i):
    others = {name: arrays(100 + i, SIDE, STEPS)["pressure"] for name in ("heat", "swirl")}
    return sample(i, side=SIDE, steps=STEPS, mach=i / 10, **others)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    simshard.save_to_disk(root, build, {"train": range(COUNT)}, shard_size="900kB")
    assert len(list(root.glob("data/train/*"))) == 3
    return root


@pytest.fixture
def copy(root, out):
    return shutil.copytree(root, out)


@pytest.fixture(autouse=True)
def waits(monkeypatch, tmp_path):
    monkeypatch.setenv("SIMSHARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("simshard.publishing.hub.repository.picture_of", lambda *_: None)
    return skip_waits(monkeypatch)


def train_at(url, **options):
    return simshard.open_dataset(url, **options)["train"]


def assert_whole(split):
    read = list(split)
    assert len(read) == COUNT
    for i, each in enumerate(read):
        assert_same(build(i), each)


def sizes(root):
    return [path.stat().st_size for path in sorted(root.glob("data/train/*"))]


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("kind", ["hub", "web", "web without ranges", "file", "memory", "zip"])
def test_every_kind_of_url_reads_exactly(hub, root, tmp_path, kind, cache):
    if kind == "hub":
        simshard.push_to_hub("me/cfd", root)
    elif kind == "memory":
        fsspec.filesystem("memory").pipe({f"/cfd/{k}": v for k, v in contents(root).items()})
    elif kind == "zip":
        shutil.make_archive(tmp_path / "all", "zip", root)
    url = {
        "hub": "hf://datasets/me/cfd",
        "file": root.as_uri(),
        "memory": "memory://cfd",
        "zip": f"zip://::{tmp_path}/all.zip",
    }.get(kind) or hub.serve(root, ranges=kind == "web")
    train = pickle.loads(pickle.dumps(train_at(url, cache=cache)))
    assert train.read(4, "heat", 2)["heat"].tobytes() == build(4)["heat", 0.5].tobytes()
    assert_same(build(8), train[-1])
    assert_whole(train)
    assert [each.run for each in train[7:1:-2]] == ["7", "5", "3"]
    assert train.where("mach > 0.65").catalog["run"].tolist() == ["7", "8"]


def test_a_hub_dataset_stays_at_its_commit_and_revisions_are_found(hub, copy):
    simshard.push_to_hub("me/cfd", copy)
    before = train_at("hf://datasets/me/cfd")
    simshard.save_to_disk(copy, sample, {"train": [77]}, overwrite=True)
    simshard.push_to_hub("me/cfd", copy)
    assert_whole(before)
    assert len(train_at("hf://datasets/me/cfd/")) == 1
    assert len(train_at("hf://datasets/me/cfd@v1")) == COUNT
    assert len(train_at("hf://datasets/me/cfd", version=1)) == COUNT
    for url, version, message in [
        ("hf://datasets/me/cfd", 9, "no branch, tag or commit v9"),
        ("hf://datasets/me/cfd@v1", 1, "takes no version"),
        ("hf://me/cfd/x", None, "not of the form"),
    ]:
        with pytest.raises(ValueError, match=message):
            simshard.open_dataset(url, version)


def test_a_private_repo_needs_the_token_which_goes_only_to_the_hub(hub, root, monkeypatch):
    simshard.push_to_hub("me/cfd", root)
    monkeypatch.setenv("HF_TOKEN", "")
    with pytest.raises(simshard.SimshardError, match=r"401.*hf auth login"):
        train_at("hf://datasets/me/cfd")
    hub.log.clear()
    train = train_at("hf://datasets/me/cfd", storage_options={"token": hub.token}, cache=False)
    for i in range(3):
        train.read(i, "heat")
    assert {each.had_auth for each in hub.log if "/blob/" in each.path} == {False}
    # The Hub limits these, so the address that it gave is used until it fails.
    assert sum(each.path.endswith(".tar") for each in hub.log) == 1
    hub.fail("GET", "/blob/", status=403)
    assert_same(build(0), train[0])
    assert sum(each.path.endswith(".tar") for each in hub.log) == 2


def test_a_served_folder_keeps_its_older_versions(hub, stages, runs, out):
    for seed in (1, 2):
        np.savez(runs / "run.npz", **arrays(seed, side=3 + seed))
        stages.ingest()
    assert train_at(hub.serve(out), version=1)[0]["pressure"].size == 16
    with pytest.raises(ValueError, match="no version 3; it is at 2"):
        train_at(hub.serve(out), version=3)


def test_one_field_moves_its_own_bytes_and_its_description(hub, root):
    train = train_at(hub.serve(root))
    assert [each.path.rpartition("/")[2] for each in hub.log] == ["manifest.json"]
    train.read(4, ["heat"])
    description, field = tar_requests(hub)
    assert (field.size, description.size < 10_000) == (STEPS * STEP_BYTES, True)
    hub.log.clear()
    train.read(4, ["pressure"], slice(1, 3))
    assert tar_bytes(hub) == 2 * STEP_BYTES
    hub.log.clear()
    train[4]
    assert tar_bytes(hub) < 0.45 * sizes(root)[1]


def test_an_epoch_is_one_request_a_shard_and_the_second_is_none(hub, root):
    url = hub.serve(root)
    assert_whole(train_at(url))
    assert [each.size for each in tar_requests(hub)] == sizes(root)
    hub.log.clear()
    assert_whole(train_at(hub.serve(root)))
    assert len(hub.log) == 1


def test_a_server_without_ranges_sends_a_shard_once_for_all_its_samples(hub, root):
    train = train_at(hub.serve(root, ranges=False))
    for i in (2, 0, 1):
        train.read(i, "heat")
    # The first is broken off, once it has shown that there are no ranges.
    assert len(tar_requests(hub)) == 2


def test_neighbours_in_part_of_a_shard_come_with_one_request_and_are_cached(hub, out):
    simshard.save_to_disk(out, sample, {"train": range(9)})
    train = train_at(hub.serve(out))
    hub.fail("GET", r"\.tar", corrupt=True)
    # The sample that arrived altered is not kept.
    for requests in (1, 1, 0):
        hub.log.clear()
        for i, each in zip(range(3, 6), train[3:6], strict=True):
            assert_same(sample(i), each)
        assert len(tar_requests(hub)) == requests
    shard = next(out.glob("data/train/*"))
    shard.write_bytes(shard.read_bytes().partition(b"sample_000000008.json")[0])
    with pytest.raises(simshard.DamageError, match=r"sample_000000008.*cut short"):
        train[6:]


def test_the_next_shard_is_fetched_while_a_sample_is_in_use(hub, root):
    asked = threading.Event()
    hub.fail("GET", r"000001.*\.tar", then=asked.set)
    samples = iter(train_at(hub.serve(root)))
    next(samples)
    assert asked.wait(60)
    assert len(list(samples)) == COUNT - 1


def test_reading_ahead_is_bounded_and_ends_with_its_consumer():
    made, ended = [], threading.Event()

    def items():
        try:
            while True:
                made.append(None)
                yield 10
        finally:
            ended.set()

    ahead = read_ahead(items(), int, 30)
    assert [next(ahead), next(ahead)] == [10, 10]
    ahead.close()
    assert ended.wait(60)
    assert len(made) <= 5


@pytest.mark.parametrize("cut", [0, 512, 123_456])
def test_a_cut_stream_goes_on_by_range(hub, root, cut, monkeypatch):
    monkeypatch.setattr(stored_split, "READ_AHEAD_BYTES", 1)
    hub.fail("GET", r"\.tar", cut=cut, times=12 if cut else 3)
    assert_whole(train_at(hub.serve(root)))
    assert tar_bytes(hub) == sum(sizes(root))
    assert tar_requests(hub)[1].range == f"bytes={cut}-{sizes(root)[0] - 1}"


@pytest.mark.parametrize("pattern", [r"\.tar", r"index/.*\.json", "manifest"])
@pytest.mark.parametrize(
    "fault", [{"corrupt": True}, {"status": 503, "times": 3}, {"drop": True}, {"cut": 100}]
)
def test_a_passing_fault_changes_nothing(hub, root, pattern, fault):
    hub.fail("GET", pattern, **fault)
    assert_whole(train_at(hub.serve(root)))
    assert hub.faults[0]["times"] == 0


def test_a_server_that_names_a_time_is_left_alone_until_then(hub, root, waits):
    later = email.utils.formatdate(time.time() + 600, usegmt=True)
    for headers in ({"Retry-After": 7}, {"RateLimit": '"api";r=0;t=55'}, {"Retry-After": later}):
        hub.fail("GET", r"\.tar", status=429, headers=headers)
    train = train_at(hub.serve(root), cache=False)
    assert_whole(train)
    assert waits == [7, 55, pytest.approx(550, abs=50)]
    hub.fail("GET", r"\.tar", status=429, headers={"Retry-After": 7200})
    with pytest.raises(simshard.SimshardError, match="try again in 120 minutes"):
        train[0]


def test_another_server_gets_no_advice_about_the_hubs_limits(hub, root, waits):
    train = train_at(hub.serve(root), cache=False)
    hub.fail("GET", r"\.tar", status=507, times=2)
    assert_whole(train)
    assert waits == [0.2, 1]
    hub.fail("GET", r"\.tar", status=413)
    with pytest.raises(simshard.SimshardError, match=r"answered 413 for \S+\.tar\.$"):
        train[0]


def test_an_outage_is_an_error_even_where_damage_is_skipped(hub, root):
    hub.fail("GET", r"000001.*\.tar", status=503, times=100)
    read = []
    with pytest.raises(simshard.SimshardError, match=r"answered 503 for data/train/train-000001"):
        read.extend(train_at(hub.serve(root), on_error="skip"))
    assert len(read) == 3


def damage(folder, how):
    """To the second shard, and to its second sample if not to more."""
    shard = sorted(folder.glob("data/train/*"))[1]
    data = shard.read_bytes()
    if how == "altered":
        flip(shard, data.index(build(4)["heat"].tobytes()))
    elif how == "cut at a header":
        shard.write_bytes(data[: data.index(b"sample_000000004.json")])
    elif how == "missing":
        shard.unlink()
    else:
        flip(next(folder.glob("index/train/*000001*.json")), 50)


@pytest.mark.parametrize("is_remote", [True, False])
@pytest.mark.parametrize(
    ("how", "lost"),
    [("altered", "4"), ("cut at a header", "45"), ("missing", "345"), ("index", "345")],
)
def test_damage_is_raised_or_by_choice_skipped_with_a_count(hub, copy, how, lost, is_remote):
    damage(copy, how)
    where = hub.serve(copy) if is_remote else copy
    with pytest.raises(simshard.DamageError, match=f"train-000001.*{lost[0]}"):
        list(train_at(where))
    train = train_at(where, on_error="skip")
    with pytest.warns(UserWarning, match="Skipped a damaged sample.*train-000001") as warned:
        read = list(train)
    assert [each.run for each in read] == [run for run in "012345678" if run not in lost]
    assert train.skipped == len(warned) == len(lost)
    with pytest.raises(simshard.DamageError):
        train[4]


def test_a_remote_read_is_checked_even_without_verify(hub, copy):
    damage(copy, "altered")
    with pytest.raises(simshard.DamageError, match="heat"):
        train_at(hub.serve(copy), verify=False).read(4, "heat")


def test_mistakes_in_opening_are_named_without_credentials(hub, root, tmp_path):
    empty = hub.serve(tmp_path).replace("://", "://me:secret@") + "?key=secret"
    for url, options, message in [
        (empty, {}, r"/web/\d+ is not a simshard dataset"),
        ("nothing://x", {}, "fsspec cannot open nothing://x"),
        (hub.serve(root), {"storage_options": {"token": "secret"}}, "takes only headers"),
        (hub.serve(root), {"storage_options": {"headers": {"A": "secret\n"}}}, "not valid"),
        (hub.serve(root), {"cache_size": "lots"}, "as in 20GB"),
        (root, {"on_error": "ignore"}, '"raise" or "skip"'),
    ]:
        with pytest.raises(ValueError, match=message) as caught:
            simshard.open_dataset(url, **options)
        assert "secret" not in str(caught.value)


def test_reading_keeps_out_of_the_session_that_a_fork_closes(hub, root, monkeypatch):
    simshard.push_to_hub("me/cfd", root)
    train = train_at("hf://datasets/me/cfd")
    monkeypatch.setattr(get_session(), "send", None)
    assert_whole(train)


@pytest.mark.parametrize("gone", ["repository", "revision"])
def test_a_deleted_repository_is_an_error_even_where_damage_is_skipped(hub, root, gone):
    simshard.push_to_hub("me/cfd", root)
    train = train_at("hf://datasets/me/cfd", on_error="skip")
    (hub.repos if gone == "repository" else hub.repos["me/cfd"].commits).clear()
    with pytest.raises(simshard.SimshardError, match=f"the {gone} has been deleted"):
        list(train)


def test_threads_do_not_disturb_one_another_in_a_tar_archive(root, tmp_path):
    shutil.make_archive(tmp_path / "all", "tar", root, "data")
    source = open_store(f"tar://::{tmp_path}/all.tar", None, {}, False)
    path, data = next(iter(contents(root, "data/*/*").items()))

    def is_right(start):
        return b"".join(source.get(path, start, start + 20_000)) == data[start : start + 20_000]

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(is_right, range(0, 600_000, 300)))


def test_the_http_log_has_no_password_or_signature(hub, root, caplog):
    with caplog.at_level(logging.INFO, "httpx2"):
        train_at(hub.serve(root).replace("://", "://me:secret@") + "?key=secret")
    assert ("/manifest.json" in caplog.text, "secret" in caplog.text) == (True, False)


def test_a_repositorys_name_in_place_of_a_folder_gets_a_hint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="hf://datasets/me/demo"):
        simshard.open_dataset("me/demo")


def test_an_ipv6_address_is_shown_whole_and_without_its_password():
    shown = without_credentials("simplecache::http://me:secret@[::1]:8000/d/?sig=secret")
    assert shown == "simplecache::http://[::1]:8000/d"
