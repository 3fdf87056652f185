"""A run that is too large to hold goes through a spool, and gives the same bytes."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from ingests import reasons, stored
from samples import arrays, assert_same, contents, flip, write_runs

import simshard
from simshard.codec import blocks
from simshard.execution import memory
from simshard.execution.executors import ProcessExecutor, stopping
from simshard.model.errors import OutOfMemoryError
from simshard.model.handoffs import IngestOptions
from simshard.sources.kinds.folder import FolderSource
from simshard.stages.discover import discover
from simshard.stages.validate import validate
from simshard.store.shard_writer import ShardWriter
from simshard.writing import read_back
from simshard.writing.workspace import workspace

STEPS, POINTS = 6, 5000


@pytest.fixture
def no_room(monkeypatch):
    """Return a function after which every step is spooled, and the list of what has been."""
    spooled, spool = [], blocks.SpooledBlock.__init__

    def noting(self, file, block):
        spooled.append(block.xxh3)
        spool(self, file, block)

    def from_now_on():
        monkeypatch.setattr(blocks, "MAX_HELD_BYTES", 0)
        monkeypatch.setattr(blocks.SpooledBlock, "__init__", noting)
        return spooled

    return from_now_on


def transient(seed=0, points=POINTS):
    random = np.random.default_rng(seed)
    return {
        "time": np.arange(STEPS) / 2,
        "points": random.random((points, 2)),
        "triangles": random.integers(0, points, (2000, 3)),
        "p": random.random((STEPS, points)),
        "U": random.random((STEPS, points, 2)).astype(">f4"),
        "modes": np.asfortranarray(random.random((points, 12))),
        "drag": random.random(STEPS),
        "mach": 0.3,
    }


def write_hdf5(path, values, **options):
    with h5py.File(path, "w") as file:
        for name, value in values.items():
            file.create_dataset(name, data=value, **(options if np.ndim(value) > 1 else {}))
    return path


@pytest.mark.parametrize("settings", [{}, {"compression": "gzip"}, {"float32": True}])
def test_a_spooled_run_gives_the_same_shard_and_catalog(stages, runs, out, no_room, settings):
    np.savez(runs / "a.npz", **transient())
    stages.ingest(**settings)
    in_memory = contents(out, "[di]*/train/*")
    shutil.rmtree(out)
    spooled = no_room()
    stages.ingest(**settings)
    assert len(spooled) > 3 * (STEPS - 1)
    assert contents(out, "[di]*/train/*") == in_memory


def test_the_checks_see_a_spooled_step(stages, runs, no_room):
    no_room()
    with_nan, torn = transient(1), transient(2)
    with_nan["p"][2, 7], torn["triangles"][0, 0] = np.nan, POINTS
    for name, values in {
        "a": transient(),
        "b": transient(3),
        "nan": with_nan,
        "torn": torn,
    }.items():
        write_hdf5(runs / f"{name}.h5", values)
    found = reasons(stages.ingest())
    assert "first at t=1, index 7" in found["nan"]
    assert "out of range at t=0" in found["torn"]


@pytest.mark.parametrize("options", [{}, {"chunks": True, "compression": "gzip"}])
def test_hdf5_that_is_read_by_step_gives_what_the_arrays_do(tmp_path, options):
    points = 30_000  # about a megabyte is read at once: four steps of p, and then the last two
    moving = np.random.default_rng(0).random((STEPS, points, 2))
    values = transient(points=points) | {"points": moving}
    values = {name: np.array(values[name], order="C") for name in sorted(values)}
    path = write_hdf5(tmp_path / "a.h5", values, **options)
    assert_same(simshard.Sample.from_arrays(values), simshard.read_run(path))


def test_hdf5_steps_and_fields_that_are_left_out_are_not_read(stages, runs, monkeypatch):
    write_hdf5(runs / "a.h5", transient(points=70_000))  # so large that a step is read by itself
    reads, read = [], h5py.Dataset.__getitem__

    def noting(dataset, where):
        if dataset.size > STEPS:
            reads.append((dataset.name, where))
        return read(dataset, where)

    monkeypatch.setattr(h5py.Dataset, "__getitem__", noting)
    stages.ingest(fields={"include": ["p"]}, times={"last": 1})
    assert reads == [("/points", ()), ("/triangles", ()), ("/p", slice(5, 6))]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_stored_sample_is_repaired_and_copied_step_by_step(
    stages, runs, out, tmp_path, no_room, compression
):
    np.savez(runs / "a.npz", **transient())
    stages.ingest(compression=compression)
    original = simshard.open_dataset(out)["train"][0]
    statistics = simshard.open_dataset(out)["train"].stats
    spooled = no_room()
    next(out.glob("index/train/*.parquet")).unlink()
    stages.repair()
    assert spooled
    assert simshard.open_dataset(out)["train"].stats == statistics

    (shard,) = out.glob("data/train/*.tar")
    flip(shard, shard.stat().st_size // 2)
    stages.repair()
    stages.ingest(runs=out, output=tmp_path / "copy")
    assert_same(original, simshard.open_dataset(tmp_path / "copy")["train"][0])


def failing_for(run, function, named):
    def failing(*args):
        if named(*args) == run:
            raise MemoryError
        return function(*args)

    return failing


@pytest.mark.parametrize("action", ["read", "written", "read back"])
def test_a_run_that_does_not_fit_is_quarantined_and_tried_again(
    ingest, runs, out, monkeypatch, action
):
    for number in range(3):
        np.savez(runs / f"run_{number}.npz", **arrays(number))
    with monkeypatch.context() as patch:
        if action == "read":
            patch.setattr(
                FolderSource, "read", failing_for("run_1", FolderSource.read, lambda *a: a[1]["id"])
            )
        elif action == "written":
            patch.setattr(
                ShardWriter, "add", failing_for("run_1", ShardWriter.add, lambda *a: a[2])
            )
        else:

            def run_of(description):
                return "run_1" if b'"run_1"' in description else ""

            patch.setattr(read_back, "checksum", failing_for("run_1", read_back.checksum, run_of))
        assert f"the memory ran out while it was {action}." in reasons(ingest())["run_1"]
    assert stored(out) == ["run_0", "run_2"]
    assert len(list(out.glob("data/train/*"))) == 1
    assert (ingest().added, stored(out)[-1]) == (1, "run_1")


def run_out_of_memory():
    raise OutOfMemoryError("run_1", "the memory ran out.")


def test_a_worker_hands_the_run_that_did_not_fit_to_its_parent():
    with stopping(ProcessExecutor(1)) as executor, pytest.raises(OutOfMemoryError) as caught:
        executor.run(run_out_of_memory)
    assert (caught.value.run, str(caught.value)) == ("run_1", "run_1: the memory ran out.")


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """A machine with 100 GB free and 8 cores, and a folder for its control groups."""
    usage = psutil.virtual_memory()._replace(available=100 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: usage)
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    read_text = Path.read_text

    def read_from_the_folder(file, *args, **options):
        if file == Path("/proc/self/cgroup"):
            file = tmp_path / "own"
        elif file.is_relative_to("/sys/fs/cgroup"):
            file = tmp_path / file.relative_to("/sys/fs/cgroup")
        return read_text(file, *args, **options)

    monkeypatch.setattr(Path, "read_text", read_from_the_folder)
    return tmp_path


@pytest.mark.parametrize(
    ("own", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_the_limit_of_a_control_group_bounds_the_workers(groups, own, file):
    assert memory.workers_that_fit(10**10) == 9
    (groups / "own").write_text(f"2:cpu:/other\n{own}\n")
    (groups / file).parent.mkdir(parents=True)
    (groups / "memory.max").write_text("max\n")
    (groups / file).write_text(f"{25 * 10**9}\n")
    assert (memory.workers_that_fit(10**10), memory.workers_that_fit(10**11)) == (2, 1)


@pytest.mark.parametrize(("given", "expected"), [(None, 2), (5, 5)])
def test_default_workers_fit_the_job_and_the_largest_run(
    groups, stages, runs, monkeypatch, given, expected
):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "500")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    write_runs(runs, range(3))
    with (runs / "large.npz").open("wb") as file:
        file.truncate(1_500_000_000)
    config = stages.config()
    with workspace(config), stopping(ProcessExecutor(given)) as executor:
        validate(config, discover(config, IngestOptions()), executor)
        assert executor.workers == expected
