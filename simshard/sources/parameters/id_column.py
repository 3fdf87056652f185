"""Finds the columns of a table that say which run a row is for, or refuses the table."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, permutations
from pathlib import Path
from typing import NamedTuple

from simshard.config.parameters import Parameters
from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.wording import counted, listed
from simshard.sources.parameters.keys import match_key
from simshard.sources.parameters.matching import Matches, is_counter, match
from simshard.sources.parameters.planned import is_summary
from simshard.sources.parameters.run_order import check_count, in_order
from simshard.sources.parameters.sheet import ID_NAMES, Line, normalize_name
from simshard.sources.parameters.units import split_unit

# What a first column without a name goes by. pandas writes its index so.
INDEX = "index"
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9].*")
_NUMBER_OF = re.compile(r"(.+?)_?(id|no\.?|nr\.?|num|number|index|idx|#)?")
# A refusal looks for a key among this many columns, in tables of up to this many rows.
_MAX_KEY_COLUMNS, _MAX_KEY_ROWS = 5, 5_000


class RowIds(NamedTuple):
    """The id of each row, and the runs that those find."""

    columns: list[int]  # that hold the ids. There is none if the rows are in the runs' order
    ids: list[str]
    matches: Matches

    @property
    def positions(self) -> dict[str, int]:
        """The position of each run's row."""
        by_id = {row: position for position, row in enumerate(self.ids)}
        return {run: by_id[row] for run, row in self.matches.rows.items()}

    @property
    def by_name(self) -> bool:
        """Whether they find a run by more than a bare number, which any count may equal."""
        return not all(map(is_counter, self.matches.rows.values()))


def index_of(name: str, header: Sequence[str]) -> int | None:
    """Return the position of the column that `id_column` names, with or without its unit."""
    for spell in (str, normalize_name, lambda text: normalize_name(split_unit(text)[0])):
        if spell(name) in (spelt := list(map(spell, header))):
            return spelt.index(spell(name))
    return 0 if name == INDEX and not header[0] else None


