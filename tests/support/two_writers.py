"""Runs two writers whose locks do nothing, and suspends the first at each of its steps in turn.

Usage: two_writers.py FOLDER LAYOUT FIRST SECOND. It prints a line of JSON for each meeting. The
same two processes serve for all the meetings, since a new one would take longer than its work.
"""

import atexit
import fcntl
import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path
from unittest import mock

from plain import Stages
from samples import sample, write_runs

import simshard
from simshard.store.integrity import claim

STEPS = ("replace", "rename", "unlink", "rmdir")
folder, layout, first, second = Path(sys.argv[1]), *sys.argv[2:]
stages = Stages(folder / "runs", folder / "out")
WRITERS = {
    "ingest": lambda: stages.ingest(layout=layout),
    "remove": lambda: stages.remove("run_1"),
    "compact": lambda: stages.compact(layout=layout, retention={"versions": 1}),
    "save": lambda: simshard.save_to_disk(
        stages.out, sample, {"train": [7, 8]}, overwrite=True, layout=layout
    ),
}


def write(name, step, pipe):
    """Do a writer's work, suspended before the given step, and return how it ended."""
    calls = itertools.count()

    def suspending(real):
        def call(*args, **kwargs):
            if next(calls) == step:
                pipe.send(None)
                signal.raise_signal(signal.SIGSTOP)
            return real(*args, **kwargs)

        return call

    try:
        with mock.patch.multiple(os, **{call: suspending(getattr(os, call)) for call in STEPS}):
            WRITERS[name]()
    except Exception as error:
        if "Another writer took over" in str(error):
            return "taken over"
        traceback.print_exc()
        return "failed"
    return "done"


def serve(name, pipe):
    while True:
        pipe.send(write(name, pipe.recv(), pipe))


class Writer:
    """A process that writes when it is told to. Its `outcome` is None while it is suspended."""

    def __init__(self, name):
        self._pipe, theirs = multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=serve, args=(name, theirs))
        with theirs:
            self._process.start()
        atexit.register(self._process.kill)

    def begin(self, step):
        """Let it run until it is suspended before this step, or ends."""
        self._pipe.send(step)
        self.outcome = self._pipe.recv()
        if not self.outcome:
            os.waitpid(self._process.pid, os.WUNTRACED)

    def finish(self):
        if not self.outcome:
            os.kill(self._process.pid, signal.SIGCONT)
            self.outcome = self._pipe.recv()
        return self.outcome


def reset():
    shutil.rmtree(stages.out)
    shutil.copytree(folder / "start", stages.out)


fcntl.flock = lambda *_: None
claim.LEASE_SECONDS = -1  # Each takes the other for dead at once.
for numbers in ([0, 1], [2]):
    write_runs(stages.runs, numbers)
    stages.ingest(layout=layout)
write_runs(stages.runs, [3])
shutil.copytree(stages.out, folder / "start")
for name in (first, second):  # which imports everything
    WRITERS[name]()
    reset()

one, other = Writer(first), Writer(second)
for step in itertools.count():
    # The first goes on after the second has ended, or in the middle of the second's work.
    for other_step in (None, 2 + step * 7 % 23):
        reset()
        one.begin(step)
        if one.outcome:
            sys.exit()
        other.begin(other_step)
        outcomes = [one.finish(), other.finish()]
        problems = [damage.problem for damage in stages.audit().damage]
        meeting = {"step": step, "outcomes": outcomes, "damage": problems, "runs": stages.ids()}
        print(json.dumps(meeting), flush=True)
