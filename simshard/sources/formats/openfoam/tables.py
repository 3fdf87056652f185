"""Reads the tables that OpenFOAM's functions write over time: forces, probes, residuals."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.times import SIX_DIGITS, ends_before, matching_steps
from simshard.model.tree import Array
from simshard.sources.formats.openfoam.case import TIME, written_times
from simshard.sources.formats.openfoam.history import was_continued
from simshard.sources.formats.openfoam.log import solver_log
from simshard.sources.formats.text_numbers import float_or_none

_RERUN = re.compile(rf"(.+)_({TIME.pattern})")
# Copying a case gives its files new times, in any order. Those within this span count as equal.
_COPY_SECONDS = 60
_NO_VALUE = "N/A"
_OUTSIDE_THE_MESH = -1e300  # what such a probe reports


class TableFile(NamedTuple):
    """The part of a table that one run of the solver wrote."""

    start: float
    is_rerun: bool  # and so written beside the file of an earlier run from the same time
    path: Path


class FunctionTable(NamedTuple):
    """A table's numeric columns, by name, and the time of each row."""

    times: Array
    columns: dict[str, Array]


def find_tables(case: Path, patterns: Sequence[str]) -> dict[tuple[str, str], list[TableFile]]:
    """Return the files of each table, by function and name, for the functions that match."""
    root, tables = case / "postProcessing", defaultdict(list)
    for path in sorted([*root.glob("*/*/[!.]*"), *root.glob("*/*/*/[!.]*")]):
        function, start = path.parent.parent.relative_to(root).as_posix(), path.parent.name
        is_wanted = any(fnmatchcase(function, pattern) for pattern in patterns)
        if is_wanted and TIME.fullmatch(start) and path.is_file():
            name = path.name.removesuffix(".dat")
            rerun = _RERUN.fullmatch(name) if name != path.name else None
            if rerun and (rerun[2] == start or path.with_name(f"{rerun[1]}.dat").exists()):
                name = rerun[1]
            is_rerun = name != path.name.removesuffix(".dat")
            tables[function, name].append(TableFile(float(start), is_rerun, path))
    return {key: sorted(files) for key, files in tables.items() if _header(files[0].path)}


def _header(path: Path) -> list[str]:
    """Return the comment lines above a table whose first column is time, or else none."""
    with path.open("rb") as file:
        lines = []
        while (line := file.readline(1 << 20)).startswith(b"#"):
            lines.append(line[1:].decode(errors="replace").strip())
    return lines if lines and lines[-1].split()[:1] == ["Time"] else []


def read_tables(
    case: Path, patterns: Sequence[str], notes: list[str]
) -> dict[tuple[str, str], FunctionTable]:
    """Read the tables of the functions that match, as they stand after restarts and reruns."""
    log, tables = solver_log(case), {}
    if log and was_continued(case, log):
        log = None
    end = log.times[-1] if log and log.times else max(written_times(case), default=0.0)
    for (function, name), files in find_tables(case, patterns).items():
        parts = {file: table for file in files if (table := _read(file.path)).columns}
        if not parts:
            notes.append(f"postProcessing/{function}: {name} is not carried, having no numbers.")
            continue
        table = _spliced(parts, log.start if log else None, end)
        if (np.diff(table.times) <= 0).any():
            notes.append(f"postProcessing/{function}: {name} is not carried, as its times repeat.")
            continue
        tables[function, name] = table
    return tables


def outlasts(file: TableFile, end: float) -> bool:
    """Return whether a table has several rows after `end`. One may be so only by rounding."""
    return np.unique((times := _read(file.path).times)[times > end]).size > 1


def _spliced(
    parts: dict[TableFile, FunctionTable], start: float | None, end: float
) -> FunctionTable:
    """Join the last run's rows to those of the runs that it continued."""
    current = [file for file in parts if file.start == start] or list(parts)
    current = [f for f in current if _ends_at(parts[f], end)] or current
    file = _latest(
        [f for f in current if not any(_is_excerpt(parts[f], parts[o]) for o in current)]
    )
    times, columns = parts[file]
    while earlier := [
        f for f in parts if f.start < file.start and parts[f].columns.keys() == columns.keys()
    ]:
        restart = file.start
        long_enough = [f for f in earlier if not ends_before(parts[f].times, restart, SIX_DIGITS)]
        file = _latest(long_enough or earlier)
        # A run that died went on beyond the time that the next one started from.
        (row,) = matching_steps(parts[file].times, [restart], SIX_DIGITS)
        last = restart if row is None else parts[file].times[row]
        rows = (parts[file].times <= last) & (parts[file].times < times[0])
        times = np.concatenate([parts[file].times[rows], times])
        columns = {n: np.concatenate([parts[file].columns[n][rows], c]) for n, c in columns.items()}
    return FunctionTable(times, columns)


def _ends_at(table: FunctionTable, end: float) -> bool:
    return matching_steps(table.times, [end], SIX_DIGITS) == [len(table.times) - 1]


