"""Sends a publication's files in threads, and counts them over all its attempts."""

import hashlib
import shlex
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from io import BufferedReader, FileIO
from typing import TypeVar

from simshard.codec.checksums import Hasher
from simshard.execution import progress
from simshard.model.errors import DamageError
from simshard.model.manifest import StoredFile
from simshard.store.files import chunks
from simshard.store.local import LocalStore

T = TypeVar("T")


class Transfers:
    """What a publication has sent and deleted, with its progress bar."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._expected: set[str] = set()
        self._done: set[str] = set()
        self.sent: dict[str, int] = {}  # the bytes, by path
        self.deleted: set[str] = set()
        # The commits or files that no later attempt has to repeat.
        self.finished_steps: set[str] = set()

    def expect(self, paths: list[str]) -> None:
        """Add the paths that are new to the progress bar's total."""
        progress.expect("publish", len(set(paths) - self._expected), "files")
        self._expected.update(paths)

    def advance(self, path: str) -> None:
        """Count a file as done on the progress bar, once."""
        progress.advance("publish", path not in self._done)
        self._done.add(path)

    @contextmanager
    def in_threads(self, send: Callable[[str], T], paths: Iterable[str]) -> Iterator[Iterator[T]]:
        """Call `send` for each path, and yield the results as they come. An error ends the rest."""
        threads = ThreadPoolExecutor(self._threads)
        try:
            yield (sent.result() for sent in as_completed(threads.submit(send, p) for p in paths))
        finally:
            threads.shutdown(cancel_futures=True)


@contextmanager
def open_checked(
    folder: LocalStore, stored: StoredFile, other_hash: "hashlib._Hash | None" = None
) -> Iterator["BufferedReader[FileIO]"]:
    """Check a file, so that damage is never published, and yield it open at its start.

    It stays open, since the next version's commit may move the file or take its name.
    `other_hash` is fed with its bytes on the way.
    """
    with BufferedReader(folder.open(stored)) as file:
        hasher = Hasher()
        for piece in chunks(file, 0, stored.size + 1):
            hasher.update(piece)
            if other_hash:
                other_hash.update(piece)
        if hasher.hexdigest() != stored.xxh3:
            raise DamageError(
                f"{stored.path} does not match its checksum, so it was not published. "
                f"`simshard verify {shlex.quote(str(folder.root))}` names the samples."
            )
        file.seek(0)
        yield file
