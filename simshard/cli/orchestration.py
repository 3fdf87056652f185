"""Running the flows from the command line."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from simshard.checks.settings import check_settings
from simshard.cli.server import prefect_server
from simshard.model.config import Config
from simshard.model.handoffs import Batch, IngestReport, Tally
from simshard.model.publishing import Hub, Publication
from simshard.sources.custom import check_reader
from simshard.stages.commit import report
from simshard.stages.discover import discover, find_runs
from simshard.stages.executors import Executor
from simshard.stages.generate import generate
from simshard.stages.validate import validate
from simshard.stages.workspace import workspace
from simshard.store.folder import Folder


def run_ingest(config: Config) -> IngestReport:
    # Mistakes are found before the output is made, and before a server is waited for.
    find_runs(config)
    check_settings(config)
    with workspace(config) as executor:
        discovery = discover(config)
        waves = validate(config, discovery, executor.workers)
        if not discovery.has_work and not config.hub:
            return report(config, Tally(warnings=discovery.warnings))
        if config.reader and discovery.pending:
            # In a worker: a user's code never runs in this process.
            executor.run(check_reader, config.reader)
        with prefect_server() as server, _head_start(config, waves[0], executor) as hand_over:
            from simshard import flows

            server.wait_until_ready()
            hand_over()
            return flows.ingest(config)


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

    with ThreadPoolExecutor(executor.workers) as threads:
        try:
            for batch in batches:
                threads.submit(begin, batch)
            yield handed_over.set
        finally:
            handed_over.set()
            executor.stop()
