"""Generate: build each sample of a batch once, and encode it into a part."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

from simshard.codec.blocks import Spool
from simshard.config.settings import Config
from simshard.execution.executors import Executor, Watch
from simshard.model.errors import (
    DISK_FULL,
    AmbiguousError,
    FileChangedError,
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
from simshard.model.urls import url_of
from simshard.sources.entries import Run, links_key, paths_of, with_links
from simshard.sources.failures import is_missing_file, why_unreadable
from simshard.sources.formats.references import recording
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.source import Source
from simshard.sources.links import Links, joined_stamp
from simshard.sources.mirror.fetcher import RunFetcher
from simshard.stages.ambiguity import stop_if_about_the_campaign
from simshard.stages.part_table import PartTable, RunResult, read_table, write_table
from simshard.stages.run_files import RunFiles, save_links
from simshard.stages.samples.builder import SampleBuilder
from simshard.stages.stored_recipes import StoredRecipeReader
from simshard.stages.stored_runs import recipe_of
from simshard.store.catalog.recipes import recipe_id
from simshard.store.files import checksum_of_file
from simshard.store.local import LocalStore
from simshard.writing.parts import PartWriter, writing_part


class _RunRange(NamedTuple):
    """The runs of a batch, from `start` up to `stop`, that one call reads into one tar."""

    start: int
    stop: int
    fresh: bool = False  # whether it needs a worker that has read nothing else


def generate(config: Config, batch: RunBatch, executor: Executor, last_try: bool) -> Part:
    """Read a batch's runs into a part, unless an earlier try left a whole one.

    A run that fails is recorded in the part's table, and the batch goes on. A transient error is
    raised for the caller to retry, until the `last_try`.
    """
    folder = LocalStore(config.output)
    table = _finished(batch, RunFiles(folder))
    if table is None:
        table = _build_despite_crashes(config, batch, executor, last_try)
        save_links(folder, table.links)
        write_table(batch, table)
    nbytes = sum(batch.file(suffix).stat().st_size for suffix in table.checksums)
    num_samples = sum(result.state == "read" for result in table.results)
    return Part(batch=batch, num_samples=num_samples, nbytes=nbytes)


def set_aside(parts: list[Part], error: OutOfMemoryError) -> None:
    """Turn the run that a later stage had no memory for into a failure in its part's table.

    The error is raised again if its run is none of the parts', but was stored before.
    """
    for part in parts:
        table = read_table(part.batch)
        for result in table.results:
            if result.state == "read" and result.run["id"] == error.run:
                result.fail(error.reason, lasting=False)
                write_table(part.batch, table)
                return
    raise error


def _build_despite_crashes(
    config: Config, batch: RunBatch, executor: Executor, last_try: bool
) -> PartTable:
    """Build the part, without the runs that hang, kill or swamp a worker.

    A worker may die, or lack memory, because of what an earlier run left behind. So the run that it
    was reading is read alone in a fresh worker, and is blamed only if that fails too. Otherwise
    that reading is kept.
    """
    culprits: dict[str, tuple[str, bool]] = {}
    marker, built = batch.file(".reading"), []
    pending = [_RunRange(0, batch.num_runs)]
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
                pending.insert(0, _RunRange(start, stop))
            else:
                at = ids.index(run)
                pieces = (
                    _RunRange(start, at),
                    _RunRange(at, at + 1, fresh=True),
                    _RunRange(at + 1, stop),
                )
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


def _joined(pieces: list[PartTable]) -> PartTable:
    """Return the table of a batch, given those of its pieces."""
    table, *rest = pieces
    for piece in rest:
        if piece.recipe != table.recipe:
            raise TransientError("Your code was edited while a batch of runs was being read.")
        table.checksums |= piece.checksums
        table.results += piece.results
        table.links += piece.links
        table.unread = sorted({*table.unread, *piece.unread})
    return table


def _finished(batch: RunBatch, files: RunFiles) -> PartTable | None:
    """Return the table of the batch's part if it can be reused, and otherwise None."""
    with suppress(FileNotFoundError, KeyError, TypeError, ValueError):
        table = read_table(batch)
        lasting = all(result.lasting for result in table.results if result.state == "failed")
        # A batch's name covers its runs' own files, but not the links that reading them found.
        runs = [result.run for result in table.results]
        # Which file had changed at a URL is not recorded.
        if any(r.state == "changed" and url_of(r.run["path"]) for r in table.results):
            return None
        if any(files.with_links(run, [run["fingerprint"]]) != run for run in runs):
            return None
        tars = table.checksums.items()
        if lasting and all(checksum_of_file(batch.file(suffix)) == xxh3 for suffix, xxh3 in tars):
            return table
    return None


def _runs_of(batch: RunBatch) -> list[Run]:
    runs: list[Run] = json.loads(batch.file(".runs").read_bytes())
    return runs


