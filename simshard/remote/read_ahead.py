"""Running an iterator ahead of its consumer."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import TypeVar

T = TypeVar("T")


def read_ahead(
    items: Generator[T, None, None], size_of: Callable[[T], int], limit: int
) -> Iterator[T]:
    """`items`, made in a thread that pauses while those waiting have a size of `limit`."""
    waiting: deque[T] = deque()
    changed = threading.Condition()
    held = 0
    is_over = False
    failure: BaseException | None = None

    def produce() -> None:
        nonlocal held, is_over, failure
        try:
            with closing(items):
                for item in items:
                    with changed:
                        waiting.append(item)
                        held += size_of(item)
                        changed.notify()
                        while held >= limit and not is_over:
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
                held -= size_of(item)
                changed.notify()
            yield item
    finally:
        with changed:
            is_over = True
            changed.notify()
    if failure:
        raise failure
