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
from simshard.model.handoffs import Batch, Tally
from simshard.model.reports import IngestReport, Preview, Publication
from simshard.sources.custom import check_reader
from simshard.stages.commit import finish
from simshard.stages.discover import discover, find_runs, preview
from simshard.stages.generate import generate
from simshard.stages.validate import waves_of
from simshard.store.commit import check_writable
from simshard.store.local import Folder
from simshard.store.state.published import is_published
from simshard.store.state.run_locks import alive, dead_flow_runs
from simshard.writing.workspace import workspace


def run_ingest(config: Config) -> IngestReport:
    folder = Folder(config.output)
    if is_first := not folder.private.exists():
        # Mistakes are found before the output is made.
        find_runs(config)
        check_settings(config)
    with workspace(config) as executor:
        discovery = discover(config)
        unpublished = config.hub and folder.current() and not is_published(folder, config.hub)
        if not (discovery.has_work or unpublished or dead_flow_runs(folder)):
            tally = Tally(waiting=discovery.waiting, warnings=discovery.warnings)
            return finish(config, discovery, tally)
        if not is_first:
            check_settings(config)
        waves = waves_of(config, discovery, executor)
        if config.reader and discovery.pending:
            # In a worker, since importing a reader may crash or hang.
            watch = Watch(discovery.runs_file, config.read_timeout)
            executor.run(check_reader, config.reader, watch=watch)
        with (
            # If this is left behind, the next ingest tidies the history even with nothing new.
            alive(folder, f"command-{uuid4().hex}"),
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
    check_writable(Folder(config.output))
    check_settings(config)
    return preview(config)


def run_publish(dataset: Path, hub: Hub) -> Publication:
    folder = Folder(dataset)
    folder.manifest()
    with prefect_server() as server:
        from simshard import flows

        server.wait_until_ready()
        return flows.publish(folder.root, hub)


@contextmanager
def _head_start(
    config: Config, batches: list[Batch], executor: Executor
) -> Iterator[Callable[[], None]]:
    """Generate batches until the function yielded is called. The flow finds them on the disk, as
    it would after a crash. It also meets any error again, so errors are not looked at here."""
    handed_over = threading.Event()

    def begin(batch: Batch) -> None:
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
