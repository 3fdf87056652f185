"""Discover: list the finished runs that are new or changed since the current version."""

from dataclasses import dataclass, field
from typing import TypedDict

from simshard.codec.checksums import to_json
from simshard.config.operation import Finished
from simshard.config.settings import Config
from simshard.model.errors import SimshardError, UsageError
from simshard.model.handoffs import Discovery, Quarantined, Rejection
from simshard.model.manifest import Manifest
from simshard.model.reports import Preview
from simshard.model.wording import listed, printable
from simshard.sources.entries import Entry, Run, as_run, files_mark
from simshard.sources.parameters.join import join_parameters
from simshard.sources.plaid_dataset import is_plaid_dataset, missing_samples
from simshard.sources.runs import list_runs
from simshard.stages.finished import is_being_cleaned, marked_at, markers_in, why_waiting
from simshard.stages.stored_runs import (
    StoredRuns,
    metadata_for,
    origin_of,
    settings_checksum,
    stored_runs,
)
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.local import LocalStore
from simshard.store.state.ledger import Ledger, read_ledger


class DiscoveredRuns(TypedDict):
    """The content of a discovery's `runs_file`."""

    runs: list[Run]  # those to be read
    marked: dict[str, float | None]  # for each of those, the time of its marker
    due: list[str]  # every run that was found, but for those that wait or were removed


@dataclass
class _Survey:
    """Every run that was found, sorted by what is to become of it."""

    manifest: Manifest | None
    ledger: Ledger
    stored: StoredRuns
    origins: set[str]
    warnings: list[str]
    pending: DiscoveredRuns = field(
        default_factory=lambda: DiscoveredRuns(runs=[], marked={}, due=[])
    )
    waiting: dict[str, str] = field(default_factory=dict)
    quarantined: list[Quarantined] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)


def find_runs(config: Config) -> list[Entry]:
    """List the runs, and raise if there is none, unless runs are waited for."""
    if not (entries := list_runs(config, config.output)) and not config.finished:
        matching = "" if config.pattern == "*" else f' that matches "{config.pattern}"'
        raise SimshardError(f"No run{matching} was found in {config.runs}. Nothing was committed.")
    return entries


def discover(config: Config) -> Discovery:
    """Sort the runs by what is to become of them, and write those to be read to a file."""
    folder = LocalStore(config.output)
    # Taken first, so that a marker that comes during the listing is not counted as seen.
    markers = markers_in(config.runs) if config.finished else None
    survey = _survey(config)
    runs_file = folder.staging / "runs.json"
    folder.write(runs_file, to_json(survey.pending))

    outstanding = {
        *survey.pending["marked"],
        *survey.waiting,
        *(each.run for each in survey.quarantined),
    }
    settled, source = {*survey.unchanged, *survey.removed}, printable(str(config.runs))
    manifest = survey.manifest
    return Discovery(
        found=len(outstanding) + len(settled),
        pending=len(survey.pending["runs"]),
        waiting=len(survey.waiting),
        runs_file=runs_file,
        forgotten=[
            run
            for run, quarantined in survey.ledger.quarantined.items()
            if run in settled or (run not in outstanding and quarantined.source == source)
        ],
        metadata_changed=manifest is not None
        and manifest.metadata != metadata_for(config, manifest, survey.stored),
        markers=markers,
        origins=sorted(survey.origins),
        warnings=survey.warnings,
    )


def preview(config: Config) -> Preview:
    """Say what an ingest would do. It writes nothing, and takes no lock."""
    survey = _survey(config)
    sound = [run["id"] for run in survey.pending["runs"] if not run["problem"]]
    failing = {each.run: each.reason for each in survey.quarantined}
    failing |= {run["id"]: run["problem"] for run in survey.pending["runs"] if run["problem"]}
    return Preview(
        add=[run for run in sound if run not in survey.stored],
        replace=[run for run in sound if run in survey.stored],
        waiting=[Rejection(run=run, reason=why) for run, why in survey.waiting.items()],
        quarantined=[Rejection(run=run, reason=printable(why)) for run, why in failing.items()],
        removed=survey.removed,
        unchanged=len(survey.unchanged),
        warnings=survey.warnings,
    )


