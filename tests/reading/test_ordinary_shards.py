"""`open_dataset` on shards that simshard did not write."""

import gzip
import os
import pickle
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import webdataset
from networks import skip_waits
from samples import sample
from shards import by_webdataset, gnu_tar, keyed, members_of, npy, serving, write_shards

import simshard

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
KEYS = [f"s{number:04d}" for number in range(10)]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMSHARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def shards(runs):
    return write_shards(runs, map(keyed, range(10)))


@pytest.fixture
def web(runs):
    with serving(runs) as server:
        yield server


def train(path, **options):
    return simshard.open_dataset(path, **options)["train"]


def keys(samples):
    # Not with list(), which would ask for the length.
    return [each["__key__"] for each in samples]


def assert_reads(split, shards):
    """Streaming, indexing and the loader all give what webdataset's reader does."""
    raw, decoded = by_webdataset(shards), by_webdataset(shards, decode=True)
    assert members_of(split.webdataset()) == raw
    streamed = [each for each in split]  # noqa: C416
    assert len(split) == len(decoded)
    for position, expected in reversed(list(enumerate(decoded))):
        for read in (streamed[position], split[position]):
            np.testing.assert_equal({name: read[name] for name in expected}, expected)
            assert read["u"].flags.writeable
    (batch,) = split.loader(batch_size=len(raw), shuffle=False, features=["u"])
    assert batch["u"].tolist() == [each["u.npy"].tolist() for each in decoded]
    assert members_of(split.where("nbytes > 0").webdataset()) == raw


def gzipped(shards):
    for shard in shards:
        Path(f"{shard}.gz").write_bytes(gzip.compress(shard.read_bytes()))
        shard.unlink()
    return [Path(f"{shard}.gz") for shard in shards]


@pytest.mark.parametrize("is_gzipped", [False, True])
@pytest.mark.parametrize("options", [{}, {"cache": False}, {"cache_size": 2000}])
@pytest.mark.parametrize("way", ["local", "file", "http", "http without ranges", "pipe"])
def test_a_pattern_reads_the_same_in_every_way(shards, runs, web, way, options, is_gzipped):
    shards = gzipped(shards) if is_gzipped else shards
    web.has_ranges = way == "http"
    start = {"local": runs, "file": runs.as_uri(), "pipe": f"pipe:cat {runs}"}.get(way, web.url)
    pattern = f"{start}/shards-{{000..002}}.tar{'.gz' * is_gzipped}"
    assert_reads(train(pattern, gopen=way == "pipe", **options), shards)


def test_a_list_one_tar_a_glob_and_a_folder_are_read(shards, runs, web):
    (runs / "manifest.json").write_text("{}")
    for given in (runs, str(runs), runs.as_uri(), runs / "*.tar", tuple(shards)):
        assert keys(train(given)) == KEYS
    assert keys(train(shards[2])) == KEYS[8:]
    assert keys(train(f"{web.url}/{{shards-000.tar,shards-001.tar}}")) == KEYS[:8]
    mixed = [f"{web.url}/shards-002.tar?signature=secret", f"{runs}/shards-{{001,000}}.tar"]
    assert keys(train(mixed)) == [*KEYS[8:], *KEYS[4:8], *KEYS[:4]]
    assert next(iter(train(mixed).webdataset()))["__url__"] == f"{web.url}/shards-002.tar"
    assert repr(simshard.open_dataset(runs)) == "<Dataset; train: 3 shards>"


def test_shards_on_the_hub_are_read(shards, hub):
    from huggingface_hub import HfApi

    HfApi().create_repo("me/theirs", repo_type="dataset")
    for shard in shards:
        where = {"repo_id": "me/theirs", "repo_type": "dataset"}
        HfApi().upload_file(path_or_fileobj=shard, path_in_repo=f"data/{shard.name}", **where)
    for ending in ("", "@main", "/data", "@main/data/shards-{000..002}.tar"):
        assert keys(train(f"hf://datasets/me/theirs{ending}")) == KEYS
    assert_reads(train("hf://datasets/me/theirs/data/shards-{000..002}.tar"), shards)


