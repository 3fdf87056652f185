"""A remote file that can be read at any offset."""

from collections.abc import Mapping
from io import RawIOBase
from typing import TYPE_CHECKING, Any, BinaryIO

from simshard.model.manifest import StoredFile
from simshard.remote.cache import Cache, key_of

if TYPE_CHECKING:
    from simshard.remote.store import Remote


class RemoteFile(RawIOBase):
    """Each read is served by the bytes `at_hand`, by the cache, or by one ranged request.

    With `afresh`, the cache is only written to.
    """

    def __init__(
        self,
        remote: "Remote",
        file: StoredFile,
        at_hand: Mapping[int, bytes] | None = None,
        afresh: bool = False,
    ) -> None:
        self._remote, self._file = remote, file
        self._at_hand = dict(at_hand or {})
        self._afresh = afresh
        self._position = 0
        self._used: set[str] = set()
        self._whole: BinaryIO | None = None

    def close(self) -> None:
        if self._whole:
            self._whole.close()
        super().close()

    def hold(self, start: int, end: int) -> None:
        """Get a range with one request, ahead of many small reads in it."""
        if not self._cached_whole():
            self._at_hand[start] = self._range(start, end)

    def forget(self) -> None:
        """Drop from the cache whatever was read, since some of it was wrong."""
        if self._remote.cache:
            for key in self._used:
                self._remote.cache.drop(key)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readall(self) -> bytes:
        return bytes(self._next(self._file.size))

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, size: int) -> bytes | memoryview:
        start, end = self._position, min(self._position + size, self._file.size)
        if end <= start:
            return b""
        self._position = end
        for first, held in self._at_hand.items():
            if first <= start and end <= first + len(held):
                return memoryview(held)[start - first : end - first]
        return self._range(start, end)

    def _range(self, start: int, end: int) -> bytes:
        cache, key = self._remote.cache, key_of(self._file, start, end)
        if cache and not self._afresh and (data := self._cached(cache, start, end)) is not None:
            return data
        data = b"".join(self._remote.chunks(self._file, start, end))
        if cache:
            cache.put(key, data)
            self._used.add(key)
        return data

    def _cached(self, cache: Cache, start: int, end: int) -> bytes | None:
        key, data = key_of(self._file, start, end), None
        if whole := self._cached_whole():
            whole.seek(start)
            data = whole.read(end - start)
        elif part := cache.open(key):
            self._used.add(key)
            with part:
                data = part.read()
        if data is not None and len(data) != end - start:
            self.forget()
            return None
        return data

    def _cached_whole(self) -> BinaryIO | None:
        cache = self._remote.cache
        if cache and not self._afresh and self._whole is None:
            if not self._remote.source.has_ranges:
                self._remote.prefetch(self._file)
            self._used.add(key := key_of(self._file))
            self._whole = cache.open(key)
        return self._whole
