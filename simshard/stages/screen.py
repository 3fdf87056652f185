"""Screen: hold, check and quarantine a wave's runs, and give each good one its split and shard."""

from collections.abc import Mapping
from itertools import accumulate

from simshard.checks.drift import find_drift
from simshard.checks.outliers import MIN_RUNS, find_outliers
from simshard.checks.rules import idle_rules
from simshard.checks.samples import check_samples
from simshard.config.settings import Config
from simshard.model.errors import SampleError
from simshard.model.handoffs import (
    Discovery,
    Held,
    IngestCounts,
    Part,
    Quarantined,
    Screening,
    ShardPlan,
)
from simshard.model.manifest import Change, Shard, SplitManifest, split_order
from simshard.model.paths import without_local_paths
from simshard.model.wording import listed, printable, shortened
from simshard.sources.entries import files_checksum
from simshard.stages.duplicates import find_duplicates, find_repeated_keys
from simshard.stages.holds import dictionaries_to_record, hold_runs
from simshard.stages.quarantine import is_excused, quarantine_failures, stop_if_too_many_failed
from simshard.stages.run_files import stage_identities
from simshard.stages.schema import SchemaUpdate
from simshard.stages.splits import Groups, assign_split
from simshard.stages.stored_runs import origin_of
from simshard.stages.wave import Results, Wave
from simshard.store.catalog.rows import describe_changes
from simshard.store.catalog.table import read_catalog
from simshard.store.state.ledger import Ledger, rejections
from simshard.writing.plan import plan_split, shards_with

_MAX_REJECTIONS = 50
_MAX_NOTES = 20
# About how many stored samples of each split the new ones are compared with.
_COMPARED_SAMPLES = 500


def screen(
    config: Config, discovery: Discovery, parts: list[Part], before: IngestCounts
) -> Screening:
    """Check one wave's samples, and plan its shards.

    `before` has the counts of the ingest's earlier waves. If too many runs have failed, it raises
    an `IngestRefusedError`.
    """
    wave = Wave(config, discovery, parts)
    held = hold_runs(wave)
    candidates = _new_or_different(wave)
    _assign_splits(wave, candidates)
    duplicates = _check(wave, _passing(candidates))
    meaning = SchemaUpdate(config, wave.records, discovery.origins, discovery.units)
    _check_meaning(wave, meaning)
    schema = meaning.next_schema(
        _stated(wave, "read"), _stated(wave, "failed").values(), wave.is_last
    )
    passed, quarantined = _passing(candidates), quarantine_failures(wave, duplicates)

    news = {run: entry for run, entry in quarantined.items() if wave.records.ledger.is_news(entry)}
    own = _count(wave, passed, held, news)
    counts = before.followed_by(own)
    ledger = _next_ledger(wave, passed, held, quarantined, own)
    stop_if_too_many_failed(wave, quarantined, passed, counts, before, ledger.failed_in_a_row)

    stage_identities(wave.folder, wave.in_state("read").values())
    ledger_file = wave.folder.staged / "ledger.json"
    wave.folder.write(ledger_file, ledger.model_dump_json().encode())
    plans, dropped = _plan_shards(wave, passed)
    return Screening(
        parts=parts,
        base_version=wave.base.version if wave.base else 0,
        plans=plans,
        dropped=dropped,
        recipes=wave.recipes,
        stored_schema=schema,
        ledger_file=ledger_file,
        change=Change(action="ingest", **own.model_dump(include=set(Change.model_fields))),
        unrestored=_unrestored(wave),
        rejections=rejections(news)[:_MAX_REJECTIONS],
        counts=counts,
    )


def _new_or_different(wave: Wave) -> Results:
    """Return the runs that need a new row. An equal sample does if another recipe made it."""
    read = wave.in_state("read")
    return {run: read[run] for run in read if not wave.equals_stored(run, "checksum", "recipe")}


def _passing(results: Results) -> Results:
    return {run: result for run, result in results.items() if result.state == "read"}


def _assign_splits(wave: Wave, candidates: Results) -> None:
    """Give each row its origin and its split, and fail the runs that can have no place there."""
    rule, origin = wave.config.splits, origin_of(wave.config)
    groups = Groups(rule, wave.stored.values())
    for run, result in candidates.items():
        row, stored_in = result.row, wave.stored.get(run, {}).get("split")
        row["origin"] = origin
        try:
            if reason := wave.why_not_its_own(run):
                raise SampleError(reason)
            row["split"] = assign_split(result.run, rule, stored_in, groups.splits_of(row))
        except SampleError as error:
            result.fail(str(error))
    rows = [result.row for result in _passing(candidates).values()]
    for run, reason in find_repeated_keys(rows, wave.stored).items():
        candidates[run].fail(reason)


