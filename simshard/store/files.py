"""Checksums of files, and flushes to the disk."""

import errno
import fcntl
import os
from collections.abc import Iterator
from io import RawIOBase
from pathlib import Path
from typing import BinaryIO

from simshard.codec.checksums import CHUNK, checksum_of_next


def chunks(file: BinaryIO, offset: int, size: int) -> Iterator[bytes]:
    """Yield a range of `file` in chunks. It ends early where the file does."""
    file.seek(offset)
    while size and (piece := file.read(min(size, CHUNK))):
        size -= len(piece)
        yield piece


def checksum_of_range(file: BinaryIO | RawIOBase, offset: int, size: int) -> str:
    """Return the checksum of a range of an open file."""
    file.seek(offset)
    return checksum_of_next(file, size)


def checksum_of_file(path: Path) -> str:
    """Return the checksum of a whole file."""
    with path.open("rb") as file:
        return checksum_of_range(file, 0, path.stat().st_size)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if not _flush_drive(descriptor):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_drive(descriptor: int) -> bool:
    """On macOS, whose `fsync` stops at the drive's cache, flush that too. Return whether it did."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is None:
        return False
    try:
        fcntl.fcntl(descriptor, full_sync)
    except OSError as error:
        # Network file systems do not have it.
        if error.errno in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY):
            return False
        raise
    return True


def forget_cached(descriptor: int, offset: int = 0, size: int = 0) -> None:
    """Drop a file's range from the page cache, so that the next read comes from the disk.

    What the disk still lacks is not dropped, but starts to be written. Without `posix_fadvise`, as
    on macOS, this does nothing.
    """
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_DONTNEED)
