"""Reads a file of any format as a sheet, and names its columns."""

import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simshard.config.parameters import Parameters
from simshard.config.text import decode_parameters
from simshard.model.errors import UsageError
from simshard.model.units import same_units
from simshard.model.wording import did_you_mean, listed
from simshard.sources.mirror.folders import read_fetched
from simshard.sources.parameters.binary import read_parquet, read_workbook
from simshard.sources.parameters.cells import is_number, tidy
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.delimited import split
from simshard.sources.parameters.id_column import index_of
from simshard.sources.parameters.matching import match
from simshard.sources.parameters.nested import parse_json, sheet_of
from simshard.sources.parameters.sheet import (
    ID_NAMES,
    MAX_BYTES,
    Line,
    Sheet,
    check_size,
    from_header,
    normalize_name,
    one_column,
)
from simshard.sources.parameters.units import row_of_units, split_units


class TableFile(NamedTuple):
    """A table's columns, by the names of their parameters, and its rows of data."""

    path: Path
    sheet: Sheet
    header: list[str]
    units: dict[str, str]  # by name
    body: list[Line]


def read_files(settings: Parameters, declared: Declared, runs: Collection[str]) -> list[TableFile]:
    """Read each table in `settings.file`, and raise `UsageError` for an id column in none."""
    files = [_read_file(path, settings, declared, runs) for path in settings.files]
    for name in settings.id_columns:
        if all(index_of(name, file.header) is None for file in files):
            columns = dict.fromkeys(column for file in files for column in file.header)
            raise UsageError(
                f'parameters.id_column: there is no column "{name}" in {listed(settings.files)}.'
                f"{did_you_mean(name, columns)} The columns are: {listed(columns, 30)}."
            )
    return files


def _read_file(
    path: Path, settings: Parameters, declared: Declared, runs: Collection[str]
) -> TableFile:
    sheet = _sheet(path, settings, runs)
    (line, typed), *body = sheet.lines
    where = f"{path}, {sheet.unit} {line}"
    columns = split_units(typed)
    # A header that is all capitals, down to the name of its ids, says nothing about case.
    has_id_name = any(normalize_name(name) in ID_NAMES for name in typed)
    spell = str.lower if has_id_name and all(name == name.upper() for name in typed) else str
    names = [declared.name_of(spell(a), spell(b)) for a, (b, _) in zip(typed, columns, strict=True)]
    header = declared.respell(names)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UsageError(f"{where}: two columns are called {listed(repeated)}.")

    units = {name: unit for name, (_, unit) in zip(header, columns, strict=True) if unit}
    below = [cells for _, cells in body[1:101]]
    row = row_of_units(typed, body[0][1], below) if body else None
    if row and not _is_for_a_run(header, body, settings, runs):
        body = body[1:]
        for name, unit in zip(header, row, strict=True):
            # A dash below `U [m/s]` only fills the cell.
            if unit and not same_units(units.setdefault(name, unit), unit) and unit != "1":
                raise UsageError(
                    f'{where}: "{name}" is in {units[name]}, but the row below says {unit}. '
                    "Correct one."
                )
    return TableFile(path, sheet, header, units, body)


def _is_for_a_run(
    header: list[str], body: list[Line], settings: Parameters, runs: Collection[str]
) -> bool:
    """Return whether the first row names a run that no other row does, in a column of ids."""
    titles = {*ID_NAMES, *map(normalize_name, settings.id_columns)}
    for index, (name, cell) in enumerate(zip(header, body[0][1], strict=False)):
        below = {cells[index] for _, cells in body[1:] if index < len(cells)}
        may_be_ids = normalize_name(name) in titles or not any(map(is_number, below))
        if cell and cell not in below and may_be_ids and match([cell], runs).used:
            return True
    return False


def _sheet(path: Path, settings: Parameters, runs: Collection[str]) -> Sheet:
    data = read_fetched(path, MAX_BYTES)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(path, settings)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{path} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if data.startswith(b"PAR1") and b"\0" in data:
        return read_parquet(path, settings)
    text = decode_parameters(data, path, settings.encoding)
    if path.suffix.lower() in (".json", ".jsonl"):
        return sheet_of(parse_json(text, path), path, settings.id_columns, runs)
    if not re.search(r"[,;\t|]", text):
        lines = [(n, [tidy(line)]) for n, line in enumerate(text.splitlines(), 1)]
        if lines := one_column(lines):
            check_size(path, len(lines), 1)
            return Sheet(lines, "line")
    return split(text, path, partial(from_header, id_columns=settings.id_columns))
