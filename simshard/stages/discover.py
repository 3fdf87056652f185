"""Discover: list the runs that are new or changed since the current version."""

from pathlib import Path
from typing import TypedDict

from simshard.model.config import Config
from simshard.model.errors import SimshardError, UsageError
from simshard.model.handoffs import Discovery
from simshard.model.wording import counted, listed, printable
from simshard.sources.custom import reader_file
from simshard.sources.entries import Entry, fingerprint
from simshard.sources.parameters import Value, read_table
from simshard.sources.plaid_dataset import is_plaid_dataset, missing_samples
from simshard.sources.runs import find_runs
from simshard.stages.known import metadata_for, settings_checksum, stored_runs
from simshard.store.files import checksum_of_json, to_json
from simshard.store.folder import Folder
from simshard.store.ledger import read_ledger


class Run(TypedDict):
    id: str
    path: str
    split: str | None
    number: int | None  # in its split, if `path` is a whole dataset
    parameters: dict[str, Value]
    # Of its files and, after a colon, of its row in the table.
    fingerprint: str
    nbytes: int
    problem: str | None


def list_runs(config: Config) -> list[Entry]:
    if config.runs == config.output:
        raise UsageError(f"{config.runs} cannot be both the runs and the output.")
    ours = [
        config.output,
        config.parameters and config.parameters.file,
        config.reader and reader_file(config.reader),
    ]
    entries = find_runs(config.runs, config.pattern, [p for p in ours if isinstance(p, Path)])
    if not entries:
        matching = "" if config.pattern == "*" else f' that matches "{config.pattern}"'
        raise SimshardError(f"No run{matching} was found in {config.runs}. Nothing was committed.")
    if config.reader and entries[0].mark:
        raise UsageError(
            f"reader: the samples of {config.runs} have no files of their own to read."
        )
    return entries


def discover(config: Config) -> Discovery:
    folder = Folder(config.output)
    entries = list_runs(config)
    rows = read_table(config.parameters).values() if config.parameters else {}
    manifest, ledger = folder.current(), read_ledger(folder)
    if manifest and manifest.layout != config.layout:
        raise UsageError(
            f"{config.output} has the {manifest.layout} layout. Set `layout: {manifest.layout}` in "
            "simshard.yaml, or ingest into a new dataset."
        )
    stored, settings = stored_runs(folder, manifest), settings_checksum(config)

    pending, outstanding = [], set()
    for entry in entries:
        run = _run(entry, config, rows)
        if entry.id in stored and not entry.problem:
            known = ledger.confirmed.get(entry.id) or stored[entry.id]["fingerprint"] or ""
            # A stored run keeps its parameters when its row is taken out of the table.
            if run["fingerprint"] in (known, known.partition(":")[0]):
                continue
        outstanding.add(entry.id)
        held = ledger.quarantined.get(entry.id)
        same = held and (held.fingerprint, held.settings) == (run["fingerprint"], settings)
        if not (same and held and held.accepted):
            pending.append(run)

    if (
        pending
        and not config.parameters
        and any(":" in str(r["fingerprint"]) for r in stored.values())
    ):
        raise UsageError(
            f"The runs in {config.output} have parameters from a table, and the new ones would "
            "have none. Give the table with --parameters, or in simshard.yaml."
        )
    whole = is_plaid_dataset(config.runs) and config.pattern == "*"
    warnings = missing_samples(config.runs, entries) if whole else []
    found = {entry.id for entry in entries}
    if config.parameters and (spare := [r for r in rows if r not in found and r not in stored]):
        warnings.append(
            f"{config.parameters.file.name} has {counted(len(spare), 'row')} without a run: "
            f"{listed(spare)}."
        )

    runs_file = folder.staging / "runs.json"
    folder.write(runs_file, to_json(pending))
    source = printable(str(config.runs))
    return Discovery(
        found=len(entries),
        pending=len(pending),
        runs_file=runs_file,
        forgotten=[
            run
            for run, held in ledger.quarantined.items()
            if run not in outstanding and (run in found or held.source == source)
        ],
        metadata_changed=not manifest
        or manifest.metadata != metadata_for(config, manifest, stored),
        warnings=warnings,
    )


def _run(entry: Entry, config: Config, rows: dict[str, dict[str, Value]]) -> Run:
    mark, nbytes = entry.mark or fingerprint(entry.path)
    problem = entry.problem
    if problem:
        mark = checksum_of_json(problem)
    elif entry.id in rows:
        mark += ":" + checksum_of_json(sorted(rows[entry.id].items()))
    elif config.parameters:
        problem = (
            f"{config.parameters.file.name} has no row for it. Add one with the id {entry.id}; "
            f"the ids there are {listed(rows, 3)}."
        )
    return Run(
        id=entry.id,
        path=str(entry.path),
        split=entry.split,
        number=entry.number if entry.mark else None,
        parameters=rows.get(entry.id, {}),
        fingerprint=mark,
        nbytes=nbytes,
        problem=problem,
    )
