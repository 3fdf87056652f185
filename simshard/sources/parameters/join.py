"""Finds each run's parameters, in all the sources that the configuration names."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from simshard.config.parameters import ColumnType, Parameters
from simshard.config.sources import SourceConfig
from simshard.model.paths import has_local_path
from simshard.model.wording import counted, listed
from simshard.sources.entries import Entry, Value
from simshard.sources.formats.references import within_runs
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.matching import match
from simshard.sources.parameters.per_run import RunCells, from_case, from_name, table_from_runs
from simshard.sources.parameters.run_files import RunFiles
from simshard.sources.parameters.table import Table, TableRow, read_table

MAX_LISTED = 100


class JoinedParameters(NamedTuple):
    """The parameters of each run, and the reason for each run that has none."""

    values: dict[str, dict[str, Value]]  # by run id
    problems: dict[str, str]  # by run id, why it has none
    warnings: list[str]
    in_table: dict[str, dict[str, Value]]  # the table's own, also for runs that are gone
    types: dict[str, ColumnType]
    own_names: set[str]  # of the parameters that runs state themselves
    without_row: set[str]  # the runs that the table does not list
    without_file: set[str]  # those whose only problem is that a file of their own is not there


class SourceRows(NamedTuple):
    """The rows that one source of parameters has for the runs."""

    table: Table
    by_run: dict[str, TableRow]
    problems: dict[str, str]
    warnings: list[str]
    absent: Collection[str] = ()  # the runs whose problem is that their row or file is not there
    every_row: dict[str, TableRow] | None = None  # of a table, also for runs that are gone


def join_parameters(
    settings: SourceConfig, entries: Sequence[Entry], others: Collection[str]
) -> JoinedParameters:
    """Read every source of parameters, and return the values for `entries`.

    `others` are the ids of runs that are known but not among `entries`: a row may be theirs.
    """
    own = {name for entry in entries for name in entry.parameters}
    needed = [name for name in settings.deciding_parameters if name not in own]
    with within_runs(settings):
        return merge_sources(read_sources(settings, entries, others), needed)


def read_sources(
    settings: SourceConfig, entries: Sequence[Entry], others: Collection[str]
) -> list[SourceRows]:
    """Read the table, the runs' own files, names and dictionaries, as far as each is configured."""
    if not (parameters := settings.parameters):
        return []
    declared = Declared.by(parameters, settings.deciding_parameters)
    sources = [_from_table(parameters, declared, entries, others)] if parameters.file else []

    def add(find: Callable[[Entry], RunCells], warnings: Sequence[str] = ()) -> None:
        table, problems, absent = table_from_runs(find, entries, declared)
        by_run = {row.id: row for row in table.rows}
        sources.append(SourceRows(table, by_run, problems, [*warnings], absent))

    if parameters.run_file:
        files = RunFiles(
            parameters.run_files, settings.runs, entries, declared, parameters.encoding
        )
        add(files.cells, files.warnings[:1])  # one run's file stands for all
    if parameters.run_name:
        add(partial(from_name, parameters.run_name))
    if parameters.openfoam:
        add(partial(from_case, parameters.openfoam))
    return sources


def merge_sources(sources: list[SourceRows], needed: Sequence[str]) -> JoinedParameters:
    """Merge the sources. A run has a problem if they disagree, or lack a `needed` name."""
    values: dict[str, dict[str, Value]] = {}
    problems = {run: why for source in reversed(sources) for run, why in source.problems.items()}
    without_row, without_file = set[str](), set[str]()
    for source in sources:
        first = (run for run in source.absent if problems[run] == source.problems[run])
        (without_file if source.every_row is None else without_row).update(first)
        for run, row in source.by_run.items():
            own = values.setdefault(run, {})
            for name, value in source.table.values_of(row).items():
                if (known := own.setdefault(name, value)) is not value and known != value:
                    clash = (
                        f'"{name}" is both {known!r} and, in {row.location}, {value!r}. '
                        "Correct one."
                    )
                    problems.setdefault(run, clash)
    for run, own in values.items():
        if lacking := [name for name in needed if name not in own]:
            problems.setdefault(
                run, f'it has no parameter "{lacking[0]}", which decides its split.'
            )
    values = {run: own for run, own in values.items() if run not in problems}
    in_table = {
        run: source.table.values_of(row)
        for source in sources
        for run, row in (source.every_row or {}).items()
    }
    warnings = [warning for source in sources for warning in source.warnings]
    texts = {item for own in values.values() for item in own.items() if isinstance(item[1], str)}
    if paths := sorted({name for name, text in texts if has_local_path(str(text))}):
        warnings.append(
            "If these parameters are local paths, note that they are stored as they are and "
            f"would be published: {listed(paths)}."
        )
    types = {name: kind for source in sources for name, kind in source.table.types.items()}
    own_names = {name for s in sources if s.every_row is None for name in s.table.types}
    return JoinedParameters(
        values, problems, warnings, in_table, types, own_names, without_row, without_file
    )


def _from_table(
    settings: Parameters, declared: Declared, entries: Sequence[Entry], others: Collection[str]
) -> SourceRows:
    every = {*(entry.id for entry in entries), *others}
    table, name = read_table(settings, declared, every), settings.file and settings.file.name
    rows = {row.id: row for row in table.rows if row.id}
    matches = match(rows, every)
    known, by_run, problems = listed(rows, 3), {}, {}
    for run in (entry.id for entry in entries):
        if run in matches.rows:
            by_run[run] = rows[matches.rows[run]]
        elif run in matches.doubts:
            ids, runs = matches.doubts[run]
            lines = listed(rows[row].line for row in ids)
            problems[run] = (
                f'{name}, {table.unit} {lines}, column "{table.id_column}": {listed(ids)} could '
                f"mean {listed(runs)}. Write the ids in full."
            )
        else:
            problems[run] = (
                f"{name} has no row for it. Add one with the id {run}; the ids there are {known}."
            )
    used = matches.used
    warnings = list(table.warnings)
    if spare := [row for row in rows if row not in used]:
        shown = listed(spare, MAX_LISTED)
        warnings.append(f"{name} has {counted(len(spare), 'row')} without a run: {shown}.")
    every_row = {run: rows[row] for run, row in matches.rows.items()}
    absent = problems.keys() - matches.doubts.keys()
    return SourceRows(table, by_run, problems, warnings, absent, every_row)
