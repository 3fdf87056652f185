"""Finds the tables that may hold the runs' parameters, and chooses among them."""

import re
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from simshard.cli.init.interview import Interview, Question
from simshard.cli.init.yaml_text import shown_path
from simshard.config.parameters import Parameters
from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.urls import as_typed
from simshard.model.wording import counted, listed
from simshard.sources.parameters.matching import is_counter
from simshard.sources.parameters.sheet import ID_NAMES, normalize_name
from simshard.sources.parameters.table import Table, read_table

LIKELY_NAME = re.compile(r"param|input|config|setting|case|design|doe|meta", re.I)
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl")
_MAX_TABLES = 20


class Sign(IntEnum):
    """What shows that a table is the runs', from the strongest."""

    RUN_NAMES = 0
    FILE_NAME = 1
    HEADER = 2
    NUM_ROWS = 3


_REASONS = {
    Sign.RUN_NAMES: "has the runs' names",
    Sign.FILE_NAME: "is named like a table of parameters",
    Sign.HEADER: "has the runs' numbers, under a header for ids",
    Sign.NUM_ROWS: "has as many rows as there are runs",
}


class Candidate(NamedTuple):
    """A table that may be the runs'."""

    file: Path
    sign: Sign
    runs: set[str]  # those that it has a row for
    columns: list[str]
    is_clear: bool  # it can be read without a question

    @property
    def rank(self) -> tuple[int, int, bool]:
        """A key that sorts the likeliest table first."""
        return self.sign, -len(self.runs), not LIKELY_NAME.search(self.file.stem)


def find_tables(
    runs: Collection[str], folders: Sequence[Path], notes: list[str]
) -> Iterator[Candidate]:
    """Yield the tables that have rows for half of the runs."""
    for folder in dict.fromkeys(folders):
        files = [f for f in sorted(folder.iterdir()) if f.suffix.lower() in _SUFFIXES]
        files = [f for f in files if f.stem not in runs and f.name[0] not in ".~" and f.is_file()]
        for file in sorted(files, key=lambda f: not LIKELY_NAME.search(f.stem))[:_MAX_TABLES]:
            try:
                candidate = _candidate(file, runs, notes)
            except UsageError as error:
                if file.suffix == ".xlsx" or LIKELY_NAME.search(file.stem):
                    notes.append(f"{file.name} may hold parameters, and is not used: {error}")
            else:
                yield from [candidate] if candidate else []


def _candidate(file: Path, runs: Collection[str], notes: list[str]) -> Candidate | None:
    table, assumed = _read(file, runs, None)
    if not table or 2 * len(table.matches.rows) < len(runs):
        return None
    has_ids = assumed.keys().isdisjoint({"id_column", "in_run_order"})
    signs = {
        Sign.RUN_NAMES: has_ids and not all(map(is_counter, table.matches.rows.values())),
        Sign.FILE_NAME: LIKELY_NAME.search(file.stem),
        Sign.HEADER: has_ids and normalize_name(table.id_column) in ID_NAMES,
        Sign.NUM_ROWS: has_ids or len(table.rows) == len(runs),
    }
    if (sign := next((sign for sign, holds in signs.items() if holds), None)) is None:
        notes.append(f"{file.name} is not used. If it has the runs' rows, name it in parameters.")
        return None
    return Candidate(file, sign, set(table.matches.rows), list(table.types), not assumed)


def _read(
    file: Path, runs: Collection[str], interview: Interview | None
) -> tuple[Table | None, dict[str, Any]]:
    """Read a table, and return it with the settings that it needs. The user may decline it.

    Without an interview, each question gets its first choice.
    """
    settings: dict[str, Any] = {}
    while True:
        try:
            return read_table(Parameters(file=file, **settings), runs=runs), settings
        except AmbiguousError as error:
            choices = [*error.choices, Choice(f"do not use {file.name}", {})]
            index = interview.choose(Question(error.question, choices)) if interview else 0
            if not (more := choices[index].settings.get("parameters")):
                return None, {}
            if settings | more == settings:
                raise UsageError(str(error)) from None
            settings |= more


def choose_tables(
    candidates: list[Candidate], runs: Collection[str], interview: Interview
) -> tuple[dict[str, Any], list[Candidate]]:
    """Return the settings for the likeliest of some tables, and those that they name."""
    left = sorted(candidates, key=lambda candidate: candidate.rank)
    while left:
        chosen = _likeliest(left, interview)
        if chosen[1:]:
            return {"file": [candidate.file for candidate in chosen]}, chosen
        table, settings = _read(chosen[0].file, runs, interview)
        if table:
            ids = {} if settings.get("in_run_order") else {"id_column": table.id_column}
            return {"file": chosen[0].file} | ids | settings, chosen
        left.remove(chosen[0])
    return {}, []


def _likeliest(ranked: list[Candidate], interview: Interview) -> list[Candidate]:
    """Return the first table, with any that add to it. If others are as likely, ask."""
    best = ranked[0]
    peers = [own for own in ranked if (own.sign, own.runs) == (best.sign, best.runs)]
    columns = [normalize_name(name) for own in peers for name in own.columns]
    add_up = len(columns) == len(set(columns)) and all(own.is_clear for own in peers)
    rivals = [own for own in ranked if own.rank == best.rank]
    chosen = peers if add_up and best.sign <= Sign.FILE_NAME else rivals
    if chosen is rivals and rivals[1:]:
        names = [shown_path(own.file, interview.home) for own in rivals]
        choices = [
            Choice(
                f"{name}, with {listed(own.columns, 5)}",
                {"parameters": {"file": as_typed(own.file)}},
            )
            for name, own in zip(names, rivals, strict=True)
        ]
        text = (
            f"{listed(names)} each have rows for {counted(len(best.runs), 'run')}. Which holds "
            "their parameters?"
        )
        return [rivals[interview.choose(Question(text, choices))]]
    for own in chosen:
        if own.is_clear:
            interview.decide("parameters", f"{own.file.name} {_REASONS[own.sign]}.")
    return chosen
