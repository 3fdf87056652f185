"""Discover: decide what happens to each run, and list those that are to be read."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TypedDict

from simshard.checks.rules import idle_acceptances
from simshard.codec.checksums import to_json
from simshard.config.operation import Finished
from simshard.config.settings import Config
from simshard.model.errors import SimshardError, UsageError
from simshard.model.handoffs import (
    MAX_NAMED_RUNS,
    Discovery,
    Held,
    IngestOptions,
    Quarantined,
    Rejection,
)
from simshard.model.reports import Outdated, Preview
from simshard.model.wording import did_you_mean, listed, printable
from simshard.sources.campaign_files import campaign_files, files_between_runs
from simshard.sources.entries import (
    Entry,
    Run,
    as_run,
    fingerprint_of,
    own_checksum,
    parameters_checksum,
    paths_of,
)
from simshard.sources.given_splits import with_given_splits
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.dataset import dataset_warnings
from simshard.sources.mirror.index import mirrored
from simshard.sources.parameters.join import JoinedParameters, join_parameters
from simshard.sources.parameters.stored import StoredParameters
from simshard.sources.results.inventory import unread_warning
from simshard.sources.results.old_readings import check_read_alike
from simshard.stages.ambiguity import check_is_clear
from simshard.stages.decide import Decision, RunRecord, RunState, Seen, decide
from simshard.stages.finished import marked_at, markers_in, why_waiting
from simshard.stages.leftovers import as_missing_from_file, files_of_many, with_leftovers_joined
from simshard.stages.parents import origins_of_parent, splits_by_rule, withdrawn_runs
from simshard.stages.result_names import name_stored_results, save_result_names
from simshard.stages.run_files import RunFiles
from simshard.stages.samples.corrections import correction
from simshard.stages.schema import SchemaUpdate, TableUnits, table_units
from simshard.stages.stored_runs import (
    RunRecords,
    StoredRuns,
    checks_checksum,
    origin_of,
    recipe_of,
    settings_checksum,
)
from simshard.stages.unrecorded_runs import record_stored_runs
from simshard.store.catalog.recipes import recipe_id
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_source_configs


class DiscoveredRuns(TypedDict):
    """The content of a discovery's `runs_file`."""

    runs: list[Run]  # those to be read
    states: dict[str, RunState]  # of every run that was found or is stored


def discover(config: Config, options: IngestOptions) -> Discovery:
    """Decide what happens to each run, and write those to be read to a file."""
    with config.mirror.noticing_outages() if config.mirror else nullcontext():
        return _discover(config, options)


def _discover(config: Config, options: IngestOptions) -> Discovery:
    # Taken first, so that a marker that comes during the listing is not counted as seen.
    markers = markers_in(config) if config.finished else None
    survey = RunSurvey(config, options)
    survey.check()
    if record_stored_runs(survey.source, survey.records, survey.files.unrecorded):
        survey = RunSurvey(config, options)
    folder, records = LocalStore(config.output), survey.records
    states = {run: decision.state for run, decision in survey.decisions.items()}
    save_result_names(survey.source, records, survey.to_read)
    runs_file = folder.staged / "runs.json"
    folder.write(runs_file, to_json(DiscoveredRuns(runs=survey.to_read, states=states)))

    manifest, counts = records.manifest, Counter(states.values())
    version = survey.source.parent_version
    return Discovery(
        options=options,
        found=len(states) - counts["gone"] - len(survey.withdrawn),
        pending=len(survey.to_read),
        waiting=counts["waiting"],
        first_waiting=[entry.run for entry in survey.left("waiting")[:MAX_NAMED_RUNS]],
        withdrawn=len(survey.withdrawn),
        parent=survey.source.parent,
        parent_versions=dict.fromkeys(origins_of_parent(survey.source), version) if version else {},
        gone=survey.outdated_for_good(),
        runs_file=runs_file,
        forgotten=survey.ended(records.ledger.quarantined, "quarantined"),
        released=survey.ended(records.ledger.held, "held"),
        unrestored=[
            r for r in (manifest.restored if manifest else ()) if states.get(r) == "stored"
        ],
        without_parameter_file=survey.without_parameter_file,
        own_parameters=survey.own_parameters,
        metadata_changed=survey.is_metadata_due(),
        units=survey.table_units,
        markers=markers,
        origins=sorted(survey.origins),
        splits=survey.splits,
        unread=files_between_runs(config, survey.entries).notable if survey.to_read else [],
        warnings=survey.warnings,
    )


