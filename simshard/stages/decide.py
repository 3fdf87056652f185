"""Decides what happens to a run, from what the dataset knows of it and what is seen of it now."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from simshard.model.handoffs import Held, Quarantined, Rejection
from simshard.model.wording import listed
from simshard.sources.entries import files_checksum, parameters_checksum
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.state.ledger import Ledger

RunState = Literal[
    "new", "changed", "waiting", "stored", "outdated", "held", "gone", "quarantined", "removed"
]

_MAY_UNDO_A_RESTORE = ("changed", "outdated", "held", "removed")


class RunRecord(NamedTuple):
    """What a dataset knows of one run. It is empty for a run that the dataset has never met."""

    row: Mapping[str, Any] | None = None  # of its stored sample, in the catalog
    source: RunFingerprint | None = None  # the state of the files that last gave that sample
    # The keys in which that sample's recipe differs from today's. None if it records no recipe.
    outdated_keys: list[str] | None = None
    quarantine: Quarantined | None = None
    hold: Held | None = None
    is_removed: bool = False
    restored_from: int | None = None  # the version that its sample was restored from

    def is_unchanged(self, fingerprint: str) -> bool:
        """Return whether these files and their row gave the stored sample, or the row is gone."""
        known = self.source and self.source["fingerprint"]
        return known is not None and fingerprint in (known, files_checksum(known))

    def has_same_files(self, fingerprint: str) -> bool:
        """Return whether these are the files that gave the stored sample, whatever the row is."""
        return self.source is not None and _same_files(self.source["fingerprint"], fingerprint)

    def has_other_files_and_row(self, fingerprint: str) -> bool:
        """Return whether neither these files nor their row gave the stored sample."""
        if not self.source or self.has_same_files(fingerprint):
            return False
        stored_row = parameters_checksum(self.source["fingerprint"])
        return parameters_checksum(fingerprint) not in ("", stored_row)

    @property
    def rerun(self) -> Quarantined | Held | None:
        """The entry of newer results that were not stored, if they came with another row."""
        entries = self.quarantine, self.hold if self.hold and not self.hold.is_remnant else None
        reruns = (e for e in entries if e and self.has_other_files_and_row(e.fingerprint))
        return next(reruns, None)


class Comparison(NamedTuple):
    """How a new reading of a run compares with its stored sample."""

    losses: list[str]  # what the sample has, and the reading lacks
    # Whether neither a recipe nor a rerun can account for that, as when a column has gone.
    is_unexplained: bool = False
    is_whole_rerun: bool = False  # whether the solver ran again, and all that it wrote is there
    # Why some or all of its results are left over from before a change, if they are.
    why_stale: str = ""


class Seen(NamedTuple):
    """What an ingest sees of one run, and what it is asked to do."""

    fingerprint: str | None  # of its files and its row in the table. None if its files are gone
    recipe: str = ""  # the id of today's
    settings: str = ""  # a checksum of the settings that could let a quarantined run pass
    reread: bool = False
    replace: bool = False  # whether it may replace its sample by one that has less
    is_withdrawn: bool = False  # whether the parent dataset has stopped giving it
    has_lost_original: bool = False  # whether the sample that it duplicated has left the dataset
    is_correction: bool = False  # whether its files are purged, and its sample is to get a new row
    doubt: str | None = None  # why it counts as changed, though its fingerprint is the stored one
    why_unfinished: str | None = None
    comparison: Comparison | None = None  # once it has been read


class Decision(NamedTuple):
    """A run's state, the reason for it, and whether the ingest is to read the run."""

    state: RunState
    reason: str = ""
    read: bool = False


def decide(record: RunRecord, seen: Seen) -> Decision:
    """Return what happens to a run. It looks at nothing but its arguments."""
    decision = _decide(record, seen)
    if record.restored_from is None or decision.state not in _MAY_UNDO_A_RESTORE:
        return decision
    if seen.replace:
        return decision._replace(read=decision.read or decision.state == "outdated")
    # It is read once all the same, since its files may give the restored sample.
    read = decision.read and not (seen.is_correction and record.hold)
    return Decision("held", f"its sample was restored from version {record.restored_from}.", read)


