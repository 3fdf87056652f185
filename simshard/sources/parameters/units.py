"""Finds the units that a table states: in brackets after a name, or in a row under the header."""

import re
from collections import Counter
from collections.abc import Sequence

from simshard.model.units import NO_UNIT, is_unit
from simshard.sources.parameters.cells import is_number

# In round brackets these are more often labels, as in `T (in)`, `Cp (min)`, `u(t)` or `p (A)`.
_LABEL = re.compile(r"in|min|[^msKNW%°º]|(?!m[23])[A-Za-z][0-9]|us")
_ROW_LABEL = re.compile(r"[#%\s]*(units?|unit[eé]s?|einheit(en)?|unidad(es)?)?:?", re.I)
_IN_BRACKETS = re.compile(
    r"(?P<name>[^\[]*?[^\s\[,_])[\s,_]*(\[(?P<square>[^\[\]]*)\]|\((?P<round>([^()]|\([^()]*\))*)\))"
    r"(?P<component>(_[0-9]+)*)"
)


def as_unit(cell: str) -> str:
    """Return a cell's unit without its brackets. A dash, for a pure number, gives `1`."""
    found = re.fullmatch(r"\[(.*)\]|\(([^()]*)\)", cell)
    unit = (found[1] or found[2] or "").strip() if found else cell
    return "1" if unit in NO_UNIT else unit


def split_unit(name: str) -> tuple[str, str]:
    """Return `U` and `m/s` for `U [m/s]` or `U (m/s)`. A name without a unit stays whole."""
    if len(name) > 200 or not (found := _IN_BRACKETS.fullmatch(name)):
        return name, ""
    text = (found["square"] or found["round"] or "").strip()
    if found["square"] is not None:
        # Square brackets are meant for units, unless they hold an index or a word.
        is_stated = is_unit(text) or not re.fullmatch(r"[-+0-9\s,.:]*|[^\W\d]+", text)
    else:
        is_stated = is_unit(text) and not _LABEL.fullmatch(text)
    if is_stated or text in NO_UNIT:
        return found["name"] + found["component"], as_unit(text)
    return name, ""


def split_units(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return each name without its unit, and the unit. Names that would merge stay whole."""
    pairs = [split_unit(name) for name in names]
    counts = Counter(bare for bare, _ in pairs)
    # Beside `F (S)`, the brackets of `F (N)` hold a label too.
    labelled = {bare.partition("(")[0].strip() for bare, _ in pairs if bare.endswith(")")}
    return [
        (name, unit if "[" in name and is_unit(unit) else "")
        if counts[bare] > 1 or (bare in labelled and "[" not in name)
        else (bare, unit)
        for name, (bare, unit) in zip(names, pairs, strict=True)
    ]


def row_of_units(
    header: Sequence[str], row: Sequence[str], below: Sequence[Sequence[str]]
) -> list[str] | None:
    """Return each column's unit if `row` holds units for the rows `below`, or None if it is data.

    Such a row has no value, and either says "Units" or has a known unit above some numbers.
    """
    if len(row) == len(header) + 1 and row[0] in ("#", "%"):
        row = row[1:]
    # A name that is merged down repeats itself here.
    cells = [cell if cell != name else "" for name, cell in zip(header, row, strict=False)]
    cells[:1] = [cell.removeprefix("# ") for cell in cells[:1]]
    units, labels, words = [""] * len(header), [], []
    for index, cell in enumerate(cells):
        has_numbers = any(is_number(own[index]) for own in below if index < len(own))
        if cell and _ROW_LABEL.fullmatch(cell) and not (has_numbers and cell == "%"):
            labels.append(cell)
        elif is_number(cell) and (cell != "1" or not index):
            return None
        elif has_numbers:
            units[index] = as_unit(cell)
        elif cell and as_unit(cell) != "1" and as_unit(cell) == cell:
            words.append(cell)
    # A word above text may be a run's id, so beside one, nothing else may look like a value.
    if words and ("1" in cells or any(re.search("[0-9]", word) for word in words)):
        return None
    is_labelled = any(label.strip("#% ") for label in labels)
    is_bracketed = any(cell.startswith("[") and split_unit(f"x {cell}")[1] for cell in cells)
    is_all_dashes = not words and "1" not in cells and set(units) - {""} == {"1"}
    return (
        units if is_labelled or is_bracketed or is_all_dashes or any(map(is_unit, units)) else None
    )
