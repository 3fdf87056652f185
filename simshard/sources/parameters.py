"""The parameter table: a CSV file with a row for each run."""

import csv
import io
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import UsageError
from simshard.model.sourcing import ColumnType, Parameters
from simshard.model.text import read_text
from simshard.model.wording import listed, nearest
from simshard.sources.entries import Value

_ID_NAMES = ("run", "run_id", "id", "case", "case_id", "name")
_INTEGER = re.compile(r"[+-]?[0-9]+")
_FLOAT = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([ed][+-]?[0-9]+)?|nan|inf|infinity)", re.I)
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,][0-9]{3})+")
_ZERO_PADDED = re.compile(r"0[0-9]+")
# Also what a spreadsheet makes of a number: 1,234.5 or 1 234 or 12%.
_MEANT_AS_NUMBER = re.compile(r"[(+\u2212-]?[.,]?[0-9][0-9.,'\s]*([ed][+-]?[0-9]+)?[%)]?", re.I)


class TableRow(NamedTuple):
    line: int
    id: str
    cells: dict[str, str]


@dataclass
class Table:
    path: Path
    id_column: str
    types: dict[str, ColumnType]
    rows: list[TableRow]
    decimal_comma: bool

    def parse(self, column: str, cell: str) -> Value | None:
        """None if the cell is not of its column's type. An empty numeric cell is NaN."""
        kind = self.types[column]
        if kind == "text":
            return cell
        if not cell:
            return math.nan
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if kind == "integer":
            return int(cell) if _INTEGER.fullmatch(cell) and abs(int(cell)) < 2**63 else None
        if self.decimal_comma:
            # Beside decimal commas, a point may separate thousands.
            cell = "" if "." in cell else cell.replace(",", ".")
        return float(cell.lower().replace("d", "e")) if _FLOAT.fullmatch(cell) else None

    def values(self) -> dict[str, dict[str, Value]]:
        """By run id. A cell that does not parse stays text, for validation to report."""
        return {
            row.id: {
                column: cell if (value := self.parse(column, cell)) is None else value
                for column, cell in row.cells.items()
            }
            for row in self.rows
        }

    def column(self, name: str, key: str) -> str:
        """Check that the column which the configuration's `key` names is there."""
        return _known(name, list(self.types), self.path, key)


def read_table(settings: Parameters) -> Table:
    path = settings.file
    delimiter, lines = _split(read_text(path), path)
    (header_line, header), *body = lines
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UsageError(f"{path}, line {header_line}: two columns are called {listed(repeated)}.")
    if settings.id_column is not None:
        id_place = header.index(_known(settings.id_column, header, path, "parameters.id_column"))
    else:
        spelt = [re.sub(r"[ -]", "_", name.lower()) for name in header]
        first_named = next(place for place, name in enumerate(header) if name)
        id_place = next((spelt.index(name) for name in _ID_NAMES if name in spelt), first_named)
    columns = [name for place, name in enumerate(header) if name and place != id_place]

    rows = []
    for line, cells in body:
        # A first column without a name is the index that pandas writes.
        unnamed = (c for p, c in enumerate(cells) if p and (p >= len(header) or not header[p]))
        if any(unnamed) or len(cells) < header.index(columns[-1]) + 1:
            raise UsageError(
                f"{path}, line {line}: its {len(cells)} cells do not match the header on "
                f"line {header_line} ({listed(header)}). "
                "A title above the header must fill one cell."
            )
        by_name = dict(zip(header, cells, strict=False))
        run = cells[id_place] if id_place < len(cells) else ""
        rows.append(TableRow(line, run, {name: by_name[name] for name in columns}))

    types = {name: _infer([row.cells[name] for row in rows]) for name in columns}
    for name, kind in settings.types.items():
        types[_known(name, columns, path, "parameters.types")] = kind
    numbers = [row.cells[name] for row in rows for name in columns if types[name] != "text"]
    decimal_comma = _has_decimal_commas(numbers, delimiter)
    if delimiter == ";" and not decimal_comma:
        _check_points(
            path, rows, [n for n in columns if types[n] == "float" and n not in settings.types]
        )
    return Table(path, header[id_place], types, rows, decimal_comma)


def _known(name: str, columns: list[str], path: Path, key: str) -> str:
    if name not in columns:
        raise UsageError(
            f'{key}: {path} has no column "{name}".{nearest(name, columns)} '
            f"Its columns are: {listed(columns, 30)}."
        )
    return name


def _split(text: str, path: Path) -> tuple[str, list[tuple[int, list[str]]]]:
    """The delimiter that gives the most regular table, and its lines from the header on."""
    best: tuple[int, str, list[tuple[int, list[str]]]] = (0, "", [])
    broken = None
    for delimiter in "\t;,":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            broken = f"{path}, line {reader.line_num}: {error}."
            continue
        lines = [line for line in lines if any(line[1])]
        # Above the header there may be a title, which fills one cell.
        start = next((n for n, (_, cells) in enumerate(lines) if sum(map(bool, cells)) > 1), None)
        if start is not None:
            regular = sum(len(cells) == len(lines[start][1]) for _, cells in lines[start:])
            if regular > best[0]:
                best = regular, delimiter, lines[start:]
    if not best[0]:
        raise UsageError(
            broken
            or f"{path} is not a table: it needs a header, a column of run ids and one of "
            "parameters, separated by commas, semicolons or tabs."
        )
    return best[1], best[2]


def _infer(cells: list[str]) -> ColumnType:
    """One number makes a column numeric, so that a typing slip cannot turn it all into text."""
    numbers = [cell for cell in cells if _MEANT_AS_NUMBER.fullmatch(cell) or _FLOAT.fullmatch(cell)]
    whole = all(_INTEGER.fullmatch(cell.lstrip("\N{MINUS SIGN}")) for cell in numbers)
    codes = whole and len(numbers) == sum(map(bool, cells))
    if not numbers or (codes and any(map(_ZERO_PADDED.fullmatch, numbers))):
        return "text"
    return "integer" if whole else "float"


def _has_decimal_commas(numbers: list[str], delimiter: str) -> bool:
    with_comma = [cell for cell in numbers if "," in cell]
    if delimiter == ";":
        return bool(with_comma)
    # Elsewhere 1,500 may be fifteen hundred, so some cell must be beyond doubt.
    return any(not _GROUPED.fullmatch(cell.partition(".")[0]) for cell in with_comma)


def _check_points(path: Path, rows: list[TableRow], columns: list[str]) -> None:
    """Semicolons come from places where 45.000 is forty-five thousand."""
    dotted = [(row, name) for row in rows for name in columns if "." in row.cells[name]]
    if dotted and all(_GROUPED.fullmatch(row.cells[name]) for row, name in dotted):
        row, name = dotted[0]
        raise UsageError(
            f'{path}, line {row.line}, column "{name}": the point in "{row.cells[name]}" may '
            "separate thousands. Remove it if so, or else declare the column float in "
            "parameters.types."
        )
