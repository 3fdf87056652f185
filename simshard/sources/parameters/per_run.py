"""Makes a table of the parameters that the runs bring themselves, as in their names."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from simshard.model.errors import MissingFileError, SampleError, UsageError
from simshard.model.naming import parameter_name
from simshard.sources.entries import Entry
from simshard.sources.failures import is_missing_file
from simshard.sources.formats.openfoam.setup import entry_values
from simshard.sources.mirror.folders import fetch
from simshard.sources.parameters.cells import is_number
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.keys import cells_in_name
from simshard.sources.parameters.sheet import normalize_name
from simshard.sources.parameters.table import Table, TableRow

# Where a run's cells come from, and the cells.
RunCells = tuple[str, dict[str, str]]


def table_from_runs(
    find: Callable[[Entry], RunCells],
    entries: Sequence[Entry],
    declared: Declared,
    units: Mapping[str, Mapping[str, str]],
) -> tuple[Table, dict[str, str], list[str]]:
    """Return a table of the cells that `find` gives, and the reason for each run left out.

    Last come those of them that lack a file. A column has one type in all runs. `units` has those
    of the cells, by run.
    """
    rows, problems, absent = [], {}, []
    spellings: dict[str, str] = {}
    for entry in entries:
        try:
            location, cells = find(entry)
        except (UsageError, MissingFileError) as error:
            problems[entry.id] = str(error)
            if is_missing_file(error):
                absent.append(entry.id)
            continue
        names = declared.respell(list(cells))
        if len(set(map(normalize_name, names))) == len(names):
            names = [spellings.setdefault(normalize_name(name), name) for name in names]
        spelt = dict(zip(cells, names, strict=True))
        own_units = {spelt[name]: unit for name, unit in units.get(entry.id, {}).items()}
        own = {spelt[name]: cell for name, cell in cells.items()}
        rows.append(TableRow(location, 0, entry.id, own, own_units))
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    table = Table.of(rows, columns, declared)
    for row in rows:
        faults = ((name, table.fault(name, cell)) for name, cell in row.cells.items())
        if found := [f'{row.location}, "{name}": {fault}' for name, fault in faults if fault]:
            problems[row.id] = " ".join(found[:3])
    table.rows = [row for row in rows if row.id not in problems]
    return table, problems, absent


def from_name(pattern: str, entry: Entry) -> RunCells:
    """Return the cells that the `run_name` pattern finds in a run's id."""
    if cells := cells_in_name(pattern, entry.id):
        return "its name", cells
    raise UsageError(f'its name does not fit "{pattern}", the parameters.run_name.')


def from_case(entries: Mapping[str, str], entry: Entry) -> RunCells:
    """Return the cells of an OpenFOAM case's `entries`. A vector has one for each component."""
    case = entry.path if entry.path.is_dir() else entry.path.parent
    by_file: dict[str, dict[str, str]] = defaultdict(dict)
    for name, place in entries.items():
        file, _, path = place.partition(":")
        by_file[file][name] = path
    cells: dict[str, str] = {}
    for file, paths in by_file.items():
        fetch(case / file, case / f"{file}.gz")
        try:
            found = entry_values(case, file, list(paths.values()))
        except (SampleError, OSError) as error:
            raise UsageError(f"parameters.openfoam: {str(error).rstrip('.')}.") from error
        for name, values in zip(paths, found, strict=True):
            if values[1:] and all(map(is_number, values)):
                cells |= {f"{name}_{index}": value for index, value in enumerate(values)}
            else:
                cells[name] = " ".join(values)
    return "its dictionaries", cells


def is_from_case(entries: Mapping[str, str], stored_name: str) -> bool:
    """Return whether `from_case` gives the parameter that is stored under this name."""
    whole = re.sub(r"_\d+$", "", stored_name)
    return not {stored_name, whole}.isdisjoint(map(parameter_name, entries))
