"""Finds each run's parameters, in all the sources that the configuration names."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from simshard.config.parameters import ColumnType
from simshard.config.sources import SourceConfig
from simshard.model.errors import AmbiguousError, UsageError
from simshard.model.paths import has_local_path
from simshard.model.units import same_units
from simshard.model.wording import counted, listed, shortened
from simshard.sources.entries import Entry, Value
from simshard.sources.formats.references import within_runs
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.per_run import RunCells, from_case, from_name, table_from_runs
from simshard.sources.parameters.run_files import RunFiles
from simshard.sources.parameters.stored import StoredParameters, runs_in_dataset
from simshard.sources.parameters.table import Table, TableRow, read_tables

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
    units: dict[str, dict[str, str]]  # by run, also one that is gone, of the parameters with one


class SourceRows(NamedTuple):
    """The rows that one source of parameters has for the runs."""

    table: Table
    by_run: dict[str, TableRow]
    problems: dict[str, str]
    warnings: list[str]
    absent: Collection[str] = ()  # the runs whose problem is that their row or file is not there
    every_row: dict[str, TableRow] | None = None  # of a table, also for runs that are gone


def join_parameters(
    settings: SourceConfig,
    entries: Sequence[Entry],
    others: Collection[str],
    stored: StoredParameters | None = None,
) -> JoinedParameters:
    """Read every source of parameters, and return the values for `entries`.

    `others` are the ids of runs that are known but not among `entries`: a row may be theirs.
    Without `stored`, the runs of the dataset that `settings` names are looked up and added.
    """
    own = {name for entry in entries for name in entry.parameters}
    needed = [name for name in settings.deciding_parameters if name not in own]
    with within_runs(settings):
        return merge_sources(read_sources(settings, entries, others, stored), needed)


def read_sources(
    settings: SourceConfig,
    entries: Sequence[Entry],
    others: Collection[str],
    stored: StoredParameters | None = None,
) -> list[SourceRows]:
    """Read the tables, the runs' own files, names and dictionaries, as far as configured."""
    if not (parameters := settings.parameters):
        return []
    every = {*(entry.id for entry in entries), *others}
    if not stored and (output := getattr(settings, "output", None)):
        in_dataset, stored = runs_in_dataset(output)
        every |= in_dataset
    declared = Declared.by(parameters, settings.deciding_parameters)
    declared = declared._replace(stored=stored or declared.stored)
    sources = _from_tables(read_tables(parameters, declared, every), entries)

    def add(find: Callable[[Entry], RunCells], units: Mapping[str, dict[str, str]] = {}) -> None:
        table, problems, absent = table_from_runs(find, entries, declared, units)
        by_run = {row.id: row for row in table.rows}
        sources.append(SourceRows(table, by_run, problems, [], absent))

    if parameters.run_file:
        files = RunFiles(
            parameters.run_files, settings.runs, entries, declared, parameters.encoding
        )
        questions = [error for error in files.errors.values() if isinstance(error, AmbiguousError)]
        if len(questions) > len(files.units):  # and not only a few odd runs
            raise questions[0]
        add(files.cells, files.units)
    if parameters.run_name:
        add(partial(from_name, parameters.run_name))
    if parameters.openfoam:
        add(partial(from_case, parameters.openfoam))
    return sources


