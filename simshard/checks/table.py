"""The parameter table's pandera schema."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import pandera.pandas as pa

from simshard.checks.failures import failing_rows
from simshard.model.errors import UsageError
from simshard.model.wording import counted, listed
from simshard.sources.parameters import Table

_MOST_SHOWN = 20


def check_table(table: Table) -> None:
    """Raise one error that lists every cell and id at fault."""
    columns = [name for name, kind in table.types.items() if kind != "text"]
    # Columns go by number, since a user's names could be anything.
    frame = pd.DataFrame(
        [[row.id, *(row.cells[name] for name in columns)] for row in table.rows],
        columns=["id", *map(str, range(len(columns)))],
        dtype=object,
    )
    checks: dict[str, Callable[[pd.DataFrame], pd.Series[bool]]] = {
        "no id": lambda frame: frame["id"] != "",
        "repeated id": lambda frame: (frame["id"] == "") | ~frame["id"].duplicated(),
        **{str(n): partial(_parses, table, name, str(n)) for n, name in enumerate(columns)},
    }
    schema = pa.DataFrameSchema(checks=[pa.Check(test, name=name) for name, test in checks.items()])

    problems: list[str] = []
    for place, check in failing_rows(schema, frame):
        row = table.rows[place]
        if len(problems) == _MOST_SHOWN:
            problems.append("... and more.")
            break
        if check == "no id":
            problem = f'column "{table.id_column}": the run id is empty.'
        elif check == "repeated id":
            lines = [other.line for other in table.rows if other.id == row.id]
            problem = f'run "{row.id}" has {counted(len(lines), "row")}, on lines {listed(lines)}.'
        else:
            name = columns[int(check)]
            mark = "comma" if table.decimal_comma else "point"
            expected = f"a plain number with a decimal {mark}"
            if table.types[name] == "integer":
                expected = "a 64-bit integer"
            problem = (
                f'column "{name}": "{row.cells[name]}" is not {expected}. '
                "Correct it, or give the column's type in parameters.types."
            )
        problems.append(f"{table.path}, line {row.line}, {problem}")
    if problems:
        raise UsageError("\n".join(problems))


def _parses(table: Table, name: str, column: str, frame: pd.DataFrame) -> "pd.Series[bool]":
    return frame[column].map(lambda cell: table.parse(name, cell) is not None)
