"""Sorts network errors into those worth a retry and those that need a person."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime

import httpx2

from simshard.model.errors import (
    DamageError,
    RetryAfterError,
    SimshardError,
    TransientError,
    describe,
)

LOGIN = "Run `hf auth login`, or set HF_TOKEN, with a token that has access to it."
# 412 is a commit that came in between: perhaps our own, whose reply was lost.
_RETRIED_STATUSES = (408, 412, 429)
_MAX_WAIT_SECONDS = 900
_GATED = (
    "The repository is gated. Ask for access on its page, and then read it with a token of that "
    "account that may read gated repositories."
)
_FULL = (
    "The account's storage is full, and old revisions count too. Delete files of old versions "
    "under Settings > Storage of a repository, squash its history, or get more storage. The next "
    "publication sends only what is missing."
)
_TOO_LARGE = (
    "The Hub found the request too large. If it was the card, shorten your own text in README.md, "
    "or the infos. If it was a shard, make the dataset with a smaller shard_size."
)
_ABOUT_STORAGE = re.compile(r"storage (limit|quota|space|patterns)|quota.*storage", re.I)


class MissingError(DamageError):
    """The server has no such file."""


def error_for_status(
    status: int, headers: httpx2.Headers, message: str, advice: str
) -> SimshardError:
    """Return the error for an unsuccessful HTTP reply: a transient one if a retry may help.

    `advice` is added to the message if the status may mean that access was denied.
    """
    if headers.get("X-Error-Code") == "GatedRepo":
        return SimshardError(f"{message} {_GATED}")
    if status not in _RETRIED_STATUSES and status < 500:
        return SimshardError(f"{message} {advice}" if status in (401, 403, 404) else message)
    seconds = _retry_after(headers)
    if seconds is None:
        return TransientError(message)
    if seconds > _MAX_WAIT_SECONDS:
        return SimshardError(f"{message} It asks to try again in {seconds / 60:,.0f} minutes.")
    return RetryAfterError(message, seconds)


def _retry_after(headers: httpx2.Headers) -> float | None:
    """Return the seconds that the server asks us to wait, if it names a time."""
    asked = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", asked):
        return float(asked)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(asked).timestamp() - time.time())
    # The Hub's own header: no request remains, for so many seconds.
    spent = re.search(r"\br=0\s*;\s*t=(\d+)", headers.get("RateLimit", ""))
    return float(spent[1]) if spent else None


def hub_error_for_status(
    status: int, headers: httpx2.Headers, message: str, advice: str
) -> SimshardError:
    """Return the error for an unsuccessful reply of the Hub, with advice about its limits."""
    if status == 507 or (status < 500 and status != 429 and _ABOUT_STORAGE.search(message)):
        return SimshardError(f"{message} {_FULL}")
    if status == 413:
        return SimshardError(f"{message} {_TOO_LARGE}")
    return error_for_status(status, headers, message, advice)


@contextmanager
def hub_errors(repo: str) -> Iterator[None]:
    """Translate the Hub client's exceptions into simshard's errors."""
    try:
        yield
    except SimshardError:
        raise
    except (httpx2.HTTPError, RuntimeError, ValueError, OSError) as raised:
        # The client wraps what went wrong in errors of many types.
        error: BaseException = raised
        while not isinstance(error, httpx2.HTTPError) and error.__cause__:
            error = error.__cause__
        # In one place the client parses a reply before it looks at the status.
        if isinstance(error, httpx2.TransportError | json.JSONDecodeError):
            raise TransientError(f"The Hub cannot be reached: {error}.") from raised
        if (response := getattr(error, "response", None)) is None:
            if isinstance(raised, OSError) and raised.errno:
                raise
            cause = "" if error is raised else f" {describe(error)}"
            advice = f" {_FULL}" if _ABOUT_STORAGE.search(str(raised)) else ""
            raise SimshardError(
                f"The Hub client failed on {repo}: {raised}{cause}{advice}"
            ) from raised
        status = response.status_code
        detail = getattr(error, "server_message", None) or response.reason_phrase or "no reason"
        message = f"The Hub answered {status} for {repo}: {detail.splitlines()[0].rstrip('.')}."
        advice = f"Check the name. If it is private: {LOGIN}" if status == 404 else LOGIN
        raise hub_error_for_status(status, response.headers, message, advice) from raised
