"""Makes a writer die at a chosen step."""

import itertools
import os
from contextlib import contextmanager
from unittest import mock

STEPS = ("replace", "fsync", "unlink", "rmdir")


class Death(BaseException):
    pass


@contextmanager
def failing_from(step, error):
    """From that file-system step on, every one fails: a dead process cannot tidy up either."""
    calls = itertools.count()

    def failing(real):
        def call(*args, **kwargs):
            if next(calls) >= step:
                raise error
            return real(*args, **kwargs)

        return call

    with mock.patch.multiple(os, **{name: failing(getattr(os, name)) for name in STEPS}):
        yield
