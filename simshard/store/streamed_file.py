"""Reads a stream of pieces as a file."""

from abc import abstractmethod
from collections.abc import Callable
from io import RawIOBase
from typing import Any

from simshard.store.cache import Pieces


class SeekableFile(RawIOBase):
    """A file that is read by ranges."""

    _position = 0

    @abstractmethod
    def take(self, start: int, end: int) -> bytes:
        """Return the bytes from `start` to `end`, or as many of them as there are."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (self._position if whence else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self.take(self._position, self._position + len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class StreamedFile(SeekableFile):
    """A stream of pieces that begins at byte `first`. To go back, it begins again.

    Memory grows only with the bytes that really arrive, whatever size an index claims.
    """

    def __init__(self, begin: Callable[[], Pieces], first: int = 0) -> None:
        self._begin, self._first = begin, first
        self._pieces = begin()
        self._piece, self._offset = memoryview(b""), first

    def take(self, start: int, end: int) -> bytes:
        if start < self._offset:
            self._pieces.close()
            self._pieces = self._begin()
            self._piece, self._offset = memoryview(b""), self._first
        taken = []
        while True:
            if self._offset + len(self._piece) > start:
                taken.append(self._piece[max(0, start - self._offset) : max(0, end - self._offset)])
            if self._offset + len(self._piece) >= end:
                return b"".join(taken)
            self._offset += len(self._piece)
            self._piece = memoryview(next(self._pieces, b""))
            if not self._piece:
                return b"".join(taken)

    def drain(self) -> None:
        """Read the stream to its end, which completes its cache entry and frees its connection."""
        for _ in self._pieces:
            pass

    def close(self) -> None:
        self._pieces.close()
        super().close()
