"""Infers the type of a column, and parses the text of a cell."""

import math
import re
from collections.abc import Sequence

from simshard.config.parameters import ColumnType
from simshard.sources.entries import Value

GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,][0-9]{3})+")
_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
_FLOAT = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([ed][+-]?[0-9]+)?|nan|inf|infinity)", re.I)
_SPACED = re.compile(r"[+-]?[1-9][0-9]{0,2}([\s'\u2019][0-9]{3})+([.,][0-9]*)?")
_ZERO_PADDED = re.compile(r"0[0-9]+")
# Also what a spreadsheet makes of a number: 1,234.5 or 1 234 or 12%.
_MEANT_AS_NUMBER = re.compile(
    r"[(+\u2212-]?[.,]?[0-9][0-9.,'\u2019\s]*([ed][+\u2212-]?[0-9]+)?[%)]?", re.I
)
_DATE_OR_VERSION = re.compile(r"[0-9]+\.[0-9]{1,2}\.[0-9]+")
_WORD = re.compile(r"(?!(na|nan|none|null|tbd|todo|inf|error|failed|missing)$)[^\W\d_]{2}.*", re.I)


class TextCell(str):
    """A cell whose file says that it is text."""


class ExactNumber(str):
    """A number that its file stores as one, so no locale has a say in it."""


def tidy(cell: str) -> str:
    """Strip spaces, byte-order marks and zero-width spaces from a cell's ends."""
    return cell.strip().strip("\ufeff\u200b").strip()


def _bare(cell: str) -> str:
    """Remove the spaces or apostrophes between thousands, and make a minus sign a hyphen."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return re.sub(r"[\s'\u2019]", "", cell) if _SPACED.fullmatch(cell) else cell


def is_number(cell: str) -> bool:
    """Return whether a cell is meant as a number, even one that `parse` refuses."""
    return bool(_MEANT_AS_NUMBER.fullmatch(cell)) and not _DATE_OR_VERSION.fullmatch(cell)


def is_word(cell: str) -> bool:
    """Return whether a cell is a word, and neither a mistyped number nor one like `NaN`."""
    return bool(_WORD.fullmatch(cell))


def infer(cells: Sequence[str]) -> ColumnType:
    """Return the type of a column, judging by its cells.

    One number makes a column numeric unless most of it is words, so that a typing slip cannot turn
    it all into text.
    """
    filled = [cell for cell in cells if cell]
    numbers = [cell for cell in filled if is_number(cell)]
    if all(isinstance(cell, TextCell) for cell in filled):
        return "text"
    if not numbers:
        return "float" if all(map(_FLOAT.fullmatch, filled)) else "text"
    if 2 * sum(map(is_word, filled)) > len(filled):
        return "text"
    numbers = [cell for cell in filled if is_number(cell) or _FLOAT.fullmatch(cell)]
    whole = all(_INTEGER.fullmatch(_bare(cell)) for cell in numbers)
    if whole and len(numbers) == len(filled) and any(map(_ZERO_PADDED.fullmatch, numbers)):
        return "text"
    return "integer" if whole else "float"


def parse(cell: str, kind: ColumnType, decimal_comma: bool) -> Value | None:
    """Return a cell's value, or None if it is not of this type. An empty numeric cell is NaN."""
    if kind == "text":
        return str(cell)
    if not cell:
        return math.nan
    if decimal_comma and not isinstance(cell, ExactNumber):
        # Beside decimal commas, a point may separate thousands.
        if "." in cell:
            return None
        cell = cell.replace(",", ".")
    cell = _bare(cell)
    if kind == "integer":
        # Spreadsheets write 3 as 3.0 or 3.00, but 3.000 may be three thousand.
        cell = re.sub(r"(?<=[0-9])\.00?$", "", cell)
        return int(cell) if _INTEGER.fullmatch(cell) and abs(int(cell)) < 2**63 else None
    return float(cell.lower().replace("d", "e")) if _FLOAT.fullmatch(cell) else None


def has_decimal_commas(numbers: Sequence[str], delimiter: str) -> bool:
    """Return whether the commas in a file's numbers are decimal marks."""
    with_comma = [cell for cell in numbers if "," in cell]
    if delimiter == ";":
        return bool(with_comma)
    # Elsewhere 1,500 may be fifteen hundred, so some cell must be beyond doubt.
    return any(not GROUPED.fullmatch(cell.partition(".")[0]) for cell in with_comma)
