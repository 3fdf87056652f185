"""File locks, by `flock`. The system frees a lock when the process that holds it dies.

Every lock opens its file anew, so the threads of one process exclude each other too. On a file
system without `flock`, taking a lock raises an `OSError` that says so.

On GPFS, `flock` stays within one machine, while record locks reach the others. So on Linux a
shared lock is a record lock as well. An exclusive one is not, because on SMB the two would exclude
each other. Writers have their claim for that (`integrity/claim.py`).
"""

import errno
import fcntl
import os
import struct
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The kernel's own "not supported", which Cray's DVS lets out. The C library has no text for it.
_ENOTSUPP = 524
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, _ENOTSUPP)
# Linux's `struct flock`: type, whence, start, length and process. Zeros mean the whole file.
_RECORD_LOCK = struct.Struct("hhqqi4x")


class HeldLock:
    """A lock that lasts until it is released, or nothing refers to it.

    A forked child shares the lock, which then lasts until both have let go.
    """

    def __init__(self, descriptor: int) -> None:
        self.release = weakref.finalize(self, os.close, descriptor)
        self._descriptor = descriptor

    def is_on(self, path: Path) -> bool:
        """Return whether the locked file is still the one at `path`."""
        return _is_at(self._descriptor, path)


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] | None = None) -> Iterator[int]:
    """Lock a file exclusively, creating it if need be, and yield its descriptor.

    If another holds the lock, call `on_wait` once, and wait.
    """
    owner = os.getpid()
    while True:
        # The umask decides who else may lock it.
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            if not _try_flock(descriptor, fcntl.LOCK_EX, path):
                if on_wait:
                    on_wait()
                    on_wait = None
                _flock(descriptor, fcntl.LOCK_EX, path)
                # The lock on a file that was deleted meanwhile excludes nobody.
                if not _is_at(descriptor, path):
                    continue
            try:
                yield descriptor
                return
            finally:
                # A forked child shares the lock, so closing is not enough, and it must not unlock.
                if os.getpid() == owner:
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
        finally:
            os.close(descriptor)


def try_lock(path: Path, *, shared: bool = False) -> HeldLock | None:
    """Lock an existing file, or return None if another holds it.

    A shared lock needs only the right to read.
    """
    descriptor = os.open(path, os.O_RDONLY if shared else os.O_RDWR)
    lock = HeldLock(descriptor)
    if shared:
        if not _try_flock(descriptor, fcntl.LOCK_SH, path):
            return None
        _add_record_lock(descriptor)
    elif _has_record_lock(descriptor) or not _try_flock(descriptor, fcntl.LOCK_EX, path):
        return None
    return lock


def _add_record_lock(descriptor: int) -> None:
    """Take a shared record lock that lasts as long as the descriptor, if the system has those."""
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _RECORD_LOCK.pack(fcntl.F_RDLCK, 0, 0, 0, 0))


def _has_record_lock(descriptor: int) -> bool:
    """Return whether another has a record lock on the file."""
    if sys.platform == "linux":
        with suppress(OSError):
            wanted = _RECORD_LOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)
            found = _RECORD_LOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, wanted))
            return bool(found[0] != fcntl.F_UNLCK)
    return False


def create_locked(path: Path, content: bytes = b"") -> HeldLock:
    """Create a file that is already locked when it appears, and return the lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".")
    lock = HeldLock(descriptor)
    try:
        _flock(descriptor, fcntl.LOCK_EX, path)
        os.fchmod(descriptor, 0o644)
        os.write(descriptor, content)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    return lock


def is_locked(path: Path) -> bool:
    """Return whether a living process has an exclusive lock on the file."""
    try:
        return try_lock(path, shared=True) is None
    except FileNotFoundError:
        return False


def _try_flock(descriptor: int, operation: int, path: Path) -> bool:
    try:
        _flock(descriptor, operation | fcntl.LOCK_NB, path)
    except (BlockingIOError, PermissionError):  # some network file systems say EACCES for "taken"
        return False
    return True


def _flock(descriptor: int, operation: int, path: Path) -> None:
    try:
        fcntl.flock(descriptor, operation)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        cause = "not supported, as on Cray's DVS" if error.errno == _ENOTSUPP else error.strerror
        message = (
            f"The file system has no working flock ({cause}). Use another disk, or mount "
            "Lustre with -o flock and NFS with its lock service"
        )
        raise OSError(error.errno, message, str(path)) from None


def _is_at(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
