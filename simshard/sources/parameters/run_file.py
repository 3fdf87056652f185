"""Reads one small file of a run's parameters: JSON, YAML or CSV."""

from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from simshard.config.text import decode_parameters
from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.units import is_unit, same_units
from simshard.sources.mirror.folders import read_fetched
from simshard.sources.parameters.cells import has_decimal_commas, is_number
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.delimited import split
from simshard.sources.parameters.nested import Pairs, flatten_cells, parse_json, parse_yaml, unique
from simshard.sources.parameters.sheet import Line, Sheet, normalize_name
from simshard.sources.parameters.table import TableRow, check_points
from simshard.sources.parameters.units import as_unit, row_of_units, split_unit, split_units

MAX_BYTES, _MAX_VALUES = 256_000, 1_000
_PARSERS = {".json": parse_json, ".yaml": parse_yaml, ".yml": parse_yaml}

# A name as it is typed, its cell, and the unit that stands beside or below it, if any.
_Item = tuple[str, str, str]


class FileCells(NamedTuple):
    """A file's cells and the units that it states, by name."""

    cells: dict[str, str]
    units: dict[str, str]


def read_run_file(path: Path, own: str, encoding: str | None, declared: Declared) -> FileCells:
    """Return the cells of one small file of parameters, which messages call `own`."""
    text = decode_parameters(read_fetched(path, MAX_BYTES), path, encoding)
    shown, delimiter = Path(own), ""
    if parse := _PARSERS.get(path.suffix.lower()):
        if not isinstance(document := parse(text, shown), Pairs):
            raise UsageError(f"{own} must hold names and values.")
        items = [(name, cell, "") for name, cell in flatten_cells(document, shown)]
    else:
        sheet = split(text, shown, _without_title)
        items, delimiter = _items(sheet, shown, declared), sheet.delimiter
    pairs, units = [], {}
    in_names = split_units([typed for typed, _, _ in items])
    for (typed, cell, beside), (bare, unit) in zip(items, in_names, strict=True):
        name = declared.name_of(typed, bare)
        if unit and beside and not same_units(unit, beside):
            raise UsageError(f'{own}: "{name}" is both in {unit} and in {beside}. Correct one.')
        pairs.append((name, cell))
        if unit or beside:
            units[name] = unit or beside
    cells = unique(pairs, own)
    if not 0 < len(cells) <= _MAX_VALUES:
        raise UsageError(f"{own} has {len(cells):,} values, and must have 1 to {_MAX_VALUES:,}.")
    return FileCells(_with_points(cells, delimiter, own, declared) if delimiter else cells, units)


def _items(sheet: Sheet, path: Path, declared: Declared) -> list[_Item]:
    """Read a header above one row of values, or a name and a value on each line."""
    rows = [cells for _, cells in sheet.lines]
    titled = normalize_name(rows[0][1]) == "value"
    units = None if titled else _row_of_units(rows)
    if units or (len(rows) == 2 and not titled and _has_header(rows[0], rows[1], path, declared)):
        if len(rows[-1]) > len(rows[0]):
            raise UsageError(
                f"{path}, line {sheet.lines[-1][0]}: it has more cells than the header."
            )
        items = list(zip_longest(rows[0], rows[-1], units or (), fillvalue=""))
    elif titled or all(len(row) <= 2 or _ends_in_unit(row) for row in rows):
        width = len(rows[0]) if titled else 3
        if line := next((n for n, cells in sheet.lines if len(cells) > width), None):
            raise UsageError(f"{path}, line {line}: it has more cells than the header.")
        titles = [normalize_name(title).removesuffix("s") for title in rows[0]]
        at = (titles.index("unit") if "unit" in titles else width) if titled else 2
        items = [
            (row[0], "".join(row[1:2]), as_unit("".join(row[at : at + 1]))) for row in rows[titled:]
        ]
    else:
        raise UsageError(
            f"{path} must be a header above one row of values, or a name and a value on each line."
        )
    if number := next((name for name, _, _ in items if is_number(name)), None):
        raise UsageError(f"{path} has {number} where a name should be. Names come before values.")
    return [item for item in items if item[0]]


def _row_of_units(rows: list[list[str]]) -> list[str] | None:
    """Return the units if the rows are names, units and values, and not three named values."""
    if len(rows) != 3 or any(map(is_number, rows[0])):
        return None
    is_across = len(rows[0]) > 2 or is_number(rows[2][0]) or as_unit(rows[1][0]) in ("", "1")
    return row_of_units(rows[0], rows[1], rows[2:]) if is_across else None


def _ends_in_unit(row: list[str]) -> bool:
    unit = as_unit(row[-1])
    return len(row) == 3 and not is_number(row[2]) and (unit == "1" or is_unit(unit))


def _with_points(
    cells: dict[str, str], delimiter: str, own: str, declared: Declared
) -> dict[str, str]:
    """Return the cells with decimal points, as the other runs may have them."""
    kinds = dict(zip(cells, map(declared.types.get, declared.respell(list(cells))), strict=True))
    numbers = {
        name: cell for name, cell in cells.items() if is_number(cell) and kinds[name] != "text"
    }
    if has_decimal_commas(list(numbers.values()), delimiter):
        # A point then becomes a comma, which is refused.
        return cells | {n: cell.translate(str.maketrans(",.", ".,")) for n, cell in numbers.items()}
    if delimiter == ";":
        check_points([TableRow(own, 0, "", numbers)], [n for n in numbers if not kinds[n]])
    return cells


def _has_header(first: list[str], second: list[str], path: Path, declared: Declared) -> bool:
    """Return whether the first of two lines is a header, and not a name with its value.

    `model,kOmega` above `mach,0.8` looks just like `wing,mach` above `naca,0.8`.
    """
    if any(map(is_number, first)):
        return False
    if len(first) != 2 or len(second) > 2 or not second[0] or is_number(second[0]):
        return True
    known = set(map(normalize_name, declared.names))
    across, down = (
        not known.isdisjoint(map(normalize_name, (name, split_unit(name)[0])))
        for name in (first[1], second[0])
    )
    if across == down:
        question = f'{path}: its second parameter could be "{first[1]}" or "{second[0]}".'
        if across:
            raise UsageError(f"{question} Leave only the right one in parameters.types.")
        kind = "float" if is_number(second[-1]) else "text"
        raise AmbiguousError(
            question,
            [
                Choice(meaning, {"parameters": {"types": {split_unit(name)[0]: kind}}})
                for name, meaning in (
                    (first[1], "the first line is a header"),
                    (second[0], "each line is a name and its value"),
                )
            ],
        )
    return across


def _without_title(lines: list[Line]) -> list[Line]:
    kept: list[Line] = []
    for number, cells in lines:
        filled = [index for index, cell in enumerate(cells, 1) if cell]
        if len(filled) > 1 or (kept and filled and not cells[0].startswith("#")):
            kept.append((number, [cells[0].removeprefix("# "), *cells[1 : filled[-1]]]))
    return kept
