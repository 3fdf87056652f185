"""Reads parameter tables from Excel workbooks and Parquet files."""

import datetime
import re
import warnings
import zipfile
from decimal import Decimal
from pathlib import Path
from typing import Any

from simshard.config.parameters import Parameters
from simshard.model.errors import AmbiguousError, Choice, UsageError, describe
from simshard.model.wording import listed
from simshard.sources.formats.extras import import_extra
from simshard.sources.parameters.cells import ExactNumber, tidy
from simshard.sources.parameters.nested import Pairs, sheet_of
from simshard.sources.parameters.sheet import Line, Sheet, check_size, from_header, one_column

_MAX_UNPACKED = 200_000_000


def read_workbook(path: Path, settings: Parameters) -> Sheet:
    """Read the sheet that `settings` names, or else the only visible one with a table."""
    openpyxl = import_extra("openpyxl", "excel", path)
    import_extra("defusedxml", "excel", path)  # with which openpyxl refuses XML entities
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            with zipfile.ZipFile(file) as archive:
                _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
            books = [
                openpyxl.load_workbook(file, read_only=True, data_only=v) for v in (True, False)
            ]
            names = [sheet.title for sheet in books[0].worksheets if sheet.sheet_state == "visible"]
            has_sheet = settings.sheet in books[0].sheetnames
            # Among several workbooks, the key may be meant for another.
            if settings.sheet and not has_sheet and (names[1:] or not settings.files[1:]):
                raise UsageError(
                    f'parameters.sheet: {path} has no sheet "{settings.sheet}". '
                    f"Its sheets are: {listed(names)}."
                )
            chosen = [settings.sheet] if settings.sheet and has_sheet else names
            sheets = {name: _lines(path, *(book[name] for book in books)) for name in chosen}
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"{path} is cut short, damaged or not an .xlsx workbook: {describe(error)}"
        ) from error
    wide = {
        name: own
        for name, lines in sheets.items()
        if (own := from_header(lines, settings.id_columns))
    }
    tables = wide or {name: own for name, lines in sheets.items() if (own := one_column(lines))}
    if len(tables) > 1:
        raise AmbiguousError(
            f"{path} has the tables {listed(tables)}. Name one in parameters.sheet.",
            [
                Choice(
                    f"with the columns {listed(filter(None, lines[0][1]), 4)}",
                    {"parameters": {"sheet": name}},
                )
                for name, lines in tables.items()
            ],
        )
    if not tables:
        raise UsageError(f"{path} holds no table: it needs a header, and a row for each run.")
    return Sheet(tables.popitem()[1])


def _lines(path: Path, values: Any, formulas: Any) -> list[Line]:
    lines: list[Line] = []
    width = visited = 0
    for sheet in (values, formulas):
        # The size that a sheet states is often wrong.
        sheet.reset_dimensions()
    for number, (row, typed) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        # Cells that are only formatted take time too.
        check_size(path, 0, 0, cells=(visited := visited + max(len(row), 1)))
        for cell, source in zip(row, typed, strict=True):
            if cell.value is None and source.data_type == "f" and cell.data_type != "str":
                raise UsageError(
                    f"{path}, row {number}, column {source.column_letter}: its formula has no "
                    "saved result. Open the workbook in a spreadsheet program, and save it."
                )
        cells = [_text(cell.value, cell.number_format) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            width = max(width, len(cells))
            check_size(path, len(lines), width)
            lines.append((number, cells))
    rows = {number: cells + [""] * (width - len(cells)) for number, cells in lines}
    _fill_merged(path, values, rows)
    return list(rows.items())


def _fill_merged(path: Path, sheet: Any, rows: dict[int, list[str]]) -> None:
    """Copy the value of a cell that is merged down into each of its rows."""
    from openpyxl.utils import column_index_from_string

    # openpyxl gives merged cells only if it holds the whole workbook in memory.
    with sheet._get_source() as source:
        spans = re.findall(rb'mergeCell\s+ref="([A-Z]+)([0-9]+):[A-Z]+([0-9]+)"', source.read())
    visited = 0
    for letters, first, last in spans:
        column, top, bottom = column_index_from_string(letters.decode()), int(first), int(last)
        check_size(path, 0, 0, cells=(visited := visited + max(bottom - top, 1)))
        if column <= len(rows.get(top, ())):
            for number in rows.keys() & range(top + 1, bottom + 1):
                rows[number][column - 1] = rows[top][column - 1]


def _text(value: Any, number_format: str | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and re.fullmatch("00+", number_format or ""):
        return str(value).zfill(len(number_format or ""))
    if isinstance(value, int | float):
        return ExactNumber(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else tidy(str(value))


def read_parquet(path: Path, settings: Parameters) -> Sheet:
    """Read a Parquet table, with any pandas index as a column."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as opened:
            file = pq.ParquetFile(opened)
            about = file.metadata
            check_size(path, about.num_rows, about.num_columns)
            groups = [about.row_group(number) for number in range(about.num_row_groups)]
            chunks = (group.column(n) for group in groups for n in range(about.num_columns))
            check_size(path, 0, 0, cells=sum(chunk.num_values for chunk in chunks))
            _check_unpacked(path, sum(group.total_byte_size for group in groups))
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{path} is cut short, damaged or not Parquet: {error}") from error
    columns = Pairs()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.float32():
            # The 0.8 that was meant, and not 0.800000011920929.
            column = column.cast(pa.string()).cast(pa.float64())
        try:
            cells = _nested(column.to_pylist())
        except UnicodeError:
            raise UsageError(
                f'{path}, column "{name}" is not UTF-8 text. Decode it, or drop it.'
            ) from None
        if not name.startswith("__index_level_"):
            columns.append((name, cells))
        elif not pa.types.is_integer(column.type):
            columns.append(("run", cells))
        elif name == "__index_level_0__":
            columns.insert(0, ("", cells))
    # Of an index that counts evenly, pandas stores only the ends.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in table.column_names:
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == table.num_rows:
                columns.insert(0, (str(index["name"] or ""), _nested(list(numbers))))
    return sheet_of(columns, path, settings.id_columns)


def _nested(value: Any) -> Any:
    if isinstance(value, dict):
        return Pairs((key, _nested(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_nested(item) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    text = _text(value, None)
    return ExactNumber(text) if isinstance(value, Decimal) else text


def _check_unpacked(path: Path, size: int) -> None:
    if size > _MAX_UNPACKED:
        raise UsageError(
            f"{path} unpacks to more than {_MAX_UNPACKED // 10**6} MB, which is the limit."
        )
