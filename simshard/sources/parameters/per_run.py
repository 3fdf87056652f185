"""Reads the parameters that a run brings itself, in a small file or in its name."""

import re
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

from simshard.config.sources import PLACEHOLDER
from simshard.config.text import decode_parameters, read_bytes
from simshard.model.errors import UsageError
from simshard.sources.entries import Entry
from simshard.sources.parameters.cells import has_decimal_commas, is_number
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.delimited import split
from simshard.sources.parameters.nested import Pairs, flatten_cells, parse_json, parse_yaml, unique
from simshard.sources.parameters.sheet import Line, normalize_name
from simshard.sources.parameters.table import Table, TableRow, check_points

_MAX_BYTES, _MAX_VALUES = 256_000, 1_000
# Where a run's cells come from, and the cells.
RunCells = tuple[str, dict[str, str]]


def table_from_runs(
    find: Callable[[Entry], RunCells], entries: Sequence[Entry], declared: Declared
) -> tuple[Table, dict[str, str]]:
    """Return a table of the cells that `find` gives, and the reason for each run left out.

    A column has one type in all runs.
    """
    rows, problems = [], {}
    spellings: dict[str, str] = {}
    for entry in entries:
        try:
            location, cells = find(entry)
        except UsageError as error:
            problems[entry.id] = str(error)
            continue
        names = declared.respell(list(cells))
        if len(set(map(normalize_name, names))) == len(names):
            names = [spellings.setdefault(normalize_name(name), name) for name in names]
        rows.append(TableRow(location, 0, entry.id, dict(zip(names, cells.values(), strict=True))))
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    table = Table.of(rows, columns, declared)
    for row in rows:
        faults = ((name, table.fault(name, cell)) for name, cell in row.cells.items())
        if found := [f'{row.location}, "{name}": {fault}' for name, fault in faults if fault]:
            problems[row.id] = " ".join(found[:3])
    table.rows = [row for row in rows if row.id not in problems]
    return table, problems


def from_name(pattern: str, entry: Entry) -> RunCells:
    """Return the cells that the `run_name` pattern finds in a run's id."""
    pieces = PLACEHOLDER.split(pattern)
    parts = [".*?".join(map(re.escape, text.split("*"))) for text in pieces[::2]]
    if not (found := re.fullmatch("(.+?)".join(parts), entry.id.rpartition("/")[2], re.I)):
        raise UsageError(f'its name does not fit "{pattern}", the parameters.run_name.')
    return "its name", dict(zip(pieces[1::2], found.groups(), strict=True))


def from_file(
    name: str, encoding: str | None, declared: Declared, warnings: list[str], entry: Entry
) -> RunCells:
    """Read a run's file of parameters, in its folder or, if `name` has `{run}`, beside it."""
    own = name.replace("{run}", entry.id)
    folders = [entry.path] * entry.path.is_dir() + [entry.path.parent] * (own != name)
    if not (path := next((folder / own for folder in folders if (folder / own).is_file()), None)):
        hint = "" if folders else ' A run that is a file needs a name like "{run}.json".'
        raise UsageError(f"it has no {own}, the parameters.run_file.{hint}")
    text = decode_parameters(read_bytes(path, _MAX_BYTES), path, encoding, warnings)
    shown = Path(own)
    if parse := {".json": parse_json, ".yaml": parse_yaml, ".yml": parse_yaml}.get(
        path.suffix.lower()
    ):
        if not isinstance(document := parse(text, shown), Pairs):
            raise UsageError(f"{own} must hold names and values.")
        cells = unique(flatten_cells(document, shown), own)
    else:
        cells = _delimited(text, shown, declared)
    if not 0 < len(cells) <= _MAX_VALUES:
        raise UsageError(f"{own} has {len(cells):,} values, and must have 1 to {_MAX_VALUES:,}.")
    return own, cells


def _delimited(text: str, path: Path, declared: Declared) -> dict[str, str]:
    """Read a header above one row of values, or a name and a value on each line."""
    sheet = split(text, path, _without_title)
    rows = [cells for _, cells in sheet.lines]
    titled = normalize_name(rows[0][1]) == "value"
    if len(rows) == 2 and not titled and _has_header(rows[0], rows[1], path, declared):
        if len(rows[1]) > len(rows[0]):
            raise UsageError(
                f"{path}, line {sheet.lines[1][0]}: it has more cells than the header."
            )
        pairs = list(zip_longest(*rows, fillvalue=""))
    elif titled or all(len(row) <= 2 for row in rows):
        width = len(rows[0])
        if line := next((n for n, cells in sheet.lines if len(cells) > width), None):
            raise UsageError(f"{path}, line {line}: it has more cells than the header.")
        pairs = [(row[0], "".join(row[1:2])) for row in rows[titled:]]
    else:
        raise UsageError(
            f"{path} must be a header above one row of values, or a name and a value on each line."
        )
    if number := next((name for name, _ in pairs if is_number(name)), None):
        raise UsageError(f"{path} has {number} where a name should be. Names come before values.")
    cells = unique([(name, cell) for name, cell in pairs if name], str(path))
    kinds = dict(zip(cells, map(declared.types.get, declared.respell(list(cells))), strict=True))
    numbers = {
        name: cell for name, cell in cells.items() if is_number(cell) and kinds[name] != "text"
    }
    if has_decimal_commas(list(numbers.values()), sheet.delimiter):
        # As the other runs may have them. A point then becomes a comma, which is refused.
        return cells | {n: cell.translate(str.maketrans(",.", ".,")) for n, cell in numbers.items()}
    if sheet.delimiter == ";":
        check_points([TableRow(str(path), 0, "", numbers)], [n for n in numbers if not kinds[n]])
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
    across, down = normalize_name(first[1]) in known, normalize_name(second[0]) in known
    if across == down:
        raise UsageError(
            f'{path}: its second parameter could be "{first[1]}" or "{second[0]}". '
            "List the right one in parameters.types."
        )
    return across


def _without_title(lines: list[Line]) -> list[Line]:
    kept: list[Line] = []
    for number, cells in lines:
        filled = [index for index, cell in enumerate(cells, 1) if cell]
        if len(filled) > 1 or (kept and filled and not cells[0].startswith("#")):
            kept.append((number, [cells[0].removeprefix("# "), *cells[1 : filled[-1]]]))
    return kept
