"""Runs an iterator ahead of its consumer, in a thread."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar

T = TypeVar("T")


def read_ahead(
    items: Generator[T, None, None], size_of: Callable[[T], int], limit: int
) -> Generator[T, None, None]:
    """Yield `items`, which a thread produces ahead of time.

    The thread pauses while the sizes of the waiting items add up to `limit` or more. Its error is
    raised after the items that came before it.
    """
    waiting: deque[T] = deque()
    changed = threading.Condition()
    waiting_size = 0
    is_over = False
    failure: BaseException | None = None

    def produce() -> None:
        nonlocal waiting_size, is_over, failure
        try:
            with closing(items):
                for item in items:
                    with changed:
                        waiting.append(item)
                        waiting_size += size_of(item)
                        changed.notify()
                        while waiting_size >= limit and not is_over:
                            changed.wait()
                        if is_over:
                            return
        except BaseException as error:
            failure = error
        finally:
            with changed:
                is_over = True
                changed.notify()

    threading.Thread(target=produce, name="simshard-read-ahead", daemon=True).start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: waiting or is_over)
                if not waiting:
                    break
                item = waiting.popleft()
                waiting_size -= size_of(item)
                changed.notify()
            yield item
    finally:
        with changed:
            is_over = True
            changed.notify()
    if failure:
        raise failure