def test_names_of_splits_keep_shards_apart(runs):
    names = ["train-%03d.tar", "val_%03d.tar", "test/%03d.tar", "x_train%03d.tar"]
    for number, name in enumerate(names):
        write_shards((runs / name).parent, [keyed(number)], name=Path(name).name)
    (runs / "latest").symlink_to("test")
    files = sorted(runs.glob("*.tar")) + sorted(runs.glob("test/*"))
    for given in (runs, runs.as_uri(), files, [f"pipe:cat {file}" for file in files]):
        dataset = simshard.open_dataset(given, gopen="pipe" in str(given)[:7])
        found = {name: keys(split) for name, split in dataset.items()}
        assert found == {"train": ["s0000", "s0003"], "test": ["s0002"], "val": ["s0001"]}
    assert list(simshard.open_dataset(runs / "test")) == ["test"]


@pytest.mark.parametrize("odd", ["x000.tar", "test/val_000.tar", "train_test.tar"])
def test_a_shard_whose_split_is_in_doubt_goes_to_none(tmp_path, odd):
    folder = tmp_path / "test"  # which says nothing, since the shards in it name other splits
    write_shards(folder, [keyed(0)], name="train-%03d.tar")
    assert list(simshard.open_dataset(folder)) == ["train"]
    (folder / odd).parent.mkdir(exist_ok=True)
    (folder / odd).hardlink_to(folder / "train-000.tar")
    with pytest.raises(simshard.UsageError, match=f"none or several: test/{odd}"):
        simshard.open_dataset(folder)


def test_no_shard_of_a_folder_is_passed_over(shards, runs):
    write_shards(runs / "x/y/z/deep/down", [keyed(10)])
    assert keys(train(runs)) == [*KEYS, "s0010"]
    gnu_tar(runs / "other.tar.xz", {"a.cls": b"1"})
    with pytest.raises(simshard.DamageError, match=r"other.tar.xz: it is not a tar, plain or gz"):
        len(train(runs))


@pytest.mark.parametrize("kind", ["gnu", "pax", "ustar"])
def test_gnu_tars_folders_case_and_long_names_are_read_as_webdataset_does(runs, kind):
    long = "v1.0/" + "folder/" * 18 + "é"
    files = {"A/Wing.U.npy": npy(np.ones(2)), "A/Wing.JSON": b"1", "A/b.u.NPY": npy(np.zeros(2))}
    tar = gnu_tar(
        runs / "a.tgz", files | {f"{long}.u.npy": npy(np.arange(2.0))}, f"--format={kind}"
    )
    assert keys(train(tar)) == ["A/Wing", "A/b", long]
    assert_reads(train(tar), [tar])


def test_files_that_are_no_members_are_named_once(runs):
    (runs / "in").mkdir()
    for name in ("._a.cls", "README", "a.cls"):
        (runs / "in" / name).write_text("1")
    os.link(runs / "in" / "a.cls", runs / "in" / "b.cls")
    subprocess.run(["tar", "--sort=name", "-cf", "a.tar", "in"], cwd=runs, check=True)
    for read in (keys, len):
        with pytest.warns(UserWarning, match=r"in/\._a.cls, in/README, in/b.cls") as caught:
            assert read(train([runs / "a.tar"] * 2)) in (["in/a"] * 2, 2)
        assert len(caught) == 1