def preview(config: Config, options: IngestOptions) -> Preview:
    """Say what an ingest would do. It opens one run, writes nothing, and takes no lock."""
    with mirrored(config) as indexed:
        return _preview(indexed, options)


def _preview(config: Config, options: IngestOptions) -> Preview:
    survey = RunSurvey(config, options)
    survey.check()
    survey.is_metadata_due()  # for its errors, such as a unit that has changed
    check_is_clear(config, survey.to_read)
    stored, files = survey.records.rows, campaign_files(config, survey.entries)
    sound = [run["id"] for run in survey.to_read if not run["problem"]]
    problems = {run["id"]: run["problem"] for run in survey.to_read if run["problem"]}
    failing = [Rejection(run=run, reason=printable(why)) for run, why in problems.items()]
    staying = stored.keys() - {*sound, *survey.withdrawn}
    return Preview(
        **dict(Outdated.of(survey.records[run].outdated_keys for run in staying)),
        add=[run for run in sound if run not in stored],
        replace=[run for run in sound if run in stored],
        remove=survey.withdrawn,
        gone=survey.outdated_for_good(),
        waiting=survey.left("waiting"),
        held=survey.left("held"),
        quarantined=[*survey.left("quarantined"), *failing],
        removed=[entry.run for entry in survey.left("removed") if entry.run not in stored],
        unchanged=len(survey.left("stored", "outdated")),
        read=files.read,
        not_read=files.unread,
        warnings=[*survey.warnings, *unread_warning(files.notable)],
    )


def check_has_runs(config: Config, entries: list[Entry]) -> None:
    """Raise if there is no run, unless runs are waited for."""
    if not entries and not config.finished:
        matching = "" if config.pattern == "*" else f' that matches "{config.pattern}"'
        matching += f" with {config.where}" if config.where else ""
        raise SimshardError(f"No run{matching} was found in {config.runs}. Nothing was committed.")


