"""Splits CSV and other delimited text into cells."""

import csv
import io
import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from simshard.model.errors import UsageError
from simshard.sources.parameters.cells import is_number, tidy
from simshard.sources.parameters.sheet import Line, Sheet, check_size

_SAMPLE_LINES = 200


def split(text: str, path: Path, trimmed: Callable[[list[Line]], list[Line]]) -> Sheet:
    """Split text by the delimiter that gives the most regular table.

    `trimmed` removes the lines that are not part of the table, such as a title.
    """
    # Excel's own way to name it.
    named = re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.I)
    text = text[named.end() if named else 0 :].rstrip("\x1a")
    best, broken = (0, ""), None
    for delimiter in named[1] if named else "\t;,| ":
        if delimiter == " " and (best[0] or broken):
            break
        try:
            lines = trimmed(_lines(text, delimiter, path, _SAMPLE_LINES))
        except UsageError as error:
            broken = error
            continue
        regular = sum(len(cells) == len(lines[0][1]) for _, cells in lines)
        best = max(best, (regular, delimiter), key=lambda pair: pair[0])
    if not best[0]:
        raise broken or UsageError(
            f"{path} is not a table: it needs a header, a column of run ids and one of "
            "parameters, separated by commas, semicolons or tabs."
        )
    return Sheet(trimmed(_lines(text, best[1], path)), "line", best[1])


def _lines(text: str, delimiter: str, path: Path, limit: int | None = None) -> list[Line]:
    # Spaces after a closing quote are stray ones too.
    if delimiter != " ":
        text = re.sub(rf'" +(?={re.escape(delimiter)}|\r|\n|$)', '"', text)
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    lines: list[Line] = []
    try:
        for cells in reader:
            if any(cells):
                check_size(path, len(lines), len(cells))
                whole = _with_units_joined(cells) if delimiter == " " else cells
                lines.append((reader.line_num, [tidy(cell) for cell in whole]))
            if len(lines) == limit:
                break
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}.") from None
    return lines


def _with_units_joined(cells: list[str]) -> list[str]:
    """Join a name and its unit again, as in `U [m/s]`, which the space between them has split."""
    is_unit = [cell[:1] + cell[-1:] in ("[]", "()") for cell in cells]
    # Data has numbers, and a row of units has no names between them.
    if is_unit[0] or any(map(all, pairwise(is_unit))) or any(map(is_number, cells[2:])):
        return cells
    joined: list[str] = []
    for cell, is_own_unit in zip(cells, is_unit, strict=True):
        joined.append(
            f"{joined.pop()} {cell}" if is_own_unit and joined[-1][:1].isalpha() else cell
        )
    return joined
