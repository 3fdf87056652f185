"""One lock for writers, publishers and the cache: whom it excludes, and when it is free again."""

import errno
import fcntl
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from commands import wait_for
from samples import assert_same, contents, sample

import simshard
from simshard.model.errors import explain, is_transient
from simshard.store.commit import writing
from simshard.store.local import LocalStore
from simshard.store.locks import is_locked, locked
from simshard.writing.derived_files import derived_files


def test_a_writer_waits_for_a_plain_flock_as_earlier_releases_take_it_and_warns_once(out, caplog):
    simshard.save_to_disk(out, sample, {"train": [0]})

    def write():
        with writing(LocalStore(out), derived_files):
            return is_locked(out / ".simshard/lock")

    with ThreadPoolExecutor(1) as thread, (out / ".simshard/lock").open("r+") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        writer = thread.submit(write)
        with pytest.raises(TimeoutError):
            writer.result(0.5)
        other.close()
        assert writer.result(60)
    assert caplog.messages == [f"Waiting for another writer of {out} to finish."]
    assert not is_locked(out / ".simshard/lock")


def test_threads_exclude_each_other(tmp_path):
    def count(_):
        with locked(tmp_path / "lock") as descriptor:
            os.pwrite(descriptor, b".", os.fstat(descriptor).st_size)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(count, range(400)))
    assert (tmp_path / "lock").stat().st_size == 400


def test_a_waiter_locks_the_new_file_if_the_old_one_was_deleted(tmp_path):
    file, waits = tmp_path / "lock", []

    def wait():
        with locked(file, lambda: waits.append(threading.get_ident())):
            return is_locked(file)

    with ThreadPoolExecutor(1) as thread, locked(file):
        waiter = thread.submit(wait)
        wait_for(lambda: waits)
        file.unlink()
    assert (waiter.result(), len(waits)) == (True, 1)


def test_a_child_that_has_the_descriptor_does_not_keep_the_lock(tmp_path):
    with ExitStack() as children:
        with locked(tmp_path / "lock") as descriptor:
            child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[descriptor])
            children.enter_context(child)
        assert (child.poll(), is_locked(tmp_path / "lock")) == (None, False)


def test_a_forked_child_that_exits_does_not_release_its_parents_lock(tmp_path):
    code = """
import os, pathlib, sys
from simshard.store.locks import is_locked, locked
with locked(file := pathlib.Path("lock")):
    if not os.fork():
        sys.exit()
    os.wait()
    print(is_locked(file))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"True\n"


def test_the_umask_decides_whether_a_group_can_share_the_lock(tmp_path):
    umask = os.umask(0o002)
    try:
        with locked(tmp_path / "lock"):
            assert (tmp_path / "lock").stat().st_mode & 0o777 == 0o664
    finally:
        os.umask(umask)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_without_flock_a_writer_is_told_why_and_readers_work(out, tmp_path, monkeypatch, code):
    simshard.save_to_disk(out, sample, {"train": [0]})
    before = contents(out)

    def unsupported(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with pytest.raises(OSError, match="has no working flock") as caught:
        simshard.save_to_disk(out, sample, {"train": [1]}, overwrite=True)
    assert str(out) in explain(caught.value)
    assert "Unknown error" not in explain(caught.value)
    assert (is_transient(caught.value), contents(out)) == (False, before)
    assert_same(sample(0), simshard.open_dataset(out)["train"][0])
    remote = simshard.open_dataset(f"file://{out}", cache=tmp_path / "cache")
    assert_same(sample(0), remote["train"][0])
