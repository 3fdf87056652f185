"""Holds the runs of a wave that now give less than their stored samples."""

from functools import partial
from pathlib import Path
from typing import cast

from simshard.model.errors import DamageError
from simshard.model.handoffs import Held
from simshard.model.wording import printable
from simshard.stages.decide import Seen, decide
from simshard.stages.finished import has_only_lost_files
from simshard.stages.losses import find_losses, find_losses_by_row, has_nothing_new
from simshard.stages.part_table import RunResult
from simshard.stages.wave import Wave
from simshard.store.catalog.rows import Row
from simshard.store.shard_bytes import ShardBytes
from simshard.store.stored_sample import StoredSample


def hold_runs(wave: Wave) -> dict[str, Held]:
    """Give the state "held" to each run that is to be held, and return their ledger entries."""
    # A derived dataset follows its parent, where the run was held if it had to be.
    if wave.discovery.parent:
        return {}
    held = {}
    for run, result in wave.results.items():
        if run in wave.stored and not wave.why_not_its_own(run) and (hold := _hold(wave, result)):
            held[run], result.state = hold, "held"
    return held


def _hold(wave: Wave, result: RunResult) -> Held | None:
    run = result.run["id"]
    record = wave.records[run]
    if result.state == "failed" and result.lasting:
        # It gives nothing to compare, so only its files can tell a purge from a failed rerun.
        if has_only_lost_files(result.run, record.source) and not record.rerun:
            return _entry(wave, result, f"some of its files are gone, and {result.reason}", True)
    elif result.state == "read" and result.staged and not wave.equals_stored(run, "checksum"):
        row = wave.stored[run]
        split = wave.stored_splits[row["split"]]
        try:
            with Path(result.staged["tar"]).open("rb", buffering=0) as file:
                new = StoredSample(ShardBytes(file), result.staged["entry"])
                return split.read(row["position"], partial(_compare, wave, result, new))
        except DamageError:
            # A repair may yet bring the sample back, and its row says what it has.
            shard, number = split.locate(row["position"])
            old = shard.rows(["features", "contents", "steps", "recipe"])[number]
            losses = find_losses_by_row(cast(Row, old), result.row, wave.config.times)
            reason = _reason_to_hold(wave, result, losses)
            return _entry(wave, result, reason, False) if reason else None
    return None


def _compare(wave: Wave, result: RunResult, new: StoredSample, old: StoredSample) -> Held | None:
    run, fingerprint = result.run["id"], result.run["fingerprint"]
    record = wave.records[run]
    recipe = wave.records.book.recorded.get(wave.stored[run]["recipe"])
    losses = find_losses(old, new, wave.config, recipe, record.outdated_keys or ())
    if not (reason := _reason_to_hold(wave, result, losses)):
        return None
    may_be_remnant = not (record.has_same_files(fingerprint) or record.rerun)
    return _entry(wave, result, reason, may_be_remnant and has_nothing_new(old, new))


def _reason_to_hold(wave: Wave, result: RunResult, losses: list[str]) -> str | None:
    run, fingerprint = result.run["id"], result.run["fingerprint"]
    seen = Seen(fingerprint, replace=wave.discovery.options.replaces(run), losses=losses)
    decision = decide(wave.records[run], seen)
    return decision.reason if decision.state == "held" else None


def _entry(wave: Wave, result: RunResult, reason: str, is_remnant: bool) -> Held:
    fingerprint = result.run["fingerprint"]
    if not is_remnant and wave.records[result.run["id"]].has_other_files_and_row(fingerprint):
        reason += " Its sample keeps its earlier row."
    return Held(
        reason=printable(reason),
        source=printable(str(wave.config.runs)),
        fingerprint=fingerprint,
        recipe=wave.recipe_id,
        is_remnant=is_remnant,
    )
