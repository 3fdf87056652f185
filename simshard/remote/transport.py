"""What every way of getting a dataset's files has in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from urllib.parse import urlsplit

Pieces = Generator[bytes, None, None]


class Transport(ABC):
    # For messages, so without credentials.
    name: str
    # Without ranges, each read starts at the file's first byte.
    has_ranges = True

    @abstractmethod
    def get(self, path: str, start: int, end: int) -> Pieces:
        """One try at a range of a file. It may end early, and never goes beyond `end`."""


def clipped(pieces: Iterable[bytes], skip: int, size: int) -> Iterator[bytes]:
    for piece in pieces:
        kept = piece[skip : skip + size]
        skip, size = max(0, skip - len(piece)), size - len(kept)
        if kept:
            yield kept
        if not size:
            return


def without_credentials(url: str) -> str:
    def cleaned(link: str) -> str:
        parts = urlsplit(link)
        host = parts.netloc.rpartition("@")[2]
        return f"{parts.scheme}://{host}{parts.path}" if "://" in link else link

    # fsspec chains URLs with "::", which an IPv6 address has in its brackets.
    return "::".join(map(cleaned, re.split(r"::(?![0-9a-fA-F:.]*\])", url))).rstrip("/")
