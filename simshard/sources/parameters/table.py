"""Reads the parameters as a table, with a row for each run and a type for each column."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simshard.config.parameters import ColumnType, Parameters, Range
from simshard.config.text import decode_parameters, read_bytes
from simshard.model.errors import UsageError
from simshard.model.wording import listed
from simshard.sources.entries import Value
from simshard.sources.parameters.binary import read_parquet, read_workbook
from simshard.sources.parameters.cells import GROUPED, has_decimal_commas, infer, parse
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.delimited import split
from simshard.sources.parameters.id_column import INDEX, find_id_column
from simshard.sources.parameters.nested import parse_json, sheet_of
from simshard.sources.parameters.sheet import (
    ID_NAMES,
    MAX_BYTES,
    Sheet,
    from_header,
    normalize_name,
)


class TableRow(NamedTuple):
    """One run's cells, with where they came from."""

    location: str  # such as `table.csv, line 3`
    line: int
    id: str
    cells: dict[str, str]


@dataclass
class Table:
    """Rows of text cells, with the types and ranges that give them their values."""

    types: dict[str, ColumnType]
    rows: list[TableRow]
    ranges: Mapping[str, Range]
    id_column: str = "run"
    unit: str = "line"
    decimal_comma: bool = False
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, rows: list[TableRow], columns: list[str], declared: Declared) -> "Table":
        """Build a table, and infer the types that are not declared."""
        types = {
            name: declared.types.get(name) or infer([row.cells.get(name, "") for row in rows])
            for name in columns
        }
        return cls(types, rows, declared.ranges)

    def values_of(self, row: TableRow) -> dict[str, Value]:
        """Parse a row's cells. One that does not parse stays text, for validation to report."""
        parsed = ((n, c, parse(c, self.types[n], self.decimal_comma)) for n, c in row.cells.items())
        return {name: str(cell) if value is None else value for name, cell, value in parsed}

    def fault(self, name: str, cell: str) -> str | None:
        """Return why a cell is not of its column's type or not in its range, or else None."""
        value, limits = parse(cell, self.types[name], self.decimal_comma), self.ranges.get(name)
        if value is None:
            mark = "comma" if self.decimal_comma else "point"
            expected = f"a plain number with a decimal {mark}"
            if self.types[name] == "integer":
                expected = "a 64-bit integer"
            return (
                f'"{cell[:60]}" is not {expected}. '
                "Correct it, or give the column's type in parameters.types."
            )
        if limits is None:
            return None
        if isinstance(value, str) or math.isnan(value):
            return f'"{cell[:60]}" is not a number, and parameters.ranges asks for one.'
        if limits.min is not None and value < limits.min:
            return f"{cell} is below {limits.min:g}, the min in parameters.ranges."
        if limits.max is not None and value > limits.max:
            return f"{cell} is above {limits.max:g}, the max in parameters.ranges."
        return None


def read_table(
    settings: Parameters, declared: Declared | None = None, runs: Collection[str] = ()
) -> Table:
    """Read the table in `settings.file`. The `runs` show which column has the ids."""
    path, declared = Path(settings.file or ""), declared or Declared.by(settings)
    warnings: list[str] = []
    sheet = _sheet(path, settings, runs, warnings)
    (header_line, header), *body = sheet.lines
    # A header that is all capitals, down to the name of its ids, says nothing about case.
    has_id_name = any(normalize_name(name) in ID_NAMES for name in header)
    if has_id_name and all(name == name.upper() for name in header):
        header = [name.lower() for name in header]
    header = declared.respell(header)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UsageError(
            f"{path}, {sheet.unit} {header_line}: two columns are called {listed(repeated)}."
        )
    ids = find_id_column(header, [cells for _, cells in body], settings.id_column, runs, path)
    columns = [name for index, name in enumerate(header) if name and index != ids]
    if not columns:
        raise UsageError(f"{path} has no column besides its ids.")

    rows, needed = [], header.index(columns[-1]) + 1
    for line, cells in body:
        location = f"{path}, {sheet.unit} {line}"
        # A first column without a name is the index that pandas writes.
        unnamed = (c for p, c in enumerate(cells) if p and (p >= len(header) or not header[p]))
        if any(unnamed) or len(cells) < needed:
            raise UsageError(
                f"{location}: its {len(cells)} cells do not match the header on "
                f"{sheet.unit} {header_line} ({listed(header)}). "
                "Each cell needs a column with a name."
            )
        by_name = dict(zip(header, cells, strict=False))
        run = cells[ids] if ids < len(cells) else ""
        rows.append(TableRow(location, line, str(run), {name: by_name[name] for name in columns}))

    table = Table.of(rows, columns, declared)
    table.id_column, table.unit, table.warnings = header[ids] or INDEX, sheet.unit, warnings
    numeric = [name for name in columns if table.types[name] != "text"]
    numbers = [row.cells[name] for row in rows for name in numeric]
    table.decimal_comma = has_decimal_commas(numbers, sheet.delimiter)
    if sheet.delimiter == ";" and not table.decimal_comma:
        check_points(rows, [name for name in numeric if name not in declared.types])
    return table


def _sheet(path: Path, settings: Parameters, runs: Collection[str], warnings: list[str]) -> Sheet:
    data = read_bytes(path, MAX_BYTES)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(path, settings)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{path} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if data.startswith(b"PAR1") and b"\0" in data:
        return read_parquet(path, settings)
    text = decode_parameters(data, path, settings.encoding)
    if path.suffix.lower() in (".json", ".jsonl"):
        return sheet_of(parse_json(text, path), path, settings.id_column, runs)
    return split(text, path, partial(from_header, id_column=settings.id_column))


def check_points(rows: list[TableRow], columns: list[str]) -> None:
    """Raise `UsageError` if every point in these columns could separate thousands.

    Semicolons come from places where 45.000 is forty-five thousand.
    """
    dotted = [(row, name) for row in rows for name in columns if "." in row.cells[name]]
    if dotted and all(GROUPED.fullmatch(row.cells[name]) for row, name in dotted):
        row, name = dotted[0]
        raise UsageError(
            f'{row.location}, column "{name}": the point in "{row.cells[name]}" may '
            "separate thousands. Remove it if so, or else declare the column float in "
            "parameters.types."
        )
