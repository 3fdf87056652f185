"""Discover: list the finished runs that are new or changed since the current version."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypedDict

from simshard.checks.rules import idle_acceptances
from simshard.codec.checksums import to_json
from simshard.config.operation import Finished
from simshard.config.settings import Config
from simshard.model.errors import SimshardError, UsageError
from simshard.model.handoffs import MAX_NAMED_RUNS, Discovery, IngestOptions, Quarantined, Rejection
from simshard.model.manifest import Manifest
from simshard.model.reports import Preview
from simshard.model.wording import listed, printable
from simshard.sources.campaign_files import campaign_files, files_between_runs
from simshard.sources.entries import Entry, Run, Value, as_run, files_mark
from simshard.sources.given_splits import with_given_splits
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.dataset import dataset_warnings
from simshard.sources.kinds.source import Source
from simshard.sources.parameters.join import join_parameters
from simshard.sources.results.inventory import unread_warning
from simshard.stages.comparison import Comparison, compare, origins_of_parent, splits_by_rule
from simshard.stages.finished import (
    has_all_its_files,
    has_lost_files,
    is_notified_again,
    marked_at,
    markers_in,
    why_waiting,
)
from simshard.stages.samples.corrections import correction
from simshard.stages.stored_runs import (
    StoredRuns,
    metadata_for,
    origin_of,
    settings_checksum,
    stored_runs,
)
from simshard.stages.thinning import thinned_warning
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER, Ledger
from simshard.store.state.saved_settings import SETTINGS


class DiscoveredRuns(TypedDict):
    """The content of a discovery's `runs_file`."""

    runs: list[Run]  # those to be read
    marked: dict[str, float | None]  # for each of those, the time of its marker
    due: list[str]  # every run that was found, but for those that wait or were removed
    guarded: list[str]  # those to be read that must not replace their sample by a part of it
    withdrawn: list[str]  # stored runs that the parent dataset no longer gives
    made_otherwise: list[str]  # those of the guarded that today's recipe may not have made


@dataclass
class _Survey:
    """Every run that was found, sorted by what is to become of it."""

    config: Config
    entries: list[Entry]
    source: Source
    reread: bool
    manifest: Manifest | None
    ledger: Ledger
    stored: StoredRuns
    splits: list[str]
    origins: set[str]
    comparison: Comparison
    warnings: list[str]
    pending: DiscoveredRuns = field(
        default_factory=lambda: DiscoveredRuns(
            runs=[], marked={}, due=[], guarded=[], withdrawn=[], made_otherwise=[]
        )
    )
    waiting: dict[str, str] = field(default_factory=dict)
    quarantined: list[Quarantined] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    thinned: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)  # outdated runs that cannot be read again

    @cached_property
    def settings(self) -> str:
        """The checksum of the settings that could let a quarantined run pass."""
        return settings_checksum(self.config)

    @cached_property
    def contents(self) -> set[str | None]:
        """The checksums of the stored samples' contents, and None."""
        return {None, *(row["content"] for row in self.stored.values())}


def check_has_runs(config: Config, entries: list[Entry]) -> None:
    """Raise if there is no run, unless runs are waited for."""
    if not entries and not config.finished:
        matching = "" if config.pattern == "*" else f' that matches "{config.pattern}"'
        matching += f" with {config.where}" if config.where else ""
        raise SimshardError(f"No run{matching} was found in {config.runs}. Nothing was committed.")


def discover(config: Config, options: IngestOptions) -> Discovery:
    """Sort the runs by what is to become of them, and write those to be read to a file.

    With `reread`, those include the runs whose samples are outdated.
    """
    folder = LocalStore(config.output)
    # Taken first, so that a marker that comes during the listing is not counted as seen.
    markers = markers_in(config) if config.finished else None
    survey = _survey(config, options.reread)
    runs_file = folder.staged / "runs.json"
    folder.write(runs_file, to_json(survey.pending))

    outstanding = {
        *survey.pending["marked"],
        *survey.waiting,
        *(each.run for each in survey.quarantined),
    }
    settled, source = {*survey.unchanged, *survey.removed}, printable(str(config.runs))
    manifest, mark = survey.manifest, survey.source.mark
    return Discovery(
        options=options,
        found=len(outstanding) + len(settled),
        pending=len(survey.pending["runs"]),
        waiting=len(survey.waiting),
        first_waiting=list(survey.waiting)[:MAX_NAMED_RUNS],
        withdrawn=len(survey.pending["withdrawn"]),
        parent=survey.source.parent,
        parent_marks=dict.fromkeys(origins_of_parent(survey.source), mark) if mark else {},
        gone=survey.gone,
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
        splits=survey.splits,
        unread=files_between_runs(config, survey.entries).notable if survey.pending["runs"] else [],
        warnings=survey.warnings,
    )