def merge_sources(sources: list[SourceRows], needed: Sequence[str]) -> JoinedParameters:
    """Merge the sources. A run has a problem if they disagree, or lack a `needed` name."""
    problems = {run: why for source in reversed(sources) for run, why in source.problems.items()}
    without_row, without_file = set[str](), set[str]()
    merged, tables = _Merged(), _Merged()
    for source in sources:
        first = (run for run in source.absent if problems[run] == source.problems[run])
        (without_file if source.every_row is None else without_row).update(first)
        for run, clash in merged.add(source.table, source.by_run):
            problems.setdefault(run, clash)
        clashes = tables.add(source.table, source.every_row or {})
        if contradictions := [f"{run}: {clash}" for run, clash in clashes]:
            lines = shortened(contradictions, MAX_LISTED)
            raise UsageError("\n".join(["The tables contradict each other.", *lines]))
    values = merged.values
    for run, own in values.items():
        if lacking := [name for name in needed if name not in own]:
            problems.setdefault(
                run, f'it has no parameter "{lacking[0]}", which decides its split.'
            )
    values = {run: own for run, own in values.items() if run not in problems}
    warnings = [warning for source in sources for warning in source.warnings]
    texts = {item for own in values.values() for item in own.items() if isinstance(item[1], str)}
    if paths := sorted({name for name, text in texts if has_local_path(str(text))}):
        warnings.append(
            "If these parameters are local paths, note that they are stored as they are and "
            f"would be published: {listed(paths)}."
        )
    types = {name: kind for source in sources for name, kind in source.table.types.items()}
    own_names = {name for s in sources if s.every_row is None for name in s.table.types}
    units = tables.units | merged.units
    return JoinedParameters(
        values,
        problems,
        warnings,
        tables.values,
        types,
        own_names,
        without_row,
        without_file,
        units,
    )


class _Merged:
    """The values and units that several sources give each run."""

    def __init__(self) -> None:
        self.values: dict[str, dict[str, Value]] = {}
        self.units: dict[str, dict[str, str]] = {}
        self._rows: dict[str, list[TableRow]] = {}

    def add(self, table: Table, rows: Mapping[str, TableRow]) -> list[tuple[str, str]]:
        """Add each run's row, and return the runs for which it contradicts an earlier one."""
        clashes = []
        for run, row in rows.items():
            values = table.values_of(row)
            if run in self.values:
                clashes += [(run, clash) for clash in self._clashes(run, row, values)]
                values = {**self.values[run], **values, **self.values[run]}  # the first one stays
            self.values[run] = values
            self._rows.setdefault(run, []).append(row)
            if row.units:
                self.units[run] = {**row.units, **self.units.get(run, {})}
        return clashes

    def _clashes(self, run: str, row: TableRow, values: dict[str, Value]) -> Iterator[str]:
        for name, value in values.items():
            known, unit = self.values[run].get(name, value), row.units.get(name)
            known_unit = self.units.get(run, {}).get(name)
            if unit and known_unit and not same_units(known_unit, unit):
                both = f"in {known_unit} and, in {row.location}, in {unit}"
            elif known is not value and known != value:
                both = f"{known!r} and, in {row.location}, {value!r}"
            else:
                continue
            first = next(earlier for earlier in self._rows[run] if name in earlier.cells)
            yield f'"{name}" is both {both}. Correct one. The first is from {first.location}.'


def _from_tables(tables: list[Table], entries: Sequence[Entry]) -> list[SourceRows]:
    """Return each table's rows. A run needs none in a table whose columns the others give it."""
    sources = []
    for table in tables:
        rows, matches = {row.id: row for row in table.rows if row.id}, table.matches
        known, by_run, problems = listed(rows, 3), {}, {}
        for run in (entry.id for entry in entries):
            if run in matches.rows:
                by_run[run] = rows[matches.rows[run]]
            elif run in matches.doubts:
                ids, runs = matches.doubts[run]
                lines = listed(rows[row].line for row in ids)
                problems[run] = (
                    f'{table.name}, {table.unit} {lines}, column "{table.id_column}": '
                    f"{listed(ids)} could mean {listed(runs)}. Write the ids in full, or mark the "
                    "part of a run's id that they stand for in parameters.run_name."
                )
            elif table.types.keys() - {n for t in tables if run in t.matches.rows for n in t.types}:
                advice = (
                    "Add one, or mark the key's parts of its id in parameters.run_name"
                    if table.is_keyed
                    else f"Add one with the id {run}"
                )
                problems[run] = (
                    f"{table.name} has no row for it. {advice}; the ids there are {known}."
                )
        warnings = []
        if spare := table.spare:
            shown = listed(spare, MAX_LISTED)
            warnings.append(
                f"{table.name} has {counted(len(spare), 'row')} without a run: {shown}."
            )
        every_row = {run: rows[row] for run, row in matches.rows.items()}
        absent = problems.keys() - matches.doubts.keys()
        sources.append(SourceRows(table, by_run, problems, warnings, absent, every_row))
    return sources
