"""Prints a command's result on standard output or its error on standard error, and exits."""

import io
import json
import logging
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import typer

from simshard.model.errors import SimshardError, UsageError, explain, log
from simshard.model.wording import escape_control_chars

Show = Callable[[Any, list[str]], None]

# A signal that comes again within this time is the same request to stop.
_REPEAT_SECONDS = 1


@contextmanager
def command(as_json: bool, debug: bool) -> Iterator[Show]:
    """Run a command's body, with progress bars, and turn its errors into an exit status.

    The body passes its result to the yielded function: as a pydantic model or a dict, and as lines
    of text. One of the two is printed once the progress bars are done.
    """
    from simshard.execution import progress

    _set_up_process(debug)
    shown: list[str] = []

    def show(result: Any, lines: list[str]) -> None:
        shown.append(as_text(result, lines, as_json))

    try:
        with progress.showing():
            yield show
    except KeyboardInterrupt:
        _fail(SimshardError("Interrupted. What was committed before is whole."), 130, as_json)
    except Exception as error:
        if debug:
            traceback.print_exc()
        _fail(error, 2 if isinstance(error, UsageError) else 1, as_json)
    if shown:
        print(*shown)


def as_text(result: Any, lines: list[str], as_json: bool) -> str:
    """Return what to print: `result` as JSON, or else `lines`."""
    if not as_json:
        return escape_control_chars("\n".join(lines))
    # json.dumps keeps to ASCII, which any terminal or pipe can take.
    document = result if isinstance(result, dict) else json.loads(result.model_dump_json())
    return json.dumps(document, indent=2)


def _fail(error: Exception, status: int, as_json: bool) -> NoReturn:
    message = explain(error)
    if not isinstance(error, SimshardError | OSError):
        message += "\nThis was not expected; --debug shows where it came from."
    print(escape_control_chars(f"error: {message}"), file=sys.stderr)
    if as_json:
        rejections = [run.model_dump() for run in getattr(error, "quarantined", [])]
        print(json.dumps({"error": message, "quarantined": rejections}, indent=2))
    raise typer.Exit(status)


class _ConsoleHandler(logging.Handler):
    """Prints log messages on standard error, above the progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        from simshard.execution.progress import stderr

        stderr.print(escape_control_chars(record.getMessage()))


def _set_up_process(debug: bool) -> None:
    """Set up logging, the environment and signals for a process that the command line owns."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log.handlers, log.propagate = [_ConsoleHandler()], False
    log.setLevel(logging.INFO)
    # Prefect and the Hub client read these when they are imported.
    defaults = {
        "DO_NOT_TRACK": "1",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        # A flow's end waits for the next batch of its log.
        "PREFECT_LOGGING_TO_API_BATCH_INTERVAL": "0.2",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }
    if not debug:
        # The log still goes to the server, tracebacks included.
        defaults |= {
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
            "HF_HUB_VERBOSITY": "error",
        }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    # A batch system ends a job with SIGTERM, which deserves the same clean stop as Ctrl-C.
    for stop in (signal.SIGINT, signal.SIGTERM):
        _interrupt_on(stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        _interrupt_on(signal.SIGHUP)


def _interrupt_on(number: signal.Signals) -> None:
    """Raise `KeyboardInterrupt` for a signal, unless it has just done so.

    `timeout` sends each signal twice, and the second would cut the cleanup short.
    """
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if (now := time.monotonic()) - last >= _REPEAT_SECONDS:
            last = now
            raise KeyboardInterrupt

    signal.signal(number, interrupt)
