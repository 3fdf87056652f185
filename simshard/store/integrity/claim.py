"""The writer's claim on a dataset, which also holds where file locks do not reach other machines.

`.simshard/writer/` holds one empty folder. It is called `free` until a writer renames it after
itself, and of several who try only one can succeed. The writer then moves and deletes the
dataset's files only by paths that lead through that folder (see `LocalStore.claimed`).

A writer on another machine is taken for dead once it has stopped touching its folder. That may be
wrong, as with a suspended job, and is still safe: the next writer renames the folder, and from then
on every path of the first leads nowhere. To the dataset, that is the same as a kill.
"""

import os
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from simshard.model.errors import SimshardError
from simshard.store.local import LocalStore

LEASE_SECONDS = 120
_TOUCH_SECONDS = 5
_POLL_SECONDS = 0.5
_FREE = "free"

# The names of the claims that this process holds or waits for.
_in_use: set[str] = set()


@contextmanager
def claiming(folder: LocalStore, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the claim, and raise if another writer has taken it meanwhile.

    While a living writer has it, call `on_wait` and wait.
    """
    claim = folder.private / "writer" / f"{uuid4().hex[:12]}-{os.getpid()}-{socket.gethostname()}"
    _in_use.add(claim.name)
    try:
        while not _try_to_take(claim):
            on_wait()
            time.sleep(_POLL_SECONDS)
        with _touching(claim), folder.claimed(claim), _checking(folder, claim):
            yield
    finally:
        _in_use.remove(claim.name)
        with suppress(OSError):
            claim.rename(claim.with_name(_FREE))


@contextmanager
def _checking(folder: LocalStore, claim: Path) -> Iterator[None]:
    """If the claim is gone when the block ends, raise that in place of its result or error."""
    try:
        yield
    except Exception:
        if claim.exists():
            raise
    if not claim.exists():
        raise SimshardError(
            f"Another writer took over {folder.root}. That happens when a writer is suspended for "
            f"{LEASE_SECONDS} s, and locks do not reach other machines. What was committed is "
            "whole. Run this again."
        )


def _try_to_take(claim: Path) -> bool:
    """Rename the claim's folder to `claim`, unless a living writer has it or is quicker."""
    try:
        # A copy over another copy of the dataset can leave several.
        found = _claims_beside(claim)
        if not found:
            return _create(claim)
        if any(map(_is_held, found)):
            return False
        for surplus in found[1:]:
            surplus.rmdir()
        os.utime(found[0])
        # Unlike making a folder, this works on a full disk, which a compaction can then free.
        found[0].rename(claim)
    except FileNotFoundError:
        if not claim.parent.parent.is_dir():
            raise
        return False
    return True


def _claims_beside(claim: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, claim.parent.glob("[!.]*")))


def _create(claim: Path) -> bool:
    """Make the first claim together with its parent, so that only one writer can."""
    for litter in filter(Path.is_file, claim.parent.glob("*")):  # such as .DS_Store
        litter.unlink()
    draft = claim.parent.with_name(f".writer-{claim.name}")
    (draft / claim.name).mkdir(parents=True)
    try:
        draft.rename(claim.parent)
    except OSError:
        shutil.rmtree(draft)
        if _claims_beside(claim):
            return False
        raise
    return True


def _is_held(claim: Path) -> bool:
    """Return whether the writer that the folder is named after may be alive."""
    process, _, host = claim.name.partition("-")[2].partition("-")
    if not process.isdecimal() or abs(time.time() - claim.stat().st_mtime) > LEASE_SECONDS:
        return False
    if host != socket.gethostname():
        return True
    return claim.name in _in_use if int(process) == os.getpid() else _is_running(int(process))


def _is_running(process: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(process).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)


@contextmanager
def _touching(claim: Path) -> Iterator[None]:
    """Touch the claim every few seconds, to show other machines that its writer lives."""
    done = threading.Event()

    def touch() -> None:
        while not done.wait(_TOUCH_SECONDS):
            with suppress(OSError):
                os.utime(claim)

    thread = threading.Thread(target=touch, name="simshard-claim", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
