"""Runs the flows from the command line."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from simshard.checks.settings import check_settings
from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.config.settings import Config
from simshard.execution import progress
from simshard.execution.executors import Watch
from simshard.model.handoffs import IngestCounts, IngestOptions
from simshard.model.reports import IngestReport, Preview, Publication
from simshard.server.connection import prefect_server
from simshard.sources.kinds.choose import open_source
from simshard.sources.mirror.index import mirrored, with_listing
from simshard.stages.commit import finish
from simshard.stages.discover import check_has_runs, discover, preview
from simshard.stages.dropped_settings import check_no_settings_dropped
from simshard.stages.samples.builder import import_user_code
from simshard.store.commit import check_writable
from simshard.store.local import LocalStore
from simshard.store.state.published import is_published
from simshard.store.state.run_locks import holding_command_lock, stale_run_locks
from simshard.writing.workspace import workspace


def run_ingest(config: Config, options: IngestOptions) -> IngestReport:
    """Run the ingest flow, unless there is nothing to do."""
    check_no_settings_dropped(config)
    with ExitStack() as terminal:
        if config.workers == 0:
            # The reader runs here. What it prints must not mix with the result, and progress bars
            # would draw over a debugger's prompt.
            terminal.enter_context(redirect_stdout(sys.stderr))
            terminal.enter_context(progress.showing(False))
        config = with_listing(config)
        return _finish_if_idle(config, options) or _run_ingest_flow(config, options)


def _finish_if_idle(listed: Config, options: IngestOptions) -> IngestReport | None:
    """Return the report if there is nothing to do, and otherwise None.

    It looks at the runs without Prefect, so that neither a mistake nor an idle ingest has to wait
    for a server.
    """
    folder = LocalStore(listed.output)
    if is_first := not folder.private.exists():
        # Mistakes are found before the output is made.
        with mirrored(listed) as config:
            check_has_runs(config, open_source(config).entries())
            check_settings(config)
    with workspace(listed) as executor, mirrored(listed, is_writer=True) as config:
        check_no_settings_dropped(listed)  # again, since another ingest may have held the lock
        discovery = discover(config, options)
        destination = config.destination
        unpublished = destination and folder.current() and not is_published(folder, destination)
        if not (discovery.has_work or unpublished or stale_run_locks(folder)):
            counts = IngestCounts(waiting=discovery.waiting, warnings=discovery.warnings)
            return finish(config, discovery, counts)
        if not is_first:
            check_settings(config)
        # In a worker, since importing the user's code may crash or hang. Not on a cluster, whose
        # jobs would have to queue twice: the flow's first batch reports the same errors.
        if config.user_functions and discovery.pending and not config.cluster:
            watch = Watch(discovery.runs_file, config.read_timeout)
            executor.run(import_user_code, config, watch=watch)
    return None


def _run_ingest_flow(config: Config, options: IngestOptions) -> IngestReport:
    folder = LocalStore(config.output)
    # If the lock's file is left behind, the next ingest tidies the history even with nothing new.
    with holding_command_lock(folder), prefect_server() as server:
        from simshard.flows import ingest
        from simshard.tasks.liveness import close_killed_commands

        server.wait_until_ready()
        close_killed_commands(folder)
        return ingest(config, options.reread, options.replace)


def preview_ingest(config: Config, options: IngestOptions) -> Preview:
    """Say what an ingest would do, and write nothing."""
    check_writable(LocalStore(config.output))
    check_no_settings_dropped(config)
    with mirrored(config) as indexed:
        check_settings(indexed)
        return preview(indexed, options)


def run_publish(dataset: Path, destination: Hub | Bucket) -> Publication:
    """Run the publish flow on a dataset's folder or configuration file."""
    with prefect_server() as server:
        from simshard.flows import publish

        server.wait_until_ready()
        if isinstance(destination, Hub):
            return publish(dataset, hub=destination)
        return publish(dataset, bucket=destination)
