"""Running the installed command."""

import os
import subprocess
import sys
from pathlib import Path

SIMSHARD = Path(sys.executable).with_name("simshard")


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
