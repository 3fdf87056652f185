"""What happens to a run, as a table of cases."""

import pytest

from simshard.model.handoffs import Held, Quarantined
from simshard.stages.decide import Comparison, RunRecord, Seen, decide

# A fingerprint is a checksum of the files and, after a colon, one of the row.
SAME, NEW_ROW, NO_ROW, CHANGED, CHANGED_NEW_ROW = "a:1", "a:2", "a", "b:1", "b:2"
LESS = ["2 of its 3 steps"]


def stored(**fields):
    known = {"row": {"run": "r"}, "source": {"fingerprint": SAME}, "outdated_keys": []}
    return RunRecord(**known | fields)


def failed(fingerprint, **fields):
    usual = {"run": "r", "reason": "NaN", "source": "runs", "settings": "today"}
    return Quarantined(fingerprint=fingerprint, **usual | fields)


def held(fingerprint=CHANGED, is_remnant=True):
    hold = {"reason": "less", "source": "runs", "recipe": "today", "is_remnant": is_remnant}
    return Held(fingerprint=fingerprint, **hold)


def seen(fingerprint, losses=None, **fields):
    if losses is not None:
        found = {key: fields.pop(key) for key in Comparison._fields if key in fields}
        fields["comparison"] = Comparison(losses, **found)
    return Seen(fingerprint, **{"recipe": "today", "settings": "today"} | fields)


NEW, STORED, HELD = RunRecord(), stored(), stored(hold=held())
OUTDATED, UNKNOWN = stored(outdated_keys=["times.stride"]), stored(outdated_keys=None)
FAILED = RunRecord(quarantine=failed(SAME))
RESTORED = stored(restored_from=3)
READ, LEFT = True, False