def preview(config: Config, options: IngestOptions) -> Preview:
    """Say what an ingest would do. It writes nothing, and takes no lock."""
    survey = _survey(config, options.reread)
    sound = [run["id"] for run in survey.pending["runs"] if not run["problem"]]
    failing = {each.run: each.reason for each in survey.quarantined}
    failing |= {run["id"]: run["problem"] for run in survey.pending["runs"] if run["problem"]}
    files = campaign_files(config, survey.entries)
    outdated = [
        survey.comparison.outdated[run] for run in survey.comparison.outdated.keys() - sound
    ]
    return Preview(
        add=[run for run in sound if run not in survey.stored],
        replace=[run for run in sound if run in survey.stored],
        remove=survey.pending["withdrawn"],
        outdated=len(outdated),
        outdated_keys=sorted({key for keys in outdated for key in keys}),
        gone=survey.gone,
        waiting=[Rejection(run=run, reason=why) for run, why in survey.waiting.items()],
        quarantined=[Rejection(run=run, reason=printable(why)) for run, why in failing.items()],
        removed=survey.removed,
        unchanged=len(survey.unchanged),
        read=files.read,
        not_read=files.unread,
        warnings=[*survey.warnings, *unread_warning(files.notable)],
    )


def _survey(config: Config, reread: bool) -> _Survey:
    folder, source = LocalStore(config.output), open_source(config)
    found = source.entries()
    manifest, ledger = folder.current(), LEDGER.require(folder)
    SETTINGS.require(folder)
    if manifest and manifest.layout != config.layout:
        raise UsageError(
            f"{config.output} has the {manifest.layout} layout. Set `layout: {manifest.layout}` in "
            "simshard.yaml, or ingest into a new dataset."
        )
    stored, removed = stored_runs(folder, manifest), set(manifest.removed if manifest else ())
    others = {*stored, *removed, *source.left_out}
    entries, splits, warnings = with_given_splits(config, found, others)
    known_ids = {*others, *(each.id for each in found)}
    joined = join_parameters(config, entries, known_ids)
    runs = [
        as_run(entry, joined.values.get(entry.id, {}), joined.problems.get(entry.id))
        for entry in entries
        if entry.id not in removed
    ]
    # The same files under the same id show where this folder was moved from.
    same = (run["id"] for run in runs if _has_its_files(run, _known(ledger, stored, run["id"])))
    origins = {origin_of(config), *origins_of_parent(source), *(stored[r]["origin"] for r in same)}
    comparison = compare(source, manifest, stored, origins)
    # A derived dataset is cheap to make anew, so there a changed rule is worth a warning too.
    given = splits_by_rule(config, runs) if source.parent else {e.id: e.split for e in entries}
    warnings += [*dataset_warnings(config), *source.warnings, *joined.warnings]
    if absolute := [name for name in config.exclude if name.startswith(("/", "~/"))]:
        warnings.append(f"exclude: {listed(absolute)} matches nothing. Write it relative to runs.")
    warnings += [*_stored_otherwise(given, stored), *comparison.warnings]
    survey = _Survey(
        config,
        found,
        source,
        reread,
        manifest,
        ledger,
        stored,
        splits,
        origins,
        comparison,
        warnings,
    )

    survey.removed = [entry.id for entry in entries if entry.id in removed]
    survey.pending["withdrawn"] = comparison.withdrawn
    for run in runs:
        _sort_run(survey, run)
    gone = sorted(stored.keys() - {entry.id for entry in found} - {*survey.pending["withdrawn"]})
    survey.gone = [
        run for run in sorted([*gone, *survey.thinned]) if run in survey.comparison.outdated
    ]
    _correct(survey, [*survey.thinned, *gone], joined.in_table)
    if not (survey.pending["runs"] or survey.quarantined):
        check_has_runs(config, found)
    survey.warnings += idle_acceptances(config.checks, known_ids)
    corrected = survey.pending["marked"].keys() | {each.run for each in survey.quarantined}
    survey.unchanged += [run for run in survey.thinned if run not in corrected]
    survey.warnings += thinned_warning(survey.thinned, comparison.made_otherwise)
    due = dict.fromkeys([*(run["id"] for run in runs), *survey.pending["marked"]])
    survey.pending["due"] = [run for run in due if run not in survey.waiting]

    with_table = any(
        ":" in row["source"]["fingerprint"] for row in stored.values() if row["source"]
    )
    if survey.pending["runs"] and with_table and not config.parameters:
        raise UsageError(
            f"The runs in {config.output} have parameters from a table, and the new ones would "
            "have none. Give the table with --parameters, or in simshard.yaml."
        )
    return survey


