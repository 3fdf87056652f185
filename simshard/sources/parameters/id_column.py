"""Finds the column of a table that holds the run ids."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import UsageError
from simshard.model.wording import did_you_mean, listed
from simshard.sources.parameters.matching import is_counter, match
from simshard.sources.parameters.sheet import ID_NAMES, normalize_name

# What a first column without a name goes by. pandas writes its index so.
INDEX = "index"
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9].*")


class _Candidate(NamedTuple):
    """A column that may hold the ids, with the row that it would give each run."""

    column: int
    rows: dict[str, int]  # by run
    by_name: bool  # and not by bare numbers, which any column of small integers has


def find_id_column(
    header: list[str], body: list[list[str]], given: str | None, runs: Collection[str], path: Path
) -> int:
    """Return the index of the column that is `given`, or else of the one that names the runs.

    Raise `UsageError` if two columns fit and give the runs different rows.
    """
    normalized = [normalize_name(name) for name in header]
    if given is not None:
        return _given_index(header, normalized, given, path)
    titled = [normalized.index(name) for name in ID_NAMES if name in normalized]
    usual = next(iter(titled), next((index for index, name in enumerate(header) if name), 0))

    def column(index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for cells in body]

    own = _candidate(usual, column(usual), runs)
    if titled and own.by_name:
        return usual
    indices = (p for p, name in enumerate(header) if p != usual and (name or not p))
    if titled:  # which no other column of bare numbers can rival
        indices = (p for p in indices if p in titled or not all(map(is_counter, column(p)[:20])))
    others = [
        _candidate(p, cells, runs) for p in indices if _could_be_ids(cells := column(p), runs)
    ]
    candidates = [option for option in (own, *others) if option.rows]
    if named := [option for option in candidates if option.by_name]:
        best = max(named, key=lambda option: (len(option.rows), option.column in titled))
        rivals = [
            option for option in named if best.column not in titled or option.column in titled
        ]
        if titled and (best.column not in titled or len(own.rows) > len(best.rows)):
            rivals.append(own)
    else:
        counts = header[0] or column(0) == list(map(str, range(len(body))))
        best = (
            own
            if own.rows or titled or counts
            else next((option for option in candidates if not option.column), own)
        )
        rivals = [
            option for option in candidates if best.rows and (not titled or option.column in titled)
        ]
    for rival in rivals:
        if len(rival.rows) >= len(best.rows) and rival.rows != best.rows:
            names = listed(f'"{header[option.column] or INDEX}"' for option in (best, rival))
            raise UsageError(
                f"{path}: the columns {names} could both be the run ids, and give the runs "
                "different rows. Name the right one in parameters.id_column."
            )
    return best.column


def _given_index(header: list[str], normalized: list[str], name: str, path: Path) -> int:
    if normalize_name(name) in normalized:
        return header.index(name) if name in header else normalized.index(normalize_name(name))
    if name == INDEX and not header[0]:
        return 0
    raise UsageError(
        f'parameters.id_column: {path} has no column "{name}".{did_you_mean(name, header)} '
        f"Its columns are: {listed(header, 30)}."
    )


def _could_be_ids(cells: list[str], runs: Collection[str]) -> bool:
    """Return whether most of the cells differ, and they are not measurements."""
    is_measured = any(map(_FRACTION.fullmatch, cells[:20])) and not any(c in runs for c in cells)
    return not is_measured and 2 * len(set(cells) - {""}) > len(cells)


def _candidate(index: int, cells: list[str], runs: Collection[str]) -> _Candidate:
    rows = {cell: number for number, cell in enumerate(cells) if cell}
    found = match(rows, runs).rows
    by_name = not all(map(is_counter, found.values()))
    return _Candidate(index, {run: rows[cell] for run, cell in found.items()}, by_name)
