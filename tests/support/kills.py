"""Kills this process in the middle of its work on files."""

import itertools
import os
import signal


def die_at(step):
    """Send SIGKILL to this process just before it moves, syncs or deletes for the `step`th time."""
    calls = itertools.count()

    def deadly(real):
        def call(*args, **kwargs):
            if next(calls) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*args, **kwargs)

        return call

    for name in ("replace", "fsync", "unlink", "rmdir"):
        setattr(os, name, deadly(getattr(os, name)))
