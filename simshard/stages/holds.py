"""Holds the runs of a wave that would make their stored samples worse."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import cast

from simshard.model.errors import DamageError
from simshard.model.handoffs import Held
from simshard.model.naming import parameter_name
from simshard.model.wording import printable
from simshard.sources.parameters.per_run import is_from_case
from simshard.stages.decide import Comparison, Seen, decide
from simshard.stages.losses import find_losses, find_losses_by_row, has_nothing_new, has_same_fields
from simshard.stages.part_table import RunResult
from simshard.stages.wave import Wave
from simshard.store.catalog.rows import Row, changed_parameters, describe_changes
from simshard.store.shard_bytes import ShardBytes
from simshard.store.stored_sample import StoredSample
from simshard.writing.parts import StagedSample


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
    # A correction reads no files, so it lacks none.
    if result.state == "failed" and result.lasting and not result.run["stored"]:
        return _hold_for_missing_files(wave, result)
    if result.state != "read" or not result.staged or wave.equals_stored(run, "checksum"):
        return None
    row = wave.stored[run]
    split = wave.stored_splits[row["split"]]
    try:
        with _opened(result.staged) as new:
            return split.read(row["position"], partial(_compare, wave, result, new))
    except DamageError:
        # A repair may yet bring the sample back, and its row says what it has.
        shard, number = split.locate(row["position"])
        old = shard.rows(["features", "contents", "steps", "recipe"])[number]
        losses = find_losses_by_row(cast(Row, old), result.row, wave.config.times)
        reason = _reason_to_hold(wave, result, losses, has_old_fields=None)
        return _entry(wave, result, reason, False) if reason else None


@contextmanager
def _opened(staged: StagedSample) -> Iterator[StoredSample]:
    with Path(staged["tar"]).open("rb", buffering=0) as file:
        yield StoredSample(ShardBytes(file), staged["entry"])


def _hold_for_missing_files(wave: Wave, result: RunResult) -> Held | None:
    """Hold a run that cannot be read because files are gone. Any other failure is quarantined."""
    run, record = result.run["id"], wave.records[result.run["id"]]
    lacks_parameters = run in wave.discovery.without_parameter_file
    has_changed = record.source and not record.has_same_files(result.run["fingerprint"])
    if not (record.source and (lacks_parameters or (result.lacks_files and has_changed))):
        return None
    # It has no values to compare. If anything is newer than its sample's files, its row may be
    # meant for another attempt, and then only the user can give that row to the sample.
    is_untouched = result.run["modified"] <= record.source["modified"] and not record.rerun
    is_remnant = is_untouched or wave.discovery.options.replaces(run)
    hold = _entry(wave, result, f"some of its files are gone, and {result.reason}", is_remnant)
    return hold.model_copy(update={"lacks_parameters": lacks_parameters})


def _compare(wave: Wave, result: RunResult, new: StoredSample, old: StoredSample) -> Held | None:
    run, fingerprint = result.run["id"], result.run["fingerprint"]
    record = wave.records[run]
    recipe = wave.records.book.recorded.get(wave.stored[run]["recipe"])
    losses = find_losses(old, new, wave.config, recipe, record.outdated_keys or ())
    with _opened(result.by_stored_recipe) if result.by_stored_recipe else nullcontext(new) as alike:
        if losses and alike is not new:
            # What the stored recipe still gives, only today's recipe has left out.
            losses = find_losses(old, alike, wave.config, recipe, ())
        if not (reason := _reason_to_hold(wave, result, losses, has_same_fields(old, alike))):
            return None
        may_be_remnant = not (
            record.has_same_files(fingerprint) or record.rerun or _dictionary_changes(wave, result)
        )
        return _entry(wave, result, reason, may_be_remnant and has_nothing_new(old, alike))


def _reason_to_hold(
    wave: Wave, result: RunResult, losses: list[str], has_old_fields: bool | None
) -> str | None:
    """Ask `decide` about a reading. `has_old_fields` is None if the old sample cannot be read."""
    run = result.run["id"]
    has_old_results = has_old_fields or wave.equals_stored(run, "content")
    # A transform may use the parameters, so then new values do not show that the solver has run.
    is_comparable = wave.records[run].outdated_keys == [] and not wave.config.transforms
    has_new_results = is_comparable and has_old_fields is False and not has_old_results
    has_run_again = _has_solver_run_again(wave, result)
    is_rerun = has_new_results if has_run_again is None else has_run_again
    was_never_rerun = has_old_results or (has_run_again is False and not has_new_results)
    comparison = Comparison(
        losses,
        _loses_parameters(wave, result),
        is_whole_rerun=result.is_whole and is_rerun,
        unrun_changes=_dictionary_changes(wave, result) if was_never_rerun else "",
    )
    is_named = wave.discovery.options.replaces(run)
    seen = Seen(wave.listed[run], replace=is_named, comparison=comparison)
    decision = decide(wave.records[run], seen)
    return decision.reason if decision.state == "held" else None


def _has_solver_run_again(wave: Wave, result: RunResult) -> bool | None:
    """Return whether another run of the solver gave the stored sample, or None if it is unknown."""
    run = result.run["id"]
    files, earlier = wave.records.ledger.solver_runs.get(run, ("", ""))
    is_known = result.solver_run and earlier and wave.records[run].has_same_files(files)
    return result.solver_run != earlier if is_known else None


def _loses_parameters(wave: Wave, result: RunResult) -> bool:
    """Return whether the stored sample was given a parameter that the run is not given today."""
    changes = changed_parameters(wave.stored[result.run["id"]], result.row)
    not_given = set(wave.records.ledger.parameters) - result.run["parameters"].keys()
    return any(parameter_name(name) in changes for name in not_given)


def _dictionary_changes(wave: Wave, result: RunResult) -> str:
    """Describe the stored parameters to which the case's dictionaries now give other values."""
    entries = wave.config.parameters.openfoam if wave.config.parameters else {}
    changes = changed_parameters(wave.stored[result.run["id"]], result.row) if entries else {}
    return describe_changes(
        {
            name: values
            for name, values in changes.items()
            if None not in values and is_from_case(entries, name)
        }
    )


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
