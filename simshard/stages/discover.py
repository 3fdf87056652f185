"""Discover: list the runs that are new or changed since the current version."""

from simshard.model.config import Config
from simshard.model.errors import SimshardError, UsageError
from simshard.model.handoffs import Discovery
from simshard.model.wording import printable
from simshard.sources.entries import Entry, as_run
from simshard.sources.join import join_parameters
from simshard.sources.plaid_dataset import is_plaid_dataset, missing_samples
from simshard.sources.runs import list_runs
from simshard.stages.known import metadata_for, origin_of, settings_checksum, stored_runs
from simshard.store.files import to_json
from simshard.store.folder import Folder
from simshard.store.ledger import read_ledger


def find_runs(config: Config) -> list[Entry]:
    if not (entries := list_runs(config, config.output)):
        matching = "" if config.pattern == "*" else f' that matches "{config.pattern}"'
        raise SimshardError(f"No run{matching} was found in {config.runs}. Nothing was committed.")
    return entries


def discover(config: Config) -> Discovery:
    folder = Folder(config.output)
    entries = find_runs(config)
    manifest, ledger = folder.current(), read_ledger(folder)
    if manifest and manifest.layout != config.layout:
        raise UsageError(
            f"{config.output} has the {manifest.layout} layout. Set `layout: {manifest.layout}` in "
            "simshard.yaml, or ingest into a new dataset."
        )
    stored, settings = stored_runs(folder, manifest), settings_checksum(config)

    joined = join_parameters(config, entries, stored)
    contents = {None, *(row["content"] for row in stored.values())}

    pending, outstanding, origins = [], set(), {origin_of(config)}
    for entry in entries:
        run = as_run(entry, joined.values.get(entry.id, {}), joined.problems.get(entry.id))
        if entry.id in stored and not entry.problem:
            known = ledger.confirmed.get(entry.id) or stored[entry.id]["fingerprint"] or ""
            # A stored run keeps its parameters when its row is taken out of the table.
            if run["fingerprint"] in (known, known.partition(":")[0]):
                origins.add(stored[entry.id]["origin"])
                continue
        outstanding.add(entry.id)
        held = ledger.quarantined.get(entry.id)
        same = held and (held.fingerprint, held.settings) == (run["fingerprint"], settings)
        if not (same and held and held.accepted and held.copy_of in contents):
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
        origins=sorted(origins),
        warnings=warnings + joined.warnings,
    )