def test_a_shard_without_samples_gives_a_warning(shards, runs):
    tarfile.open(runs / "z.tar", "w").close()
    for read in (keys, len):
        with pytest.warns(UserWarning, match=r"z\.tar: It holds no sample"):
            assert read(train(runs)) in (KEYS, 10)


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_a_cut_anywhere_is_an_error_and_gives_no_partial_sample(runs, is_gzipped):
    (shard,) = write_shards(runs, map(keyed, range(2)))
    whole, expected = shard.read_bytes(), by_webdataset([shard])
    used = -(-len(whole.rstrip(b"\0")) // 512) * 512 + 1024
    if is_gzipped:
        whole = gzip.compress(whole)
    for size in range(0, len(whole), 7) if is_gzipped else [*range(0, used, 256), len(whole) - 1]:
        shard.write_bytes(whole[:size])
        for read in (len, keys, lambda split: keys(split.webdataset())):
            with pytest.raises(simshard.DamageError, match=r"000.tar: .*(cut short|empty)"):
                read(train(shard))
        skipping = train(shard, on_error="skip")
        with pytest.warns(UserWarning, match="Skipped"):
            found = members_of(skipping.webdataset())
        with pytest.warns(UserWarning, match="Skipped"):
            assert keys(skipping[:]) == keys(found)
        assert found == expected[: len(found)]


def test_skipping_goes_on_with_the_next_shard(shards, runs):
    shards[0].write_bytes(shards[0].read_bytes()[:12_288])
    split = train(runs, on_error="skip")
    with pytest.warns(UserWarning, match="cut short"):
        found = keys(split)
    assert (found[-6:], split.skipped) == (KEYS[4:], 1)
    assert found[:-6] == KEYS[: len(found) - 6] != KEYS[:4]


def test_a_tar_that_webdataset_would_misread_is_refused(shards, runs):
    whole = shards[0].read_bytes()
    with tarfile.open(shards[0]) as tar:
        at = tar.getmembers()[5].offset
    broken = {
        "data after its end": whole + whole,
        "after its end at byte": whole[:at] + bytes(512) + whole[at + 512 :],
        "damaged header": whole[:at] + b"x" + whole[at + 1 :],
        "not a tar": b"<html>Sign in</html>" * 99,
        'the member "cls" twice': dict.fromkeys(["a.cls", "a.CLS"], b"1"),
    }
    for message, content in broken.items():
        if isinstance(content, dict):
            gnu_tar(shards[0], content)
        else:
            shards[0].write_bytes(content)
        for read in (len, keys):
            with pytest.raises(simshard.DamageError, match=message):
                read(train(shards[0]))


def test_files_out_of_order_are_an_error_that_cannot_be_skipped(runs):
    tar = gnu_tar(runs / "a.tar", dict.fromkeys(["a.cls", "b.cls", "a.txt"], b"1"))
    for read in (len, keys):
        with pytest.raises(simshard.SampleError, match=r'a.tar: the files of "a" are not next'):
            read(train(tar, on_error="skip"))
    gnu_tar(tar, {"x/a.cls": b"1", "b.cls": b"2", "y/a.cls": b"3"}, "--transform=s,./,,")
    assert [(each.run, each["cls"]) for each in train(tar)] == [("a", 1), ("b", 2), ("a", 3)]


def test_a_damaged_array_spoils_only_its_sample(runs):
    write_shards(runs, [keyed(0), keyed(1, **{"u.npy": npy(np.ones(9))[:-8]}), keyed(2)])
    with pytest.raises(simshard.DamageError, match=r's0001: "u.npy" is not a valid .npy'):
        train(runs)[1]
    split = train(runs, on_error="skip")
    with pytest.warns(UserWarning, match="s0001"):
        assert keys(split) == keys(split.webdataset()) == ["s0000", "s0002"]
    with pytest.warns(UserWarning, match="s0001"):
        (batch,) = split.loader(shuffle=False)
    assert batch.valid.tolist() == [True, False, True]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled(runs, tmp_path):
    trap = pickle.dumps(Trap(tmp_path / "sprung"))
    files = {"a.x.pkl": trap, "a.PTH": trap, "a.y.pyd.gz": gzip.compress(trap)}
    objects = npy(np.array([Trap(tmp_path / "sprung")]))
    split = train(gnu_tar(runs / "a.tar", files | {"b.npy": objects}))
    for first, second in (list(split), split[:]):
        assert list(first.extras.values()) == [trap] * 3
        with pytest.raises(simshard.SampleError, match="allow_pickle"):
            second["npy"]
    for each in (split, split.where("nbytes > 0")):
        decoded = next(iter(each.webdataset().compose(webdataset.decode())))
        assert decoded["x.pkl.bin"] == decoded["pth.bin"] == trap
    assert not (tmp_path / "sprung").exists()


def test_ranks_get_even_epochs_that_can_be_resumed(shards, runs, tmp_path):
    loaders = [train(runs).loader(batch_size=2, rank=rank, world_size=4) for rank in range(4)]
    epochs = [list(each) for each in loaders]
    assert list(map(len, epochs)) == [2] * 4
    seen = [
        run for each in epochs for b in each for run, ok in zip(b.runs, b.valid, strict=True) if ok
    ]
    assert sorted(seen) == KEYS

    loader = train(runs).loader(batch_size=3, seed=5)
    first = next(iter(loader))
    resumed = train(shutil.copytree(runs, tmp_path / "copy")).loader(batch_size=4, seed=5)
    resumed.load_state_dict(loader.state_dict())
    assert sorted(first.runs + [run for batch in resumed for run in batch.runs]) == KEYS


@pytest.mark.parametrize("world_size", [2, 3, 7])
def test_a_pipeline_gives_each_sample_to_one_rank(shards, runs, world_size):
    options = {"world_size": world_size, "shardshuffle": True}
    shares = [keys(train(runs).webdataset(rank=rank, **options)) for rank in range(world_size)]
    assert sorted(key for share in shares for key in share) == KEYS


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
def test_workers_share_one_shard_and_a_split_can_be_pickled(shards, web):
    pytest.importorskip("torch", reason="torch is not installed")
    split = train(f"{web.url}/shards-000.tar")
    loader = webdataset.WebLoader(split.webdataset(), batch_size=None, num_workers=2)
    assert sorted(keys(loader)) == KEYS[:4]
    assert sorted(run for batch in split.loader(2, num_workers=2) for run in batch.runs) == KEYS[:4]
    assert pickle.loads(pickle.dumps(split))[3].run == "s0003"


def test_iteration_streams_without_a_scan_and_a_second_pass_comes_from_the_cache(shards, web):
    pattern = f"{web.url}/shards-{{000..002}}.tar"
    split = train(pattern)
    assert (repr(split), web.sent) == ("<Split 'train': 3 shards>", [])
    assert keys(split) == KEYS
    assert web.sent == [size for shard in shards for size in (1, shard.stat().st_size)]
    web.sent.clear()
    assert_reads(train(pattern), shards)
    assert web.sent == [1, 1, 1]


def test_a_scan_of_large_samples_fetches_little_but_headers_and_is_cached(runs, web):
    (shard,) = write_shards(runs, [keyed(number, 500_000) for number in range(4)])
    url = f"{web.url}/{shard.name}"
    assert len(train(url)) == 4
    assert sum(web.sent) < shard.stat().st_size / 50
    web.sent.clear()
    assert train(url).read(2, ["u"])["u"][0, 0] == 2
    assert web.sent == [1, 512 + 128 + 2_000_000]


def test_a_local_scan_is_cached_and_a_spoilt_one_is_made_again(shards, runs, cache, monkeypatch):
    assert len(train(runs)) == 10
    with monkeypatch.context() as patch:
        patch.delattr("simshard.reading.tars.scan.walk_tar")
        assert train(runs)[9].run == "s0009"
    for entry in cache.glob("??/[0-9a-f]*"):
        entry.write_bytes(entry.read_bytes().replace(b",4,", b",3,"))
    assert len(train(runs)) == 10


@pytest.mark.parametrize("way", ["remote", "gzipped"])
def test_a_spoilt_copy_in_the_cache_is_made_again_without_an_error(runs, web, cache, way):
    (shard,) = write_shards(runs, [keyed(0), keyed(1)])
    if way == "gzipped":
        shard.write_bytes(gzip.compress(shard.read_bytes()))
    split = train(f"{web.url}/{shard.name}" if way == "remote" else shard)
    assert split[1]["u"][0, 0] == 1
    (copy,) = (path for path in cache.glob("??/*") if b"s0001.u.npy" in path.read_bytes())
    copy.write_bytes(bytes(copy.stat().st_size))
    assert split[1]["u"][0, 0] == 1


def test_a_spoilt_range_in_the_cache_is_fetched_again(runs, web, cache):
    (shard,) = write_shards(runs, [keyed(number, 500_000) for number in range(4)])
    split = train(f"{web.url}/{shard.name}")
    expected = split.read(2, ["u"])["u"]
    entry = max(cache.glob("??/*"), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:-4] + b"junk")
    np.testing.assert_array_equal(split.read(2, ["u"])["u"], expected)


