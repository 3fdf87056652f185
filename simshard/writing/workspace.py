"""What a writer holds while it runs: the dataset's lock, and the workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from simshard.config.settings import DatasetConfig
from simshard.execution.cluster import ClusterExecutor
from simshard.execution.executors import Executor, ProcessExecutor, stopping
from simshard.store.commit import writing
from simshard.store.local import LocalStore
from simshard.store.locks import HeldLock, try_lock
from simshard.writing.derived_files import derived_files

_held: ContextVar[tuple[Path, Executor] | None] = ContextVar("workspace", default=None)


@contextmanager
def workspace(config: DatasetConfig) -> Iterator[Executor]:
    """Re-entrant, so that the command can begin work that the flow then takes over."""
    held = _held.get()
    if held and held[0] == config.output:
        try:
            yield held[1]
        except BaseException:
            held[1].stop()
            raise
        return
    with (
        writing(LocalStore(config.output), derived_files),
        stopping(_executor(config)) as executor,
    ):
        token = _held.set((config.output, executor))
        try:
            yield executor
        finally:
            _held.reset(token)


def _executor(config: DatasetConfig) -> Executor:
    if config.cluster:
        return ClusterExecutor(config.cluster, config.workers, LocalStore(config.output).private)
    return ProcessExecutor(config.workers)


def next_in_line(config: DatasetConfig) -> HeldLock | None:
    """None if another ingest is waiting for the dataset. It has yet to look at the runs, so it
    will find whatever this one would. The place is to be released on getting the workspace."""
    place = LocalStore(config.output).private / "next-in-line"
    place.touch()
    return try_lock(place)
