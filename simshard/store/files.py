"""Checksums of files, and writes that survive a crash."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from simshard.codec.checksums import CHUNK, checksum_of_next


def chunks(file: BinaryIO, offset: int, size: int) -> Iterator[bytes]:
    """A range of `file`, in pieces. It ends early where the file does."""
    file.seek(offset)
    while size and (piece := file.read(min(size, CHUNK))):
        size -= len(piece)
        yield piece


def checksum_of_range(file: BinaryIO, offset: int, size: int) -> str:
    file.seek(offset)
    return checksum_of_next(file, size)


def checksum_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return checksum_of_range(file, 0, path.stat().st_size)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def forget_cached(descriptor: int, offset: int = 0, size: int = 0) -> None:
    """Where the system allows it: start writing what the disk lacks of a file's range, and drop
    the rest from memory, so that the next read comes from the disk."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_DONTNEED)


def write_atomically(path: Path, data: bytes, scratch: Path) -> None:
    """Replace `path` durably. `scratch` takes the temporary file, so a crash leaves none behind
    in the dataset proper."""
    scratch.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = scratch / f"{uuid4().hex}.tmp"
    temporary.write_bytes(data)
    sync(temporary)
    temporary.replace(path)
    sync(path.parent)
