"""Surrounds every flow run with its lock file, progress, summary and failure event."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from prefect import get_run_logger
from prefect.runtime import deployment, flow_run

from simshard.execution import progress
from simshard.model import signals
from simshard.model.errors import describe, explain
from simshard.model.reports import Publication, Report, rejection_lines
from simshard.model.wording import escape_control_chars
from simshard.store.commit import check_writable
from simshard.store.local import LocalStore
from simshard.store.state.ledger import read_ledger, rejections
from simshard.store.state.run_locks import holding_run_lock
from simshard.tasks import artifacts
from simshard.tasks.events import emit
from simshard.tasks.liveness import close_dead_runs

R = TypeVar("R", bound=Report)


class Monitor:
    """Records the outcome of a flow run on one dataset."""

    def __init__(self, folder: LocalStore) -> None:
        self._folder = folder

    def conclude(self, report: R, publication: Publication | None = None, idle: bool = False) -> R:
        """Record the report in the run's artifacts, and return it.

        An `idle` run, of which a schedule makes many, does not repeat the dataset's contents.
        """
        lines = report.lines()
        if publication:
            lines.append(f"Version {publication.version} is published at {publication.url}")
        quarantined = rejections(read_ledger(self._folder).quarantined)
        if not idle:
            _print_if_deployed(lines)
        with _best_effort("its artifacts"):
            quarantine_lines = rejection_lines(quarantined, "In quarantine:", "the table")
            artifacts.show_summary(self._folder, lines + quarantine_lines)
            artifacts.show_quarantine(self._folder, quarantined)
            # A browser cannot open a bucket's URL.
            if publication and publication.url.startswith("http"):
                artifacts.show_link(self._folder, publication)
            if not idle and self._folder.current():
                artifacts.show_contents(self._folder, self._folder.manifest())
        return report


@contextmanager
def announcing_failure(dataset: Path) -> Iterator[None]:
    """If the body raises, emit the failure event and record the error before passing it on."""
    folder = LocalStore(dataset)
    try:
        yield
    except Exception as error:
        lines, failed = (
            f"It failed. {explain(error)}".splitlines(),
            getattr(error, "quarantined", []),
        )
        _print_if_deployed(lines)
        with _best_effort("word of its failure"):
            emit(signals.FAILED, folder, f"{flow_run.name} failed. {explain(error)}", failed)
            artifacts.show_summary(folder, lines)
            if failed:
                artifacts.show_quarantine(folder, failed)
        raise


@contextmanager
def monitored(dataset: Path, stages: Sequence[str]) -> Iterator[Monitor]:
    """Hold the flow run's lock, track its progress and announce its failure; yield its monitor.

    `stages` are those that count towards the progress.
    """
    folder = LocalStore(dataset)
    with announcing_failure(dataset):
        check_writable(folder)
        with holding_run_lock(folder, flow_run.id):
            with _best_effort("the end of earlier runs"):
                close_dead_runs(folder)
            bar = artifacts.Progress(folder, stages)
            token = progress.tracker.set(bar)
            try:
                yield Monitor(folder)
            finally:
                progress.tracker.reset(token)
            with _best_effort("its progress"):
                bar.show(100)


@contextmanager
def _best_effort(what: str) -> Iterator[None]:
    """Turn a failure to record `what` into a warning.

    Work that is committed must not be reported as failed for the sake of a report.
    """
    try:
        yield
    except Exception as error:
        get_run_logger().warning("This run could not record %s. %s", what, describe(error))


def _print_if_deployed(lines: list[str]) -> None:
    """Print a deployed run's outcome on the console of `simshard serve` or of a worker.

    A command prints its own result.
    """
    if deployment.id:
        heading = f"{datetime.now():%Y-%m-%d %H:%M:%S} {flow_run.name}:"
        print(escape_control_chars("\n  ".join([heading, *lines])), file=sys.stderr, flush=True)
