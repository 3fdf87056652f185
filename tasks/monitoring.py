"""Surrounds every flow run with its lock file, progress, summary and failure event."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar, cast
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.exceptions import TerminationSignal
from prefect.runtime import deployment, flow_run
from prefect.states import Completed

from simshard.execution import progress
from simshard.model import signals
from simshard.model.errors import SimshardError, describe, explain
from simshard.model.handoffs import Rejection
from simshard.model.reports import (
    DatasetStatus,
    IngestReport,
    Publication,
    Report,
    rejection_lines,
)
from simshard.model.wording import escape_control_chars, printable
from simshard.stages.commit import dataset_status
from simshard.stages.decide import runs_in_state
from simshard.store.commit import check_writable
from simshard.store.integrity.damage import recording_damage
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER, rejections
from simshard.store.state.run_locks import holding_run_lock
from simshard.tasks import artifacts
from simshard.tasks.events import emit
from simshard.tasks.liveness import close_dead_runs

R = TypeVar("R", bound=Report)

_STOPPED = "What was committed is whole, and the next run takes up the work."


class Monitor:
    """Records the outcome of a flow run on one dataset."""

    def __init__(self, folder: LocalStore) -> None:
        self._folder = folder

    def conclude(
        self,
        report: R,
        publication: Publication | None = None,
        idle: bool = False,
        headline: str | None = None,
    ) -> R:
        """Record the report in the run's artifacts, and return it.

        An `idle` run, of which a schedule makes many, does not repeat the dataset's contents.
        A `headline` is added to the run's name, which is all that the list of flow runs shows.
        """
        lines = report.lines()
        if publication:
            lines.append(f"Version {publication.version} is published at {publication.url}")
        self._record(lines, publication, idle, headline)
        return report

    def conclude_ingest(self, report: IngestReport) -> IngestReport:
        """Record an ingest's report, and return what the flow must return."""
        self.conclude(report, report.publication, report.was_idle, report.headline())
        named = "".join(f"{line[0].upper()}{line[1:]}. " for line in report.named_runs())
        version = f"Version {report.version}." if report.version else "No version yet."
        return _completed(report, f"{named or 'No run was added. '}{version}")

    def give_way(self, report: IngestReport, headline: str) -> IngestReport:
        """Record an ingest that has not looked at the runs, for the reason in its warnings."""
        self._record([*report.warnings, *DatasetStatus.lines(report)], None, True, headline)
        return _completed(report, " ".join(report.warnings))

    def _record(
        self, lines: list[str], publication: Publication | None, idle: bool, headline: str | None
    ) -> None:
        ledger = LEDGER.read(self._folder)
        quarantined = rejections(ledger.quarantined)
        if not idle:
            _print_if_deployed(lines)
        if headline:
            with _best_effort("its name"), get_client(sync_client=True) as client:
                client.set_flow_run_name(UUID(flow_run.id), f"{flow_run.name}: {headline}")
        with _best_effort("its artifacts"):
            quarantine_lines = rejection_lines(quarantined, "In quarantine:", "the table")
            artifacts.show_summary(self._folder, lines + quarantine_lines)
            artifacts.show_quarantine(self._folder, quarantined)
            artifacts.show_held(self._folder, runs_in_state(ledger, "held"))
            # A browser cannot open a bucket's URL.
            if publication and publication.url.startswith("http"):
                artifacts.show_link(self._folder, publication)
            if not idle and self._folder.current():
                artifacts.show_contents(self._folder, self._folder.manifest())


def _completed(report: R, message: str) -> R:
    """Return a flow's final state, whose message is the last line of its log.

    When a flow returns this, Prefect gives the flow's caller the report in it.
    """
    return cast(R, Completed(message=printable(message), data=report))


def announce_failure(dataset: Path, error: Exception) -> None:
    """Emit the failure event for a dataset, and leave the error as the flow run's summary."""
    folder, failed = LocalStore(dataset), getattr(error, "quarantined", [])
    with _best_effort("word of its failure"):
        emit(signals.FAILED, folder, f"{flow_run.name} failed. {explain(error)}", failed)
    _record_early_end(folder, f"It failed. {explain(error)}".splitlines(), failed)


@contextmanager
def monitored(dataset: Path, stages: Sequence[str], creates: bool = False) -> Iterator[Monitor]:
    """Hold the flow run's lock, track its progress and record a failure or cancel; yield a monitor.

    `stages` are those that count towards the progress. Only a flow that `creates` the dataset may
    make its folder.
    """
    folder = LocalStore(dataset)
    try:
        check_writable(folder)
        is_dataset = creates or folder.private.is_dir() or folder.current()
        with holding_run_lock(folder, flow_run.id) if is_dataset else nullcontext():
            with _best_effort("the end of earlier runs"):
                close_dead_runs(folder)
            bar = artifacts.Progress(folder, stages)
            token = progress.tracker.set(bar)
            try:
                with recording_damage(folder):
                    yield Monitor(folder)
            finally:
                progress.tracker.reset(token)
            with _best_effort("its progress"):
                bar.show(100)
    except Exception as error:
        announce_failure(dataset, error)
        raise
    except (TerminationSignal, KeyboardInterrupt):
        _record_early_end(folder, [f"It was cancelled or interrupted. {_STOPPED}"])
        raise


def _record_early_end(
    folder: LocalStore, lines: list[str], failed: Sequence[Rejection] = ()
) -> None:
    """Leave these lines as the summary, with the dataset's state, quarantine and held runs."""
    quarantined, held = {entry.run: entry for entry in failed}, []
    # What ended the run may be that these cannot be read.
    with suppress(SimshardError, OSError):
        ledger = LEDGER.read(folder)
        held = runs_in_state(ledger, "held")
        for entry in rejections(ledger.quarantined):
            quarantined.setdefault(entry.run, entry)
    with suppress(SimshardError, OSError):
        status = DatasetStatus(**dataset_status(folder.root))
        # A failed audit has said it all, down to the same command.
        if status.version and status.lines()[-1] not in lines:
            lines = [*lines, *status.lines()]
    _print_if_deployed(lines)
    with _best_effort("its summary"):
        artifacts.show_summary(folder, lines)
        if quarantined:
            artifacts.show_quarantine(folder, list(quarantined.values()))
        if held:
            artifacts.show_held(folder, held)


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
