"""A reader sees the old version or the new, wherever the writer fails or dies."""

import errno
import fcntl
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from samples import contents, sample

import simshard
from simshard.cli.commands.inspection import audit_dataset
from simshard.store.commit import writing
from simshard.store.files import sync
from simshard.store.local import LocalStore
from simshard.writing.derived_files import derived_files

OLD, NEW = ["0", "1"], ["5", "6", "7"]

# Forks, so that dying at each of some forty steps costs one start of Python.
KILLER = """
import os, signal, sys, tempfile
import simshard, samples

with tempfile.TemporaryDirectory() as folder:  # which imports everything
    simshard.save_to_disk(folder, samples.sample, {"train": [0]})

def die_at(step):
    def wrap(real):
        def call(*args, **kwargs):
            nonlocal step
            step -= 1
            if step < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*args, **kwargs)
        return call
    for name in ("replace", "fsync", "unlink"):
        setattr(os, name, wrap(getattr(os, name)))

for line in sys.stdin:
    step, layout, folder = line.rstrip().split(" ", 2)
    if not os.fork():
        die_at(int(step))
        ids = {"train": [5, 6, 7]}
        simshard.save_to_disk(folder, samples.sample, ids, overwrite=True, layout=layout)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def runs_in(out):
    if not (out / "manifest.json").exists():
        return None
    assert audit_dataset(out).ok
    return [each.run for each in simshard.open_dataset(out)["train"]]


def assert_the_next_writer_tidies(out):
    folder = LocalStore(out)
    with writing(folder, derived_files):
        pass
    expected = {".simshard/lock"}
    if manifest := folder.current():
        expected |= {file.path for file in manifest.files} | {
            "manifest.json",
            *derived_files(folder, manifest, None),
        }
        expected.add(f"versions/{manifest.version:06d}.json")
        assert (out / "infos.yaml").read_bytes() == derived_files(folder, manifest, None)[
            "infos.yaml"
        ]
    assert set(contents(out)) == expected


@pytest.mark.parametrize(("old", "layout"), [(None, "sharded"), (OLD, "sharded"), (OLD, "single")])
def test_sigkill_at_every_step_leaves_the_old_version_or_the_new(tmp_path, old, layout):
    seen, start = [], tmp_path / "start"
    if old:
        simshard.save_to_disk(start, sample, {"train": [0, 1]}, layout=layout)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", KILLER], cwd=Path(__file__).parents[1] / "support", **pipes
    ) as killer:
        for step in itertools.count():
            out = tmp_path / str(step)
            if old:
                shutil.copytree(start, out)
            print(step, layout, out, file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            seen.append(runs_in(out))
            assert_the_next_writer_tidies(out)
            assert runs_in(out) == seen[-1]
            if status == 0:
                break
            assert status == -signal.SIGKILL
    assert [state for state, _ in itertools.groupby(seen)] == [old, NEW]
    assert min(seen.count(old), seen.count(NEW)) > 5


def test_a_full_disk_at_every_step_leaves_a_whole_version_and_no_litter(tmp_path, monkeypatch):
    real, seen = os.replace, []
    for step in itertools.count():
        out = tmp_path / str(step)
        simshard.save_to_disk(out, sample, {"train": [0, 1]})
        calls = itertools.count()

        def replace(*paths, calls=calls, step=step):
            if next(calls) == step:
                raise OSError(errno.ENOSPC, "No space left on device")
            real(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace)
            try:
                simshard.save_to_disk(out, sample, {"train": [5, 6, 7]}, overwrite=True)
                break
            except OSError:
                seen.append(runs_in(out))
        assert len(list(out.glob("data/*/*"))) == 1
    assert [state for state, _ in itertools.groupby(seen)] == [OLD, NEW]


def test_every_file_and_folder_is_synced_before_the_manifest_names_it(on_disk, monkeypatch):
    out, synced, at_commit = on_disk / "out", set(), set()
    fsync, replace = os.fsync, os.replace

    def note_commit(source, target):
        if Path(target).name == "manifest.json":
            at_commit.update(synced)
        replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(os, "replace", note_commit)
    simshard.save_to_disk(out, sample, {"train": [0], "test": [1]})
    needed = [out, out / "manifest.json", *out.glob("data/**/*"), *out.glob("index/**/*")]
    assert len(needed) == 12
    assert [path for path in needed if path.stat().st_ino not in at_commit] == []


@pytest.mark.parametrize(
    ("code", "expected"), [(None, ["drive"]), (errno.ENOTSUP, ["fsync"]), (errno.EIO, ["error"])]
)
def test_on_macos_a_sync_flushes_the_drive_where_it_can(tmp_path, monkeypatch, code, expected):
    calls = []

    def control(descriptor, command):
        assert command == 51
        if code:
            raise OSError(code, os.strerror(code))
        calls.append("drive")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    try:
        sync(tmp_path)
    except OSError:
        calls.append("error")
    assert calls == expected


def test_a_second_writer_waits_for_the_first(out):
    second = threading.Thread(target=simshard.save_to_disk, args=(out, sample, {"train": [0, 1]}))
    with writing(LocalStore(out), derived_files):
        second.start()
        second.join(1)
        assert second.is_alive()
        assert runs_in(out) is None
    second.join()
    assert runs_in(out) == OLD


def test_a_lost_manifest_is_reported_and_costs_no_shard(out):
    simshard.save_to_disk(out, sample, {"train": [0, 1]})
    (out / "manifest.json").unlink()
    before = contents(out)
    with pytest.raises(simshard.DamageError, match=r"Restore it by copying .*000001\.json"):
        simshard.save_to_disk(out, sample, {"train": [5]}, overwrite=True)
    assert contents(out) == before
