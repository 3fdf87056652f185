"""Finding each run's parameters."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from simshard.model.sourcing import Sourcing
from simshard.model.wording import counted, listed
from simshard.sources.entries import Entry, Value
from simshard.sources.parameters import read_table


class Joined(NamedTuple):
    values: dict[str, dict[str, Value]]  # by run id
    problems: dict[str, str]  # by run id, why it has none
    warnings: list[str]


def join_parameters(
    settings: Sourcing, entries: Sequence[Entry], others: Collection[str]
) -> Joined:
    """`others` are the ids of runs that are known but not among `entries`: a row may be theirs."""
    if not settings.parameters:
        return Joined({}, {}, [])
    rows, name = read_table(settings.parameters).values(), settings.parameters.file.name
    found = {entry.id for entry in entries}
    known = listed(rows, 3)
    problems = {
        run: f"{name} has no row for it. Add one with the id {run}; the ids there are {known}."
        for run in found - rows.keys()
    }
    warnings = []
    if spare := [run for run in rows if run not in found and run not in others]:
        warnings.append(f"{name} has {counted(len(spare), 'row')} without a run: {listed(spare)}.")
    return Joined(rows, problems, warnings)
