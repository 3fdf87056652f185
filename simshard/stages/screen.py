"""Screen: check the summaries, quarantine, and give each good sample its split and shard."""

import json
import math
from collections.abc import Iterable, Mapping
from itertools import accumulate, chain, islice
from typing import Any

from simshard.checks.drift import find_drift
from simshard.checks.outliers import MIN_RUNS, find_outliers
from simshard.checks.rules import idle_rules
from simshard.checks.samples import check_samples
from simshard.config.settings import Config
from simshard.model.errors import SampleError
from simshard.model.handoffs import (
    MAX_NAMED_RUNS,
    Discovery,
    IngestCounts,
    Part,
    Quarantined,
    Screening,
    ShardPlan,
)
from simshard.model.manifest import Change, Manifest, Recipe, Shard, SplitManifest, split_order
from simshard.model.naming import parameter_name
from simshard.model.paths import without_local_paths
from simshard.model.reports import IngestRefusedError
from simshard.model.wording import counted, listed, printable, shortened
from simshard.sources.entries import Run, files_mark
from simshard.stages.discover import DiscoveredRuns
from simshard.stages.duplicates import find_duplicates, find_repeated_keys
from simshard.stages.finished import note_markers
from simshard.stages.part_table import RunResult, read_table
from simshard.stages.splits import Groups, assign_split
from simshard.stages.stored_runs import (
    StoredRuns,
    origin_of,
    settings_checksum,
    source_of,
    stored_runs,
)
from simshard.stages.thinning import only_loses, thinned_warning
from simshard.store.catalog.recipes import RecipeBook, recipe_id
from simshard.store.catalog.rows import Row
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER, Ledger, rejections
from simshard.store.state.saved_settings import saved_recipes
from simshard.writing.plan import plan_split, shards_with

_MAX_REJECTIONS = 50
_MAX_NOTES = 20
# When nobody watches, runs come a few at a time, and so few failures say nothing of the settings.
_TOLERATED_FAILURES = 2
# About how many stored samples of each split the new ones are compared with.
_COMPARED_SAMPLES = 500


