"""A run is blamed for a worker's failure only if it also causes one alone, in a fresh worker."""

import pytest
from plain import Stages
from samples import contents, flip, write_run, write_runs

from simshard.execution.executors import Executor
from simshard.model.handoffs import IngestOptions
from simshard.stages.discover import discover
from simshard.stages.generate import generate
from simshard.stages.validate import validate
from simshard.writing.workspace import workspace

# Once it has read run_0, a worker fails on run_1, as if a C library had spoilt its heap.
SPOILING = """
import ctypes, numpy, os, time
def read(path):
    with open(path.parents[1] / "reads", "a") as log:
        log.write(path.stem[-1] if path.stem.startswith("run") else "")
    if path.stem == "run_0" and (path.parents[1] / "spoil").exists():
        os.environ["SPOILT"] = "yes"
    if path.stem == "run_1" and "SPOILT" in os.environ:
        {failure}
    return dict(numpy.load(path))
"""
CRASH, HANG = "ctypes.string_at(0)", "time.sleep(600)"


@pytest.fixture(autouse=True)
def one_batch(runs):
    """A worker gets four batches, so with twelve more runs the first four are one."""
    write_runs(runs, range(4))
    for number in range(4, 16):
        write_run(runs, f"spare_{number}", number)


@pytest.mark.parametrize("failure", [CRASH, HANG])
def test_a_run_is_not_blamed_for_what_an_earlier_one_left_behind(reader, runs, out, failure):
    settings = {"reader": reader(SPOILING.format(failure=failure)), "read_timeout": "3s"}
    calm = Stages(runs, out.with_name("calm"))
    calm.ingest(**settings)
    (runs.parent / "spoil").touch()
    report = Stages(runs, out).ingest(workers=1, **settings)
    assert (report.added, report.quarantined) == (16, [])
    assert (runs.parent / "reads").read_text() == "0123" + "01" + "0123"
    assert contents(out / "data") == contents(calm.out / "data")


def test_a_run_is_not_blamed_for_the_memory_that_an_earlier_one_leaked(reader, runs, out):
    own = reader(SPOILING.format(failure="raise MemoryError"))
    (runs.parent / "spoil").touch()
    report = Stages(runs, out).ingest(reader=own, workers=1)
    assert (report.added, report.quarantined) == (16, [])


def test_a_repair_does_not_blame_it_either(reader, runs, out):
    stages, own = Stages(runs, out), reader(SPOILING.format(failure=CRASH))
    stages.ingest(reader=own)
    whole = contents(out / "data")
    next(out.glob("data/train/*.tar")).unlink()
    (runs.parent / "spoil").touch()
    assert stages.repair(reader=own, workers=1).ok
    assert contents(out / "data") == whole


def test_a_batch_that_was_read_in_pieces_is_reused_unless_one_is_damaged(reader, runs, out):
    config = Stages(runs, out).config(reader=reader(SPOILING.format(failure=CRASH)), workers=1)
    (runs.parent / "spoil").touch()

    def reads_to_resume():
        (runs.parent / "reads").write_text("")
        ((batch, *_),) = validate(config, discover(config, IngestOptions()), executor)
        assert generate(config, batch, executor, last_try=True).num_samples == 4
        return (runs.parent / "reads").read_text()

    with workspace(config) as executor:
        assert (reads_to_resume(), reads_to_resume()) == ("010123", "")
        (runs.parent / "spoil").unlink()
        flip(next(out.glob(".simshard/staging/parts/*.tar-2")), 600)
        executor = Executor()
        assert reads_to_resume() == "0123"


@pytest.mark.parametrize("failure", [CRASH, "raise MemoryError"])
def test_a_file_of_many_samples_is_not_blamed_while_they_are_listed(reader, runs, out, failure):
    own = reader(f"""
import ctypes, numpy, os
def read(path):
    if path.stem == "run_1" and os.environ.get("LAST") == "run_0":
        {failure}
    os.environ["LAST"] = path.stem
    yield "only", dict(numpy.load(path))
""")
    report = Stages(runs, out).ingest(reader=own, workers=1)
    assert (report.added, report.quarantined) == (16, [])
