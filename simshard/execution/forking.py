"""Decides when workers can be forked from a user's program, and prepares them afterwards."""

import gc
import stat
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

_DESCRIPTORS = Path("/proc/self/fd")


def can_fork() -> bool:
    """Return whether it is safe to fork this process.

    It is not with another thread, an open input, or a runtime that does not survive a fork.
    """
    torch = sys.modules.get("torch")
    return (
        sys.platform == "linux"
        and threading.active_count() == 1
        and sys.modules.keys().isdisjoint(("cupy", "jax", "mpi4py", "polars", "tensorflow"))
        and not (torch and torch.cuda.is_initialized())
        and _DESCRIPTORS.is_dir()
        and not any(map(_is_input, _DESCRIPTORS.iterdir()))
    )


def _is_input(link: Path) -> bool:
    """Return whether an entry of `/proc/self/fd` is a file, pipe or socket open for reading.

    Forks share the position in an open file, and would take each other's bytes from it.
    """
    with suppress(FileNotFoundError):  # the listing's own descriptor
        is_readable = link.lstat().st_mode & stat.S_IRUSR
        return bool(int(link.name) > 2 and is_readable and not link.is_char_device())
    return False


def after_fork() -> None:
    """In a forked worker, reseed the random generators and limit OpenMP to one thread."""
    # Only in the worker, since importing it sets KMP_DUPLICATE_LIB_OK in the environment.
    import threadpoolctl

    gc.freeze()  # a collection would copy every page of the parent's objects
    # Else the workers would draw the same numbers, and wait for OpenMP's lost threads.
    np.random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    threadpoolctl.threadpool_limits(1, "openmp")
