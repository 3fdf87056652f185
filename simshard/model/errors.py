"""simshard's errors, and the helpers that retry and describe them.

An error's type decides whether a step is retried, and the command's exit status.
"""

import errno
import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from simshard.model.urls import with_urls

T = TypeVar("T")

BACKOFF_SECONDS = [1.0, 3.0, 9.0]
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
NEEDS_PLAID = "This needs PLAID. Install it with: pip install pyplaid"
_MAX_WAITS = 8
_LONG_DELAY_SECONDS = 20

log = logging.getLogger("simshard")


class SimshardError(Exception):
    """The base of simshard's errors. The message says what failed, and what to do about it.

    Examples
    --------
    >>> try:
    ...     simshard.open_dataset("dataset", version=7)
    ... except simshard.SimshardError as error:
    ...     print(error)
    /.../dataset has no version 7; it has 1.
    """


class UsageError(SimshardError, ValueError):
    """The arguments, the configuration or the installation are wrong; the data is not at fault.

    It is also a `ValueError`.

    Examples
    --------
    >>> try:
    ...     simshard.open_dataset("dataset", on_error="ignore")
    ... except simshard.UsageError as error:
    ...     print(error)
    on_error is "raise" or "skip", not 'ignore'.
    """


class SampleError(SimshardError, ValueError):
    """A sample cannot be read from its run, stored, or collated into a batch.

    It is also a `ValueError`.

    Examples
    --------
    >>> from pathlib import Path
    >>> Path("empty.npz").touch()
    >>> try:
    ...     simshard.read_run("empty.npz")
    ... except simshard.SampleError as error:
    ...     print(error)
    empty.npz...
    """


class Choice(NamedTuple):
    """One answer to an `AmbiguousError`."""

    meaning: str  # in a few words, such as "time steps of one sample"
    settings: dict[str, Any]  # what to merge into the configuration, as in {"series": "time"}

    @property
    def line(self) -> str:
        """The settings as they are typed in a configuration, on one line."""
        import yaml  # a reader of datasets does not need it

        text = yaml.safe_dump(
            self.settings, default_flow_style=True, allow_unicode=True, sort_keys=False, width=1e9
        )
        # YAML has no line for two keys. The loader merges an `answer` into the settings.
        return text.strip()[1:-1] if len(self.settings) == 1 else f"answer: {text.strip()}"


class AmbiguousError(UsageError, SampleError):
    """The files allow several readings, and the configuration does not say which is meant.

    `question` names the files and gives the evidence. `init` asks it, and an ingest stops with it.
    If it is about one odd run among others that are clear, that run is quarantined.
    """

    def __init__(self, question: str, choices: Sequence[Choice]) -> None:
        super().__init__(question, choices)
        self.question, self.choices = question, list(choices)

    def __str__(self) -> str:
        which = "one of these lines" if len(self.choices) > 1 else "this line"
        lines = (f"  {choice.line}  # {choice.meaning}" for choice in self.choices)
        return "\n".join([f"{self.question} Add {which} to the configuration:", *lines])


class MissingFileError(SampleError):
    """A run cannot be read because it has no results, or lacks a file that they need."""


class Reject(SampleError):
    """Raised by your check, transform or reader to put a run in quarantine.

    Its message is the run's reason, word for word.

    Examples
    --------
    >>> def positive_pressure(sample):
    ...     if sample["pressure"].min() <= 0:
    ...         raise simshard.Reject("the pressure is not positive")
    >>> try:
    ...     positive_pressure(simshard.read_run("run_0.npz"))
    ... except simshard.Reject as error:
    ...     print(error)
    the pressure is not positive
    """


class DamageError(SimshardError):
    """A dataset's file is missing, or is not what was written.

    Examples
    --------
    >>> from pathlib import Path
    >>> for shard in Path("dataset/data/test").glob("*.tar"):
    ...     shard.unlink()
    >>> try:
    ...     simshard.open_dataset("dataset")["test"][0]
    ... except simshard.DamageError as error:
    ...     print(error)
    data/test/...tar: ...run_4...missing...
    """


