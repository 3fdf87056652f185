"""How a command takes the signals that stop it."""

import subprocess
import sys

import pytest

REPEATING = """
import signal, time
from simshard.cli.output import command

def is_interrupted():
    try:
        signal.raise_signal(signal.{name})
    except KeyboardInterrupt:
        return True
    return False

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # also under nohup
with command(as_json=False, debug=False):
    for now in (0, 0.01, 0.9, 1.5):
        time.monotonic = lambda: now
        print(is_interrupted())
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_that_is_repeated_at_once_does_not_interrupt_the_cleanup(name):
    printed = subprocess.check_output([sys.executable, "-c", REPEATING.format(name=name)])
    assert printed.split() == [b"True", b"False", b"False", b"True"]
