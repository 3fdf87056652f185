"""Remembers which of a bucket's objects were read back, so that each is read only once."""

from collections.abc import Iterable
from contextlib import suppress

from simshard.codec.checksums import checksum
from simshard.store.local import LocalStore
from simshard.store.state.small_files import CHECKED_OBJECTS


class CheckedObjects:
    """The ETag that each object had when it was found to be right.

    They are saved in the dataset's folder, if that can be written.
    """

    def __init__(self, folder: LocalStore, url: str) -> None:
        self._folder, self._file = folder, CHECKED_OBJECTS.named(checksum(url.encode()))
        lines = self._file.read(folder).splitlines()
        self.etags = {path: etag for path, _, etag in (line.partition(" ") for line in lines)}
        if not lines:
            self.keep_only([])  # A damaged file is set aside before `add` appends to it.

    def add(self, path: str, etag: str) -> None:
        """Note an object at once, so that a kill does not lose it."""
        self.etags[path] = etag
        with suppress(OSError), self._file.path(self._folder).open("a", encoding="utf-8") as file:
            file.write(f"{path} {etag}\n")

    def keep_only(self, paths: Iterable[str]) -> None:
        """Save the notes on these objects, and forget all others."""
        lines = "".join(f"{path} {self.etags[path]}\n" for path in paths)
        self._file.write_if_possible(self._folder, lines)