class IdFinder:
    """Decides which run each row of one table is for."""

    def __init__(
        self,
        path: Path,
        header: list[str],
        body: list[Line],
        settings: Parameters,
        runs: Collection[str],
    ) -> None:
        self._path, self._header, self._body = path, header, body
        self._settings, self._runs = settings, runs
        normalized = [normalize_name(name) for name in header]
        self._titled = [normalized.index(name) for name in ID_NAMES if name in normalized]
        self._first = next((index for index, name in enumerate(header) if name), 0)

    def find(self) -> RowIds:
        """Return the ids that the settings declare or the table states, or raise `UsageError`."""
        key = self._settings.id_columns
        if any(index_of(name, self._header) is not None for name in key):
            found = self._by_key(key)
            is_whole = len(found.columns) == len(key) > 1
            if is_whole and not found.matches.used and (choices := list(self._keys())):
                question = f"{self._path}: the columns {listed(key)}, in this order, find no run."
                raise AmbiguousError(f"{question} {self._the_runs}", choices)
            return found
        if stated := self._stated():
            return stated
        if self._settings.in_run_order:
            return self._by_order()
        # Its runs may be yet to come, but `name` is as often a description.
        titled = [index for index in self._titled if normalize_name(self._header[index]) != "name"]
        if titled or not self._runs:
            return self._by_column([*titled, *self._titled, self._first][0])
        raise self._refusal()

    def _stated(self) -> RowIds | None:
        """Return the column that has the runs' names, or their numbers under a title like `run`."""
        titled = [self._by_column(index) for index in self._titled[:1]]
        if titled and titled[0].by_name:
            return titled[0]
        titled += map(self._by_column, self._titled[1:])
        others = [
            self._by_column(index)
            for index in self._could_be_ids()
            if index not in self._titled and not all(map(is_counter, self._column(index)[:20]))
        ]
        named = [option for option in (*titled, *others) if option.by_name]
        numbered = [option for option in titled if option.matches.rows and not option.by_name]
        if named:
            best = max(named, key=lambda option: len(option.matches.rows))
            is_titled = best.columns[0] in self._titled
            rivals = [option for option in named if not is_titled or option in titled]
            rivals += [
                option
                for option in numbered[:1]
                if not is_titled or len(option.matches.rows) > len(best.matches.rows)
            ]
            if not is_titled and self._repeats(best) and any(self._keys()):
                return None  # it is only a part of the key
        elif self._settings.in_run_order:
            return None
        elif rivals := numbered or self._titled_like_runs():
            best = rivals[0]
        else:
            return None
        for rival in rivals:
            if len(rival.positions) >= len(best.positions) and rival.positions != best.positions:
                names = listed(f'"{self._names(option)[0]}"' for option in (best, rival))
                raise AmbiguousError(
                    f"{self._path}: the columns {names} could both be the run ids, and give the "
                    "runs different rows. parameters.id_column names the right one.",
                    [self._choice(best), self._choice(rival)],
                )
        return best

    def _titled_like_runs(self) -> list[RowIds]:
        """List the columns like `Run no`, or `design` for `design_7`, that find runs by number."""
        prefixes = {re.sub(r"[\W_]*[0-9]+$", "", run.rpartition("/")[2]) for run in self._runs}
        words = {"run", "case", *map(normalize_name, prefixes)}
        titles = (_NUMBER_OF.fullmatch(normalize_name(name)) for name in self._header)
        options = (self._by_column(n) for n, own in enumerate(titles) if own and own[1] in words)
        return [option for option in options if option.matches.rows]

    def _could_be_ids(self) -> Iterator[int]:
        """Yield the first column, and any other whose cells mostly differ and are not measured."""
        for index, name in enumerate(self._header):
            cells = self._column(index)
            is_measured = any(map(_FRACTION.fullmatch, cells[:20]))
            is_measured = is_measured and not any(cell in self._runs for cell in cells)
            is_varied = 2 * len(set(cells) - {""}) > len(cells)
            if index == self._first or ((name or not index) and is_varied and not is_measured):
                yield index

    def _column(self, index: int) -> list[str]:
        return [str(cells[index]) if index < len(cells) else "" for _, cells in self._body]

    def _by_column(self, index: int) -> RowIds:
        ids = self._column(index)
        return RowIds([index], ids, match(dict.fromkeys(filter(None, ids)), self._runs))

    def _by_key(self, key: Sequence[str]) -> RowIds:
        own = {name: index for name in key if (index := index_of(name, self._header)) is not None}
        names = [normalize_name(split_unit(name)[0]) for name in own]
        cells = list(zip(*map(self._column, own.values()), strict=True))
        ids = ["_".join(row) if all(row) else "" for row in cells]
        rows = {
            i: dict(zip(names, row, strict=True)) for i, row in zip(ids, cells, strict=True) if i
        }
        bare = [split_unit(name)[0] for name in key]
        matches = match_key(rows, bare, self._runs, self._settings.run_name)
        return RowIds(list(own.values()), ids, matches)

    def _by_order(self) -> RowIds:
        count, runs = self._num_ordered_rows(), in_order(self._runs)
        if runs:
            check_count(self._path, count, runs)
        labels = [next(filter(None, cells)) for _, cells in self._body[count:]]
        ids = runs or [f"row {line}" for line, _ in self._body[:count]]
        found = RowIds([], [*ids, *labels], Matches({run: run for run in runs}, {}))
        for titled in map(self._by_column, self._titled):
            if len(titled.positions) == len(runs) and titled.positions != found.positions:
                raise AmbiguousError(
                    f'parameters.in_run_order: the column "{self._names(titled)[0]}" of '
                    f"{self._path} numbers the runs in another order. If it does not, rename it.",
                    [self._choice(titled)],
                )
        return found

    def _num_ordered_rows(self) -> int:
        """Count the rows above any summary, such as "Mean"."""
        count = len(self._body)
        while count and is_summary(next(filter(None, self._body[count - 1][1]))):
            count -= 1
        return count

    @staticmethod
    def _repeats(option: RowIds) -> bool:
        ids = list(filter(None, option.ids))
        return len(set(ids)) < len(ids)

    def _keys(self) -> Iterator[Choice]:
        """Yield the shortest keys of several columns that give every run a row of its own."""
        names = list(filter(None, self._header))[:_MAX_KEY_COLUMNS]
        if len(self._body) > _MAX_KEY_ROWS or self._settings.files[1:]:
            return
        for keys in (permutations(names, 2), combinations(names, 3)):
            options = (self._by_key(key) for key in keys)
            fitting = [o for o in options if self._is_likely(o) and not self._repeats(o)]
            yield from map(self._choice, fitting)
            if fitting:
                return

    def _is_likely(self, option: RowIds) -> bool:
        found = len(set(option.matches.rows.values()))
        return 2 * found > min(len(self._runs), len(self._body))

    def _refusal(self) -> UsageError:
        options = map(self._by_column, self._could_be_ids())
        choices = [self._choice(o) for o in options if self._is_likely(o) and not self._repeats(o)]
        choices = choices or list(self._keys())
        if (count := self._num_ordered_rows()) == len(self._runs):
            meaning = f"the rows are for {listed(in_order(self._runs), 4)}, in this order"
            choices.append(Choice(meaning, {"parameters": {"in_run_order": True}}))
        question = (
            f"{self._path} has no column that names the runs. It has {counted(count, 'row')}, and "
            f"the columns {listed(name or INDEX for name in self._header)}. {self._the_runs} "
            "Give it a column `run`, or name its column or columns of ids in parameters.id_column."
        )
        if choices:
            return AmbiguousError(question, choices)
        return UsageError(
            f"{question} With one row for each run, parameters.in_run_order works too."
        )

    @property
    def _the_runs(self) -> str:
        return f"The runs are {listed(in_order(self._runs), 4)}."

    def _names(self, option: RowIds) -> list[str]:
        return [self._header[index] or INDEX for index in option.columns]

    def _choice(self, option: RowIds) -> Choice:
        # Another table may need the columns that are named already.
        names = [
            *(self._settings.id_columns if self._settings.files[1:] else ()),
            *self._names(option),
        ]
        positions = option.positions
        rows = (f"{run} gets row {positions[run] + 1}" for run in in_order(positions)[:3])
        return Choice(listed(rows), {"parameters": {"id_column": names if names[1:] else names[0]}})
