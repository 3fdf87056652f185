"""Runs two writers whose locks do nothing, and suspends the first at each of its steps in turn.

Usage: two_writers.py FOLDER LAYOUT FIRST SECOND. It prints a line of JSON for each meeting. The
writers are forks, so that all the meetings cost one start of Python.
"""

import fcntl
import itertools
import json
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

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


def suspend_at(step):
    calls = itertools.count()

    def wrap(real):
        def call(*args, **kwargs):
            if next(calls) == step:
                signal.raise_signal(signal.SIGSTOP)
            return real(*args, **kwargs)

        return call

    for name in STEPS:
        setattr(os, name, wrap(getattr(os, name)))


class Writer:
    """A writer that runs until it is suspended or ends."""

    def __init__(self, name, step=None):
        self.outcome, self.pid = None, os.fork()
        if not self.pid:
            try:
                suspend_at(step)
                WRITERS[name]()
            except BaseException as error:
                if "Another writer took over" in str(error):
                    os._exit(1)
                traceback.print_exc()
                os._exit(2)
            os._exit(0)
        self._wait()

    def _wait(self):
        status = os.waitpid(self.pid, os.WUNTRACED)[1]
        if not os.WIFSTOPPED(status):
            self.outcome = ["done", "taken over", "failed"][os.WEXITSTATUS(status)]

    def finish(self):
        if not self.outcome:
            os.kill(self.pid, signal.SIGCONT)
            self._wait()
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

for step in itertools.count():
    # The first goes on after the second has ended, or in the middle of the second's work.
    for other_step in (None, 2 + step * 7 % 23):
        reset()
        one = Writer(first, step)
        if one.outcome:
            sys.exit()
        other = Writer(second, other_step)
        outcomes = [one.finish(), other.finish()]
        problems = [damage.problem for damage in stages.audit().damage]
        meeting = {"step": step, "outcomes": outcomes, "damage": problems, "runs": stages.ids()}
        print(json.dumps(meeting), flush=True)
