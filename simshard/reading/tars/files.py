"""The interface to one shard's bytes, and a shard on the local disk."""

from abc import ABC, abstractmethod
from io import BufferedReader, FileIO, RawIOBase
from pathlib import Path
from threading import Event

from simshard.codec.checksums import checksum_of_json
from simshard.model.errors import DamageError


class ShardFile(ABC):
    """A tar, perhaps gzipped. It keeps nothing open, so it can be pickled and forked."""

    name: str  # for messages, so without credentials
    is_remote = False

    @abstractmethod
    def identity(self) -> str:
        """Return a checksum that changes whenever the file does, to cache things under."""

    @abstractmethod
    def stream(self, headers_only: bool = False) -> BufferedReader:
        """Open the file to read it from the start: all of it, or little but its headers."""

    @abstractmethod
    def open_ranges(self) -> RawIOBase | None:
        """Open the file for reads at any offset, or return None if it can only be streamed."""

    def prefetch(self, stop: Event | None) -> None:  # noqa: B027
        """Put the file in the cache, if it is far away."""

    def keep_cached(self) -> bool:
        """Put off the eviction of the file, and return whether it is in the cache."""
        return False

    def drop_cached(self) -> None:  # noqa: B027
        """Drop any copy of the file from the cache, since something in it was wrong."""


class LocalShard(ShardFile):
    """A shard that is read in place."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = str(path)

    def identity(self) -> str:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            raise DamageError("it is missing") from None
        return checksum_of_json([self.name, status.st_ino, status.st_size, status.st_mtime_ns])

    def stream(self, headers_only: bool = False) -> BufferedReader:
        return BufferedReader(self.open_ranges())

    def open_ranges(self) -> FileIO:
        try:
            return FileIO(self._path)
        except FileNotFoundError:
            raise DamageError("it is missing") from None
