"""Remembers which of a bucket's objects were read back, so that each is read only once."""

from collections.abc import Iterable
from contextlib import suppress

from simshard.codec.checksums import checksum
from simshard.publishing.lineage import publishing_state
from simshard.store.files import write_atomically
from simshard.store.local import LocalStore


class CheckedObjects:
    """The ETag that each object had when it was found to be right.

    They are saved in the dataset's folder, if that can be written.
    """

    def __init__(self, folder: LocalStore, url: str) -> None:
        self._file = publishing_state(folder) / f"bucket-{checksum(url.encode())}.txt"
        self.etags: dict[str, str] = {}
        with suppress(OSError):
            lines = self._file.read_text("utf-8", "replace").splitlines()
            self.etags = {path: etag for path, _, etag in (each.partition(" ") for each in lines)}

    def add(self, path: str, etag: str) -> None:
        """Note an object at once, so that a kill does not lose it."""
        self.etags[path] = etag
        with suppress(OSError), self._file.open("a", encoding="utf-8") as file:
            file.write(f"{path} {etag}\n")

    def keep_only(self, paths: Iterable[str]) -> None:
        """Save the notes on these objects, and forget all others."""
        lines = "".join(f"{path} {self.etags[path]}\n" for path in paths)
        with suppress(OSError):
            write_atomically(self._file, lines.encode(), self._file.parent)
