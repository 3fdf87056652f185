"""Gives the rows of a table without ids to the runs in their order, as long as that is safe."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from simshard.model.errors import UsageError
from simshard.model.naming import parameter_name
from simshard.model.ordering import natural, number_in_name
from simshard.model.wording import counted, listed
from simshard.sources.entries import Value
from simshard.sources.parameters.cells import is_number, is_word
from simshard.sources.parameters.matching import NUMBER

_ADD_IDS = "or give the table a column `run` with the runs' ids"


def in_order(runs: Collection[str]) -> list[str]:
    """Sort ids by their text, and by the values of their numbers: `a_-5`, `a_0.85`, `a_0.9`."""

    def key(run: str) -> tuple[object, ...]:
        pieces = enumerate(re.split(f"({NUMBER})", run.casefold()))
        values = [number_in_name(own) if n % 2 else own for n, own in pieces]
        return values, natural(run)

    return sorted(runs, key=key)


def count_rows(first_column: Sequence[str]) -> int:
    """Count the rows above any summary, which starts with a word below numbers."""
    count = len(first_column)
    while count and is_word(first_column[count - 1]):
        count -= 1
    is_numeric = count and all(map(is_number, filter(None, first_column[:count])))
    return count if is_numeric else len(first_column)


def check_count(path: Path, num_rows: int, runs: Collection[str]) -> None:
    """Raise `UsageError` unless there is a row for each run, since one gap shifts all the rest."""
    if num_rows != len(runs):
        raise UsageError(
            f"parameters.in_run_order: {path} has {counted(num_rows, 'row')} for "
            f"{counted(len(runs), 'run')}: {listed(in_order(runs))}. Runs that are stored or "
            f"removed count too. Keep one row for each, {_ADD_IDS}."
        )


def check_not_moved(
    path: Path, values: Mapping[str, Mapping[str, Value]], stored: Mapping[str, Mapping[str, Value]]
) -> None:
    """Raise `UsageError` if the row of a stored run would now go to another run.

    That happens when the table is sorted, or when a new run and its row come in different places.
    """
    if not (known := [run for run in values if run in stored]):
        return
    names = {name: parameter_name(name) for name in values[known[0]]}
    # The catalog leaves out long texts and empty cells.
    names = {name: own for name, own in names.items() if all(own in stored[run] for run in known)}
    before = {run: tuple(stored[run][own] for own in names.values()) for run in known}
    now = {run: tuple(own[name] for name in names) for run, own in values.items()}
    takers = {row: run for run, row in now.items() if before.get(run) != row}
    for run, row in before.items():
        if now[run] != row and row in takers:
            raise UsageError(
                f"parameters.in_run_order: in {path}, the row that {run} was stored with would now "
                f"go to {takers[row]}. Put the rows in the order {listed(values)}, {_ADD_IDS}."
            )
