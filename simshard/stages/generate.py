"""Generate: build each sample of a batch once, and encode it into a part."""

import json
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

from simshard.checks.summary import Summary
from simshard.codec.blocks import Spool
from simshard.codec.checksums import to_json
from simshard.config.settings import Config
from simshard.execution.executors import Executor, Watch
from simshard.model.errors import (
    DISK_FULL,
    OutOfMemoryError,
    Reject,
    TransientError,
    UsageError,
    WorkerCrashedError,
    WorkerLostError,
    WorkerStuckError,
    describe,
    is_transient,
    out_of_memory_for,
)
from simshard.model.handoffs import Part, RunBatch
from simshard.sources.entries import Run
from simshard.sources.failures import why_unreadable
from simshard.sources.kinds.choose import open_source
from simshard.stages.samples.builder import BuiltSample, SampleBuilder
from simshard.stages.stored_runs import recipe_of
from simshard.store.catalog.recipes import recipe_id
from simshard.store.files import checksum_of_file
from simshard.writing.parts import StagedSample, writing_part


class Generated(TypedDict):
    """A run that was read into a part."""

    run: Run
    staged: StagedSample
    summary: Summary
    waived: list[str]  # the checks that it failed in the worker, if checks.accept names it


class Failure(TypedDict):
    """A run that cannot be stored, and why."""

    run: Run
    reason: str
    lasting: bool  # whether the same files would fail again
    is_verbatim: NotRequired[bool]  # whether the reason is the user's own, so nothing is added


class PartNotes(TypedDict):
    """What became of each run of a batch. It is saved as JSON beside the part."""

    xxh3: str
    recipe: dict[str, Any]  # as it was when the worker began
    generated: list[Generated]
    failures: list[Failure]
    changed: list[str]  # while they were read
    unread: list[str]  # the patterns of files in them that look like results


def read_notes(batch: RunBatch) -> PartNotes:
    """Read the notes of a batch that has been generated."""
    notes: PartNotes = json.loads(batch.file(".notes").read_bytes())
    return notes


def generate(config: Config, batch: RunBatch, executor: Executor, last_try: bool) -> Part:
    """Read a batch's runs into a part, unless an earlier try left a whole one.

    A run that fails becomes a failure in the part's notes, and the batch goes on. A transient error
    is raised for the caller to retry, until the `last_try`.
    """
    notes = _finished(batch)
    if notes is None:
        notes = _build_despite_crashes(config, batch, executor, last_try)
        batch.file(".notes").write_bytes(to_json(notes))
    nbytes = batch.file(".tar").stat().st_size
    return Part(batch=batch, num_samples=len(notes["generated"]), nbytes=nbytes)


def set_aside(parts: list[Part], error: OutOfMemoryError) -> None:
    """Turn the run that a later stage had no memory for into a failure in its part's notes.

    The error is raised again if its run is none of the parts', but was stored before.
    """
    for part in parts:
        notes = read_notes(part.batch)
        for each in notes["generated"]:
            if each["run"]["id"] == error.run:
                notes["generated"].remove(each)
                notes["failures"].append(
                    Failure(run=each["run"], reason=error.reason, lasting=False)
                )
                part.batch.file(".notes").write_bytes(to_json(notes))
                return
    raise error


def _build_despite_crashes(
    config: Config, batch: RunBatch, executor: Executor, last_try: bool
) -> PartNotes:
    """Build the part again and again, without the runs that hang, kill or swamp a worker."""
    suspects: set[str] = set()
    culprits: dict[str, tuple[str, bool]] = {}
    marker = batch.file(".reading")
    while True:
        marker.write_bytes(b"")
        try:
            watch = Watch(marker, config.read_timeout)
            return executor.run(_build, config, batch, culprits, last_try, watch=watch)
        except OutOfMemoryError as error:
            culprits[error.run] = error.reason, False
        except WorkerLostError as error:
            if not (run := marker.read_bytes().decode()):
                raise
            if isinstance(error, WorkerStuckError):
                culprits[run] = f"while reading it, {error}. Check it, or raise read_timeout.", True
            # Once may be the machine's doing. Twice is the run's.
            elif run in suspects:
                reason = f"while reading it, {error}, twice. Check its files."
                culprits[run] = reason, isinstance(error, WorkerCrashedError)
            suspects.add(run)


def _finished(batch: RunBatch) -> PartNotes | None:
    """Return the notes of the batch's part if it can be reused, and otherwise None."""
    with suppress(FileNotFoundError, ValueError):
        notes = read_notes(batch)
        lasting = all(failure["lasting"] for failure in notes["failures"])
        if lasting and checksum_of_file(batch.file(".tar")) == notes["xxh3"]:
            return notes
    return None


def _build(
    config: Config, batch: RunBatch, culprits: dict[str, tuple[str, bool]], last_try: bool
) -> PartNotes:
    """Read and encode the runs, in a worker. The `.reading` file names the one in progress."""
    runs: list[Run] = json.loads(batch.file(".runs").read_bytes())
    generated, failures = [], []
    recipe = recipe_of(config)
    with open_source(config) as source, writing_part(batch.file(".tar")) as part:
        builder = SampleBuilder(source, recipe_id(recipe))
        for run in runs:
            batch.file(".reading").write_bytes(run["id"].encode())
            with Spool(batch.stem.parent) as spool:
                if run["problem"]:
                    outcome: BuiltSample | Failure = Failure(
                        run=run, reason=run["problem"], lasting=True
                    )
                elif run["id"] in culprits:
                    reason, lasting = culprits[run["id"]]
                    outcome = Failure(run=run, reason=reason, lasting=lasting)
                else:
                    outcome = _attempt(builder, run, spool, last_try)
                if isinstance(outcome, BuiltSample):
                    with out_of_memory_for(run["id"], "written"):
                        staged = part.add(outcome.prepared)
                    generated.append(
                        Generated(
                            run=run, staged=staged, summary=outcome.summary, waived=outcome.waived
                        )
                    )
                else:
                    failures.append(outcome)
                del outcome  # before the next sample is read
        batch.file(".reading").write_bytes(b"")
        # After the samples are in the part, since a reader may have mapped files into memory.
        changed = source.changed([run for run in runs if not (run["problem"] or run["stored"])])
        return PartNotes(
            xxh3=part.finish(),
            recipe=recipe.model_dump(),
            generated=[each for each in generated if each["run"]["id"] not in changed],
            failures=[each for each in failures if each["run"]["id"] not in changed],
            changed=[run["id"] for run in runs if run["id"] in changed],
            unread=sorted(source.unread),
        )


def _attempt(
    builder: SampleBuilder, run: Run, spool: Spool, last_try: bool
) -> BuiltSample | Failure:
    try:
        return builder.build(run, spool)
    except ImportError as error:
        raise UsageError(f"The reader needs a package that is missing: {error}") from error
    except (Exception, SystemExit) as error:
        disk_is_full = getattr(error, "errno", None) in DISK_FULL
        if isinstance(error, UsageError) or disk_is_full:
            raise
        if is_transient(error) and not last_try:
            # Its class may be the reader's own, which the parent process could not unpickle.
            raise TransientError(describe(error)) from error
        reason, lasting = why_unreadable(error, builder.config.reader)
        return Failure(
            run=run, reason=reason, lasting=lasting, is_verbatim=isinstance(error, Reject)
        )