@pytest.mark.parametrize("way", ["local", "with an ETag", "without"])
def test_a_shard_that_changes_is_never_read_from_an_old_scan_or_copy(runs, web, way):
    web.has_etags = way == "with an ETag"
    (shard,) = write_shards(runs, [keyed(0)])
    path = shard if way == "local" else f"{web.url}/{shard.name}"
    cached, uncached = train(path), train(path, cache=False)
    assert cached[0].run == uncached[0].run == "s0000"
    write_shards(runs, [keyed(1)])
    os.utime(shard, (1, 1))
    assert keys(train(path)) == keys(train(path)[:]) == ["s0001"]
    with pytest.raises(simshard.DamageError, match="changed since its headers were scanned"):
        uncached[0]


def test_a_transfer_that_breaks_off_goes_on(shards, web, monkeypatch):
    skip_waits(monkeypatch)
    web.cuts = 3
    assert keys(train(f"{web.url}/shards-{{000..002}}.tar")) == KEYS
    assert not web.cuts


def test_a_pipe_needs_consent_and_its_failure_is_no_damage(shards, monkeypatch):
    pipe = f"pipe:cat {shards[0]}"
    with pytest.raises(simshard.UsageError, match="pass gopen=True"):
        train(pipe)
    failing = train(f"pipe:head -c 5000 {shards[0]}; exit 3 # secret", gopen=True, on_error="skip")
    with pytest.raises(simshard.SimshardError, match="failed: exit 3") as caught:
        keys(failing)
    assert "secret" not in str(caught.value)
    monkeypatch.setenv("WDS_SECURE", "1")
    with pytest.raises(simshard.UsageError, match="WDS_SECURE"):
        train(pipe, gopen=True)
    assert keys(train(shards[0]).webdataset().decode()) == KEYS[:4]