def screen(
    config: Config,
    discovery: Discovery,
    parts: list[Part],
    before: IngestCounts,
) -> Screening:
    """Check one wave's samples, and plan its shards.

    `before` has the counts of the ingest's earlier waves. If too many runs have failed, it raises
    an `IngestRefusedError`. For an `unattended` ingest, one or two are not too many.
    """
    folder, unattended = LocalStore(config.output), discovery.options.unattended
    base, old = folder.current(), LEDGER.require(folder)
    stored = stored_runs(folder, base)
    tables = [read_table(part.batch) for part in parts]
    results = [result for table in tables for result in table.results]
    pending: DiscoveredRuns = json.loads(discovery.runs_file.read_bytes())
    withdrawn = {run: stored.pop(run) for run in pending["withdrawn"] if run in stored}
    recipes = {recipe_id(table.recipe): table.recipe for table in tables}
    by_id = {result.run["id"]: result for result in results if result.state == "read"}
    # In the order of discovery, so that the shards do not depend on the batches.
    generated = {run: by_id[run] for run in pending["marked"] if run in by_id}
    for run, each in generated.items():
        _row(each)["source"] = source_of(each.run, pending["marked"][run])
    changed = [*before.changed, *(r.run["id"] for r in results if r.state == "changed")]
    failures = [result for result in results if result.state == "failed"]

    equal = {
        r for r, e in generated.items() if stored.get(r, {}).get("checksum") == _row(e)["checksum"]
    }
    book = RecipeBook(base, saved_recipes(folder))
    unchanged = {
        run: source_of(each.run, pending["marked"][run])
        for run, each in generated.items()
        if run in equal and not _has_new_recipe(each, stored[run], book, recipes)
    }
    differing = {run: each for run, each in generated.items() if run not in unchanged}
    thinned = _thinned(config, base, stored, differing, pending) if base else {}
    passed = {run: each for run, each in differing.items() if run not in thinned}
    # The same results under the same id show where this folder was copied from.
    same = (
        r for r, e in generated.items() if stored.get(r, {}).get("content") == _row(e)["content"]
    )
    # A repair that lost a catalog leaves the origin empty.
    origins = {"", *discovery.origins, *(stored[run]["origin"] for run in (*unchanged, *same))}
    reasons, duplicates = _check(config, passed, stored, origins)
    copies = {run: _row(passed[run])["content"] for run in duplicates}
    for run, reason in (reasons | duplicates).items():
        failures.append(passed.pop(run).fail(reason))
    quarantined = _quarantine(config, failures, stored, copies, generated)

    paths = {feature["path"] for each in generated.values() for feature in _row(each)["features"]}
    paths |= {path for split in (base.splits.values() if base else ()) for path in split.stats}
    warnings = [*discovery.warnings, *(idle_rules(config.checks, paths) if paths else ())]
    warnings += thinned_warning(list(thinned), pending["made_otherwise"])
    warnings += [*_outliers(folder, base, passed), *_staying_warning(failures, stored)]
    added = [run for run in passed if run not in stored]
    replaced = [run for run in passed if run in stored and run not in equal]
    change = Change(
        action="ingest",
        added=len(added),
        replaced=len(replaced),
        removed=len(withdrawn),
        drift=find_drift(base.splits if base else {}, map(_row, passed.values())),
    )
    news = {run: entry for run, entry in quarantined.items() if _is_news(entry, old)}
    counts = IngestCounts(
        added=before.added + change.added,
        replaced=before.replaced + change.replaced,
        unchanged=before.unchanged + len(unchanged) + len(thinned) + len(equal & passed.keys()),
        removed=before.removed + len(withdrawn),
        failed=before.failed + len(news),
        waiting=discovery.waiting + len(changed),
        changed=changed,
        unread=sorted({*before.unread, *(each for table in tables for each in table.unread)}),
        first_runs=_first_runs(
            before, added=added, replaced=replaced, removed=withdrawn, quarantined=news
        ),
        drift=before.drift + change.drift,
        warnings=list(dict.fromkeys([*before.warnings, *warnings, *_readers_notes(passed)])),
    )
    cleared = {*discovery.forgotten, *generated, *withdrawn}
    kept = {run: entry for run, entry in old.quarantined.items() if run not in cleared}
    confirmed = {
        run: mark
        for run, mark in old.confirmed.items()
        if run not in passed and run not in withdrawn
    }
    reread = {run for run, each in generated.items() if not each.run["stored"]}
    in_a_row = [run for run in old.failed_in_a_row if run in kept or run in quarantined]
    in_a_row = list(dict.fromkeys([*in_a_row, *news]))
    ledger = Ledger(
        quarantined=kept | quarantined,
        confirmed=confirmed | unchanged,
        thinned={run: mark for run, mark in old.thinned.items() if run not in reread} | thinned,
        failed_in_a_row=[] if counts.passed > before.passed else in_a_row,
    )

    # A lasting failure is tried again only after a change, which may be as wrong as what it mends.
    fails_again = any(quarantined[run].settings for run in quarantined.keys() & in_a_row)
    # Runs that come one at a time show a wrong setting only together.
    streak = in_a_row if unattended and (news or fails_again) and not counts.passed else []
    if why := _too_many_failed(config, counts, len(streak), unattended):
        note_markers(config, discovery, counts)
        holds_back = bool(passed) or not (base or unattended)
        recorded = _record_refusal(folder, old, quarantined, ledger.failed_in_a_row, holds_back)
        outcome = "Nothing more was committed" if before.passed else "Nothing was committed"
        if passed:
            outcome += f". Passed, but held back: {listed(passed, MAX_NAMED_RUNS)}"
        failed = {run: recorded[run] for run in (*streak, *quarantined)}
        raise IngestRefusedError(f"{why}. {outcome}. Failed:", rejections(failed))

    ledger_file = folder.staged / "ledger.json"
    folder.write(ledger_file, ledger.model_dump_json().encode())
    plans, dropped = _plans(config, base, stored, passed, withdrawn)
    return Screening(
        parts=parts,
        base_version=base.version if base else 0,
        plans=plans,
        dropped=dropped,
        recipes=recipes,
        ledger_file=ledger_file,
        change=change,
        rejections=rejections(news)[:_MAX_REJECTIONS],
        counts=counts,
    )


def _first_runs(before: IngestCounts, **runs: Iterable[str]) -> dict[str, list[str]]:
    """Return, by outcome, the first runs of the earlier waves and this one."""
    return {
        what: list(islice(chain(before.first_runs.get(what, []), ids), MAX_NAMED_RUNS))
        for what, ids in runs.items()
    }


def _row(generated: RunResult) -> Row:
    return generated.row