def _build(
    config: Config,
    batch: RunBatch,
    piece: _RunRange,
    culprits: dict[str, tuple[str, bool]],
    last_try: bool,
) -> PartTable:
    """Read and encode the runs, in a worker. The `.reading` file names the one in progress."""
    runs = _runs_of(batch)[piece.start : piece.stop]
    suffix = f".tar-{piece.start}" if piece.start else ".tar"
    recipe, results = recipe_of(config), [RunResult(run) for run in runs]
    with (
        RunFetcher(config, batch.file(".reading")) as fetcher,
        open_source(config) as source,
        writing_part(batch.file(suffix)) as part,
    ):
        builder = SampleBuilder(source, recipe_id(recipe))
        for result in results:
            if result.run["problem"]:
                result.fail(result.run["problem"])
                result.lacks_files = "lacks_files" in result.run
            elif result.run["id"] in culprits:
                result.fail(*culprits[result.run["id"]])
        to_read, lists = [result for result in results if result.state == "read"], []
        # The runs in one file share its links, since only the first of them opens it.
        groups = [list(own) for _, own in groupby(to_read, lambda result: paths_of(result.run))]
        for of_file, following in zip_longest(groups, (group[0].run for group in groups[1:])):
            batch.file(".reading").write_bytes(of_file[0].run["id"].encode())
            with _noting_changes(of_file), _on_disk(of_file, following, fetcher, source):
                links = Links(paths_of(of_file[0].run))
                for result in of_file:
                    if result is not of_file[0]:
                        batch.file(".reading").write_bytes(result.run["id"].encode())
                    with Spool(batch.stem.parent) as spool, recording(links):
                        _read_into(part, builder, result, spool, last_try)
                if names := _add_links(of_file, links, source):
                    lists.append(names)
        with StoredRecipeReader(config, part, batch.stem.parent) as reader:
            for result in (r for r in to_read if r.staged and "stored_recipe" in r.run):
                batch.file(".reading").write_bytes(result.run["id"].encode())
                with _noting_changes([result]):
                    reader.read(result)
        batch.file(".reading").write_bytes(b"")
        # After the samples are in the part, since a reader may have mapped files into memory.
        changed = source.changed([run for run in runs if not (run["problem"] or run["stored"])])
        for result in results:
            if result.run["id"] in changed:
                result.state = "changed"
        return PartTable({suffix: part.finish()}, recipe, results, sorted(source.unread), lists)


@contextmanager
def _on_disk(
    results: list[RunResult], following: Run | None, fetcher: RunFetcher, source: Source
) -> Iterator[None]:
    """Give the runs of one file, inside the block, the paths at which they can be read."""
    listed = results[0].run
    with fetcher.on_disk(listed, following) as fetched:
        if fetched is listed:
            yield
            return
        try:
            for result in results:
                result.run = {**result.run, "path": fetched["path"], "others": fetched["others"]}
            yield
        finally:
            source.close()  # an open file would keep its space
            for result in results:
                result.run = {**result.run, "path": listed["path"], "others": listed["others"]}


@contextmanager
def _noting_changes(results: list[RunResult]) -> Iterator[None]:
    """Leave runs for the next ingest, if one of their files is no longer the listed one."""
    try:
        yield
    except FileChangedError:
        for result in results:
            result.state = "changed"


def _add_links(results: list[RunResult], links: Links, source: Source) -> list[str]:
    """Make the fingerprints of one file's runs cover its links, and return their names."""
    if links.stamps and source.config.user_functions:
        source.close()
        links.forget_deleted()
    stamps, has_changed = links.stamps, links.have_changed()
    stamp = joined_stamp(stamps, Path(results[0].run["path"]).parent) if stamps else None
    for result in (result for result in results if not result.run["stored"]):
        listed, result.run = result.run["fingerprint"], with_links(result.run, stamp)
        read = result.run["fingerprint"]
        has_changed_since_listed = links_key(read) == links_key(listed) and read != listed
        # A user's reader may write a file each time, and then read that.
        if has_changed or (has_changed_since_listed and not source.config.reader):
            result.state = "changed"
    return sorted(stamps)


def _read_into(
    part: PartWriter, builder: SampleBuilder, result: RunResult, spool: Spool, last_try: bool
) -> None:
    """Add a run's sample to the part, or else record in its result why it has none."""
    try:
        encoded, row = builder.build(result, spool)
    except ImportError as error:
        raise UsageError(f"The reader needs a package that is missing: {error}") from error
    except (Exception, SystemExit) as error:
        disk_is_full = getattr(error, "errno", None) in DISK_FULL
        if isinstance(error, AmbiguousError):
            stop_if_about_the_campaign(builder.config, result.run, error)
        elif isinstance(error, UsageError) or disk_is_full:
            raise
        if is_transient(error) and not last_try:
            # Its class may be the reader's own, which the parent process could not unpickle.
            raise TransientError(describe(error)) from error
        reason, lasting = why_unreadable(error, builder.config.reader)
        if isinstance(error, MemoryError):
            raise OutOfMemoryError(result.run["id"], reason) from None
        result.fail(reason, lasting)
        result.is_verbatim, result.lacks_files = isinstance(error, Reject), is_missing_file(error)
        result.is_ambiguous = isinstance(error, AmbiguousError)
    else:
        with out_of_memory_for(result.run["id"], "written"):
            result.staged = part.add(encoded, row)
