"""The parameter table's pandera schema, and the user's own."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
import pandera.pandas as pa
from pandera.errors import SchemaErrors

from simshard.checks.failures import failing_rows, validation_on
from simshard.model.wording import counted, listed
from simshard.sources.entries import Value
from simshard.sources.tables.table import Table


def table_faults(table: Table) -> list[str]:
    """Every cell and id at fault."""
    columns = [name for name, kind in table.types.items() if kind != "text" or name in table.ranges]
    # Columns go by number, since a user's names could be anything.
    frame = pd.DataFrame(
        [[row.id, *(row.cells[name] for name in columns)] for row in table.rows],
        columns=["id", *map(str, range(len(columns)))],
        dtype=object,
    )
    checks: dict[str, Callable[[pd.DataFrame], pd.Series[bool]]] = {
        "no id": lambda frame: frame["id"] != "",
        "repeated id": lambda frame: (frame["id"] == "") | ~frame["id"].duplicated(),
        **{str(n): partial(_is_sound, table, name, str(n)) for n, name in enumerate(columns)},
    }
    schema = pa.DataFrameSchema(checks=[pa.Check(test, name=name) for name, test in checks.items()])

    lines = defaultdict(list)
    for row in table.rows:
        lines[row.id].append(row.line)
    faults = []
    for place, check in failing_rows(schema, frame):
        row = table.rows[place]
        if check == "no id":
            faults.append(f'{row.place}, column "{table.id_column}": the run id is empty.')
        elif check != "repeated id":
            name = columns[int(check)]
            faults.append(f'{row.place}, column "{name}": {table.fault(name, row.cells[name])}')
        elif own := lines.pop(row.id, None):
            faults.append(
                f'{row.place}, column "{table.id_column}": run "{row.id}" has '
                f"{counted(len(own), 'row')}, on {table.unit}s {listed(own)}."
            )
    return faults


def _is_sound(table: Table, name: str, column: str, frame: pd.DataFrame) -> "pd.Series[bool]":
    return frame[column].map(lambda cell: table.fault(name, cell) is None)


def schema_faults(
    schema: Any,
    values: Mapping[str, Mapping[str, Value]],
    places: Mapping[str, str],
    id_column: str,
) -> list[str]:
    """What the user's schema has against a frame with a row for each run, indexed by its id."""
    frame = pd.DataFrame(list(values.values()), pd.Index(list(values), name=id_column))
    if id_column in schema.columns and id_column not in frame:
        frame[id_column] = frame.index
    for name, column in schema.columns.items():
        # Values are stored in 64 bits, whatever width the schema names.
        if name in frame and str(column.dtype).lower().startswith(("int", "uint", "float")):
            with suppress(ValueError, TypeError):
                narrow = frame[name].astype(str(column.dtype))
                if narrow.dtype.kind == "f" or (narrow == frame[name]).all():
                    frame[name] = narrow
    try:
        with validation_on():
            schema.validate(frame, lazy=True)
    except SchemaErrors as errors:
        return list(
            dict.fromkeys(
                _in_words(case, places) for case in errors.failure_cases.to_dict("records")
            )
        )
    return []


def _in_words(case: Mapping[Any, Any], places: Mapping[str, str]) -> str:
    where = [places.get(case["index"], "parameters")]
    if isinstance(case["column"], str):
        where.append(f'column "{case["column"]}"')
    return (
        f"{', '.join(where)}: {case['failure_case']} fails {case['check']} of parameters.pandera."
    )