def _survey(config: Config) -> _Survey:
    folder = LocalStore(config.output)
    entries = find_runs(config)
    manifest, ledger = folder.current(), read_ledger(folder)
    if manifest and manifest.layout != config.layout:
        raise UsageError(
            f"{config.output} has the {manifest.layout} layout. Set `layout: {manifest.layout}` in "
            "simshard.yaml, or ingest into a new dataset."
        )
    stored, settings = stored_runs(folder, manifest), settings_checksum(config)
    removed = set(manifest.removed if manifest else ())
    contents = {None, *(row["content"] for row in stored.values())}
    joined = join_parameters(config, entries, {*stored, *removed})
    whole = is_plaid_dataset(config.runs) and config.pattern == "*"
    warnings = (missing_samples(config.runs, entries) if whole else []) + joined.warnings
    survey = _Survey(manifest, ledger, stored, {origin_of(config)}, warnings)

    cleaned = []
    for entry in entries:
        if entry.id in removed:
            survey.removed.append(entry.id)
            continue
        run = as_run(entry, joined.values.get(entry.id, {}), joined.problems.get(entry.id))
        old, quarantined = stored.get(entry.id, {}), ledger.quarantined.get(entry.id)
        known = ledger.confirmed.get(entry.id) or old.get("source")
        # A stored run keeps its parameters when its row is taken out of the table.
        if known and run["fingerprint"] in (known["fingerprint"], files_mark(known["fingerprint"])):
            survey.origins.add(old["origin"])
            survey.unchanged.append(entry.id)
        elif known and old["origin"] in survey.origins and is_being_cleaned(run, known):
            cleaned.append(entry.id)
        elif (
            quarantined
            and _would_fail_again(quarantined, run, settings)
            and quarantined.copy_of in contents
        ):
            survey.quarantined.append(quarantined)
        else:
            _take_if_finished(survey, config, run, known, quarantined)
    excused = removed | survey.waiting.keys()
    survey.pending["due"] = [entry.id for entry in entries if entry.id not in excused]
    if cleaned:
        survey.unchanged += cleaned
        survey.warnings.append(
            f"Files have gone from {listed(cleaned, 3)}, so the stored samples stay as they are. "
            "To have what is left read in their place, use `simshard notify`."
        )

    with_table = any(
        ":" in row["source"]["fingerprint"] for row in stored.values() if row["source"]
    )
    if survey.pending["runs"] and with_table and not config.parameters:
        raise UsageError(
            f"The runs in {config.output} have parameters from a table, and the new ones would "
            "have none. Give the table with --parameters, or in simshard.yaml."
        )
    return survey


def _would_fail_again(quarantined: Quarantined, run: Run, settings: str) -> bool:
    is_same = quarantined.fingerprint == run["fingerprint"] and quarantined.settings == settings
    return quarantined.accepted and is_same


def _take_if_finished(
    survey: _Survey,
    config: Config,
    run: Run,
    known: RunFingerprint | None,
    quarantined: Quarantined | None,
) -> None:
    """Add a new or changed run to the pending runs, or to those that wait."""
    rules = config.finished
    marked, used = marked_at(run, rules or Finished()), known["marked"] if known else None
    # If only its row or the checks have changed, its files were finished before.
    earlier = [known and known["fingerprint"], quarantined and quarantined.fingerprint]
    read_before = files_mark(run["fingerprint"]) in [files_mark(each) for each in earlier if each]
    if rules and not read_before and (why := why_waiting(run, rules, marked, used)):
        survey.waiting[run["id"]] = why
    else:
        survey.pending["runs"].append(run)
        survey.pending["marked"][run["id"]] = marked
