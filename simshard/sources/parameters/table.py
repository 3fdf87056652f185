"""Reads the parameters as a table, with a row for each run and a type for each column."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from simshard.config.parameters import PLACEHOLDER, ColumnType, Parameters, Range
from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.wording import listed
from simshard.sources.entries import Value
from simshard.sources.parameters.cells import GROUPED, has_decimal_commas, infer, is_number, parse
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.id_column import INDEX, IdFinder
from simshard.sources.parameters.matching import NUMBER, Matches
from simshard.sources.parameters.run_order import check_not_moved
from simshard.sources.parameters.sheet import normalize_name
from simshard.sources.parameters.table_file import TableFile, read_files


class TableRow(NamedTuple):
    """One run's cells, with where they came from."""

    location: str  # such as `table.csv, line 3`
    line: int
    id: str
    cells: dict[str, str]
    units: Mapping[str, str] = {}  # by name


@dataclass
class Table:
    """Rows of text cells, with the types and ranges that give them their values."""

    types: dict[str, ColumnType]
    rows: list[TableRow]
    ranges: Mapping[str, Range]
    id_column: str = "run"
    unit: str = "line"
    decimal_comma: bool = False
    is_keyed: bool = False  # whether its ids are parts of a key of several columns
    name: str = ""  # of its file, if it is one
    matches: Matches = field(default_factory=lambda: Matches({}, {}))
    spare: list[str] = field(default_factory=list)  # the ids without a run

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


def read_tables(settings: Parameters, declared: Declared, runs: Collection[str]) -> list[Table]:
    """Read the tables in `settings.file`, and match each one's rows to the `runs`."""
    files = read_files(settings, declared, runs)
    tables = [_table(file, settings, declared, runs) for file in files]
    # Tables may share the runs between them, and a parameter has one type in all runs.
    floats = {name for table in tables for name, kind in table.types.items() if kind == "float"}
    for table in tables:
        table.types |= {name: "float" for name in floats if table.types.get(name) == "integer"}
    return tables


def read_table(
    settings: Parameters, declared: Declared | None = None, runs: Collection[str] = ()
) -> Table:
    """Read the only table in `settings.file`. The `runs` show which column has the ids."""
    (table,) = read_tables(settings, declared or Declared.by(settings), runs)
    return table


def _table(
    file: TableFile, settings: Parameters, declared: Declared, runs: Collection[str]
) -> Table:
    header = file.header
    found = IdFinder(file.path, header, file.body, settings, runs).find()
    # The parts of a key are parameters too, unless the run's name gives them.
    in_name = set(map(normalize_name, PLACEHOLDER.findall(settings.run_name or "")))
    only_ids = [
        index
        for index in found.columns
        if not settings.id_columns[1:] or normalize_name(header[index]) in {*in_name, "run"}
    ]
    columns = [name for index, name in enumerate(header) if name and index not in only_ids]
    if not columns:
        raise UsageError(f"{file.path} has no column besides its ids.")
    units = {name: unit for name, unit in file.units.items() if name in columns}

    used = found.matches.used
    # A row without an id may be a run's, unless every run has one.
    is_complete = bool(runs) and len(found.matches.rows) == len(runs)
    last = max((n for n, own in enumerate(found.ids) if own in used), default=len(found.ids))
    ids = [
        own or (f"{file.sheet.unit} {line}" if is_complete or n > last else "")
        for n, (own, (line, _)) in enumerate(zip(found.ids, file.body, strict=True))
    ]
    spare = [own for own in dict.fromkeys(ids) if own and own not in used]
    # A run to come is named like those that are there. Any other row, like "Mean", has no say.
    forms = set(map(_form, used)) if spare else set()
    remarks = {own for own in spare if used and _form(own) not in forms}
    rows = []
    for own, (line, cells) in zip(ids, file.body, strict=True):
        if own not in remarks:
            _check_width(file, line, cells, columns[-1])
        by_name = dict(zip(header, cells, strict=False))
        by_name = {name: by_name.get(name, "") for name in columns}
        rows.append(TableRow(f"{file.path}, {file.sheet.unit} {line}", line, own, by_name, units))
    deciding = [row for row in rows if row.id not in remarks]
    types = {
        name: declared.types.get(name) or _type_of(name, rows, used, remarks, declared)
        for name in columns
    }
    id_column = ", ".join(header[index] or INDEX for index in found.columns) or "run"
    table = Table(
        types,
        rows,
        declared.ranges,
        id_column,
        file.sheet.unit,
        is_keyed=bool(settings.id_columns[1:]),
        name=file.path.name,
        matches=found.matches,
        spare=spare,
    )
    numeric = [name for name in columns if types[name] != "text"]
    numbers = list(filter(is_number, (row.cells[name] for row in deciding for name in numeric)))
    table.decimal_comma = has_decimal_commas(numbers, file.sheet.delimiter)
    if file.sheet.delimiter == ";" and not table.decimal_comma:
        check_points(deciding, [name for name in numeric if name not in declared.types])
    if not found.columns:
        values = {row.id: table.values_of(row) for row in deciding}
        check_not_moved(file.path, values, declared.stored.by_run)
    return table


def _form(row_id: str) -> str:
    return re.sub(f"-?{NUMBER}", "0", row_id)


def _check_width(file: TableFile, line: int, cells: list[str], last_column: str) -> None:
    header, unit = file.header, file.sheet.unit
    # A first column without a name is the index that pandas writes.
    unnamed = (c for p, c in enumerate(cells) if p and (p >= len(header) or not header[p]))
    if any(unnamed) or len(cells) <= header.index(last_column):
        raise UsageError(
            f"{file.path}, {unit} {line}: its {len(cells)} cells do not match the header on "
            f"{unit} {file.sheet.lines[0][0]} ({listed(header)}). "
            "Each cell needs a column with a name."
        )


def _type_of(
    name: str, rows: list[TableRow], used: set[str], remarks: set[str], declared: Declared
) -> ColumnType:
    """Infer a column's type from the runs' own rows, and from the numbers of the runs to come."""
    by_all = infer([row.cells[name] for row in rows])
    if len(used) in (0, len(rows)):
        return by_all
    own = [row.cells[name] for row in rows if row.id in used]
    coming = [row.cells[name] for row in rows if row.id not in used and row.id not in remarks]
    kind = infer(own if any(own) else coming)
    if kind == "integer":
        kind = infer([*own, *filter(is_number, coming)])
    # Earlier releases let every row decide, and what they stored keeps its type.
    return by_all if kind != by_all and declared.stored.type_of(name) == by_all else kind


def check_points(rows: list[TableRow], columns: list[str]) -> None:
    """Raise `AmbiguousError` if every point in these columns could separate thousands.

    Semicolons come from places where 45.000 is forty-five thousand.
    """
    dotted = [(row, name) for row in rows for name in columns if "." in row.cells[name]]
    if dotted and all(GROUPED.fullmatch(row.cells[name]) for row, name in dotted):
        row, name = dotted[0]
        types = {name: "float" for _, name in dotted}
        raise AmbiguousError(
            f'{row.location}, column "{name}": the point in "{row.cells[name]}" may '
            "separate thousands. Remove it if so.",
            [Choice("it is a decimal point", {"parameters": {"types": types}})],
        )
