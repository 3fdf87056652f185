"""Makes simshard's own server wait for a busy database, instead of answering 503.

SQLite refuses at once a transaction that has read and then wants to write while another does, so
no timeout of Prefect's helps. Prefect's client then repeats the request, but its UI does not.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Any, Any, Any], Awaitable[None]]

# Less than the 60 s for which Prefect's client waits for an answer.
_WAIT_SECONDS = 45
_PAUSE_SECONDS = 0.2


def retrying_while_busy(app: App) -> App:
    """Return an ASGI application that repeats each request for which `app` answers 503."""

    async def retrying(scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        received: list[Message] = []
        deadline = time.monotonic() + _WAIT_SECONDS
        while await _is_refused(app, scope, received, receive, send, deadline):
            await asyncio.sleep(_PAUSE_SECONDS)

    return retrying


async def _is_refused(
    app: App, scope: Message, received: list[Message], receive: Receive, send: Send, deadline: float
) -> bool:
    """Try a request once, and return whether its answer was a 503 that is held back."""
    replay, is_refused = list(received), False

    async def receive_again() -> Message:
        if replay:
            return replay.pop(0)
        received.append(await receive())
        return received[-1]

    async def send_unless_refused(message: Message) -> None:
        nonlocal is_refused
        if message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE:
            is_refused = time.monotonic() < deadline
        if not is_refused:
            await send(message)

    try:
        await app(dict(scope), receive_again, send_unless_refused)
    except Exception:
        # The application raises the database's error after it has answered.
        if not is_refused:
            raise
    return is_refused
