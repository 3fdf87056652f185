"""The lock file that each flow run and each ingest command holds for as long as it lives.

It is deleted at an orderly end. So a file that is there and unlocked proves a death.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from simshard.codec.checksums import checksum_of_json
from simshard.model.signals import slug
from simshard.store.local import LocalStore
from simshard.store.locks import create_locked, is_locked

_COMMAND_PREFIX = "command-"


def dataset_name(folder: LocalStore) -> str:
    """Return the dataset's name in Prefect: readable, and different for two folders of one name."""
    return f"{slug(folder.root.name)}-{checksum_of_json(str(folder.root))[:6]}"


def run_lock_file(folder: LocalStore, flow_run: object) -> Path:
    """Return the file that the flow run with this id locks."""
    return folder.private / "flow-runs" / str(flow_run)


@contextmanager
def holding_run_lock(folder: LocalStore, flow_run: str) -> Iterator[None]:
    """Hold the flow run's lock, unless the folder cannot be written: such a flow run only reads."""
    file, lock = run_lock_file(folder, flow_run), None
    with suppress(OSError):
        lock = create_locked(file)
    try:
        yield
    finally:
        if lock:
            file.unlink(missing_ok=True)
            lock.release()


def holding_command_lock(folder: LocalStore) -> AbstractContextManager[None]:
    """Hold the lock of a command, which takes it before it creates its flow run."""
    return holding_run_lock(folder, _COMMAND_PREFIX + uuid4().hex)


def count_running_commands(folder: LocalStore) -> int:
    """Count the living commands that run a flow on the dataset, the caller included."""
    return sum(map(is_locked, folder.private.glob(f"flow-runs/{_COMMAND_PREFIX}*")))


def stale_run_locks(folder: LocalStore) -> list[Path]:
    """Return the lock files of the flow runs and commands that were killed."""
    return [file for file in folder.private.glob("flow-runs/[!.]*") if not is_locked(file)]


def has_running_flow(folder: LocalStore) -> bool:
    """Return whether a flow run or a command is at work on the dataset."""
    return any(map(is_locked, folder.private.glob("flow-runs/[!.]*")))
