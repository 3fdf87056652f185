"""Keeps with a dataset what finding its runs at a URL needed, so that it is fetched only once."""

from collections.abc import Callable
from pathlib import Path

from simshard.store.cache import Cache, chosen_cache

_MAX_BYTES = 1_000_000_000
_MAX_ENTRY_BYTES = 10_000_000


class DatasetCache:
    """A cache in a dataset, in front of the user's. Only the dataset's writer adds to it.

    Its methods are those of `Cache`. The user's alone would be empty in each new container.
    """

    def __init__(self, folder: Path, is_writer: bool) -> None:
        self._own, self._is_writer = Cache(folder, _MAX_BYTES), is_writer

    def recall(self, key: object) -> bytes | None:
        """Return the entry that either cache has, or None."""
        data = self._own.recall(key)
        if data is None and (data := chosen_cache().recall(key)) is not None:
            self._keep(key, data)
        return data

    def remember(
        self, key: object, make: Callable[[], bytes], keep: Callable[[bytes], bool] | None = None
    ) -> bytes:
        """Return the entry, or else make it and store it in both caches."""
        if (data := self.recall(key)) is None:
            data = chosen_cache().remember(key, make, keep)
            if keep is None or keep(data):
                self._keep(key, data)
        return data

    def drop(self, key: object) -> None:
        """Delete an entry from both caches."""
        self._own.drop(key)
        chosen_cache().drop(key)

    def _keep(self, key: object, data: bytes) -> None:
        if self._is_writer and len(data) <= _MAX_ENTRY_BYTES:
            self._own.remember(key, lambda: data)
