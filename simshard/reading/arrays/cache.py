"""A cache in memory that a reader can take along to its workers."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")


class MemoryCache(Generic[T]):
    """Keeps the most recently used values, up to a total size. A pickled copy starts empty.

    One value that is larger than the limit is kept alone.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: LRUCache[Hashable, tuple[T, int]] = LRUCache(
            limit, getsizeof=lambda entry: min(entry[1], limit)
        )
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._limit,)

    def get(self, key: Hashable, make: Callable[..., tuple[T, int]], *arguments: Any) -> T:
        """Return a key's value. If there is none, `make(*arguments)` gives it, and its size."""
        with self._lock:
            entry = self._entries.get(key)
        if entry is None:
            entry = make(*arguments)
            with self._lock:
                self._entries[key] = entry
        return entry[0]
