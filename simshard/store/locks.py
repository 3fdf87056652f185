"""Locks that tell of a living process. The system frees them when a process dies."""

import fcntl
import os
import tempfile
import weakref
from pathlib import Path


class HeldLock:
    """A lock that lasts until it is released, or nothing refers to it."""

    def __init__(self, descriptor: int) -> None:
        self.release = weakref.finalize(self, os.close, descriptor)


def try_lock(path: Path, *, shared: bool = False) -> HeldLock | None:
    """None if another holds it. A shared lock needs only the right to read."""
    descriptor = os.open(path, os.O_RDONLY if shared else os.O_RDWR)
    held = HeldLock(descriptor)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return None
    return held


def create_locked(path: Path, content: bytes = b"") -> HeldLock:
    """A file that nobody can see unlocked while this process lives."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".")
    held = HeldLock(descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.fchmod(descriptor, 0o644)
        os.write(descriptor, content)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    return held


def is_locked(path: Path) -> bool:
    """Whether a living process holds it exclusively."""
    try:
        return try_lock(path, shared=True) is None
    except FileNotFoundError:
        return False
