"""Checks the ids and cells of the parameter table with pandera."""

from collections import defaultdict
from functools import partial

import pandas as pd

from simshard.checks.failures import RowTest, failing_rows
from simshard.model.wording import counted, listed
from simshard.sources.parameters.table import Table


def table_faults(table: Table) -> list[str]:
    """Return a message for each empty or repeated id, and each cell that is not valid."""
    columns = [name for name, kind in table.types.items() if kind != "text" or name in table.ranges]
    # Columns go by number, since a user's names could be anything.
    frame = pd.DataFrame(
        [[row.id, *(row.cells[name] for name in columns)] for row in table.rows],
        columns=["id", *map(str, range(len(columns)))],
        dtype=object,
    )
    tests: dict[str, RowTest] = {
        "no id": lambda frame: frame["id"] != "",
        "repeated id": lambda frame: (frame["id"] == "") | ~frame["id"].duplicated(),
        **{str(n): partial(_is_sound, table, name, str(n)) for n, name in enumerate(columns)},
    }
    lines = defaultdict(list)
    for row in table.rows:
        lines[row.id].append(row.line)
    faults, failures = [], failing_rows(tests, frame)
    # A run to come may have "pending" for a result. That is a fault only once the run is there.
    spare = set(table.spare) if table.matches.rows else set()
    if all(table.rows[index].id in spare for index, _ in failures):
        return []
    for index, check in failures:
        row = table.rows[index]
        if check == "no id":
            faults.append(f'{row.location}, column "{table.id_column}": the run id is empty.')
        elif check != "repeated id":
            name = columns[int(check)]
            faults.append(f'{row.location}, column "{name}": {table.fault(name, row.cells[name])}')
        elif own := lines.pop(row.id, None):
            faults.append(
                f'{row.location}, column "{table.id_column}": run "{row.id}" has '
                f"{counted(len(own), 'row')}, on {table.unit}s {listed(own)}."
            )
    return faults


def _is_sound(table: Table, name: str, column: str, frame: pd.DataFrame) -> "pd.Series[bool]":
    return frame[column].map(lambda cell: table.fault(name, cell) is None)