def _decide(record: RunRecord, seen: Seen) -> Decision:
    if record.is_removed:
        return Decision("removed", "it was taken out with simshard remove.")
    if seen.is_withdrawn:
        return Decision("removed", "the parent dataset does not give it.")
    if (fingerprint := seen.fingerprint) is None:
        return Decision("gone", "its results are gone. Its sample stays.")
    if seen.is_correction and (rerun := record.rerun):
        # The row describes the rerun, so it would mislabel the stored results.
        way_out = f"{rerun.reason} To end this, put the earlier row back in the table."
        return Decision("held" if rerun is record.hold else "quarantined", way_out)
    hold = record.hold if record.hold and _is_about(record.hold, fingerprint) else None
    has_todays_recipe, is_unchanged = record.outdated_keys == [], record.is_unchanged(fingerprint)

    if seen.comparison:
        # Where the files are the same, only the recipe can have made the reading smaller. An
        # unknown one counts as changed only in a reread, and not when the row has changed.
        has_new_recipe = bool(record.outdated_keys) or (is_unchanged and not has_todays_recipe)
        is_asked_for = has_new_recipe and record.has_same_files(fingerprint) and not hold
        if not seen.replace and (reason := _reason_to_hold(seen.comparison, is_asked_for)):
            return Decision("held", reason)
        return Decision("changed" if record.row else "new")

    entry = record.quarantine
    has_failed = entry is not None and entry.fingerprint == fingerprint
    if is_unchanged and has_todays_recipe:
        # Without its row, a run could only be read with fewer parameters.
        has_its_row = record.source and record.source["fingerprint"] == fingerprint
        # The files that gave a sample can fail when they are read again, as after an upgrade.
        if not ((seen.doubt or has_failed) and has_its_row):
            return Decision("stored")
        is_unchanged = False
    if entry and has_failed:
        may_pass = entry.settings != seen.settings or seen.has_lost_original or not entry.accepted
        if not may_pass or not is_unchanged or seen.reread:
            return Decision("quarantined", entry.reason, read=may_pass)
    if is_unchanged and record.outdated_keys:
        reason = f"it was made with other settings for {listed(record.outdated_keys, 20)}."
        return Decision("outdated", reason, read=seen.reread)
    if is_unchanged:
        return Decision("stored", "its recipe is unknown.", read=seen.reread)
    if hold:
        return Decision("held", hold.reason, read=seen.replace or hold.recipe != seen.recipe)
    if seen.why_unfinished and not _was_read(record, fingerprint):
        return Decision("waiting", seen.why_unfinished)
    if not record.row:
        return Decision("new", "it has not been read yet.", read=True)
    what = "parameters" if record.has_same_files(fingerprint) else "files"
    return Decision("changed", seen.doubt or f"its {what} have changed since it was read.", True)


def _reason_to_hold(found: Comparison, is_asked_for: bool) -> str | None:
    if found.why_stale:
        return found.why_stale
    if found.losses and (found.is_unexplained or not (is_asked_for or found.is_whole_rerun)):
        return f"it would lose {'; '.join(found.losses)}."
    return None


def runs_in_state(ledger: Ledger, state: Literal["held", "quarantined"]) -> list[Rejection]:
    """List the runs that had this state when an ingest last saw them, in order of id."""
    found = []
    for run in sorted({*ledger.held, *ledger.quarantined}):
        last = ledger.quarantined.get(run) or ledger.held[run]
        record = RunRecord(quarantine=ledger.quarantined.get(run), hold=ledger.held.get(run))
        if (decision := decide(record, Seen(last.fingerprint))).state == state:
            found.append(Rejection(run=run, reason=decision.reason))
    return found


def _is_about(hold: Held, fingerprint: str) -> bool:
    """A remnant stays held whatever its row says, since the row goes to the stored sample."""
    return hold.fingerprint == fingerprint or (
        hold.is_remnant and not hold.lacks_parameters and _same_files(hold.fingerprint, fingerprint)
    )


def _was_read(record: RunRecord, fingerprint: str) -> bool:
    """Files that were read before had finished then, and only their row can have changed."""
    entries = (entry for entry in (record.quarantine, record.hold) if entry)
    return record.has_same_files(fingerprint) or any(
        _same_files(entry.fingerprint, fingerprint) for entry in entries
    )


def _same_files(first: str, second: str) -> bool:
    return files_checksum(first) == files_checksum(second)
