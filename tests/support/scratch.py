"""The folder that holds every temporary file of a test run, for all xdist workers."""

import os
import shutil
import tempfile
from pathlib import Path

_MEMORY = Path("/dev/shm")
_MIN_FREE_BYTES = 2 << 30


def _memory_is_usable():
    """A container's /dev/shm is often small, or runs no scripts."""
    return os.access(_MEMORY, os.W_OK) and (
        shutil.disk_usage(_MEMORY).free > _MIN_FREE_BYTES
        and not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC
    )


def make_scratch():
    """Make the folder, in memory if possible: on a disk, the tests mostly wait for fsync."""
    return tempfile.mkdtemp(prefix="simshard-tests-", dir=_MEMORY if _memory_is_usable() else None)