BEFORE_READING = {
    "never met": (NEW, seen(SAME), "new", READ),
    "still running": (NEW, seen(SAME, why_unfinished="no marker"), "waiting", LEFT),
    "unchanged": (STORED, seen(SAME), "stored", LEFT),
    "unchanged, and named": (STORED, seen(SAME, reread=True, replace=True), "stored", LEFT),
    "row taken out": (STORED, seen(NO_ROW), "stored", LEFT),
    "files changed": (STORED, seen(CHANGED), "changed", READ),
    "running again": (STORED, seen(CHANGED, why_unfinished="no marker"), "waiting", LEFT),
    "row changed": (STORED, seen(NEW_ROW, why_unfinished="no marker"), "changed", READ),
    "purged wholly": (STORED, seen(None), "gone", LEFT),
    "removed": (RunRecord(is_removed=True), seen(SAME, replace=True), "removed", LEFT),
    "left its parent": (STORED, seen(None, is_withdrawn=True), "removed", LEFT),
    "outdated": (OUTDATED, seen(SAME), "outdated", LEFT),
    "outdated, reread": (OUTDATED, seen(SAME, reread=True), "outdated", READ),
    "outdated and gone": (OUTDATED, seen(None, reread=True), "gone", LEFT),
    "no recipe": (UNKNOWN, seen(SAME), "stored", LEFT),
    "no recipe, reread": (UNKNOWN, seen(SAME, reread=True), "stored", READ),
    "failed": (FAILED, seen(SAME, reread=True, replace=True), "quarantined", LEFT),
    "failed, other settings": (FAILED, seen(SAME, settings="lax"), "quarantined", READ),
    "failed, original left": (FAILED, seen(SAME, has_lost_original=True), "quarantined", READ),
    "failed, then mended": (FAILED, seen(CHANGED), "new", READ),
    "failed, row mended": (FAILED, seen(NEW_ROW, why_unfinished="no marker"), "new", READ),
    "failed by chance": (
        RunRecord(quarantine=failed(SAME, settings=None)),
        seen(SAME),
        "quarantined",
        READ,
    ),
    "kept good runs out": (
        RunRecord(quarantine=failed(SAME, accepted=False)),
        seen(SAME),
        "quarantined",
        READ,
    ),
    "failed rerun undone": (stored(quarantine=failed(CHANGED)), seen(SAME), "stored", LEFT),
    "failed a second reading": (stored(quarantine=failed(SAME)), seen(SAME), "quarantined", LEFT),
    "failed a second reading, other settings": (
        stored(quarantine=failed(SAME)),
        seen(SAME, settings="lax"),
        "quarantined",
        READ,
    ),
    "failed reread": (OUTDATED._replace(quarantine=failed(SAME)), seen(SAME), "quarantined", LEFT),
    "failed reread, other settings": (
        OUTDATED._replace(quarantine=failed(SAME)),
        seen(SAME, settings="lax"),
        "outdated",
        LEFT,
    ),
    "held": (HELD, seen(CHANGED, reread=True, settings="lax"), "held", LEFT),
    "held, named": (HELD, seen(CHANGED, replace=True, why_unfinished="no marker"), "held", READ),
    "held, other recipe": (HELD, seen(CHANGED, recipe="lean"), "held", READ),
    "held, touched": (HELD, seen("c:1"), "changed", READ),
    "held, files back": (HELD, seen(SAME), "stored", LEFT),
    "held remnant, row changed": (HELD, seen(CHANGED_NEW_ROW), "held", LEFT),
    "remnant corrected": (HELD, seen(NEW_ROW, is_correction=True), "changed", READ),
    "rerun gone, its row left": (
        stored(hold=held(CHANGED_NEW_ROW, is_remnant=False)),
        seen(NEW_ROW, is_correction=True, replace=True),
        "held",
        LEFT,
    ),
    "failed rerun gone, row corrected later": (
        stored(quarantine=failed(CHANGED)),
        seen(NEW_ROW, is_correction=True),
        "changed",
        READ,
    ),
    "held rerun, row changed": (
        stored(hold=held(is_remnant=False)),
        seen(CHANGED_NEW_ROW, why_unfinished="no marker"),
        "changed",
        READ,
    ),
    "lost its run_file, which is back": (
        stored(hold=held("a:problem").model_copy(update={"lacks_parameters": True})),
        seen(NEW_ROW),
        "changed",
        READ,
    ),
    "restored, and its files give that": (RESTORED, seen(SAME), "stored", LEFT),
    "restored": (RESTORED, seen(CHANGED), "held", READ),
    "restored, and read since": (RESTORED._replace(hold=held()), seen(CHANGED), "held", LEFT),
    "restored, and gone": (RESTORED, seen(None), "gone", LEFT),
    "restored to an old recipe": (OUTDATED._replace(restored_from=3), seen(SAME), "held", LEFT),
    "restored to an old recipe, named": (
        OUTDATED._replace(restored_from=3),
        seen(SAME, replace=True),
        "outdated",
        READ,
    ),
    "restored to an old row": (
        RESTORED._replace(hold=held()),
        seen(NEW_ROW, is_correction=True),
        "held",
        LEFT,
    ),
    "restored, left its parent": (RESTORED, seen(None, is_withdrawn=True), "held", LEFT),
}
AFTER_READING = {
    "restored": (RESTORED, seen(CHANGED, losses=[], is_whole_rerun=True), "held"),
    "restored, but named": (RESTORED, seen(CHANGED, losses=LESS, replace=True), "changed"),
    "whole rerun": (STORED, seen(CHANGED, losses=LESS, is_whole_rerun=True), "changed"),
    "whole rerun, lost a column": (
        STORED,
        seen(CHANGED_NEW_ROW, losses=["Global/mach"], is_whole_rerun=True, is_unexplained=True),
        "held",
    ),
    "other recipe, lost a column": (
        OUTDATED,
        seen(NEW_ROW, losses=["Global/mach"], is_unexplained=True),
        "held",
    ),
    "never rerun": (STORED, seen(CHANGED_NEW_ROW, losses=[], why_stale="not rerun"), "held"),
    "nothing lost": (STORED, seen(CHANGED, losses=[]), "changed"),
    "something lost": (STORED, seen(CHANGED, losses=LESS), "held"),
    "lost, but named": (STORED, seen(CHANGED, losses=LESS, replace=True), "changed"),
    "lost a column": (STORED, seen(NEW_ROW, losses=["Global/mach"]), "held"),
    "same files, other recipe": (OUTDATED, seen(SAME, losses=LESS), "changed"),
    "same files, no recipe": (UNKNOWN, seen(SAME, losses=LESS), "changed"),
    "no recipe, lost a column": (UNKNOWN, seen(NEW_ROW, losses=["Global/mach"]), "held"),
    "other files and recipe": (OUTDATED, seen(CHANGED, losses=LESS, reread=True), "held"),
    "held before the recipe changed": (
        OUTDATED._replace(hold=held(NEW_ROW, is_remnant=False)),
        seen(NEW_ROW, losses=["Global/mach"]),
        "held",
    ),
    "held, and the recipe asks for it": (HELD, seen(CHANGED, losses=[]), "changed"),
}


@pytest.mark.parametrize("case", BEFORE_READING)
def test_before_a_run_is_read(case):
    record, now, state, read = BEFORE_READING[case]
    decision = decide(record, now)
    assert (decision.state, decision.read) == (state, read)
    assert decision.reason or state not in ("waiting", "outdated", "held", "quarantined")


@pytest.mark.parametrize("case", AFTER_READING)
def test_after_a_run_is_read(case):
    record, now, state = AFTER_READING[case]
    decision = decide(record, now)
    assert (decision.state, decision.read) == (state, False)
    assert all(loss in decision.reason for loss in now.comparison.losses if state == "held")
