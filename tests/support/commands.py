"""Running the installed command."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

SIMSHARD = Path(sys.executable).with_name("simshard")

# Notes in `reads` when it is called. In run_1 it waits while `hold` exists, and says so in `held`.
WAITING_READER = """
import time, numpy

def read(path):
    with open(path.parents[1] / "reads", "a") as log:
        log.write(f"{path.stem} {time.time()}\\n")
    while (path.parents[1] / "hold").exists() and path.stem == "run_1":
        (path.parents[1] / "held").touch()
        time.sleep(0.05)
    return dict(numpy.load(path))
"""


def start(*arguments, cwd, **environment):
    """A variable that is given as None is unset."""
    env = {k: str(v) for k, v in (os.environ | environment).items() if v is not None}
    env.pop("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [SIMSHARD, *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True, **pipes)


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == status, stdout + stderr
    assert "Traceback" not in stdout + stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def run(*arguments, cwd, status=0, **environment):
    return finish(start(*arguments, cwd=cwd, **environment), status)


def processes_of(tmp_path):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == str(tmp_path):
                found.append(process)
    return found


def listening_on(tmp_path):
    connections = (c for process in processes_of(tmp_path) for c in process.net_connections())
    return {connection.laddr.ip for connection in connections if connection.status == "LISTEN"}


def wait_for(condition):
    """Ask less often as the wait goes on, since asking takes CPU time from what is awaited."""
    deadline, pause = time.monotonic() + 120, 0.05
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)
        pause = min(1.2 * pause, 1)
