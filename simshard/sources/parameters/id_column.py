"""Which of a table's columns holds the run ids."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import UsageError
from simshard.model.wording import did_you_mean, listed
from simshard.sources.parameters.matching import is_counter, match
from simshard.sources.parameters.sheet import ID_NAMES, plain

# What a first column without a name goes by. pandas writes its index so.
INDEX = "index"
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9].*")


class _Join(NamedTuple):
    place: int
    rows: dict[str, int]  # by run
    by_name: bool  # and not by bare numbers, which any column of small integers has


def id_place(
    header: list[str], body: list[list[str]], given: str | None, runs: Collection[str], path: Path
) -> int:
    """Unless it is `given`, the column that names the runs. Where two could, it is an error."""
    spelt = [plain(name) for name in header]
    if given is not None:
        return _given_place(header, spelt, given, path)
    titled = [spelt.index(name) for name in ID_NAMES if name in spelt]
    usual = next(iter(titled), next((place for place, name in enumerate(header) if name), 0))

    def column(place: int) -> list[str]:
        return [cells[place] if place < len(cells) else "" for cells in body]

    own = _join(usual, column(usual), runs)
    if titled and own.by_name:
        return usual
    places = (p for p, name in enumerate(header) if p != usual and (name or not p))
    if titled:  # which no other column of bare numbers can rival
        places = (p for p in places if p in titled or not all(map(is_counter, column(p)[:20])))
    others = [_join(p, cells, runs) for p in places if _could_be_ids(cells := column(p), runs)]
    joins = [join for join in (own, *others) if join.rows]
    if named := [join for join in joins if join.by_name]:
        best = max(named, key=lambda join: (len(join.rows), join.place in titled))
        rivals = [join for join in named if best.place not in titled or join.place in titled]
        rivals += [own] * (
            bool(titled) and (best.place not in titled or len(own.rows) > len(best.rows))
        )
    else:
        counts = header[0] or column(0) == list(map(str, range(len(body))))
        best = own if own.rows or titled or counts else next((j for j in joins if not j.place), own)
        rivals = [join for join in joins if best.rows and (not titled or join.place in titled)]
    for rival in rivals:
        if len(rival.rows) >= len(best.rows) and rival.rows != best.rows:
            names = listed(f'"{header[join.place] or INDEX}"' for join in (best, rival))
            raise UsageError(
                f"{path}: the columns {names} could both be the run ids, and give the runs "
                "different rows. Name the right one in parameters.id_column."
            )
    return best.place


def _given_place(header: list[str], spelt: list[str], name: str, path: Path) -> int:
    if plain(name) in spelt:
        return header.index(name) if name in header else spelt.index(plain(name))
    if name == INDEX and not header[0]:
        return 0
    raise UsageError(
        f'parameters.id_column: {path} has no column "{name}".{did_you_mean(name, header)} '
        f"Its columns are: {listed(header, 30)}."
    )


def _could_be_ids(cells: list[str], runs: Collection[str]) -> bool:
    """Most of them differ, and they are no measurements."""
    is_measured = any(map(_FRACTION.fullmatch, cells[:20])) and not any(c in runs for c in cells)
    return not is_measured and 2 * len(set(cells) - {""}) > len(cells)


def _join(place: int, cells: list[str], runs: Collection[str]) -> _Join:
    rows = {cell: number for number, cell in enumerate(cells) if cell}
    found = match(rows, runs).rows
    by_name = not all(map(is_counter, found.values()))
    return _Join(place, {run: rows[cell] for run, cell in found.items()}, by_name)
