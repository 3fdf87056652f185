"""What surrounds every flow run: its sign of life, progress, summary and failure event."""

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
    def __init__(self, folder: LocalStore) -> None:
        self._folder = folder

    def conclude(self, report: R, publication: Publication | None = None, idle: bool = False) -> R:
        """An `idle` run, of which a schedule makes many, does not repeat the dataset's contents."""
        lines = report.lines()
        if publication:
            lines.append(f"Version {publication.version} is published at {publication.url}")
        quarantined = rejections(read_ledger(self._folder).quarantined)
        if not idle:
            _tell_the_console(lines)
        with _optional("its artifacts"):
            held = rejection_lines(quarantined, "In quarantine:", "the table")
            artifacts.leave_summary(self._folder, lines + held)
            artifacts.leave_quarantine(self._folder, quarantined)
            if publication:
                artifacts.leave_link(self._folder, publication)
            if not idle and self._folder.current():
                artifacts.leave_contents(self._folder, self._folder.manifest())
        return report


@contextmanager
def announcing_failure(dataset: Path) -> Iterator[None]:
    folder = LocalStore(dataset)
    try:
        yield
    except Exception as error:
        lines, failed = (
            f"It failed. {explain(error)}".splitlines(),
            getattr(error, "quarantined", []),
        )
        _tell_the_console(lines)
        with _optional("word of its failure"):
            emit(signals.FAILED, folder, f"{flow_run.name} failed. {explain(error)}", failed)
            artifacts.leave_summary(folder, lines)
            if failed:
                artifacts.leave_quarantine(folder, failed)
        raise


@contextmanager
def monitored(dataset: Path, stages: Sequence[str]) -> Iterator[Monitor]:
    """`stages` are those that count towards the progress."""
    folder = LocalStore(dataset)
    with announcing_failure(dataset):
        check_writable(folder)
        with holding_run_lock(folder, flow_run.id):
            with _optional("the end of earlier runs"):
                close_dead_runs(folder)
            bar = artifacts.Progress(folder, stages)
            token = progress.tracker.set(bar)
            try:
                yield Monitor(folder)
            finally:
                progress.tracker.reset(token)
            with _optional("its progress"):
                bar.show(100)


@contextmanager
def _optional(what: str) -> Iterator[None]:
    """Work that is committed must not be reported as failed for the sake of a report."""
    try:
        yield
    except Exception as error:
        get_run_logger().warning("This run could not record %s. %s", what, describe(error))


def _tell_the_console(lines: list[str]) -> None:
    """Of `simshard serve`, or of a worker. A command prints its own result."""
    if deployment.id:
        heading = f"{datetime.now():%Y-%m-%d %H:%M:%S} {flow_run.name}:"
        print(escape_control_chars("\n  ".join([heading, *lines])), file=sys.stderr, flush=True)
