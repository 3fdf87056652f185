"""Checks the configuration against the runs and their parameters, before any heavy read."""

from simshard.config.parameters import Parameters
from simshard.config.settings import EVERY_SPLIT, Config
from simshard.model.errors import UsageError
from simshard.model.split_names import DEFAULT_SPLIT
from simshard.model.wording import counted, did_you_mean, listed
from simshard.sources.entries import Entry
from simshard.sources.given_splits import with_given_splits
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.dataset import dataset_entries, is_plaid_dataset
from simshard.sources.kinds.parent import is_simshard_dataset
from simshard.sources.parameters.join import MAX_LISTED, SourceRows, merge_sources, read_sources
from simshard.sources.parameters.stored import runs_in_dataset
from simshard.store.local import LocalStore


def check_settings(config: Config) -> None:
    """Raise `UsageError` for an unknown column or split, or for a fault in the parameters."""
    if config.deciding_parameters and not (config.parameters or is_simshard_dataset(config.runs)):
        raise UsageError("splits by a column or a group need a table: set parameters.")
    needs_runs = config.parameters or config.checks.required.keys() - {EVERY_SPLIT}
    source = open_source(config) if needs_runs else None
    entries = source.entries() if source else []
    sources = read_sources(config, entries, source.left_out if source else ())
    if config.parameters:
        _check_names(config, config.parameters, sources, entries)
        _check_values(config.parameters, sources)
    _check_splits(config, entries, sources)


def _check_names(
    config: Config, parameters: Parameters, sources: list[SourceRows], entries: list[Entry]
) -> None:
    if not all(source.table.types for source in sources):
        return  # No run has its own parameters, and each will be told so.
    columns = list(dict.fromkeys(name for source in sources for name in source.table.types))
    columns += {name for entry in entries for name in entry.parameters}.difference(columns)
    splits = config.splits
    named: dict[str, list[str | None]] = {
        "parameters.types": list(parameters.types),
        "parameters.ranges": list(parameters.ranges),
        "splits.column": [splits.column] if splits else [],
        "splits.group": [splits.group] if splits else [],
    }
    holder = f"{listed(parameters.files)} has" if parameters.file else "the runs have"
    holder = "the tables have" if parameters.files[1:] else holder
    for key, names in named.items():
        for name in names:
            if name and name not in columns:
                raise UsageError(
                    f'{key}: {holder} no column "{name}".{did_you_mean(name, columns)} '
                    f"The columns are: {listed(columns, 30)}."
                )


def _check_values(parameters: Parameters, sources: list[SourceRows]) -> None:
    """Raise one error for all the faults, so that the table can be put right in one go."""
    from simshard.checks.own_schema import schema_faults
    from simshard.checks.table import table_faults

    first, tables = sources[0], sources[: len(parameters.files)]
    faults = [fault for source in tables for fault in table_faults(source.table)]
    values = (
        {}
        if faults or not (parameters.pandera or tables[1:])
        else merge_sources(sources, ()).values
    )
    if parameters.pandera and values:
        locations = {
            run: row.location if len(tables) == 1 else run
            for source in sources[::-1]
            for run, row in source.by_run.items()
        }
        faults = schema_faults(parameters.pandera, values, locations, first.table.id_column)
    if not faults:
        return
    if len(faults) > MAX_LISTED:
        faults[MAX_LISTED:] = [f"... and {len(faults) - MAX_LISTED:,} more."]
    for source in tables:
        if runs := source.problems:
            lacking = f"{counted(len(runs), 'run')}: {listed(runs, MAX_LISTED)}"
            faults.append(f"{source.table.name} has no row for {lacking}.")
        faults += source.warnings
    raise UsageError("\n".join(faults))


def _check_splits(config: Config, entries: list[Entry], sources: list[SourceRows]) -> None:
    rule = config.splits
    names = {DEFAULT_SPLIT}
    if is_simshard_dataset(config.runs) and not rule:
        manifest = LocalStore(config.runs).current()
        names = set(manifest.splits if manifest else config.checks.required)
    elif is_plaid_dataset(config.runs) and not rule:
        names = {str(entry.split) for entry in dataset_entries(config.runs)}
    elif rule and rule.column:
        rows = (row for source in sources for row in source.table.rows)
        names = {str(row.cells[rule.column]) for row in rows if rule.column in row.cells}
        names |= {str(value) for entry in entries for value in entry.parameters.values()}
    elif rule:
        names = set(with_given_splits(config, [], ()).names)
    elif entries:
        known, _ = runs_in_dataset(config.output)
        names |= set(with_given_splits(config, entries, known).names)
    for name in config.checks.required.keys() - names - {EVERY_SPLIT}:
        raise UsageError(
            f'checks.required: there is no split "{name}".{did_you_mean(name, names)} '
            f"The splits are: {listed(sorted(names))}."
        )