def _has_new_recipe(
    generated: RunResult,
    old_row: Mapping[str, Any],
    book: RecipeBook,
    recipes: Mapping[str, Recipe],
) -> bool:
    """Return whether another recipe made a sample, so that even an equal one needs a new row."""
    if generated.run["stored"]:
        return False  # a correction keeps the sample's own
    return bool(book.changed_keys(old_row, recipes[str(_row(generated)["recipe"])]))


def _thinned(
    config: Config,
    base: Manifest,
    stored: StoredRuns,
    generated: Mapping[str, RunResult],
    pending: DiscoveredRuns,
) -> dict[str, str]:
    """Return the mark of each guarded run's files, if they give only a part of its sample."""
    guarded = {run: generated[run] for run in pending["guarded"] if run in generated}
    made_otherwise = set(pending["made_otherwise"])
    return {
        run: files_mark(each.run["fingerprint"])
        for run, each in guarded.items()
        if only_loses(config, base, stored[run], each.run, each.staged, run in made_otherwise)
    }


def _outliers(
    folder: LocalStore, base: Manifest | None, passed: Mapping[str, RunResult]
) -> list[str]:
    """Compare the new samples with each other, and with those in each split's last shards."""
    shards = []
    for split in base.splits.values() if base and passed else ():
        after = accumulate((shard.num_samples for shard in reversed(split.shards)), initial=0)
        pairs = zip(reversed(split.shards), after, strict=False)
        shards += [shard for shard, count in pairs if count < _COMPARED_SAMPLES]
    rows = []
    for shard in shards:
        rows += read_catalog(folder, [shard], ["run", "steps", "features"])[
            -_COMPARED_SAMPLES:
        ].to_pylist()
    rows = [row for row in rows if row["run"] not in passed]
    # Among very few runs, one that is stored already could not be told from the others yet.
    judged = {*passed, *(row["run"] for row in rows if len(rows) < MIN_RUNS)}
    return find_outliers([*rows, *map(_row, passed.values())], judged)


def _readers_notes(passed: Mapping[str, RunResult]) -> list[str]:
    """List each of the readers' notes once, with the runs that it is about."""
    runs: dict[str, list[str]] = {}
    for run, each in passed.items():
        for note in each.summary["notes"]:
            runs.setdefault(note, []).append(run)
    lines = [printable(f"{listed(ids, 3)}: {note}") for note, ids in runs.items()]
    return shortened(lines, _MAX_NOTES, "more notes of readers.")


