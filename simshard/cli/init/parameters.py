"""Guesses where the runs' parameters are: in a table, in their own files, or in their names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from simshard.cli.init.interview import Interview
from simshard.cli.init.layout import first_middle_last
from simshard.cli.init.run_names import run_name_for
from simshard.cli.init.tables import LIKELY_NAME, Sign, choose_tables, find_tables
from simshard.config.parameters import PLACEHOLDER, Parameters
from simshard.model.errors import AmbiguousError, MissingFileError, UsageError
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.parameters.cells import is_number
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.run_files import RunFiles
from simshard.sources.parameters.sheet import normalize_name
from simshard.sources.results.inventory import file_pattern

_RUN_FILES = (".json", ".yaml", ".yml", ".csv")
_HOLDS_RESULTS = re.compile(r"result|output|force|moment|coef", re.I)


def parameters_for(
    runs: Sequence[Entry], root: Path, interview: Interview
) -> tuple[Parameters | None, set[str]]:
    """Return where the runs' parameters are, and those of them that are results.

    It prefers a table that is surely theirs, then their own file, then any other table, and then
    their names. Their other small files of numbers, such as the forces, are added to that.
    """
    ids, given = {run.id for run in runs}, interview.given.get("parameters", {})
    tables = list(find_tables(ids, [root, interview.home, root.parent], interview.notes))
    files = _run_files(first_middle_last(runs), root, interview)
    inputs = [name for name in files if not name.endswith(".csv") or _is_likely(name)][:1]
    eligible = [table for table in tables if table.sign <= Sign.FILE_NAME or not inputs]
    settings, chosen = choose_tables(eligible, ids, interview)
    used = [] if chosen else inputs
    # A file of many samples has their parameters inside, with more digits than its name.
    if not (chosen or used or runs[0].parent) and (pattern := run_name_for(runs, interview)):
        settings = {"run_name": pattern}
    taken = [name for table in chosen for name in table.columns]
    taken += PLACEHOLDER.findall(settings.get("run_name", ""))
    for name, cells in files.items():
        has_numbers = name.endswith(".csv") or all(map(is_number, cells.values()))
        is_new = set(map(normalize_name, taken)).isdisjoint(map(normalize_name, cells))
        if name not in used and has_numbers and is_new:
            used.append(name)
    others = [table.file.name for table in tables if table not in chosen]
    if others := [*others, *(name for name in files if name not in used)]:
        interview.notes.append(f"These may hold parameters, and are not used: {listed(others)}.")
    if used:
        settings["run_file"] = used if used[1:] else used[0]
    sources: dict[str, Any] = {own.file.name: own.columns for own in chosen}
    sources |= {name: files[name] for name in used}
    results = {
        column
        for name, columns in sources.items()
        if _HOLDS_RESULTS.search(name) and not LIKELY_NAME.search(name)
        for column in columns
    }
    has_source = settings or given.keys() & {"file", "run_file", "run_name"}
    return Parameters(**settings | given) if has_source else None, results


def _is_likely(name: str) -> bool:
    return bool(LIKELY_NAME.search(name)) or name == "{run}.csv"


def _run_files(
    runs: Sequence[Entry], root: Path, interview: Interview
) -> dict[str, dict[str, str]]:
    """Return the cells of each small file that all of `runs` have, by its name or pattern."""
    names = [list(_own_files(run)) for run in runs]
    counts = Counter(name for own in names for name in own)
    # A name that is not the same in all runs may be so without its numbers.
    patterns = Counter(
        pattern
        for own in names
        for pattern in dict.fromkeys(
            name if counts[name] == len(runs) else file_pattern(name, "") for name in own
        )
    )
    shared = [name for name, count in patterns.items() if count == len(runs)]
    found, notes = {}, interview.notes
    for name in sorted(shared, key=lambda name: not LIKELY_NAME.search(name)):
        settings = Parameters(**interview.given.get("parameters", {}) | {"run_file": name})
        files = RunFiles([name], root, runs, Declared.by(settings), settings.encoding)
        try:
            found[name] = {key: cell for run in runs for key, cell in files.cells(run)[1].items()}
        except (UsageError, MissingFileError) as error:
            if isinstance(error, AmbiguousError) and (_is_likely(name) or ".csv" not in name):
                raise
            if isinstance(error, AmbiguousError) or LIKELY_NAME.search(name):
                notes.append(f"{name} may hold parameters, and is not used: {error}")
        if any(run.name in found.get(name, ()) for run in runs):
            del found[name]
            notes.append(
                f"{name} is not used: it has a row for each run of its folder. Join those tables "
                "into one, with the runs' paths as ids, and name it in parameters.file."
            )
    return found


def _own_files(run: Entry) -> Iterator[str]:
    is_nested = "/" in (run.parent or run.id)
    for suffix in _RUN_FILES:
        if (run.path.parent / f"{run.name}{suffix}").is_file():
            yield "{run}" + suffix
        for file in sorted(run.path.glob(f"[!.]*{suffix}")):
            yield file.name.replace(run.name, "{run}")
        # What the runs of one folder share, such as their geometry's parameters.
        for file in sorted(run.path.parent.glob(f"[!.]*{suffix}")) if is_nested else ():
            if file_pattern(file.stem, "") != file_pattern(run.name, ""):
                yield f"../{file.name}" if run.path.is_dir() else file.name
