"""Holds the runs of a wave that would make their stored samples worse."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import cast

from simshard.checks.samples import check_samples
from simshard.model.errors import DamageError
from simshard.model.handoffs import Held
from simshard.model.naming import parameter_name
from simshard.model.times import format_time
from simshard.model.wording import counted, listed, printable
from simshard.sources.parameters.dictionaries import edited_files
from simshard.sources.parameters.per_run import is_from_case
from simshard.stages.blanks import blanked_features
from simshard.stages.decide import Comparison, Seen, decide
from simshard.stages.losses import (
    compare_steps,
    find_losses,
    find_losses_by_row,
    has_nothing_new,
    has_same_fields,
    left_over_times,
)
from simshard.stages.part_table import RunResult
from simshard.stages.wave import Wave
from simshard.store.catalog.rows import Row, changed_parameters, describe_changes
from simshard.store.shard_bytes import ShardBytes
from simshard.store.stored_sample import StoredSample
from simshard.writing.parts import StagedSample


def hold_runs(wave: Wave) -> dict[str, Held]:
    """Give the state "held" to each run that is to be held, and return their ledger entries."""
    held = {}
    for run, result in wave.results.items():
        # A derived dataset follows its parent, where the run was held if it had to be.
        follows_parent = wave.discovery.parent and wave.records[run].restored_from is None
        may_hold = run in wave.stored and not (follows_parent or wave.why_not_its_own(run))
        hold = _hold(wave, result) if may_hold else None
        if result.why_unconverged and result.state != "changed":
            # The stored results have passed that check, and a purge takes only the evidence.
            is_stored = result.state == "read" and wave.equals_stored(run, "content")
            if not (hold.is_remnant if hold else is_stored):
                result.fail(result.why_unconverged)
                hold, result.staged, result.is_verbatim = None, None, False
        if hold:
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
        reason = _reason_to_hold(wave, result, _comparison(wave, result, losses, None, {}))
        return _entry(wave, result, reason, False) if reason else None


@contextmanager
def _opened(staged: StagedSample) -> Iterator[StoredSample]:
    with Path(staged["tar"]).open("rb", buffering=0) as file:
        yield StoredSample(ShardBytes(file), staged["entry"])


def _hold_for_missing_files(wave: Wave, result: RunResult) -> Held | None:
    """Hold a run that cannot be read because files are gone. Any other failure is quarantined."""
    run, record = result.run["id"], wave.records[result.run["id"]]
    lacks_parameters = run in wave.discovery.without_parameter_file
    if not record.source:
        return None
    has_changed = not record.has_same_files(result.run["fingerprint"])
    has_nothing_newer = result.run["modified"] <= record.source["modified"]
    # A run that has become ambiguous without a new file has lost the one that stated its meaning.
    lacks_files = result.lacks_files or (result.is_ambiguous and has_nothing_newer)
    if not (lacks_parameters or (lacks_files and has_changed)):
        return None
    # It has no values to compare. If anything is newer than its sample's files, its row may be
    # meant for another attempt, and then only the user can give that row to the sample.
    is_untouched = has_nothing_newer and not record.rerun
    is_remnant = is_untouched or wave.discovery.options.replaces(run)
    joint = ". " if result.is_ambiguous else ", and "  # A question is a whole sentence.
    hold = _entry(wave, result, f"some of its files are gone{joint}{result.reason}", is_remnant)
    return hold.model_copy(update={"lacks_parameters": lacks_parameters})


def _compare(wave: Wave, result: RunResult, new: StoredSample, old: StoredSample) -> Held | None:
    run, fingerprint = result.run["id"], result.run["fingerprint"]
    record = wave.records[run]
    recipe = wave.records.book.recorded.get(wave.stored[run]["recipe"])
    changed_keys = record.outdated_keys or ()
    losses = find_losses(old, new, wave.config, recipe, changed_keys, result.is_numbered)
    with _opened(result.by_stored_recipe) if result.by_stored_recipe else nullcontext(new) as alike:
        if losses and alike is not new:
            # What the stored recipe still gives, only today's recipe has left out.
            losses = find_losses(old, alike, wave.config, recipe, (), result.is_numbered)
        losses = losses or _blank_losses(wave, result, old, alike)
        # Only the files can have changed a step that was read by the same recipe.
        is_alike = alike is not new or record.outdated_keys == []
        has_new_files = not record.has_same_files(fingerprint)
        steps = compare_steps(old, alike) if is_alike and has_new_files else {}
        found = _comparison(wave, result, losses, has_same_fields(old, alike), steps)
        # The same files and the same recipe can only have lost a part of their row.
        has_lost_row = alike is not new and not has_new_files
        has_fewer_steps = len(new.outline.times) < len(old.outline.times)
        if losses and (has_lost_row or (has_fewer_steps and wave.may_read_unknown_files)):
            found = found._replace(is_unexplained=True)
        if not (losses or found.why_stale):
            found = found._replace(why_stale=_why_mixed(wave, result, old, steps))
        if not (reason := _reason_to_hold(wave, result, found)):
            return None
        is_edited = found.why_stale or _edits(wave, result)
        may_be_remnant = has_new_files and not (is_edited or record.rerun)
        return _entry(wave, result, reason, may_be_remnant and has_nothing_new(old, alike))


def _blank_losses(wave: Wave, result: RunResult, old: StoredSample, new: StoredSample) -> list[str]:
    """Describe the values that would become blank, unless the checks will quarantine the run."""
    if not (blanked := blanked_features(old, new)):
        return []
    run, checks, row = result.run["id"], wave.config.checks, result.row.copy()
    row["split"] = wave.stored[run]["split"]
    if (
        run not in checks.accept
        and result.summary
        and check_samples(checks, [(row, result.summary)])
    ):
        return []
    return [f"values of {listed(blanked, 3)}, which would become 0 or NaN"]


def _reason_to_hold(wave: Wave, result: RunResult, found: Comparison) -> str | None:
    run = result.run["id"]
    seen = Seen(wave.listed[run], replace=wave.discovery.options.replaces(run), comparison=found)
    decision = decide(wave.records[run], seen)
    return decision.reason if decision.state == "held" else None


def _comparison(
    wave: Wave,
    result: RunResult,
    losses: list[str],
    has_old_fields: bool | None,
    steps: dict[float, bool],
) -> Comparison:
    """Sum up a reading for `decide`. `has_old_fields` is None if the old sample cannot be read."""
    run, record = result.run["id"], wave.records[result.run["id"]]
    has_old_results = has_old_fields or wave.equals_stored(run, "content")
    # A transform may use the parameters, so then new values do not show that the solver has run.
    is_comparable = record.outdated_keys == [] and not wave.config.transforms
    has_new_results = is_comparable and has_old_fields is False and not has_old_results
    has_run_again = _has_solver_run_again(wave, result)
    is_rerun = has_new_results if has_run_again is None else has_run_again
    why_stale = ""
    if has_old_results or (has_run_again is False and not has_new_results):
        why_stale = _why_never_rerun(wave, result, bool(losses), not all(steps.values()))
    is_unexplained = _loses_parameters(wave, result)
    return Comparison(losses, is_unexplained, result.is_whole and is_rerun, why_stale)


def _why_never_rerun(wave: Wave, result: RunResult, has_losses: bool, has_new_step: bool) -> str:
    """Say what was edited in a case whose results are the stored ones, if that would show."""
    run, labels = result.run["id"], describe_changes(wave.changed_labels(result.run["id"]))
    edits = _edits(wave, result)
    if edits and (labels or has_new_step):
        also = f" and its parameters ({labels})" if labels else ""
        return (
            f"its dictionaries ({edits}){also} have changed, but its results have not. "
            "Run it again, or undo that edit."
        )
    # An earlier release recorded no dictionaries.
    is_unknown = result.dictionaries and run not in wave.records.ledger.dictionaries
    has_same_files = wave.records[run].has_same_files(result.run["fingerprint"])
    if is_unknown and labels and not (has_losses or has_same_files):
        return (
            f"its files and its parameters have changed ({labels}), but its results have not. "
            "If a dictionary was edited, run it again."
        )
    return ""


def _why_mixed(wave: Wave, result: RunResult, old: StoredSample, steps: dict[float, bool]) -> str:
    """Say which steps a rerun in place has not overwritten. A single new step may be a repair."""
    num_new = sum(not is_same for is_same in steps.values())
    is_rerun = num_new > 1 or wave.changed_labels(result.run["id"])
    if not (is_rerun and (times := left_over_times(old, steps))):
        return ""
    shown = listed([format_time(time, times) for time in times], 3)
    return (
        f"it has new results at {counted(num_new, 'step')}, but the earlier run's at {shown}. "
        "Finish the rerun, or delete the files that are left over."
    )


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


def _edits(wave: Wave, result: RunResult) -> str:
    """Name the dictionaries that were edited since the stored results were read."""
    run, settings = result.run["id"], wave.config.parameters
    names = edited_files(wave.records.ledger.dictionaries.get(run, {}), result.dictionaries)
    # An entry may take its value from a file that lies elsewhere.
    entries, labels = settings.openfoam if settings else {}, wave.changed_labels(run)
    for name, place in entries.items():
        if any(is_from_case({name: place}, label) for label in labels):
            names.append(place.partition(":")[0])
    return listed(dict.fromkeys(names), 3) if names else ""


def dictionaries_to_record(wave: Wave) -> dict[str, dict[str, str]]:
    """Return the checksums of the dictionaries that belong to each read run's results from now on.

    An edit stays an edit until the solver has run again, or the user has named the run.
    """
    known = wave.records.ledger.dictionaries

    def is_settled(run: str, result: RunResult) -> bool:
        if run not in known or run not in wave.stored or wave.discovery.options.replaces(run):
            return True
        has_old_results = wave.equals_stored(run, "content")
        return not has_old_results and _has_solver_run_again(wave, result) is not False

    return {
        run: result.dictionaries if is_settled(run, result) else result.dictionaries | known[run]
        for run, result in wave.in_state("read").items()
        if result.dictionaries
    }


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