def _check(
    config: Config, candidates: Mapping[str, RunResult], stored: StoredRuns, origins: set[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Give each candidate's row its origin and split, and return the reasons of those that fail.

    The reasons of the duplicates come second. A run in `checks.accept` gets them in its row.
    """
    reasons = {}
    groups, origin = Groups(config.splits, stored.values()), origin_of(config)
    for run, each in candidates.items():
        row, old = _row(each), stored.get(run, {})
        row["origin"] = origin
        try:
            if old and old["source"] is None:
                raise SampleError("a sample that save_to_disk wrote has this id. Rename the run.")
            if old and old["origin"] not in origins and not config.checks.allow_other_folder:
                raise SampleError(
                    "a run from another folder has this id. Rename it, or let it replace that "
                    "run with checks.allow_other_folder."
                )
            of_group = groups.splits_of(row)
            row["split"] = assign_split(each.run, config.splits, old.get("split"), of_group)
        except SampleError as error:
            reasons[run] = str(error)
    reasons |= find_repeated_keys(
        [_row(each) for run, each in candidates.items() if run not in reasons], stored
    )
    failed = check_samples(
        config.checks,
        [(_row(each), each.summary) for run, each in candidates.items() if run not in reasons],
    )
    accepted = candidates.keys() & config.checks.accept
    reasons |= {run: reason for run, reason in failed.items() if run not in accepted}
    duplicates = {}
    if not config.checks.allow_duplicates:
        duplicates = find_duplicates(config, candidates, stored, reasons)
    for run in accepted:
        waived = [*candidates[run].waived, failed.get(run), duplicates.pop(run, None)]
        # A correction reads no files, so what was waived of those still stands.
        earlier = candidates[run].run["stored"] and stored[run]["accepted"]
        reason = earlier or printable(" ".join(filter(None, waived)))
        _row(candidates[run])["accepted"] = without_local_paths(reason) or None
    return reasons, duplicates


def _staying_warning(failures: list[RunResult], stored: StoredRuns) -> list[str]:
    """Say of the runs that the user's code has rejected what the other reasons say themselves."""
    runs = [f.run["id"] for f in failures if f.is_verbatim and f.run["id"] in stored]
    text = (
        f"The earlier results of {listed(runs)} stay in the dataset, though they are now rejected."
    )
    return [text] if runs else []


def _quarantine(
    config: Config,
    failures: list[RunResult],
    stored: StoredRuns,
    copies: Mapping[str, str],
    generated: Mapping[str, RunResult],
) -> dict[str, Quarantined]:
    settings = settings_checksum(config)
    quarantined = {}
    for failure in failures:
        run = failure.run
        says_more = run["id"] in stored and not failure.is_verbatim
        stays = " Its earlier result stays in the dataset." if says_more else ""
        quarantined[run["id"]] = Quarantined(
            run=run["id"],
            reason=printable(failure.reason + stays),
            source=printable(str(config.runs)),
            fingerprint=run["fingerprint"],
            settings=settings if failure.lasting else None,
            copy_of=copies.get(run["id"]),
            numbers=_numbers_of(run, generated.get(run["id"])),
        )
    return quarantined


def _numbers_of(run: Run, generated: RunResult | None) -> dict[str, float]:
    """Return a run's numeric parameters and, if it could be read, its own single numbers."""
    values = {parameter_name(name): value for name, value in run["parameters"].items()}
    values |= json.loads(_row(generated)["parameters"]) if generated else {}
    return {n: v for n, v in values.items() if isinstance(v, int | float) and math.isfinite(v)}


def _is_news(entry: Quarantined, old: Ledger) -> bool:
    """Return False for a run that was already in quarantine with these files."""
    earlier = old.quarantined.get(entry.run)
    return not (earlier and earlier.accepted and earlier.fingerprint == entry.fingerprint)


def _too_many_failed(
    config: Config, counts: IngestCounts, in_a_row: int, unattended: bool
) -> str | None:
    """Say why the failures stop the ingest, or return None if they do not.

    `in_a_row` counts the failures of earlier ingests too, if no run has passed since.
    """
    failed, limit = max(counts.failed, in_a_row), config.checks.max_failed_share
    total = failed + counts.passed
    # A limit of 0 says that no failure is ordinary.
    tolerated = _TOLERATED_FAILURES if unattended and limit else 0
    if failed <= tolerated or failed / total <= limit:
        return None
    what = f"{failed:,} of {counted(total, 'run')} failed"
    if failed > counts.failed:
        what = f"The last {failed:,} runs all failed"
    return f"{what}, and checks.max_failed_share allows {limit:.0%}"


def _record_refusal(
    folder: LocalStore,
    old: Ledger,
    quarantined: dict[str, Quarantined],
    in_a_row: list[str],
    holds_back: bool,
) -> dict[str, Quarantined]:
    """Record the failures of an ingest that stops, and return the whole quarantine.

    If good runs were held back, these failures count again next time: otherwise running the same
    command twice would get past the limit.
    """
    recorded = old.quarantined | {
        run: entry.model_copy(update={"accepted": not (holds_back and _is_news(entry, old))})
        for run, entry in quarantined.items()
    }
    update = {"quarantined": recorded, "failed_in_a_row": in_a_row}
    LEDGER.write(folder, old.model_copy(update=update))
    # The fix may be in a package that the reader imports, which a part's name does not cover.
    folder.delete(folder.parts)
    return recorded


def _plans(
    config: Config,
    base: Manifest | None,
    stored: StoredRuns,
    passed: Mapping[str, RunResult],
    withdrawn: StoredRuns,
) -> tuple[list[ShardPlan], list[Shard]]:
    """Return the shards to write, and the stored ones that lose a sample."""
    plans, dropped = [], []
    names = {row["split"] for row in (*map(_row, passed.values()), *withdrawn.values())}
    for name in sorted(names, key=split_order):
        samples = {run: e.staged for run, e in passed.items() if _row(e)["split"] == name}
        split = (base.splits if base else {}).get(name, SplitManifest())
        removals = {row["position"] for row in withdrawn.values() if row["split"] == name}
        plans += plan_split(
            LocalStore(config.output),
            name,
            split,
            {stored[run]["position"]: each for run, each in samples.items() if run in stored},
            [each for run, each in samples.items() if run not in stored],
            removals,
            config,
        )
        dropped += shards_with(split, removals)
    return plans, dropped
