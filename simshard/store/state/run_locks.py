"""What flow runs leave in a dataset's folder, for the next one to find."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from simshard.codec.checksums import checksum_of_json
from simshard.model.signals import slug
from simshard.store.local import LocalStore
from simshard.store.locks import create_locked, is_locked


def dataset_name(folder: LocalStore) -> str:
    """For Prefect: readable, and different for two folders of one name."""
    return f"{slug(folder.root.name)}-{checksum_of_json(str(folder.root))[:6]}"


def run_lock_file(folder: LocalStore, flow_run: object) -> Path:
    """Locked by a flow run for as long as it lives, and deleted when it ends in order."""
    return folder.private / "flow-runs" / str(flow_run)


@contextmanager
def holding_run_lock(folder: LocalStore, flow_run: str) -> Iterator[None]:
    """Without a sign where the folder cannot be written: such a flow run only reads."""
    sign, held = run_lock_file(folder, flow_run), None
    with suppress(OSError):
        held = create_locked(sign)
    try:
        yield
    finally:
        if held:
            sign.unlink(missing_ok=True)
            held.release()


def stale_run_locks(folder: LocalStore) -> list[Path]:
    return [file for file in folder.private.glob("flow-runs/[!.]*") if not is_locked(file)]


def has_running_flow(folder: LocalStore) -> bool:
    return any(map(is_locked, folder.private.glob("flow-runs/[!.]*")))
