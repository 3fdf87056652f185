"""Records a wave's failed runs, and stops an ingest in which too many have failed."""

import json
import math
from collections.abc import Collection, Mapping

from simshard.model.handoffs import MAX_NAMED_RUNS, IngestCounts, Quarantined
from simshard.model.naming import parameter_name
from simshard.model.reports import IngestRefusedError
from simshard.model.wording import counted, listed, printable
from simshard.stages.finished import note_markers
from simshard.stages.part_table import RunResult
from simshard.stages.stored_runs import settings_checksum
from simshard.stages.wave import Wave
from simshard.store.state.ledger import LEDGER, rejections

# When nobody watches, runs come a few at a time, and so few failures say nothing of the settings.
_TOLERATED_FAILURES = 2


def quarantine_failures(wave: Wave, duplicates: Collection[str]) -> dict[str, Quarantined]:
    """Return the ledger's entry for each of the wave's runs that has failed."""
    settings, entries = settings_checksum(wave.config), {}
    for run, result in wave.in_state("failed").items():
        stays = ""
        if wave.records[run].has_other_files_and_row(result.run["fingerprint"]):
            stays = " Its earlier result stays in the dataset, with its earlier row."
        elif run in wave.stored:
            stays = " Its earlier result stays in the dataset."
        entries[run] = Quarantined(
            run=run,
            reason=printable(result.reason if result.is_verbatim else result.reason + stays),
            source=printable(str(wave.config.runs)),
            fingerprint=result.run["fingerprint"],
            was_read=bool(result.staged or result.is_verbatim),
            settings=settings if result.lasting else None,
            copy_of=result.row["content"] if run in duplicates else None,
            numbers=_numbers_of(result),
        )
    return entries


def _numbers_of(result: RunResult) -> dict[str, float]:
    """Return a run's numeric parameters and, if it could be read, its own single numbers."""
    values = {parameter_name(name): value for name, value in result.run["parameters"].items()}
    values |= json.loads(result.row["parameters"]) if result.staged else {}
    return {n: v for n, v in values.items() if isinstance(v, int | float) and math.isfinite(v)}


def is_excused(wave: Wave, run: str) -> bool:
    """Return whether a failed run is stored, and has unreadable new files or a faulty new row.

    A purge or an edit of the table does that to many runs at once, which must not keep new ones
    out. Their samples stay.
    """
    record, result = wave.records[run], wave.results[run]
    if not record.source:
        return False
    fingerprint = result.run["fingerprint"]
    if record.has_same_files(fingerprint):
        is_at_fault = fingerprint != record.source["fingerprint"]  # Only its row has changed.
    else:
        is_at_fault = not (result.staged or result.is_verbatim)
    return is_at_fault or bool(result.run["problem"])


def stop_if_too_many_failed(
    wave: Wave,
    quarantined: Mapping[str, Quarantined],
    passed: Collection[str],
    counts: IngestCounts,
    before: IngestCounts,
    in_a_row: list[str],
) -> None:
    """Record the failures and raise `IngestRefusedError`, if they are more than the checks allow.

    `in_a_row` are the runs that have failed since one last passed, in earlier ingests too.
    """
    old, unattended = wave.records.ledger, wave.discovery.options.unattended
    news = [run for run, entry in quarantined.items() if old.is_news(entry)]
    # A lasting failure is tried again only after a change, which may be as wrong as what it mends.
    fails_again = any(quarantined[run].settings for run in quarantined.keys() & in_a_row)
    # Runs that come one at a time show a wrong setting only together.
    streak = in_a_row if unattended and (news or fails_again) and not counts.passed else []
    if not (why := _why_too_many(wave, counts, len(streak))):
        return

    # If good runs are kept out, these failures count again next time: otherwise running the same
    # command twice would get past the limit.
    count_again = news if passed or not (wave.base or unattended) else []
    recorded = old.quarantined | {
        run: entry.model_copy(update={"accepted": run not in count_again})
        for run, entry in quarantined.items()
    }
    update = {"quarantined": recorded, "failed_in_a_row": in_a_row}
    note_markers(wave.config, wave.discovery, counts)
    LEDGER.write(wave.folder, old.model_copy(update=update))
    # The fix may be in a package that the reader imports, which a part's name does not cover.
    wave.folder.delete(wave.folder.parts)
    outcome = "Nothing more was committed" if before.passed else "Nothing was committed"
    if passed:
        outcome += f". Passed, but held back: {listed(passed, MAX_NAMED_RUNS)}"
    failed = {run: recorded[run] for run in (*streak, *quarantined)}
    raise IngestRefusedError(f"{why}. {outcome}. Failed:", rejections(failed))


def _why_too_many(wave: Wave, counts: IngestCounts, in_a_row: int) -> str | None:
    limit = wave.config.checks.max_failed_share
    # A limit of 0 says that no failure is ordinary.
    own = counts.failed - counts.excused if limit else counts.failed
    tolerated = _TOLERATED_FAILURES if wave.discovery.options.unattended and limit else 0
    failed = max(own, in_a_row)
    total = failed + counts.passed
    if failed <= tolerated or failed / total <= limit:
        return None
    what = f"{failed:,} of {counted(total, 'run')} failed"
    if failed > own:
        what = f"The last {failed:,} runs all failed"
    return f"{what}, and checks.max_failed_share allows {limit:.0%}"
