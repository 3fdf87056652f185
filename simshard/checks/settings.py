"""Checking the configuration against the runs and their parameters, before any heavy read."""

from simshard.model.config import DEFAULT_SPLIT, EVERY_SPLIT, Config
from simshard.model.errors import UsageError
from simshard.model.wording import listed, nearest
from simshard.sources.parameters import Table, read_table
from simshard.sources.plaid_dataset import dataset_entries, is_plaid_dataset


def check_settings(config: Config) -> None:
    table = None
    if config.parameters:
        from simshard.checks.table import check_table

        check_table(table := read_table(config.parameters))
    _check_splits(config, table)


def _check_splits(config: Config, table: Table | None) -> None:
    rule = config.splits
    names = {DEFAULT_SPLIT}
    if is_plaid_dataset(config.runs):
        if rule:
            raise UsageError(
                f"splits: {config.runs} is a PLAID dataset, which keeps its own splits."
            )
        names = {str(entry.split) for entry in dataset_entries(config.runs)}
    elif rule and rule.column and table:
        column = table.column(rule.column, "splits.column")
        names = {row.cells[column] for row in table.rows}
    elif rule:
        names = set(rule.fractions)
        if rule.group and table:
            table.column(rule.group, "splits.group")
    for name in config.checks.required.keys() - names - {EVERY_SPLIT}:
        raise UsageError(
            f'checks.required: there is no split "{name}".{nearest(name, names)} '
            f"The splits are: {listed(sorted(names))}."
        )