def _stored_otherwise(splits: Mapping[str, str | None], stored: StoredRuns) -> list[str]:
    """Warn of stored samples that contradict how the runs are now divided and split.

    `splits` has each run's, if that is given.
    """
    ids = splits.keys()
    above = {run.rsplit("/", up)[0] for run in ids for up in range(1, run.count("/") + 1)}
    warnings = []
    if whole := [run for run in stored if run in above and run not in ids]:
        warnings.append(
            f"Stored as one sample, and now divided into several runs: {listed(whole, 3)}. Take "
            "the old samples out with `simshard remove`, or ingest into a new dataset."
        )
    if moved := [
        r for r, own in splits.items() if own and r in stored and own != stored[r]["split"]
    ]:
        warnings.append(
            f"Stored in another split than the one now given: {listed(moved, 3)}. A stored run "
            "never changes split: to move it, ingest into a new dataset."
        )
    return warnings


def _known(ledger: Ledger, stored: StoredRuns, run: str) -> RunFingerprint | None:
    """Return the state of the files that last gave a run's stored sample."""
    return ledger.confirmed.get(run) or stored.get(run, {}).get("source")


def _has_its_files(run: Run, known: RunFingerprint | None) -> bool:
    """Return whether a run's files are those that gave its stored sample."""
    return known is not None and files_mark(known["fingerprint"]) == files_mark(run["fingerprint"])


def _sort_run(survey: _Survey, run: Run) -> None:
    """Add a run to the list of the survey that it belongs in."""
    name, known = run["id"], _known(survey.ledger, survey.stored, run["id"])
    # A stored run keeps its parameters when its row is taken out of the table.
    if known and run["fingerprint"] in (known["fingerprint"], files_mark(known["fingerprint"])):
        _sort_unchanged_run(survey, run, known)
        return
    if (
        known
        and survey.source.has_jobs
        and not _has_its_files(run, known)
        and not is_notified_again(run, survey.config.runs, known)
    ):
        is_from_here = survey.stored[name]["origin"] in survey.origins
        was_thinned = survey.ledger.thinned.get(name) == files_mark(run["fingerprint"])
        if was_thinned or (is_from_here and has_lost_files(run, known)):
            survey.thinned.append(name)
            return
        # Another recipe may well give a smaller sample from the same results.
        is_made_otherwise = name in survey.comparison.made_otherwise
        if not (is_made_otherwise and has_all_its_files(run, known)):
            survey.pending["guarded"].append(name)
            survey.pending["made_otherwise"] += [name] * is_made_otherwise
    if not _stays_in_quarantine(survey, run):
        _take_if_finished(survey, run, known)


def _sort_unchanged_run(survey: _Survey, run: Run, known: RunFingerprint) -> None:
    """Leave a run that has not changed, unless it is to be read again for its recipe."""
    name, comparison = run["id"], survey.comparison
    # A recipe that is only assumed may be wrong, until the run has given the same sample again.
    is_unproven = name in comparison.assumed and name not in survey.ledger.confirmed
    is_due = name in comparison.outdated or is_unproven
    if is_due and _stays_in_quarantine(survey, run):
        return
    if is_due and survey.reread:
        _take_if_finished(survey, run, known)
    else:
        survey.unchanged.append(name)


def _correct(survey: _Survey, runs: list[str], table: dict[str, dict[str, Value]]) -> None:
    """Add those stored runs to the pending ones whose files are gone and whose row has changed."""
    for name in runs:
        row, known = survey.stored[name], _known(survey.ledger, survey.stored, name)
        if known and name in table and row["origin"] in survey.origins:
            run = correction(survey.config, row, known, table[name])
            if run and not _stays_in_quarantine(survey, run):
                survey.pending["runs"].append(run)
                survey.pending["marked"][name] = known["marked"]


def _stays_in_quarantine(survey: _Survey, run: Run) -> bool:
    """Add a run to the quarantined ones if it would fail again, and return whether it would."""
    entry = survey.ledger.quarantined.get(run["id"])
    if not (entry and entry.accepted and entry.copy_of in survey.contents):
        return False
    if is_same := (entry.fingerprint, entry.settings) == (run["fingerprint"], survey.settings):
        survey.quarantined.append(entry)
    return is_same


def _take_if_finished(survey: _Survey, run: Run, known: RunFingerprint | None) -> None:
    """Add a new or changed run to the pending runs, or to those that wait."""
    rules, quarantined = survey.config.finished, survey.ledger.quarantined.get(run["id"])
    marked = marked_at(run, survey.config.runs, rules or Finished())
    used = known["marked"] if known else None
    # If only its row or the checks have changed, its files were finished before.
    earlier = [known and known["fingerprint"], quarantined and quarantined.fingerprint]
    read_before = files_mark(run["fingerprint"]) in [files_mark(each) for each in earlier if each]
    if (
        rules
        and not read_before
        and (why := why_waiting(run, rules, marked, used, survey.source.has_jobs))
    ):
        survey.waiting[run["id"]] = why
    else:
        survey.pending["runs"].append(run)
        survey.pending["marked"][run["id"]] = marked
