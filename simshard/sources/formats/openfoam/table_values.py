"""Puts the columns of OpenFOAM's function tables at a sample's steps, under their names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np

from simshard.model.errors import MissingFileError
from simshard.model.naming import HISTORY, INSTANT
from simshard.model.times import SIX_DIGITS, format_time, is_before, matching_steps
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import LazySample, ValuesByTime
from simshard.sources.formats.openfoam.setup import dictionary_of, is_steady, number_of
from simshard.sources.formats.openfoam.stale_tables import refuse_stale_tables
from simshard.sources.formats.openfoam.tables import FunctionTable, find_tables, read_tables

# By the function's name and the table's.
Tables = dict[tuple[str, str], FunctionTable]


def with_tables(
    sample: LazySample, case: Path, patterns: Sequence[str], notes: list[str]
) -> LazySample:
    """Return the sample with the tables of the functions that match."""
    refuse_stale_tables(case, patterns)
    tables = required_tables(case, patterns, notes)
    times = sorted(sample.steps)
    return replace(
        sample,
        values_at=partial(_values_at, case, tables, times, notes),
        is_whole=sample.is_whole and _are_whole(case, patterns, tables, times),
    )


def _are_whole(case: Path, patterns: Sequence[str], tables: Tables, times: list[float]) -> bool:
    """Return whether each function that matches has tables, and none stops before the end."""
    functions = dictionary_of(case, "system/controlDict").get("functions")
    entries = functions.items() if isinstance(functions, dict) else ()
    wanted = {
        name
        for name, entry in entries
        if isinstance(entry, dict) and any(fnmatchcase(name, pattern) for pattern in patterns)
    }
    # A region's functions are in a folder of its name.
    present = {Path(function).name for function, _ in tables}
    return (
        wanted <= present
        and tables.keys() == find_tables(case, patterns).keys()
        and all(_is_up_to_date(table, len(table.times), times[-1]) for table in tables.values())
    )


def required_tables(case: Path, patterns: Sequence[str], notes: list[str]) -> Tables:
    """Read the tables of the functions that match, and raise if a pattern matches none."""
    tables = read_tables(case, patterns, notes)
    for pattern in patterns:
        if any(fnmatchcase(function, pattern) for function, _ in tables):
            continue
        reasons: list[str] = []
        read_tables(case, [pattern], reasons)
        others = dict.fromkeys(function for function, _ in find_tables(case, ["*"]))
        raise MissingFileError(
            f'it has no table in postProcessing for "{pattern}", of post_processing. '
            + (reasons[0].removesuffix(".") if reasons else f"It has: {listed(others)}")
        )
    return tables


def _values_at(
    case: Path, tables: Tables, run_times: list[float], notes: list[str], times: list[float]
) -> ValuesByTime:
    """Return each column's history, its value at the last of `times`, and its value at each."""
    values: ValuesByTime = {time: {} for time in times}
    is_iterated = is_steady(case)
    control = dictionary_of(case, "system/controlDict")
    digits = min(int(number_of(control, key) or 6) for key in ("timePrecision", "writePrecision"))
    # All the run's times are matched, so that the kept ones do not decide what a step is.
    all_times = sorted({*run_times, *times})
    for (function, name), names in _stored_names(case, tables).items():
        table, prefix = tables[function, name], f"postProcessing/{function}: {name}"
        is_probe = any(column.startswith(f"{name}_probe") for column in table.columns)
        found = matching_steps(table.times, all_times, SIX_DIGITS)
        if is_probe and None in found[1:]:
            found = _rows_by_digits(table.times, all_times, digits) or found
        row_at = dict(zip(all_times, found, strict=True))
        rows = {time: row for time in times if (row := row_at[time]) is not None}
        count = rows.get(times[-1], int(np.searchsorted(table.times, times[-1])) - 1) + 1
        end = format_time(times[-1], times)
        if not count:
            notes.append(f"{prefix} is not carried, as it starts after the last step, at t={end}.")
            continue
        if count < len(table.times) and times[-1] == all_times[-1]:
            notes.append(f"Its tables are cut at t={end}, where its last fields were written.")
        has_last = times[-1] in rows or (is_iterated and _is_up_to_date(table, count, times[-1]))
        # The solver has computed nothing yet at the time that it starts from.
        start = all_times[0] if all_times[0] < table.times[0] else None
        if lacking := [time for time in times if time not in rows and time != start]:
            notes.append(f"{prefix} {_lack(lacking, times, has_last, table.times[count - 1])}")
        # A value that only the first step has would hold at the others too.
        instants = rows if rows.keys() - {times[0]} else {}
        for column, stored in names.items():
            history = table.columns.get(column, table.times)
            if column != "Time" and has_last:
                # It is a parameter, and PLAID looks for those in the first step.
                values[times[0]][stored] = history[count - 1 : count].copy()
            values[times[0]][stored + HISTORY] = history[:count]
            for time, row in instants.items() if column != "Time" else ():
                values[time][INSTANT + stored] = history[row : row + 1].copy()
    return values


def _rows_by_digits(row_times: Array, times: list[float], digits: int) -> list[int | None]:
    """Return the row that has each time's first `digits`, or no list if those are too few.

    A probe prints its times as it does its values, with more or fewer digits than a folder has.
    """
    rows = {f"{time:.{digits}g}": row for row, time in enumerate(row_times.tolist())}
    texts = [f"{time:.{digits}g}" for time in times]
    are_distinct = len(rows) == len(row_times) and len(set(texts)) == len(texts)
    return list(map(rows.get, texts)) if are_distinct else []


def _is_up_to_date(table: FunctionTable, count: int, time: float) -> bool:
    """Return whether a table was still being written at `time`, after its first `count` rows."""
    interval = np.diff(table.times).max() if len(table.times) > 1 else table.times[0]
    return is_before(time, table.times[count - 1] + interval, interval)


def _lack(lacking: list[float], times: list[float], has_last: bool, latest: float) -> str:
    """Say at which steps a table has no row, and what follows for the value of the last step."""
    text = f"has no row at t={listed((format_time(time, lacking) for time in lacking), 4)}"
    if lacking[-1] != times[-1]:
        return f"{text}, so its columns have no value there."
    if has_last:
        return f"{text}, so its last values are those of iteration {format_time(latest)}."
    return f"{text}, so its columns have no value there, and no last value. Use their histories."


def _stored_names(case: Path, tables: Tables) -> dict[tuple[str, str], dict[str, str]]:
    """Return, by table and column, the shortest name that nothing else has."""
    spellings = {
        (function, name, column): (column, f"{function}_{column}", f"{function}_{name}_{column}")
        for (function, name), table in tables.items()
        for column in ("Time", *table.columns)
    }
    taken = Counter(spelling for own in spellings.values() for spelling in own)
    # The residual of `p` must not pass for that field.
    taken.update(["Time", *(path.name.removesuffix(".gz") for path in case.glob("0/*"))])
    names: dict[tuple[str, str], dict[str, str]] = {key: {} for key in tables}
    for (function, name, column), own in spellings.items():
        stored = next((word for word in own if taken[word] == 1), own[-1])
        names[function, name][column] = stored.replace("/", "_")
    return names
