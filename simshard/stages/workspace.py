"""What an ingest holds while it runs: the dataset's lock, and the workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from simshard.model.config import Config
from simshard.stages.executors import Executor, ProcessExecutor, stopping
from simshard.stages.views import views
from simshard.store.commit import writing
from simshard.store.folder import Folder

_held: ContextVar[tuple[Path, Executor] | None] = ContextVar("workspace", default=None)


@contextmanager
def workspace(config: Config) -> Iterator[Executor]:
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
        writing(Folder(config.output), views),
        stopping(ProcessExecutor(config.workers)) as executor,
    ):
        token = _held.set((config.output, executor))
        try:
            yield executor
        finally:
            _held.reset(token)
