"""Sorting the Hub client's errors into those worth another try and those that need a person."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx2

from simshard.model.errors import SimshardError, TransientError, describe

LOGIN = "Run `hf auth login`, or set HF_TOKEN, with a token that has access to it."
# 412 is a commit that came in between: perhaps our own, whose reply was lost.
_RETRIED_STATUSES = (408, 412, 429)


@contextmanager
def hub_errors(repo: str) -> Iterator[None]:
    try:
        yield
    except SimshardError:
        raise
    except (httpx2.HTTPError, RuntimeError, ValueError, OSError) as raised:
        # The client wraps what went wrong in errors of many types.
        error: BaseException = raised
        while not isinstance(error, httpx2.HTTPError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, httpx2.TransportError):
            raise TransientError(f"The Hub cannot be reached: {error}.") from raised
        if (response := getattr(error, "response", None)) is None:
            if isinstance(raised, OSError) and raised.errno:
                raise
            cause = "" if error is raised else f" {describe(error)}"
            raise SimshardError(f"The Hub client failed on {repo}: {raised}{cause}") from raised
        status = response.status_code
        detail = getattr(error, "server_message", None) or response.reason_phrase or "no reason"
        said = f"The Hub answered {status} for {repo}: {detail.splitlines()[0].rstrip('.')}."
        if status in _RETRIED_STATUSES or status >= 500:
            raise TransientError(said) from raised
        raise SimshardError(f"{said} {LOGIN}" if status in (401, 403) else said) from raised
