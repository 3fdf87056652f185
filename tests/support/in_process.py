"""Running a command in this process, which saves a second of imports.

Tests of signals, servers, imports or a user's modules need a process: see `commands.run`.
"""

import gc
import logging
import os
import signal
from contextlib import ExitStack, chdir
from unittest import mock

from typer.testing import CliRunner

from simshard.cli.app import app


def invoke(*arguments, cwd, status=0, **environment):
    """Run the command, and return its `stdout` and `stderr`. A variable given as None is unset."""
    log = logging.getLogger("simshard")
    with chdir(cwd), ExitStack() as restore:
        # A command changes these, since it owns its process.
        restore.enter_context(mock.patch.dict(os.environ))
        restore.enter_context(mock.patch.multiple(log, handlers=[], propagate=log.propagate))
        restore.callback(log.setLevel, log.level)
        restore.callback(gc.set_threshold, *gc.get_threshold())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            restore.callback(signal.signal, number, signal.getsignal(number))
        words = list(map(str, arguments))
        result = CliRunner().invoke(app, words, env=environment, catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "Traceback" not in result.output
    return result