def test_what_needs_statistics_points_to_ingest(shards, runs):
    split = train(runs)
    for use in (
        lambda: split.stats,
        lambda: split.where("u.max > 1"),
        lambda: split.loader(normalize=True),
    ):
        with pytest.raises(simshard.UsageError, match="simshard ingest SHARDS"):
            use()
    assert list(split.catalog["run"]) == KEYS


def test_wrong_locations_are_named(shards, runs, web):
    for path, options, message in [
        (f"{runs}/shards-{{000..004}}.tar", {}, r"2 of 5 shards cannot be found: .*003\.tar"),
        (f"{runs}/{{0..9999999}}.tar", {}, "more than 1,000,000 shards"),
        (f"{runs}/{{0.tar", {}, "not balanced"),
        ([], {}, "No shard"),
        ([3], {}, "only paths and URLs"),
        (shards, {"version": 1}, "no versions"),
        (web.url, {}, "no manifest.json"),
    ]:
        with pytest.raises(simshard.UsageError, match=message):
            train(path, **options)
    with pytest.raises(simshard.DamageError, match=r"gone\.tar: it is missing"):
        keys(train(f"{web.url}/gone.tar"))


def test_a_dataset_is_never_taken_for_ordinary_shards(tmp_path):
    folder = tmp_path / "odd{1,2}.tar"
    simshard.save_to_disk(folder, sample, {"train": [0]})
    assert simshard.open_dataset(folder).version == 1
    archive = tmp_path / ".all.tar"
    subprocess.run(["tar", "-C", folder, "-cf", archive, "."], check=True)
    for url in (f"pipe:tar -xOf {archive} .", f"tar://.::{archive}", f"pipe:cat '{folder}'/{{}}"):
        assert simshard.open_dataset(url, gopen="pipe" in url[:4]).version == 1
    with pytest.warns(UserWarning, match="shards of a simshard dataset"):
        simshard.open_dataset(folder / "data" / "train")
    with pytest.raises(simshard.UsageError, match="not a simshard dataset"):
        simshard.open_dataset(tmp_path)
    (folder / "manifest.json").unlink()
    shutil.rmtree(folder / "versions")
    with pytest.raises(simshard.UsageError, match="not a simshard dataset"):
        simshard.open_dataset(folder)
