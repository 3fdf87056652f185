"""Finds the columns of a table that say which run a row is for, or refuses the table."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, filterfalse, permutations
from pathlib import Path
from typing import NamedTuple

from simshard.config.parameters import Parameters
from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.wording import counted, listed
from simshard.sources.parameters.keys import labelled_part, match_key
from simshard.sources.parameters.matching import NUMBER, Matches, is_counter, match
from simshard.sources.parameters.run_order import check_count, count_rows, in_order
from simshard.sources.parameters.sheet import ID_NAMES, Line, normalize_name, subject_of
from simshard.sources.parameters.units import split_unit

# What a first column without a name goes by. pandas writes its index so.
INDEX = "index"
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9].*")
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
        self._titled = self._titled or [
            index for index, name in enumerate(header) if subject_of(name) in ("run", "case")
        ]
        self._first = next((index for index, name in enumerate(header) if name), 0)
        self._is_alone = not settings.files[1:]

    def find(self) -> RowIds:
        """Return the ids that the settings declare or the table states, or raise `UsageError`."""
        if any(index_of(name, self._header) is not None for name in self._settings.id_columns):
            return self._declared()
        if stated := self._stated():
            return stated
        if self._settings.in_run_order:
            return self._by_order()
        # Its runs may be yet to come, but `name` and `case` are as often descriptions.
        titles = ("run",) if self._is_alone else ("run", "id", "case")
        titled = [index for index in self._titled if subject_of(self._header[index]) in titles]
        if titled or not self._runs:
            return self._by_column([*titled, *self._titled, self._first][0])
        raise self._refusal()

    def _declared(self) -> RowIds:
        found = self._by_key(key := self._settings.id_columns)
        if found.columns[1:] and not found.matches.used and (choices := self._keys()):
            question = f"{self._path}: the columns {listed(key)}, in this order, find no run."
            raise AmbiguousError(f"{question} {self._the_runs}", choices)
        if (
            self._is_alone
            or not self._titled
            or (found.matches.used and self._titled[0] in found.columns)
        ):
            return found
        # Among several tables, the key may be meant for the others.
        if not (titled := self._by_column(self._titled[0])).by_name:
            return found
        own = {run: found.ids[position] for run, position in titled.positions.items()}
        if not own.items() <= found.matches.rows.items():
            raise UsageError(
                f'{self._path}: its column "{self._names(titled)[0]}" gives the runs other rows '
                "than parameters.id_column does. A table is matched by the runs' ids, and not "
                "through another table. Join the tables into one."
            )
        return titled

    def _stated(self) -> RowIds | None:
        """Return the column that has the runs' names, or their numbers under a title like `run`."""
        titled = [self._by_column(index) for index in self._titled[:1]]
        if titled and titled[0].by_name and not self._is_part_of_key(titled[0]):
            return titled[0]
        titled += map(self._by_column, self._titled[1:])
        others = [
            self._by_column(index)
            for index in self._could_be_ids()
            if index not in self._titled and not all(map(is_counter, self._column(index)[:20]))
        ]
        if self._settings.in_run_order:  # A column like `restart_from` names only some runs.
            others = [option for option in others if len(option.positions) == len(self._runs)]
        named = [option for option in (*titled, *others) if option.by_name]
        numbered = [option for option in titled if option.matches.used and not option.by_name]
        if named:
            best = max(named, key=lambda option: len(option.matches.rows))
            is_titled = best.columns[0] in self._titled
            rivals = [option for option in named if not is_titled or option in titled]
            rivals += [
                option
                for option in numbered[:1]
                if not is_titled or len(option.matches.rows) > len(best.matches.rows)
            ]
        elif self._settings.in_run_order:
            return None
        else:
            # Such as `design` for `design_7`.
            labelled = (self._by_key([name]) for name in self._labels if not numbered)
            if not (rivals := numbered or list(filter(self._is_numbering, labelled))):
                return None
            best = rivals[0]
        if self._is_part_of_key(best):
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

    @cached_property
    def _labels(self) -> list[str]:
        """List the columns whose names stand before a number in most ids, as in `load_2`."""
        runs = sorted(self._runs)[:50]
        return [
            name
            for name in filter(None, self._header)
            if 2 * sum(bool(labelled_part(normalize_name(name), r)) for r in runs) > len(runs)
        ]

    def _is_numbering(self, option: RowIds) -> bool:
        """Return whether a column finds runs, and no other could hold a second number of theirs."""
        if not option.matches.used or any(map(_FRACTION.fullmatch, option.ids[:20])):
            return False
        counts = [i for i in range(len(self._header)) if all(map(is_counter, self._column(i)[:1]))]
        return not (counts[1:] and any(re.findall(NUMBER, run)[1:] for run in self._runs))

    def _is_part_of_key(self, option: RowIds) -> bool:
        """Return whether a column is one of several that make up the ids, and is not enough."""
        is_whole = any(run == row for run, row in option.matches.rows.items())
        if not is_whole and self._labels[1:] and self._names(option)[0] in self._labels:
            positions = self._by_key(self._labels).positions
            # A flat name may only echo a parameter, as `case_1_mach08` does.
            if positions or any(re.search("[0-9]/", run) for run in self._runs):
                return positions != option.positions
        return option.columns[0] not in self._titled and self._repeats(option) and any(self._keys())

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
        cells = list(zip(*map(self._column, own.values()), strict=True))
        ids = ["_".join(row) if all(row) else "" for row in cells]
        rows = {row: parts for row, parts in zip(ids, cells, strict=True) if row}
        matches = match_key(rows, list(own), key, self._runs, self._settings)
        return RowIds(list(own.values()), ids, matches)

    def _by_order(self) -> RowIds:
        count, runs = count_rows(self._column(self._first)), in_order(self._runs)
        if runs:
            check_count(self._path, count, runs)
        ids = list(runs) or [f"row {line}" for line, _ in self._body[:count]]
        ids += [""] * (len(self._body) - count)
        found = RowIds([], ids, Matches({run: run for run in runs}, {}))
        for titled in map(self._by_column, self._titled):
            if len(titled.positions) == len(runs) and titled.positions != found.positions:
                raise AmbiguousError(
                    f'parameters.in_run_order: the column "{self._names(titled)[0]}" of '
                    f"{self._path} numbers the runs in another order. If it does not, rename it.",
                    [self._choice(titled)],
                )
        return found

    @staticmethod
    def _repeats(option: RowIds) -> bool:
        ids = list(filter(None, option.ids))
        return len(set(ids)) < len(ids)

    def _keys(self) -> list[Choice]:
        """List the shortest keys of several columns that give most runs a row of their own."""
        names, labels = list(filter(None, self._header))[:_MAX_KEY_COLUMNS], self._labels
        is_small = self._is_alone and len(self._body) <= _MAX_KEY_ROWS
        tried = (permutations(names, 2), combinations(names, 3)) if is_small else ()
        for keys in ([labels] if labels[1:] else [], *tried):
            if choices := self._choices(map(self._by_key, keys)):
                return choices
        return []

    def _choices(self, options: Iterable[RowIds]) -> list[Choice]:
        half = min(len(self._runs), len(self._body)) / 2
        likely = (option for option in options if len(option.matches.rows) > half)
        return [self._choice(option) for option in likely if not self._repeats(option)]

    def _refusal(self) -> UsageError:
        columns = (self._by_key([self._header[index] or INDEX]) for index in self._could_be_ids())
        choices = self._choices(filterfalse(self._is_part_of_key, columns))
        if self._labels[1:] or not choices:
            choices = self._keys() or choices
        if (count := count_rows(self._column(self._first))) == len(self._runs):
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
        names = [*(() if self._is_alone else self._settings.id_columns), *self._names(option)]
        positions = option.positions
        rows = (f"{run} gets row {positions[run] + 1}" for run in in_order(positions)[:3])
        return Choice(listed(rows), {"parameters": {"id_column": names if names[1:] else names[0]}})
