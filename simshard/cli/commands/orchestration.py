"""Running the flows from the command line."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from simshard.checks.settings import check_settings
from simshard.cli.server.connection import prefect_server
from simshard.config.hub import Hub
from simshard.config.settings import Config
from simshard.execution.executors import Executor, Watch
from simshard.model.handoffs import IngestCounts, RunBatch
from simshard.model.reports import IngestReport, Preview, Publication
from simshard.sources.custom import check_reader
from simshard.stages.commit import finish
from simshard.stages.discover import discover, find_runs, preview
from simshard.stages.generate import generate
from simshard.stages.validate import waves_of
from simshard.store.commit import check_writable
from simshard.store.local import LocalStore
from simshard.store.state.published import is_published
from simshard.store.state.run_locks import holding_run_lock, stale_run_locks
from simshard.writing.workspace import workspace


def run_ingest(config: Config) -> IngestReport:
    folder = LocalStore(config.output)
    if is_first := not folder.private.exists():
        # Mistakes are found before the output is made.
        find_runs(config)
        check_settings(config)
    with workspace(config) as executor:
        discovery = discover(config)
        unpublished = config.hub and folder.current() and not is_published(folder, config.hub)
        if not (discovery.has_work or unpublished or stale_run_locks(folder)):
            counts = IngestCounts(waiting=discovery.waiting, warnings=discovery.warnings)
            return finish(config, discovery, counts)
        if not is_first:
            check_settings(config)
        waves = waves_of(config, discovery, executor)
        if config.reader and discovery.pending:
            # In a worker, since importing a reader may crash or hang.
            watch = Watch(discovery.runs_file, config.read_timeout)
            executor.run(check_reader, config.reader, watch=watch)
        with (
            # If this is left behind, the next ingest tidies the history even with nothing new.
            holding_run_lock(folder, f"command-{uuid4().hex}"),
            prefect_server() as server,
            _head_start(config, waves[0], executor) as hand_over,
        ):
            from simshard import flows
            from simshard.tasks.liveness import close_killed_commands

            server.wait_until_ready()
            close_killed_commands(folder)
            hand_over()
            return flows.ingest(config)


def preview_ingest(config: Config) -> Preview:
    check_writable(LocalStore(config.output))
    check_settings(config)
    return preview(config)


def run_publish(dataset: Path, hub: Hub) -> Publication:
    folder = LocalStore(dataset)
    folder.manifest()
    with prefect_server() as server:
        from simshard import flows

        server.wait_until_ready()
        return flows.publish(folder.root, hub)


@contextmanager
def _head_start(
    config: Config, batches: list[RunBatch], executor: Executor
) -> Iterator[Callable[[], None]]:
    """Generate batches until the function yielded is called. The flow finds them on the disk, as
    it would after a crash. It also meets any error again, so errors are not looked at here."""
    handed_over = threading.Event()

    def begin(batch: RunBatch) -> None:
        if not handed_over.is_set():
            generate(config, batch, executor, last_try=False)

    with ThreadPoolExecutor(executor.workers if batches else 1) as threads:
        try:
            for batch in batches:
                threads.submit(begin, batch)
            yield handed_over.set
        finally:
            handed_over.set()
            executor.stop()