def _check(wave: Wave, candidates: Results) -> set[str]:
    """Fail the runs that do not pass the checks, and return which of those are duplicates.

    A run in `checks.accept` gets the reasons in its row instead.
    """
    checks = wave.config.checks
    accepted = candidates.keys() & checks.accept
    failed = check_samples(checks, [(r.row, r.summary) for r in candidates.values() if r.summary])
    for run in failed.keys() - accepted:
        candidates[run].fail(failed[run])
    duplicates = find_duplicates(wave.config, _passing(candidates), wave.stored)
    for run in duplicates.keys() - accepted:
        candidates[run].fail(duplicates[run])
    for run in accepted:
        result = candidates[run]
        waived = [*result.waived, failed.get(run), duplicates.get(run)]
        # A correction reads no files, so what was waived of those still stands.
        earlier = result.run["stored"] and wave.stored[run]["accepted"]
        reason = earlier or printable(" ".join(filter(None, waived)))
        result.row["accepted"] = without_local_paths(reason) or None
    return duplicates.keys() - accepted


def _stated(wave: Wave, state: str) -> dict[str, str]:
    return {run: result.stated for run, result in wave.in_state(state).items()}


def _check_meaning(wave: Wave, meaning: SchemaUpdate) -> None:
    """Fail the runs that state other units or components than the dataset. Nothing waives that."""
    for run, reason in meaning.odd_runs(_stated(wave, "read")).items():
        result = wave.results[run]
        # No fingerprint covers a table's units, so only another try shows that they were mended.
        result.fail(reason, lasting=not result.run.get("units"))


def _count(
    wave: Wave, passed: Results, held: Mapping[str, Held], news: Mapping[str, Quarantined]
) -> IngestCounts:
    """Return the outcomes and the warnings of this wave alone."""
    added = [run for run in passed if run not in wave.stored]
    replaced = [r for r in passed if r in wave.stored and not wave.equals_stored(r, "checksum")]
    return IngestCounts(
        added=len(added),
        replaced=len(replaced),
        unchanged=len(wave.in_state("read")) - len(added) - len(replaced),
        removed=len(wave.withdrawn),
        failed=len(news),
        newly_held=len(held),
        excused=sum(is_excused(wave, run) for run in news),
        waiting=wave.discovery.waiting,
        changed=list(wave.in_state("changed")),
        unread=sorted(wave.unread),
        first_runs={
            "added": added,
            "replaced": replaced,
            "removed": list(wave.withdrawn),
            "quarantined": list(news),
        },
        relabelled=_relabelled(wave, replaced),
        drift=find_drift(wave.splits, (result.row for result in passed.values())),
        warnings=[
            *wave.discovery.warnings,
            *_idle_rules(wave),
            *_outliers(wave, passed),
            *_rejected_but_stored(wave),
            *_readers_notes(passed),
        ],
    )


def _relabelled(wave: Wave, replaced: list[str]) -> list[str]:
    """Return a line for each replaced run that was given other parameters, with both values."""
    changes = ((run, wave.changed_labels(run)) for run in replaced)
    return [f"{run}: {describe_changes(own)}" for run, own in changes if own]


def _unrestored(wave: Wave) -> list[str]:
    """List the restored runs that now give their samples, or that the user has named."""
    named = filter(wave.discovery.options.replaces, wave.in_state("held"))
    runs = (*wave.discovery.unrestored, *wave.in_state("read"), *named)
    return [run for run in runs if wave.base and run in wave.base.restored]


