"""Worker processes that die, hang, or are suspended."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from commands import wait_for

import simshard
from simshard.execution.executors import ProcessExecutor, Watch, stopping
from simshard.model.errors import OutOfMemoryError, WorkerCrashedError, WorkerStuckError


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def deaf_worker(noted):
    """Return a call that notes its process, and never ends, not even when it is asked to."""

    def call():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        noted.write_text(str(os.getpid()))
        time.sleep(600)

    noted.touch()
    return call


def test_the_pool_outlives_workers_that_die_while_idle():
    with stopping(ProcessExecutor(1)) as executor:
        first = executor.run(os.getpid)
        os.kill(first, signal.SIGKILL)
        # Its threads end in any order, and it is dead only after the last.
        wait_for(lambda: has_ended(first))
        wait_for(lambda: not psutil.pid_exists(first) or psutil.Process(first).num_threads() == 1)
        assert executor.run(os.getpid) != first


def test_workers_that_all_die_as_they_start_fail_only_their_calls():
    with stopping(ProcessExecutor(1, initializer=lambda: os._exit(3))) as executor:
        for _ in range(2):
            with pytest.raises(WorkerCrashedError, match="exit status 3"):
                executor.run(os.getpid)


def test_a_fresh_worker_has_made_no_call():
    with stopping(ProcessExecutor(1)) as executor:
        used = executor.run(os.getpid)
        assert executor.run(os.getpid) == used
        assert executor.run(os.getpid, fresh=True) != used
        assert has_ended(used)


def test_a_stuck_worker_is_dead_before_its_caller_goes_on(tmp_path):
    noted = tmp_path / "pid"
    with stopping(ProcessExecutor(1)) as executor:
        with pytest.raises(WorkerStuckError):
            executor.run(deaf_worker(noted), watch=Watch(noted, 0.5))
        assert has_ended(int(noted.read_text()))


def test_stopping_ends_the_running_call_and_refuses_the_waiting_one(tmp_path):
    noted = tmp_path / "pid"
    with ThreadPoolExecutor(2) as threads:
        with stopping(ProcessExecutor(1)) as executor:
            calls = [threads.submit(executor.run, deaf_worker(noted)) for _ in range(2)]
            wait_for(noted.read_text)
        assert has_ended(int(noted.read_text()))
        assert [str(call.exception()) for call in calls] == ["The work was stopped."] * 2


@pytest.mark.parametrize("step", ["suspend", "children", "kill"])
def test_interrupts_do_not_cut_the_stopping_short(tmp_path, monkeypatch, step):
    def convert():
        with subprocess.Popen(["sleep", "600"]) as converter:
            (tmp_path / f"{os.getpid()} {converter.pid}").touch()

    real, interrupts = getattr(psutil.Process, step), [KeyboardInterrupt] * 3

    def interrupted(*args, **kwargs):
        if interrupts:
            raise interrupts.pop()
        return real(*args, **kwargs)

    with ThreadPoolExecutor(2) as threads, stopping(ProcessExecutor(2)) as executor:
        for _ in range(2):
            threads.submit(executor.run, convert)
        wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        workers, converters = zip(*(file.name.split() for file in tmp_path.iterdir()), strict=True)
        monkeypatch.setattr(psutil.Process, step, interrupted)
        with pytest.raises(KeyboardInterrupt), stopping(executor):
            pass
        monkeypatch.undo()
        assert [has_ended(int(pid)) for pid in workers] == [True, True]
        wait_for(lambda: all(has_ended(int(pid)) for pid in converters))


def test_a_call_that_lacks_memory_is_made_again_in_a_fresh_worker():
    def leak():
        os.environ["LEAKED"] = "yes"

    def write():
        if "LEAKED" in os.environ:
            raise OutOfMemoryError("run_1", "the memory ran out.")
        return "written"

    with stopping(ProcessExecutor(1)) as executor:
        executor.run(leak)
        assert executor.run(write) == "written"


def test_an_error_that_cannot_be_unpickled_arrives_as_text():
    def fail():
        raise subprocess.TimeoutExpired(lambda: None, 1)

    with stopping(ProcessExecutor(1)) as executor:
        with pytest.raises(simshard.SimshardError, match="TimeoutExpired"):
            executor.run(fail)
        assert executor.run(abs, -1) == 1


SUSPENDED = """
import pathlib, time
from simshard.execution.executors import ProcessExecutor, Watch, stopping

def read():
    time.sleep(2.2)  # until the watch has begun
    print("reading", flush=True)
    while not pathlib.Path("resumed").exists():
        time.sleep(0.01)
    time.sleep(0.6)
    return "read"

with stopping(ProcessExecutor(1)) as executor:
    print(executor.run(read, watch=Watch(pathlib.Path("marker"), 5)))
"""


def test_the_time_for_which_a_job_is_suspended_does_not_count(tmp_path):
    (tmp_path / "marker").touch()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", SUSPENDED]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as job:
        assert job.stderr.readline() == "reading\n"
        os.killpg(job.pid, signal.SIGSTOP)
        time.sleep(5)
        (tmp_path / "resumed").touch()
        os.killpg(job.pid, signal.SIGCONT)
        stdout, stderr = job.communicate()
    assert stdout == "read\n", stderr
