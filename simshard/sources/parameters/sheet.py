"""Holds rows of cells from any kind of file, and finds the header among them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import UsageError
from simshard.model.units import is_unit
from simshard.sources.formats.text_numbers import float_or_none
from simshard.sources.parameters.cells import is_number
from simshard.sources.parameters.units import as_unit, split_unit

ID_NAMES = ("run", "run_id", "id", "case", "case_id", "name")
MAX_BYTES = 20_000_000
_MAX_ROWS, _MAX_COLUMNS, _MAX_CELLS = 200_000, 1_000, 4_000_000
_MAX_TITLE_ROWS = 30

Line = tuple[int, list[str]]


class Sheet(NamedTuple):
    """A table as numbered lines of text cells, with its header first."""

    lines: list[Line]  # from the header on, without the empty ones
    unit: str = "row"  # what the numbers of the lines count
    delimiter: str = ""


def normalize_name(name: str) -> str:
    """Return a column's name in lower case, with `_` for spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", name.casefold())


def subject_of(name: str) -> str:
    """Return what a column of numbers counts: `run` for `Run no.`."""
    return re.sub(r"(?<=...)_?(id|no\.?|nr\.?|num|number|index|idx|#)$", "", normalize_name(name))


def check_size(path: Path, rows: int, columns: int, cells: int = 0) -> None:
    """Raise `UsageError` if a table has too many rows, columns or cells."""
    for count, limit, unit in (
        (rows, _MAX_ROWS, "rows"),
        (columns, _MAX_COLUMNS, "columns"),
        (cells or rows * columns, _MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise UsageError(f"{path} has more than {limit:,} {unit}, which is the limit.")


def from_header(lines: list[Line], id_columns: Sequence[str]) -> list[Line]:
    """Return the lines from the header on, without empty rows and comments."""
    lines = [(number, cells) for number, cells in lines if any(cells)]
    wide = [index for index, (_, cells) in enumerate(lines) if sum(map(bool, cells)) > 1]
    if not wide:
        return []
    if wide[0] and not lines[wide[0] - 1][1][0] and {len(cells) for _, cells in lines} == {2}:
        wide.insert(0, wide[0] - 1)  # one column, beside an index without a name
    ids = [*map(normalize_name, id_columns), *ID_NAMES]
    if _is_legend(lines[wide[0]][1]) and wide[1:]:
        del wide[0]
    start = _header([lines[index][1] for index in wide[: _MAX_TITLE_ROWS + 1]], ids)
    (number, header), *body = lines[wide[start] :]
    first = next((cells for _, cells in body if cells[0] != header[0]), [])
    if header[0] in ("#", "%") and len(header) == len(first) + 1:
        header = header[1:]
    elif header[0][:2] in ("# ", "% ") or normalize_name(header[0].lstrip("#%")) in ids:
        header = [header[0].lstrip("#% "), *header[1:]]
    header = _with_legend(header, [cells for _, cells in lines[: wide[start]]])
    comments = [cells[0].startswith("#") and sum(map(bool, cells)) == 1 for _, cells in body]
    return [
        (number, header),
        *(line for line, skip in zip(body, comments, strict=True) if not skip),
    ]


def one_column(lines: list[Line]) -> list[Line]:
    """Return the lines if they are only a name, perhaps a unit, and numbers below. Else none."""
    lines = [(number, own) for number, cells in lines if (own := list(filter(None, cells)))]
    if len(lines) < 2 or any(cells[1:] for _, cells in lines):
        return []
    name, first, *rest = (cells[0] for _, cells in lines)
    values = rest if rest and is_unit(as_unit(first)) else [first, *rest]
    is_numeric = all(float_or_none(value) is not None for value in values)
    return lines if is_numeric and not is_number(name) else []


def _is_legend(cells: list[str]) -> bool:
    return cells[0].startswith("#") and any(re.match(r"[#\s]*P[0-9]+ - ", cell) for cell in cells)


def _with_legend(header: list[str], above: list[list[str]]) -> list[str]:
    """Give `P2` its unit from a comment like `P2 - width [m]`, as Ansys Workbench writes it."""
    cells = (cell.lstrip("# ") for line in above if line[0].startswith("#") for cell in line)
    units = {cell.partition(" - ")[0]: split_unit(cell)[1] for cell in cells if " - " in cell}
    return [
        f"{name} [{'-' if units[name] == '1' else units[name]}]" if units.get(name) else name
        for name in header
    ]


def _header(rows: list[list[str]], ids: Sequence[str]) -> int:
    """Return the index of the header among the first rows.

    A title of several cells is narrower than the table, or lacks its column of ids.
    """
    widest = max(map(_extent, rows))
    full = [index for index, cells in enumerate(rows) if _extent(cells) == widest]
    worded = [index for index in full if not any(map(is_number, rows[index]))]
    with_ids = (
        p for p in worded if any(normalize_name(cell.lstrip("#% ")) in ids for cell in rows[p])
    )
    return next(with_ids, full[0] if full[0] in worded and len(full) > 1 else 0)


def _extent(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells, 1) if cell)