class RunSurvey:
    """The decision for every run that is found or stored. It reads no results, and only looks."""

    def __init__(
        self, config: Config, options: IngestOptions, records: RunRecords | None = None
    ) -> None:
        self._config, self._options = config, options
        self.source = source = open_source(config)
        self.entries = source.entries()
        self.records = records = records or RunRecords(config)
        if source.has_jobs:
            self.entries = with_leftovers_joined(self.entries, records, config.runs)

        others = {*records.rows, *records.removed, *source.left_out}
        known_ids = {*others, *(entry.id for entry in self.entries)}
        _check_named_runs(options.replace, known_ids)
        entries, self.splits, split_warnings = with_given_splits(config, self.entries, others)
        joined = join_parameters(config, entries, known_ids, StoredParameters(records.rows))
        self._table, self._units = joined.in_table, joined.units
        runs = [self._run_of(entry, joined) for entry in entries if entry.id not in records.removed]
        self.files = RunFiles(LocalStore(config.output))
        self.runs = runs = self.files.compare(runs, records)
        self.without_parameter_file = sorted(joined.without_file & records.rows.keys())
        self.own_parameters = sorted({*records.ledger.own_parameters, *joined.own_names})

        self.origins = {origin_of(config), *origins_of_parent(source), *records.origins_of(runs)}
        recipe = recipe_of(config)
        records.book.compare_with(recipe, self.origins)
        name_stored_results(source, records, runs)
        self._recipe, self._settings = recipe_id(recipe), settings_checksum(config)
        self.withdrawn, parent_warnings = withdrawn_runs(source, records.rows, self.origins)
        self.decisions: dict[str, Decision] = {}
        self.to_read: list[Run] = []
        self._decide_all(runs)
        self.withdrawn = [run for run in self.withdrawn if self.decisions[run].state == "removed"]
        if self.withdrawn:
            why = f"Taken out, since {config.runs.name} no longer gives them"
            parent_warnings.insert(0, f"{why}: {listed(self.withdrawn, 20)}.")

        # A derived dataset is cheap to make anew, so there a changed rule is worth a warning too.
        given = splits_by_rule(config, runs) if source.parent else {e.id: e.split for e in entries}
        self.warnings = [
            *split_warnings,
            *dataset_warnings(config),
            *source.warnings,
            *joined.warnings,
            *_absolute_excludes(config),
            *_stored_otherwise(given, records.rows),
            *parent_warnings,
            *self._changed_checks(),
            *idle_acceptances(config.checks, known_ids),
        ]
        if not config.finished and self._is_all_purged():
            self.warnings.append(printable(f"No run was found in {config.runs}."))

    def left(self, *states: RunState) -> list[Rejection]:
        """List the runs in these states that are not to be read, with the reasons."""
        return [
            Rejection(run=run, reason=decision.reason)
            for run, decision in self.decisions.items()
            if decision.state in states and not decision.read
        ]

    def outdated_for_good(self) -> list[str]:
        """List the outdated runs of this source that a reread cannot bring up to date."""
        stuck = (entry.run for entry in self.left("gone", "held"))
        runs = (run for run in stuck if self.records[run].restored_from is None)
        return sorted(run for run in runs if self._is_own(run) and self.records[run].outdated_keys)

    def ended(self, entries: Mapping[str, Quarantined | Held], state: RunState) -> list[str]:
        """List the runs whose entry in the ledger, which put them in this state, has ended."""

        def has_ended(run: str) -> bool:
            now = self.decisions.get(run, Decision("gone")).state
            if now == "gone":
                return entries[run].source == printable(str(self._config.runs))
            return now in ("stored", "outdated", "held", "removed") and now != state

        return list(filter(has_ended, entries))

    def _run_of(self, entry: Entry, joined: JoinedParameters) -> Run:
        """Return an entry with its parameters, or with the reason why it has none."""
        problem = joined.problems.get(entry.id)
        run = self._with_units(as_run(entry, joined.values.get(entry.id, {}), problem))
        # Without a row, a stored run keeps its parameters. Any other problem is a change.
        if problem and entry.id in self.records.rows and entry.id not in joined.without_row:
            run["fingerprint"] = fingerprint_of(run["fingerprint"], {"problem": problem})
        return run

    def _with_units(self, run: Run) -> Run:
        if units := self._units.get(run["id"]):
            run["units"] = {name: units[name] for name in run["parameters"] if name in units}
        return run

    def _decide_all(self, runs: list[Run]) -> None:
        for run in runs:
            self._decide(run["id"], None if self._is_emptied(run) else run)
        withdrawn, found = set(self.withdrawn), {entry.id for entry in self.entries}
        gone, removed = self.records.rows.keys() - found, self.records.removed & found
        files = files_of_many(self.entries) if gone and self.source.has_jobs else {}
        for name in sorted(gone | removed | withdrawn):
            self._decide(name, self._rewritten_without(name, files), name in withdrawn)

    def _rewritten_without(self, name: str, files: Mapping[str, Entry]) -> Run | None:
        """Return a stored run that has a new row, if its file was written anew and lacks it.

        That is no purge: the row may be meant for a rerun that has not got as far as this run.
        """
        if not (entry := as_missing_from_file(name, files)):
            return None
        record = self.records[name]
        if not (record.source and self._correction(name, record, Decision("gone"))):
            return None
        run = as_run(entry, self._table[name], None)
        is_same = own_checksum(run["fingerprint"]) == own_checksum(record.source["fingerprint"])
        return None if is_same else run

    def _decide(self, name: str, run: Run | None, is_withdrawn: bool = False) -> None:
        """Look at one run, and add its decision. `run` is None if its files are gone."""
        record, rules = self.records[name], self._config.finished
        original = record.quarantine and record.quarantine.copy_of
        doubted = self.files.doubts if self._options.reread else self.files.suspects
        seen = Seen(
            run["fingerprint"] if run else None,
            self._recipe,
            self._settings,
            reread=self._options.reread,
            replace=bool(record.hold or record.restored_from) and self._options.replaces(name),
            is_withdrawn=is_withdrawn,
            doubt=self.files.doubts[name] if name in doubted else None,
            has_lost_original=bool(original) and original not in self.records.contents,
        )
        decision = decide(record, seen)
        if run and decision.read:
            # Only now, since most runs are unchanged and a marker costs several calls to the disk.
            run["marked"] = marked_at(run, self._config.runs, rules or Finished())
            why = why_waiting(run, rules, record.source, self.source.has_jobs) if rules else None
            decision = decide(record, seen._replace(why_unfinished=why))
        elif corrected := self._correction(name, record, decision):
            run = self._with_units(corrected)
            seen = seen._replace(fingerprint=run["fingerprint"], is_correction=True)
            decision = decide(record, seen)
        self.decisions[name] = decision
        if run and decision.read:
            if record.row and not record.is_unchanged(run["fingerprint"]):
                run["has_changed"] = True
                if record.outdated_keys:
                    run["stored_recipe"] = record.row["recipe"]
            self.to_read.append(run)

    def _correction(self, name: str, record: RunRecord, decision: Decision) -> Run | None:
        """Return a run that gives the stored sample its changed row, if its files were purged."""
        is_remnant = decision.state == "held" and record.hold and record.hold.is_remnant
        if not ((is_remnant or decision.state == "gone") and record.row and record.source):
            return None
        if name not in self._table or not self._is_own(name):
            return None
        values = self._table[name]
        return correction(self._config, record.row, record.source, values, self.own_parameters)

    def _is_emptied(self, run: Run) -> bool:
        """Return whether nothing but empty files is left in a stored run's folder."""
        is_empty = self.source.has_jobs and not run["nbytes"]
        return is_empty and run["id"] in self.records.rows and paths_of(run)[0].is_dir()

    def _is_own(self, run: str) -> bool:
        return self.records.rows[run]["origin"] in self.origins

    def _is_all_purged(self) -> bool:
        """Return whether no run is left where the same pattern has found the stored ones."""
        config = self._config
        if self.entries or not (self.source.has_jobs and self.records.rows):
            return False
        earlier = saved_source_configs(LocalStore(config.output))
        return any(
            origin_of(old) == origin_of(config) and old.pattern == config.pattern for old in earlier
        )

    @cached_property
    def table_units(self) -> TableUnits:
        """The units in the rows of the stored runs that are not read again."""
        return table_units(self.runs, self.to_read, self.records.rows)

    def is_metadata_due(self) -> bool:
        """Return whether the schema or the metadata must change, or raise if they cannot."""
        update = SchemaUpdate(self._config, self.records, self.origins, self.table_units)
        return update.is_due(has_runs=bool(self.to_read))

    def check(self) -> None:
        """Raise if there is no run, or if those to be read would not match the stored ones."""
        config, sources = self._config, (row["source"] for row in self.records.rows.values())
        if not (self.to_read or self.left("quarantined") or self._is_all_purged()):
            check_has_runs(config, self.entries)
        has_table = (source and parameters_checksum(source["fingerprint"]) for source in sources)
        if self.to_read and not config.parameters and any(has_table):
            raise UsageError(
                f"The runs in {config.output} have parameters from a table, and the new ones would "
                "have none. Give the table with --parameters, or in simshard.yaml."
            )
        paths = (paths_of(run) for run in self.to_read if run["path"])
        check_read_alike(self.records.manifest, config, paths)

    def _changed_checks(self) -> list[str]:
        saved = self.records.saved
        earlier = {saved[origin].checks for origin in self.origins if origin in saved}
        staying = self.records.rows.keys() - set(self.withdrawn)
        if earlier - {None, checks_checksum(self._config)} and any(map(self._is_own, staying)):
            return [
                "The checks have changed, and an ingest applies them only to the runs that it "
                "reads. To apply them to the stored samples: simshard check"
            ]
        return []


def _check_named_runs(patterns: list[str], known: Collection[str]) -> None:
    """Raise if something that `--replace` was given stands for no run."""
    for pattern in patterns:
        if not any(map(IngestOptions(replace=[pattern]).replaces, known)):
            raise UsageError(
                f'--replace: there is no run "{pattern}".{did_you_mean(pattern, known)} '
                "Nothing was changed."
            )


def _absolute_excludes(config: Config) -> list[str]:
    """Warn of absolute paths in `exclude`, and raise if one was meant for something in `runs`."""
    absolute = [name for name in config.exclude if name.startswith(("/", "~/"))]
    for name in absolute:
        path = Path(name).expanduser().resolve()
        if config.runs in path.parents:
            raise UsageError(
                f"exclude: {name} would match nothing. Write it relative to runs: "
                f"{path.relative_to(config.runs)}"
            )
    warning = f"exclude: {listed(absolute)} matches nothing. Write it relative to runs."
    return [warning] if absolute else []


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
