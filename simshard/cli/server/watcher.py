"""Wakes a dataset's flow for markers whose event never came.

A compute node cannot reach a server on loopback, and a restart loses events.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from simshard.cli.server.notify import wake
from simshard.config.settings import Config
from simshard.model.urls import url_of
from simshard.server.address import Address
from simshard.stages.finished import markers_in, markers_seen
from simshard.store.local import LocalStore
from simshard.store.state.run_locks import has_running_flow

_LOOK_SECONDS = 3
# Long enough for a woken run to have looked. It doubles while the flow keeps failing.
_BACKOFF_SECONDS = 40


class Watcher:
    """Polls one dataset's folder of runs for markers that no ingest has seen.

    After an ingest was cancelled, it waits for the markers to change.
    """

    def __init__(
        self, config: Config, address: Address, is_cancelled_since: Callable[[datetime], bool]
    ) -> None:
        self._is_cancelled_since = is_cancelled_since
        self._config = config
        self._seen = markers_seen(config)
        self._folder = LocalStore(config.output)
        self._address = address
        self._woken_for: str | None = None
        self._woken_at = datetime.now(UTC)  # when it first woke the flow for those markers
        self._backoff: float = _BACKOFF_SECONDS
        self._next_look = self._next_wake = 0.0

    def poll(self) -> None:
        """List the markers if it is time to, and wake the flow if it has not seen them."""
        if (began := time.monotonic()) < self._next_look:
            return
        # Each look at a store would be a whole listing, so after the start only the schedule looks.
        if (is_remote := url_of(self._config.runs)) and self._woken_for:
            return
        markers, seen = "not listed" if is_remote else markers_in(self._config), None
        with suppress(OSError):
            seen = self._seen.read(self._folder)
        now = time.monotonic()
        # A large folder on a slow file system is listed for at most a twentieth of the time.
        self._next_look = now + max(_LOOK_SECONDS, 20 * (now - began))
        if has_running_flow(self._folder):
            self._next_wake = max(self._next_wake, now + _LOOK_SECONDS)
        has_changed = markers != self._woken_for
        is_due = markers != seen and (has_changed or now > self._next_wake)
        if is_due and not has_changed and self._was_cancelled():
            self._next_wake = now + _BACKOFF_SECONDS
        elif is_due and wake(self._config.runs, self._address) is None:
            self._woken_at = datetime.now(UTC) if has_changed else self._woken_at
            self._backoff = _BACKOFF_SECONDS if has_changed else 2 * self._backoff
            self._woken_for, self._next_wake = markers, now + self._backoff

    def _was_cancelled(self) -> bool:
        # The runner says so if the server is away, and this is asked again.
        with suppress(Exception):
            return self._is_cancelled_since(self._woken_at)
        return True