def _next_ledger(
    wave: Wave,
    passed: Results,
    held: dict[str, Held],
    quarantined: dict[str, Quarantined],
    counts: IngestCounts,
) -> Ledger:
    """Return the ledger as it is to be once the wave is committed."""
    old, read = wave.records.ledger.without(wave.withdrawn), wave.in_state("read")
    cleared = {*wave.discovery.forgotten, *read, *held}
    # A correction reads no files, so their hold stands.
    from_files = (run for run in (*read, *quarantined) if not wave.results[run].run["stored"])
    released = {*wave.discovery.released, *from_files, *_unrestored(wave)}
    sources = old.confirmed | {r: read[r].row["source"] for r in read}
    still_in = {run: entry for run, entry in old.quarantined.items() if run not in cleared}
    news = (run for run, entry in quarantined.items() if old.is_news(entry))
    failed = [*old.failed_in_a_row, *(run for run in news if not is_excused(wave, run))]
    in_a_row = [run for run in dict.fromkeys(failed) if run in still_in or run in quarantined]
    solver_runs = {
        run: (files_checksum(result.run["fingerprint"]), result.solver_run)
        for run, result in read.items()
        if result.solver_run
    }
    return Ledger(
        quarantined=still_in | quarantined,
        held={run: hold for run, hold in old.held.items() if run not in released} | held,
        confirmed={run: own for run, own in sources.items() if own and run not in passed},
        failed_in_a_row=[] if counts.passed else in_a_row,
        solver_runs=old.solver_runs | solver_runs,
        dictionaries=old.dictionaries | dictionaries_to_record(wave),
        parameters=sorted(set(old.parameters).union(*(r.run["parameters"] for r in read.values()))),
        own_parameters=wave.discovery.own_parameters,
    )


def _plan_shards(wave: Wave, passed: Results) -> tuple[list[ShardPlan], list[Shard]]:
    """Return the shards to write, and the stored ones that lose a sample."""
    plans, dropped, stored = [], [], wave.stored
    staged = {run: result.staged for run, result in passed.items() if result.staged}
    names = {result.row["split"] for result in passed.values()}
    for name in sorted(names | {row["split"] for row in wave.withdrawn.values()}, key=split_order):
        samples = {run: sample for run, sample in staged.items() if sample["row"]["split"] == name}
        split = wave.splits.get(name, SplitManifest())
        replacing = {stored[run]["position"]: samples[run] for run in samples if run in stored}
        adding = [sample for run, sample in samples.items() if run not in stored]
        removals = {row["position"] for row in wave.withdrawn.values() if row["split"] == name}
        plans += plan_split(wave.folder, name, split, replacing, adding, removals, wave.config)
        dropped += shards_with(split, removals)
    return plans, dropped


def _idle_rules(wave: Wave) -> list[str]:
    """Warn of the checks that name no feature of the wave or of the dataset."""
    rows = (r.row for r in wave.results.values() if r.staged and r.state != "changed")
    paths = {feature["path"] for row in rows for feature in row["features"]}
    paths |= {path for split in wave.splits.values() for path in split.stats}
    return idle_rules(wave.config.checks, paths) if paths and wave.is_last else []


def _outliers(wave: Wave, passed: Results) -> list[str]:
    """Compare the new samples with each other, and with those in each split's last shards."""
    rows = []
    for split in wave.splits.values() if passed else ():
        after = accumulate((shard.num_samples for shard in reversed(split.shards)), initial=0)
        last = split.shards[-sum(count < _COMPARED_SAMPLES for count in after) :]
        table = read_catalog(wave.folder, last, ["run", "steps", "features"])
        rows += table[-_COMPARED_SAMPLES:].to_pylist()
    rows = [row for row in rows if row["run"] not in passed]
    # Among very few runs, one that is stored already could not be told from the others yet.
    judged = {*passed, *(row["run"] for row in rows if len(rows) < MIN_RUNS)}
    return find_outliers([*rows, *(result.row for result in passed.values())], judged)


def _rejected_but_stored(wave: Wave) -> list[str]:
    """Say of the runs that the user's code has rejected what the other reasons say themselves."""
    failed = wave.in_state("failed")
    runs = [run for run, result in failed.items() if result.is_verbatim and run in wave.stored]
    text = (
        f"The earlier results of {listed(runs)} stay in the dataset, though they are now rejected."
    )
    return [text] if runs else []


def _readers_notes(passed: Results) -> list[str]:
    """List each of the readers' notes once, with the runs that it is about."""
    runs: dict[str, list[str]] = {}
    for run, result in passed.items():
        for note in result.summary["notes"] if result.summary else ():
            runs.setdefault(note, []).append(run)
    lines = [printable(f"{listed(ids, 3)}: {note}") for note, ids in runs.items()]
    return shortened(lines, _MAX_NOTES, "more notes of readers.")
