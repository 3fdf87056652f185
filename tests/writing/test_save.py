"""`save_to_disk`."""

import os
import signal
import subprocess
import sys
import threading
import traceback

import numpy as np
import pytest
from samples import assert_same, contents, flip, sample

import simshard
from simshard.store.shard_writer import ShardWriter
from simshard.writing import pack, read_back, save


def visible(out):
    return {path: data for path, data in contents(out).items() if path != ".simshard/lock"}


@pytest.mark.parametrize("workers", [1, 2])
def test_the_constructor_is_called_once_per_sample_and_order_is_kept(tmp_path, out, workers):
    calls = tmp_path / "calls"

    def build(key):
        with calls.open("a") as file:
            file.write(f"{key} {os.getpid()}\n")
        return sample(key)

    ids = {"train": np.arange(600)[::-1], "test": (700, 701)}
    simshard.save_to_disk(out, build, ids, num_proc=workers, shard_size="1MB")
    keys, processes = zip(*map(str.split, calls.read_text().splitlines()), strict=True)
    assert sorted(map(int, keys)) == [*range(600), 700, 701]
    assert (str(os.getpid()) in processes) == (workers == 1)
    dataset = simshard.open_dataset(out)
    assert dataset["train"].catalog["run"].tolist() == [str(key) for key in ids["train"]]
    assert_same(sample(599 - 321), dataset["train"][321])
    assert_same(sample(701), dataset["test"][1])
    assert list(contents(out / ".simshard")) == ["lock"]


def test_a_script_needs_no_main_guard_and_no_prefect(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, numpy, simshard\n"
        "def build(i):\n"
        "    field = ['q', numpy.ones(i), [], 'DataArray_t']\n"
        "    return simshard.Sample({0.0: ['T', None, [field], 'T']})\n"
        "simshard.save_to_disk('out', build, {'train': [1, 2, 3]}, num_proc=2, verbose=True)\n"
        "print(simshard.open_dataset('out')['train'][2]['q'], 'prefect' in sys.modules)\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "[1. 1. 1.] False\n"), done.stderr
    assert "3/3 samples" in done.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failed_overwrite_names_the_id_and_leaves_the_old_dataset(out, workers):
    simshard.save_to_disk(out, sample, {"old": range(3)})
    before = visible(out)

    def fragile(key):
        assert_same(sample(1), simshard.open_dataset(out)["old"][1])
        return sample(10 // (key - 17) + 20)

    ids = {"train": range(10), "test": range(10, 20)}
    with pytest.raises(simshard.SimshardError, match="test, id 17: ZeroDivisionError") as caught:
        simshard.save_to_disk(out, fragile, ids, num_proc=workers, overwrite=True)
    assert "in fragile" in "".join(traceback.format_exception(caught.value))
    assert visible(out) == before


def test_a_worker_that_dies_is_an_error_naming_its_ids(out):
    def deadly(key):
        return os.kill(os.getpid(), signal.SIGKILL) if key == "b" else sample(0)

    with pytest.raises(simshard.SimshardError, match=r"killed.*'b'"):
        simshard.save_to_disk(out, deadly, {"train": ["a", "b"]}, num_proc=2)


def test_overwrite_replaces_the_dataset_and_nothing_else(out):
    simshard.save_to_disk(out, sample, {"old": range(3)}, pb_defs={"gone": {}})
    (out / "notes.txt").write_text("mine")
    (out / "data" / "mine").mkdir()
    (out / "data" / "mine" / "x.tar").write_text("mine")
    with pytest.raises(ValueError, match="overwrite=True"):
        simshard.save_to_disk(out, sample, {"train": [7]})

    simshard.save_to_disk(out, sample, {"train": [7]}, overwrite=True)
    dataset = simshard.open_dataset(out)
    assert (list(dataset), dataset.version) == (["train"], 2)
    assert_same(sample(7), dataset["train"][0])
    left = visible(out)
    assert left["notes.txt"] == left["data/mine/x.tar"] == b"mine"
    assert [path for path in left if "old" in path or "gone" in path or "000001" in path] == []


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "data/train/x.tar"])
def test_overwrite_never_clears_a_folder_that_is_not_a_dataset(out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("{}")
    with pytest.raises(ValueError, match=r"not (a|the manifest of a) simshard dataset"):
        simshard.save_to_disk(out, sample, {"train": [0]}, overwrite=True)
    assert contents(out) == {name: b"{}"}


def test_samples_are_stored_as_given_without_physics_checks(out):
    broken = sample(0, pressure=np.array([np.nan, np.inf]))
    simshard.save_to_disk(out, lambda _: broken, {"train": [0, 1]})
    for read in simshard.open_dataset(out)["train"][:]:
        assert_same(broken, read)


def spoil_writes(monkeypatch, times, spoil):
    """Spoil the next shards on the disk, as a failing one would."""
    spoilt = []

    def write_badly(plan, **options):
        written = pack.write_shard(plan, **options)
        if len(spoilt) < times:
            spoilt.append(plan.staged / written.shard.tar.path)
            spoil(spoilt[-1])
        return written

    monkeypatch.setattr(read_back, "write_shard", write_badly)
    return spoilt


def cut_before_last_sample(path):
    data = path.read_bytes()
    path.write_bytes(data[: data.index(b"sample_000000002.json")])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: flip(path, -1400), r"sample_000000002 \(run 2\) differs in .*pressure"),
        (lambda path: flip(path, 600), "sample_000000000 .* differs in its description"),
        (lambda path: flip(path, 3), "not a readable tar"),
        (lambda path: flip(path, -1), "does not match its checksum"),
        (cut_before_last_sample, r"sample_000000002 \(run 2\) is missing"),
    ],
)
def test_a_shard_that_fails_read_back_is_rewritten_and_never_committed(
    tmp_path, monkeypatch, spoil, cause
):
    ids = {"train": range(3)}
    simshard.save_to_disk(tmp_path / "clean", sample, ids)
    spoilt = spoil_writes(monkeypatch, 2, spoil)
    simshard.save_to_disk(tmp_path / "healed", sample, ids)
    assert len(spoilt) == 2
    assert contents(tmp_path / "healed" / "data") == contents(tmp_path / "clean" / "data")

    spoil_writes(monkeypatch, 99, spoil)
    with pytest.raises(simshard.SimshardError, match=cause):
        simshard.save_to_disk(tmp_path / "hopeless", sample, ids)
    assert visible(tmp_path / "hopeless") == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": [0, 1]}, "ids must map each split"),
        ({"ids": {"train": iter([0])}}, "must be a sequence"),
        ({"ids": {"../up": [0]}}, "cannot name a split"),
        ({"backend": "zarr"}, "use PLAID"),
        ({"num_proc": 0}, "num_proc"),
        ({"shard_size": "huge"}, "shard_size"),
        ({"pb_defs": {"../up": {}}}, "cannot name a problem definition"),
        ({"infos": {"owner": object()}}, "infos"),
    ],
)
def test_wrong_arguments_are_named_before_anything_is_written(out, arguments, message):
    with pytest.raises(ValueError, match=message):
        simshard.save_to_disk(out, sample, **{"ids": {"train": [0]}, **arguments})
    assert not out.exists()