class FileChangedError(SimshardError):
    """A file at a URL was replaced or deleted after it was listed."""


class LocalFileError(SampleError):
    """A run at a URL names a file on this machine."""


class NoDatasetError(UsageError):
    """A folder or URL has no manifest of simshard's."""


class TransientError(SimshardError):
    """A step failed, but may succeed if it is tried again."""


class RetryAfterError(TransientError):
    """A server refused a request, and asked for a wait of `seconds` before the next."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class WorkerLostError(TransientError):
    """A worker process died in the middle of a step."""


class WorkerCrashedError(WorkerLostError):
    """A worker process crashed by itself, as with a segmentation fault, and was not killed."""


class WorkerStuckError(WorkerLostError):
    """A worker process made no progress, and was stopped."""


class OutOfMemoryError(SimshardError):
    """The memory ran out while one run was being handled."""

    def __init__(self, run: str, reason: str) -> None:
        super().__init__(run, reason)
        self.run, self.reason = run, reason

    def __str__(self) -> str:
        return f"{self.run}: {self.reason}"


def lack_of_memory(action: str, error: MemoryError) -> str:
    """Return the reason for a run that the memory ran out for, while it was `action`."""
    detail = f" ({error})" if str(error) else ""
    return (
        f"the memory ran out while it was {action}{detail}. Keep fewer fields, or use fewer "
        "workers or a machine with more memory."
    )


@contextmanager
def out_of_memory_for(run: str, action: str) -> Iterator[None]:
    """Turn a `MemoryError` inside the block into an `OutOfMemoryError` that names the run."""
    try:
        yield
    except MemoryError as error:
        raise OutOfMemoryError(run, lack_of_memory(action, error)) from None


_TRANSIENT_ERRNOS = {errno.EIO, errno.ESTALE, errno.EBUSY, errno.EAGAIN, errno.EMFILE, errno.ENFILE}


def is_transient(error: BaseException) -> bool:
    """Return whether the step that raised `error` is worth trying again."""
    if isinstance(error, TransientError | TimeoutError | ConnectionError):
        return True
    return isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS


class RetryBudget:
    """The retries that one step has left: one for each delay, and a few that a server times."""

    def __init__(self, delays: Sequence[float]) -> None:
        self._delays = list(delays)
        self._waits = _MAX_WAITS

    def wait(self, error: Exception) -> None:
        """Sleep until the next try, or raise if `error` is permanent or no retry is left."""
        if isinstance(error, RetryAfterError) and self._waits:
            self._waits -= 1
            log.warning("%s Waiting %.0f s, as it asks.", error, error.seconds)
            time.sleep(error.seconds)
        elif is_transient(error) and self._delays:
            if (delay := self._delays.pop(0)) >= _LONG_DELAY_SECONDS:
                log.warning("%s Trying again in %.0f s.", describe(error), delay)
            time.sleep(delay)
        elif isinstance(error, RetryAfterError):
            # A loop around this one must not begin the waits again.
            raise TransientError(str(error)) from error
        else:
            raise error


def retrying(step: Callable[[], T], delays: Sequence[float] = BACKOFF_SECONDS) -> T:
    """Call `step` and return its result, retrying after transient errors.

    It tries again after each of `delays`, and also when a server names a time to wait.
    """
    budget = RetryBudget(delays)
    while True:
        try:
            return step()
        except Exception as error:
            budget.wait(error)


def describe(error: BaseException) -> str:
    """Return an error's message, with its type in front unless it is one of simshard's."""
    if isinstance(error, SimshardError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def last_own_line(error: BaseException, is_own: Callable[[Path], bool]) -> str:
    """Return " (file.py, line 3)" for where an error last came through a user's file, or ""."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_own(Path(frame.filename))]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""


def explain(error: BaseException) -> str:
    """Return the message to show a user: with the error's notes, and without an errno."""
    message = describe(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        if error.errno in DISK_FULL:
            message += ". What was committed is whole. Free some space, and try again."
    return with_urls("\n".join([message, *getattr(error, "__notes__", ())]))
