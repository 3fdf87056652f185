"""Generate: build each sample of a batch once, and encode it into a part."""

import json
from contextlib import suppress
from typing import Any, NamedTuple, NotRequired, TypedDict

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

    checksums: dict[str, str]  # of each tar, by its suffix. A crash leaves a batch with several
    recipe: dict[str, Any]  # as it was when the worker began
    generated: list[Generated]
    failures: list[Failure]
    changed: list[str]  # while they were read
    unread: list[str]  # the patterns of files in them that look like results


class _Piece(NamedTuple):
    """The runs of a batch, from `start` up to `stop`, that one call reads into one tar."""

    start: int
    stop: int
    fresh: bool = False  # whether it needs a worker that has read nothing else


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
    nbytes = sum(batch.file(suffix).stat().st_size for suffix in notes["checksums"])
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
    """Build the part, without the runs that hang, kill or swamp a worker.

    A worker may die, or lack memory, because of what an earlier run left behind. So the run that it
    was reading is read alone in a fresh worker, and is blamed only if that fails too. Otherwise
    that reading is kept.
    """
    culprits: dict[str, tuple[str, bool]] = {}
    marker, built = batch.file(".reading"), []
    pending = [_Piece(0, batch.num_runs)]
    while pending:
        start, stop, fresh = piece = pending.pop(0)
        marker.write_bytes(b"")
        try:
            watch = Watch(marker, config.read_timeout)
            arguments = config, batch, piece, culprits, last_try
            built.append(executor.run(_build, *arguments, watch=watch, fresh=fresh))
        except (WorkerLostError, OutOfMemoryError) as error:
            run = marker.read_bytes().decode()
            ids = [listed["id"] for listed in _runs_of(batch)]
            if run not in ids[start:stop]:
                if fresh:
                    raise
                pending.insert(0, piece._replace(fresh=True))
            elif fresh and stop - start == 1:
                culprits[run] = _blame(error)
                pending.insert(0, _Piece(start, stop))
            else:
                at = ids.index(run)
                pieces = _Piece(start, at), _Piece(at, at + 1, fresh=True), _Piece(at + 1, stop)
                pending[:0] = [smaller for smaller in pieces if smaller.start < smaller.stop]
    return _joined(built)


def _blame(error: WorkerLostError | OutOfMemoryError) -> tuple[str, bool]:
    """Return the reason for a run that a fresh worker failed on, and whether it is lasting."""
    if isinstance(error, OutOfMemoryError):
        return error.reason, False
    reason = f"while reading it, {error}, also when it was read alone."
    if isinstance(error, WorkerStuckError):
        return f"{reason} Check it, or raise read_timeout.", True
    return f"{reason} Check its files.", isinstance(error, WorkerCrashedError)


def _joined(pieces: list[PartNotes]) -> PartNotes:
    """Return the notes of a batch, given those of its pieces."""
    notes, *rest = pieces
    for piece in rest:
        if piece["recipe"] != notes["recipe"]:
            raise TransientError("Your code was edited while a batch of runs was being read.")
        notes["checksums"] |= piece["checksums"]
        notes["generated"] += piece["generated"]
        notes["failures"] += piece["failures"]
        notes["changed"] += piece["changed"]
        notes["unread"] = sorted({*notes["unread"], *piece["unread"]})
    return notes


def _finished(batch: RunBatch) -> PartNotes | None:
    """Return the notes of the batch's part if it can be reused, and otherwise None."""
    with suppress(FileNotFoundError, KeyError, ValueError):
        notes = read_notes(batch)
        lasting = all(failure["lasting"] for failure in notes["failures"])
        tars = notes["checksums"].items()
        if lasting and all(checksum_of_file(batch.file(suffix)) == xxh3 for suffix, xxh3 in tars):
            return notes
    return None


def _runs_of(batch: RunBatch) -> list[Run]:
    runs: list[Run] = json.loads(batch.file(".runs").read_bytes())
    return runs


def _build(
    config: Config,
    batch: RunBatch,
    piece: _Piece,
    culprits: dict[str, tuple[str, bool]],
    last_try: bool,
) -> PartNotes:
    """Read and encode the runs, in a worker. The `.reading` file names the one in progress."""
    runs = _runs_of(batch)[piece.start : piece.stop]
    suffix = f".tar-{piece.start}" if piece.start else ".tar"
    generated, failures = [], []
    recipe = recipe_of(config)
    with open_source(config) as source, writing_part(batch.file(suffix)) as part:
        builder = SampleBuilder(source, recipe_id(recipe))
        for run in runs:
            with Spool(batch.stem.parent) as spool:
                if run["problem"]:
                    outcome: BuiltSample | Failure = Failure(
                        run=run, reason=run["problem"], lasting=True
                    )
                elif run["id"] in culprits:
                    reason, lasting = culprits[run["id"]]
                    outcome = Failure(run=run, reason=reason, lasting=lasting)
                else:
                    batch.file(".reading").write_bytes(run["id"].encode())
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
            checksums={suffix: part.finish()},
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
        if isinstance(error, MemoryError):
            raise OutOfMemoryError(run["id"], reason) from None
        return Failure(
            run=run, reason=reason, lasting=lasting, is_verbatim=isinstance(error, Reject)
        )
