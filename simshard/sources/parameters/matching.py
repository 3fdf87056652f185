"""Matches the ids in a table's rows to the ids of the runs."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simshard.sources.formats.detect import promised_format

# A number in an id, such as the `0p8` and `-2` of `m0p8_a_-2`.
NUMBER = r"(?:(?<![^_=/])-)?[0-9]+(?:[.,p][0-9]+)?(?:[eE][+-]?[0-9]+)?"
# A hyphen after a letter only separates, unless the table has negative numbers.
_SIGNED_DIGITS = re.compile(r"(?:(?<![0-9])-)?[0-9]+")
_DIGITS = re.compile(r"(?:(?<![^_=])-)?[0-9]+")


class Matches(NamedTuple):
    """The row of each run that has one, and the candidates where that is ambiguous."""

    rows: dict[str, str]  # by run, the id of its row
    doubts: dict[str, tuple[list[str], list[str]]]  # by run, the rows and runs that could be meant

    @property
    def used(self) -> set[str]:
        """The rows that are a run's, or could be."""
        return {*self.rows.values(), *(row for rows, _ in self.doubts.values() for row in rows)}


def match(rows: Collection[str], runs: Collection[str]) -> Matches:
    """Match rows to runs by equal ids, then by a looser spelling, and then by number.

    A match counts only where exactly one row fits exactly one run. A nested run without a row of
    its own gets that of the nearest folder or file that it is in.
    """
    found = _match_level(rows, runs, by_number=True)
    left = {run: run for run in runs if run not in found.rows and run not in found.doubts}
    while left := {run: above for run, own in left.items() if (above := own.rpartition("/")[0])}:
        spare = set(rows) - set(found.rows.values())
        outer = _match_level(spare, set(left.values()), by_number=False)
        for run, above in list(left.items()):
            if above in outer.rows:
                found.rows[run] = outer.rows[left.pop(run)]
            elif above in outer.doubts:
                found.doubts[run] = outer.doubts[left.pop(run)]
    return found


def _match_level(rows: Collection[str], runs: Collection[str], by_number: bool) -> Matches:
    found = Matches({run: run for run in runs if run in rows}, {})
    depth = max((run.count("/") + 1 for run in runs), default=1)
    tails = [partial(_tail, length) for length in range(depth, 1, -1)]
    rounds: list[tuple[Callable[[str], Hashable], Callable[[str], Hashable]]] = [
        *((tail, tail) for tail in tails),
        *([(_loose, lambda run: _loose(run.replace("/", "_")))] if tails else []),
        (_loose, _loose),
        (compact, compact),
        *([(compact, lambda run: compact(run.replace("/", "_")))] if tails else []),
        *([(_as_number, _numbers(runs, rows).get)] if by_number else []),
    ]
    for of_row, of_run in rounds:
        if len(found.rows) + len(found.doubts) == len(runs):
            break
        used = found.used
        left = _by_key((row for row in rows if row not in used), of_row)
        waiting = (run for run in runs if run not in found.rows and run not in found.doubts)
        for key, own in _by_key(waiting, of_run).items():
            if key is not None and key in left:
                if len(own) == len(left[key]) == 1:
                    if _have_one_folder(left[key][0], own[0]):
                        found.rows[own[0]] = left[key][0]
                else:
                    found.doubts.update(dict.fromkeys(own, (left[key], sorted(own))))
    return found


def _names(path: str) -> list[str]:
    return [compact(name) for name in path.replace("\\", "/").split("/") if name not in ("", ".")]


def _tail(length: int, path: str) -> tuple[str, ...] | None:
    """Return the last names of a path, if it has that many."""
    names = _names(path)
    return tuple(names[-length:]) if len(names) >= length else None


def _have_one_folder(row: str, run: str) -> bool:
    """Return False for a row like `geometry_2/load_1` and a run like `geometry_1/load_1`."""
    pairs = zip(_names(row)[-2::-1], _names(run)[-2::-1], strict=False)
    return all(one == other for one, other in pairs)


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


def compact(name: str) -> str:
    """Spell a name loosely, and without what only separates its words: `DP 1` gives `dp1`.

    A hyphen before a digit stays, since it may be a minus sign.
    """
    # Ansys Workbench marks one design point so.
    name = re.sub(r"([\s_]|-(?![0-9]))+", "_", _loose(name).removesuffix("(current)"))
    return re.sub(r"(?<![0-9])_|_(?![0-9])", "", name)


def is_counter(row: str) -> bool:
    """Return whether an id is a bare whole number, which could count anything."""
    return _as_number(row) is not None


def _as_number(row: str) -> int | None:
    found = re.fullmatch(r"(-?[0-9]{1,30})([.,]00?)?", row)
    return int(found[1]) if found else None


def _numbers(runs: Iterable[str], rows: Iterable[str]) -> dict[str, int]:
    """Return each run's only number or, as in `wing2d_007`, the only one that varies."""
    numbers: dict[str, int] = {}
    digits = _DIGITS
    if any(row.startswith("-") for row in rows):
        # Then the 2 of `aoam2` may be -2, and finds no row.
        digits, runs = _SIGNED_DIGITS, [run for run in runs if not re.search("m[0-9]", run)]
    for alike in _by_key(runs, lambda run: digits.sub("0", run)).values():
        columns = list(zip(*(map(int, digits.findall(run)) for run in alike), strict=True))
        if len(columns) > 1:
            columns = [column for column in columns if len(set(column)) > 1]
        if len(columns) == 1:
            numbers |= dict(zip(alike, columns[0], strict=True))
    return numbers
