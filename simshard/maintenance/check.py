"""Check: apply today's checks to the stored samples, and change nothing."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from simshard.checks.convergence import check_converged
from simshard.checks.functions import load_checks, rejections_of
from simshard.checks.rules import idle_acceptances, idle_rules
from simshard.checks.samples import check_duplicates, check_samples
from simshard.checks.summary import Summary, summarise
from simshard.codec.blocks import Spool
from simshard.codec.flatten import flatten
from simshard.config.settings import EVERY_SPLIT, Config
from simshard.execution import progress
from simshard.execution.executors import Executor, ProcessExecutor, stopping
from simshard.maintenance.regenerate import entries_on_disk
from simshard.model.errors import SampleError, UsageError
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Manifest, Shard, SplitManifest
from simshard.model.reports import Report, rejection_lines
from simshard.model.wording import counted, display_path, listed, printable
from simshard.sources.entries import own_checksum, stamp_of
from simshard.sources.formats.references import within_runs
from simshard.sources.stored import in_steps
from simshard.store.catalog.recipes import RecipeBook
from simshard.store.catalog.rows import Row
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER
from simshard.store.state.saved_settings import saved_recipes
from simshard.store.stored_split import stored_split

_SAMPLES_AT_ONCE = 200


class CheckReport(Report):
    """The result of `simshard check`."""

    ok: bool
    path: Path
    version: int
    num_samples: int
    failed: list[Rejection]
    accepted: list[Rejection]  # those that fail, and that checks.accept names
    warnings: list[str]

    def lines(self) -> list[str]:
        samples = counted(self.num_samples, "sample")
        verdict = f"{len(self.failed):,} of {samples} fail" if self.failed else f"{samples} pass"
        advice = (
            "Nothing was changed. `simshard remove` takes runs out, and checks.accept keeps them."
        )
        return [
            f"{display_path(self.path)}, version {self.version}: {verdict} the checks.",
            *rejection_lines(self.failed, "Failed:", "--json"),
            *rejection_lines(self.accepted, "Accepted, though they fail:", "--json"),
            *(f"warning: {line}" for line in self.warnings),
            *([advice] if self.failed else []),
        ]


class _Examined(NamedTuple):
    """What reading one stored sample has shown."""

    summary: Summary | None  # None if it could not be measured
    reasons: list[str]


def check(config: Config) -> CheckReport:
    """Check each sample of the current version. It only reads, so ingests can go on meanwhile."""
    folder, checks = LocalStore(config.output), config.checks
    manifest = folder.manifest()
    for name in checks.required.keys() - manifest.splits.keys() - {EVERY_SPLIT}:
        raise UsageError(
            f'checks.required: there is no split "{name}". It has: {listed(manifest.splits)}.'
        )
    book = RecipeBook(manifest, saved_recipes(folder))
    rows: list[Row] = []
    reasons: dict[str, list[str]] = {}
    unchecked: set[str] = set()  # those for which a check broke, which no ingest would accept
    no_end, paths = [], {path for split in manifest.splits.values() for path in split.stats}
    progress.expect("verify", sum(manifest.num_samples.values()), "samples")
    for some, examined in _examine_all(config, manifest):
        summaries = [(r, e.summary) for r, e in zip(some, examined, strict=True) if e.summary]
        for row, summary in summaries:
            if not _keeps_last_step(book, row):
                summary["last_times"] = []
                no_end.append(row["run"])
        failed = check_samples(checks, summaries)
        for row, seen in zip(some, examined, strict=True):
            own = [*seen.reasons, *filter(None, [failed.get(row["run"])])]
            if not seen.summary:
                unchecked.add(row["run"])
            reasons.setdefault(row["run"], []).extend(own)
            rows.append({**row, "features": [], "contents": ""})
        progress.advance("verify", len(some))

    duplicates = {} if checks.allow_duplicates else check_duplicates([], rows)
    unconverged, no_files = _convergence(config, rows) if checks.converged else ({}, [])
    for run, reason in (*unconverged.items(), *duplicates.items()):
        reasons[run].append(reason)
    known = {*reasons, *manifest.removed, *LEDGER.read(folder).quarantined}
    warnings = [*idle_rules(checks, paths), *idle_acceptances(checks, known)]
    if no_end and checks.end_time is not None:
        warnings.append(
            f"checks.end_time is not applied to {listed(no_end, 3)}: `times` or a transform "
            "may have changed their last time."
        )
    if no_files:
        warnings.append(
            f"checks.converged is not applied to {listed(no_files, 3)}: it needs the OpenFOAM "
            "cases that gave their samples."
        )
    found = [Rejection(run=run, reason=printable(own[0])) for run, own in reasons.items() if own]
    accepted = set(checks.accept) - unchecked
    failing = [entry for entry in found if entry.run not in accepted]
    return CheckReport(
        ok=not failing,
        path=folder.root,
        version=manifest.version,
        num_samples=len(rows),
        failed=failing,
        accepted=[entry for entry in found if entry.run in accepted],
        warnings=warnings,
    )


def _examine_all(config: Config, manifest: Manifest) -> Iterator[tuple[list[Row], list[_Examined]]]:
    """Yield some rows at a time, with what the workers have found in their samples."""
    executor = Executor() if config.workers == 0 else ProcessExecutor(config.workers)
    groups = [
        (shard, range(start, min(start + _SAMPLES_AT_ONCE, shard.num_samples)))
        for shard in manifest.shards
        for start in range(0, shard.num_samples, _SAMPLES_AT_ONCE)
    ]

    def examine(group: tuple[Shard, range]) -> tuple[list[Row], list[_Examined]]:
        return executor.run(_examine, config, *group)

    # The executor stops first, which is what frees the threads after an error.
    with ThreadPoolExecutor(executor.workers) as threads, stopping(executor):
        yield from (threads.map if executor.has_worker_processes else map)(examine, groups)


def _examine(config: Config, shard: Shard, positions: range) -> tuple[list[Row], list[_Examined]]:
    """Read some of a shard's samples, in a worker, measure them, and call the user's checks."""
    folder, functions = LocalStore(config.output), load_checks(config.checks)
    rows = read_catalog(folder, [shard])[positions.start : positions.stop].to_pylist()
    split = stored_split(folder, SplitManifest(num_samples=shard.num_samples, shards=[shard]))
    found = []
    for position, row in zip(positions, rows, strict=True):
        with Spool(Path(tempfile.gettempdir())) as spool:
            sample = split.read(position, lambda stored: in_steps(stored).load(spool, stored.run))
            try:
                reasons = list(map(str, rejections_of(sample, functions)))
                summary = summarise(
                    sample.data, flatten(sample.data), row["features"], [], sample.times
                )
                found.append(_Examined(summary, reasons))
            except SampleError as error:
                found.append(_Examined(None, [f"{error}."]))
    return rows, found


def _keeps_last_step(book: RecipeBook, row: Row) -> bool:
    """Return whether a sample's last time is its run's, which is what `end_time` is about."""
    recipe = book.recorded.get(row["recipe"] or "")
    if not recipe:
        return True
    return not (recipe.user_transforms or {"end", "stride"} & set(recipe.settings.get("times", ())))


def _convergence(config: Config, rows: list[Row]) -> tuple[dict[str, str], list[str]]:
    """Return the reason of each case that did not converge, and the runs that cannot be judged."""
    by_id = {entry.id: entry for entry in entries_on_disk(config)}
    ledger = LEDGER.read(LocalStore(config.output))
    reasons, unknown = {}, []
    for row in rows:
        entry, known = by_id.get(row["run"]), ledger.source_of(row)
        try:
            is_same = (
                entry
                and known
                and stamp_of(*entry.paths).checksum == own_checksum(known["fingerprint"])
            )
            with within_runs(config):
                if not (entry and is_same) or check_converged(entry.path):
                    unknown.append(row["run"])
        except SampleError as error:
            reasons[row["run"]] = f"{error}."
    return reasons, unknown
