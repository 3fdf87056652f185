"""What a writer holds while it runs: the dataset's lock, and the workers."""

from collections.abc import Iterator
from contextlib import contextmanager

from simshard.config.settings import DatasetConfig
from simshard.execution.cluster import ClusterExecutor
from simshard.execution.executors import Executor, ProcessExecutor, stopping
from simshard.store.commit import writing
from simshard.store.local import LocalStore
from simshard.store.locks import HeldLock, try_lock
from simshard.writing.derived_files import derived_files


@contextmanager
def workspace(config: DatasetConfig) -> Iterator[Executor]:
    """Lock the dataset and yield its executor. The workers stop before the lock is released."""
    with (
        writing(LocalStore(config.output), derived_files),
        stopping(_executor_for(config)) as executor,
    ):
        yield executor


def _executor_for(config: DatasetConfig) -> Executor:
    # Before the cluster, so that `--workers 0` debugs any configuration as it is.
    if config.workers == 0:
        return Executor()
    if config.cluster:
        return ClusterExecutor(config.cluster, config.workers, LocalStore(config.output).private)
    return ProcessExecutor(config.workers)


def next_in_line(config: DatasetConfig) -> HeldLock | None:
    """Take the one place in the queue for the dataset, or return None if another ingest has it.

    That ingest has yet to look at the runs, so it will find whatever this one would. Release the
    lock on getting the workspace.
    """
    lock_file = LocalStore(config.output).private / "next-in-line"
    lock_file.touch()
    return try_lock(lock_file)
