"""The interface for fetching a remote dataset's files, and helpers for its implementations."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from simshard.model.paths import chained_urls

Pieces = Generator[bytes, None, None]


class FileState(NamedTuple):
    """What a server says of a file without sending it."""

    size: int | None = None
    version: str | None = None  # it changes whenever the content does


class Transport(ABC):
    """Fetches byte ranges of the files under one URL, without retries, checks or a cache."""

    # For messages, so without credentials.
    name: str
    # Without ranges, each read starts at the file's first byte.
    has_ranges = True

    @abstractmethod
    def get(self, path: str, start: int, end: int) -> Pieces:
        """Yield the bytes of a file from `start` to `end`, in one attempt.

        It may stop early, and never goes beyond `end`. It raises `MissingError` if there is no such
        file.
        """

    def state(self, path: str) -> FileState:
        """Return what is known of a file, or raise `MissingError`."""
        return FileState()

    def files(self) -> list[str]:
        """Return the path of every file, or none if they cannot be listed."""
        return []


def clipped(pieces: Iterable[bytes], skip: int, size: int) -> Iterator[bytes]:
    """Skip the first `skip` bytes of a stream, and yield at most `size` of the rest."""
    for piece in pieces:
        kept = piece[skip : skip + size]
        skip, size = max(0, skip - len(piece)), size - len(kept)
        if kept:
            yield kept
        if not size:
            return


def without_credentials(url: str) -> str:
    """Return the URL without its user, password and query, for use in messages."""

    def cleaned(link: str) -> str:
        parts = urlsplit(link)
        host = parts.netloc.rpartition("@")[2]
        return f"{parts.scheme}://{host}{parts.path}" if "://" in link else link

    return "::".join(map(cleaned, chained_urls(url))).rstrip("/")