def test_what_cannot_be_stored_or_sent_to_a_worker_is_refused_by_name(out):
    ids, lock = {"train": [0]}, threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to a worker.*lock"):
        simshard.save_to_disk(out, lambda i: lock and sample(i), ids, num_proc=2)
    with pytest.raises(ValueError, match="infos: NaN and infinity"):
        simshard.save_to_disk(out, sample, ids, infos={"limit": np.inf})
    with pytest.raises(ValueError, match="cannot name a problem definition"):
        simshard.save_to_disk(out, sample, ids, pb_defs={"\u6d41" * 90: {}})


def big(number):
    return sample(number, side=(300, 420)[number % 5 == 0])


def test_parts_that_become_shards_are_not_copied_and_equal_those_that_are(tmp_path, monkeypatch):
    ids, written, real = {"train": range(16)}, [], ShardWriter.add
    monkeypatch.setattr(ShardWriter, "add", lambda *given: written.append(1) or real(*given))
    simshard.save_to_disk(tmp_path / "renamed", big, ids, shard_size="12MB")
    simshard.save_to_disk(tmp_path / "copied", big, ids, shard_size="12MB", num_proc=5)
    shards = contents(tmp_path / "renamed" / "data")
    assert (len(shards) > 8, len(written)) == (True, 16)
    assert shards == contents(tmp_path / "copied" / "data")


def test_a_renamed_part_that_fails_read_back_is_built_again(out, monkeypatch):
    def write_badly(plan):
        written = pack.write_shard(plan)
        flip(written.plan.staged / written.shard.tar.path, -1400)
        return written

    monkeypatch.setattr(save, "write_shard", write_badly)
    simshard.save_to_disk(out, sample, {"train": [4]})
    assert_same(sample(4), simshard.open_dataset(out)["train"][0])


def saved_by_script(folder, source):
    """A program of its own has no other thread, so it may fork. The values of each sample's x."""
    (folder / "script.py").write_text(f"""{source}
import simshard, time
def build(number):
    time.sleep(0.05)
    return simshard.Sample({{0: ["T", None, [["x", values(number), [], "DataArray_t"]], "T"]}})
simshard.save_to_disk("out", build, {{"train": range(8)}}, num_proc=2)
""")
    subprocess.run([sys.executable, "script.py"], cwd=folder, check=True)
    return np.array([each["x"] for each in simshard.open_dataset(folder / "out")["train"]])


def test_forked_workers_copy_nothing_and_draw_their_own_random_numbers(tmp_path):
    pytest.importorskip("torch", reason="torch is not installed")
    source = """
import numpy, threading, torch
numpy.random.seed(0)
torch.manual_seed(0)
unpicklable = threading.Lock()
def values(_):
    with unpicklable:
        return [numpy.random.rand(), torch.rand(1, dtype=float).item()]
"""
    assert np.unique(saved_by_script(tmp_path, source)).size == 16


def test_workers_do_not_share_the_position_in_a_file_that_a_module_keeps_open(tmp_path):
    (tmp_path / "raw.bin").write_bytes(bytes(range(8)))
    (tmp_path / "raw.py").write_text("""
import time
file = open("raw.bin", "rb", buffering=0)
def values(number):
    file.seek(number)
    time.sleep(0.05)
    return list(file.read(1))
""")
    assert saved_by_script(tmp_path, "from raw import values").ravel().tolist() == list(range(8))