def _is_excerpt(table: FunctionTable, whole: FunctionTable) -> bool:
    """Return whether a table repeats some rows of another, as `-postProcess` does afterwards."""
    # It also has a row for the time that the solver started from.
    is_among = len(table.times) < len(whole.times) and set(table.times[1:]) <= set(whole.times)
    if not is_among or table.columns.keys() != whole.columns.keys():
        return False
    own, other = (np.array([c[-1] for c in t.columns.values()]) for t in (table, whole))
    # It works from the fields as they were written, with fewer digits.
    return bool(np.allclose(own, other, rtol=0, atol=1e-3 * np.abs(other).max(initial=0)))


def _latest(files: list[TableFile]) -> TableFile:
    """Return the last of the sorted files, unless an earlier one is clearly newer."""
    times = [file.path.stat().st_mtime + _COPY_SECONDS * rank for rank, file in enumerate(files)]
    return files[times.index(max(times))]


def _read(path: Path) -> FunctionTable:
    # A last line without its end was still being written.
    *lines, _ = path.read_text(errors="replace").split("\n")
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    header = _header(path)
    if "".join(header[-1:]).split()[:2] != ["Time", "field"]:
        return _table(header, lines, path)
    # `fieldMinMax` has a row for each field at each time.
    by_field = defaultdict(list)
    for line in lines:
        by_field["".join(line.split()[1:2])].append(line)
    tables = {field: _table(header, own, path) for field, own in by_field.items()}
    return _side_by_side(tables) if len(tables) > 1 else _table(header, lines, path)


def _side_by_side(tables: dict[str, FunctionTable]) -> FunctionTable:
    """Join the tables of several fields at the times that all have, as columns like `p_max`."""
    for table in tables.values():
        if (np.diff(table.times) <= 0).any():
            return table  # which is refused for its times
    times = reduce(np.intersect1d, (table.times for table in tables.values()))
    columns = {
        f"{field}_{name}": column[np.isin(table.times, times)]
        for field, table in tables.items()
        for name, column in table.columns.items()
        # Only a parallel run says which processor has the extreme.
        if name != "processor"
    }
    return FunctionTable(times, columns if times.size else {})


def _table(header: list[str], lines: list[str], path: Path) -> FunctionTable:
    rows = [re.findall(r"[^\s()]+", line) for line in lines]
    # Before the first solution, a vector's residuals are one N/A.
    kept = [n for n, row in enumerate(rows) if len(row) == len(rows[-1]) or _NO_VALUE not in row]
    if len({len(rows[n]) for n in kept}) > 1:
        raise SampleError(f"{path.name} in postProcessing has rows of different lengths")
    if not kept:
        return FunctionTable(np.empty(0), {})
    cells = np.array([rows[n] for n in kept])
    names = _column_names(header, lines[-1], path)
    last = map(float_or_none, rows[-1])
    numeric = [n for n, value in enumerate(last) if value not in (None, _OUTSIDE_THE_MESH)]
    values = cells[(cells[:, numeric] != _NO_VALUE).all(axis=1)][:, numeric].astype(np.float64)
    columns = dict(zip((names[n] for n in numeric), np.ascontiguousarray(values.T), strict=True))
    return FunctionTable(columns.pop("Time"), columns)


def _column_names(header: list[str], line: str, path: Path) -> list[str]:
    """Return a name for each value in a line, where a vector in brackets has several."""
    widths = [len(re.findall(r"[^\s()]+", item)) for item in _items(line)]
    titles = _items(header[-1])
    words = [word for title in titles for word in _words(title)]
    if any(comment.startswith("Probe") for comment in header):
        titles = ["Time", *(f"{path.name}_probe{n}" for n in range(len(widths) - 1))]
    elif len(words) == sum(widths):
        return words
    if len(titles) != len(widths):
        raise SampleError(f"the header of {path.name} in postProcessing does not fit its rows")
    return [
        name for title, width in zip(titles, widths, strict=True) for name in _named(title, width)
    ]


def _items(line: str) -> list[str]:
    """Split a line at the spaces that are in no brackets."""
    return re.findall(r"(?:[^\s()]|\((?:[^()]|\([^()]*\))*\))+", line)


def _words(title: str) -> list[str]:
    return title.strip("()").split() if title.startswith("(") else [title]


def _named(title: str, width: int) -> Iterator[str]:
    """Yield `U_0`, `U_1` for a vector, and `forces_viscous_0` for `forces(pressure viscous)`."""
    found = re.fullmatch(r"(\w+)\((.*[ ,].*)\)", title)
    parts = [f"{found[1]}_{part}" for part in re.findall(r"\w+", found[2])] if found else [title]
    parts = [title] if width % len(parts) else parts
    size = width // len(parts)
    return (f"{part}_{n}" if size > 1 else part for part in parts for n in range(size))
