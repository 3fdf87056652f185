"""Where locks do not reach other machines, a second writer waits, and never destroys anything."""

import errno
import fcntl
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest
from commands import wait_for
from samples import sample, write_runs

import simshard
from simshard.maintenance.download import _fetch
from simshard.store.commit import writing
from simshard.store.integrity import claim
from simshard.store.local import LocalStore
from simshard.writing.derived_files import derived_files

OLD, INGESTED, SAVED = ["run_0", "run_1", "run_2"], ["run_0", "run_1", "run_2", "run_3"], ["7", "8"]


@pytest.fixture
def no_flock(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)


@pytest.mark.parametrize(
    ("layout", "first", "second", "if_both", "if_second"),
    [
        ("sharded", "save", "compact", SAVED, OLD),
        ("sharded", "compact", "ingest", INGESTED, INGESTED),
        ("single", "ingest", "remove", ["run_0", "run_2", "run_3"], ["run_0", "run_2"]),
    ],
)
def test_suspended_at_any_step_and_taken_for_dead_a_writer_harms_nothing(
    tmp_path, layout, first, second, if_both, if_second
):
    script = Path(__file__).parents[1] / "support" / "two_writers.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path, layout, first, second])
    meetings = [json.loads(line) for line in printed.splitlines()]
    assert len(meetings) > 40
    for meeting in meetings:
        assert meeting["damage"] == [], meeting
        allowed = {
            ("done", "done"): [if_both],
            # As after a kill, its commit may have landed.
            ("taken over", "done"): [if_both, if_second],
            ("done", "taken over"): [if_both, {"ingest": INGESTED, "compact": OLD}.get(first)],
        }
        assert meeting["runs"] in allowed[tuple(meeting["outcomes"])], meeting
    assert sum(meeting["outcomes"][0] == "taken over" for meeting in meetings) > 30


def claim_as(out, name):
    (free,) = (out / ".simshard/writer").iterdir()
    return free.rename(free.with_name(name))


def test_a_second_writer_waits_for_the_first(out, no_flock, caplog):
    simshard.save_to_disk(out, sample, {"train": [0]})
    with ThreadPoolExecutor(1) as thread:
        with writing(LocalStore(out), derived_files):
            second = thread.submit(
                simshard.save_to_disk, out, sample, {"train": [1]}, overwrite=True
            )
            wait_for(lambda: caplog.messages)
            assert simshard.open_dataset(out).version == 1
        second.result(60)
    assert caplog.messages == [f"Waiting for another writer of {out} to finish."]
    assert simshard.open_dataset(out).version == 2


def test_a_writer_on_another_machine_is_waited_for_until_it_falls_silent(out, caplog):
    simshard.save_to_disk(out, sample, {"train": [0]})
    theirs = claim_as(out, "0123-99999999-node-17")
    with ThreadPoolExecutor(1) as thread:
        second = thread.submit(simshard.save_to_disk, out, sample, {"train": [1]}, overwrite=True)
        wait_for(lambda: caplog.messages)
        assert (theirs.exists(), second.done()) == (True, False)
        os.utime(theirs, (0, time.time() - claim.LEASE_SECONDS - 1))
        second.result(60)
    assert [path.name for path in theirs.parent.iterdir()] == ["free"]


def test_a_living_writer_keeps_touching_its_claim(out, monkeypatch):
    wait = Event.wait
    monkeypatch.setattr(Event, "wait", lambda self, timeout=None: wait(self, timeout and 0.01))
    with writing(LocalStore(out), derived_files):
        (ours,) = (out / ".simshard/writer").iterdir()
        os.utime(ours, (0, 0))
        wait_for(lambda: ours.stat().st_mtime > 0)


def test_the_claim_needs_no_space_on_the_disk(out, monkeypatch):
    simshard.save_to_disk(out, sample, {"train": [0]})
    mkdir = os.mkdir

    def full(path, *args):
        if not Path(path).exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        mkdir(path, *args)

    monkeypatch.setattr(os, "mkdir", full)
    with writing(LocalStore(out), derived_files):
        assert not (out / ".simshard/writer/free").exists()


def test_a_private_folder_that_is_a_link_works(out, tmp_path):
    simshard.save_to_disk(out, sample, {"train": [0]})
    (tmp_path / "a/b").mkdir(parents=True)
    (out / ".simshard").symlink_to((out / ".simshard").rename(tmp_path / "a/b/private"))
    simshard.save_to_disk(out, sample, {"train": [1]}, overwrite=True)
    assert [stored.run for stored in simshard.open_dataset(out)["train"]] == ["1"]
    assert len(list(out.glob("data/train/*"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="record locks are used only on Linux")
def test_a_record_lock_keeps_a_readers_version_where_flock_does_not(stages, runs, out, no_flock):
    write_runs(runs, [0])
    stages.ingest()
    opened = simshard.open_dataset(out)
    write_runs(runs, [1])
    stages.ingest()
    assert stages.compact(retention={"versions": 1}).version_in_use == opened.version
    del opened
    assert 1 in stages.compact(retention={"versions": 1}).pruned_versions


def test_a_download_that_resumes_late_does_not_spoil_the_file_that_another_finished(out, tmp_path):
    simshard.save_to_disk(out, sample, {"train": [0]})
    tar, path = LocalStore(out).committed().shards[0].tar, tmp_path / "fetched"
    whole = (out / tar.path).read_bytes()

    def at_once(file, start, end):
        yield whole[start:end]

    def late(file, start, end):
        _fetch(SimpleNamespace(chunks=at_once), tar, path, Event())
        yield whole[start:end]

    _fetch(SimpleNamespace(chunks=late), tar, path, Event())
    assert path.read_bytes() == whole
