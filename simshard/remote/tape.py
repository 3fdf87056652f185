"""Ranges of a stream, taken in order."""

from collections.abc import Iterator

from simshard.model.errors import DamageError


class Tape:
    """Memory grows only with the bytes that really arrive."""

    def __init__(self, pieces: Iterator[bytes], offset: int) -> None:
        self._pieces = pieces
        self._piece = memoryview(b"")
        self._offset = offset  # of the piece

    def take(self, start: int, end: int) -> bytes:
        taken = []
        while True:
            if self._offset + len(self._piece) > start:
                taken.append(self._piece[max(0, start - self._offset) : max(0, end - self._offset)])
            if self._offset + len(self._piece) >= end:
                return b"".join(taken)
            self._offset += len(self._piece)
            self._piece = memoryview(next(self._pieces, b""))
            if not self._piece:
                raise DamageError(f"the shard is cut short: it ends before byte {end:,}")

    def run_out(self) -> None:
        for _ in self._pieces:
            pass
