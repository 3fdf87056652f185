"""Matches the ids in a table's rows to the ids of the runs."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

from simshard.sources.formats.detect import promised_format

# A hyphen after a letter only separates.
_DIGITS = re.compile(r"(?:(?<![^_=])-)?[0-9]+")


class Matches(NamedTuple):
    """The row of each run that has one, and the candidates where that is ambiguous."""

    rows: dict[str, str]  # by run, the id of its row
    doubts: dict[str, tuple[list[str], list[str]]]  # by run, the rows and runs that could be meant


def match(rows: Collection[str], runs: Collection[str]) -> Matches:
    """Match rows to runs by equal ids, then by a looser spelling, and then by number.

    A match counts only where exactly one row fits exactly one run.
    """
    found = Matches({run: run for run in runs if run in rows}, {})
    numbers = _numbers(runs)
    rounds: list[tuple[Callable[[str], Hashable], Callable[[str], Hashable]]] = [
        (_loose, _loose),
        (_as_number, numbers.get),
    ]
    for of_row, of_run in rounds:
        used = {*found.rows.values(), *(row for own, _ in found.doubts.values() for row in own)}
        left = _by_key((row for row in rows if row not in used), of_row)
        waiting = (run for run in runs if run not in found.rows and run not in found.doubts)
        for key, own in _by_key(waiting, of_run).items():
            if key is not None and key in left:
                if len(own) == len(left[key]) == 1:
                    found.rows[own[0]] = left[key][0]
                else:
                    found.doubts.update(dict.fromkeys(own, (left[key], sorted(own))))
    return found


def _by_key(names: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def _loose(name: str) -> str:
    """Drop a name's folder, result suffix, letter case, and the zeros that pad a whole number."""
    name = name.replace("\\", "/").rstrip("/").rpartition("/")[2]
    name = Path(name).stem if "." in name and promised_format(Path(name)) else name
    name = unicodedata.normalize("NFC", name).casefold()
    return re.sub(r"(?<![0-9])(?<![0-9][.,p])0+(?=[0-9])", "", name)


def is_counter(row: str) -> bool:
    """Return whether an id is a bare whole number, which could count anything."""
    return _as_number(row) is not None


def _as_number(row: str) -> int | None:
    found = re.fullmatch(r"(-?[0-9]{1,30})([.,]00?)?", row)
    return int(found[1]) if found else None


def _numbers(runs: Iterable[str]) -> dict[str, int]:
    """Return each run's only number or, as in `wing2d_007`, the only one that varies."""
    numbers: dict[str, int] = {}
    for alike in _by_key(runs, lambda run: _DIGITS.sub("0", run)).values():
        columns = list(zip(*(map(int, _DIGITS.findall(run)) for run in alike), strict=True))
        if len(columns) > 1:
            columns = [column for column in columns if len(set(column)) > 1]
        if len(columns) == 1:
            numbers |= dict(zip(alike, columns[0], strict=True))
    return numbers
