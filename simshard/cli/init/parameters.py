"""Guesses where the runs' parameters are: in a table, in their own files, or in their names."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from simshard.cli.init.layout import first_middle_last
from simshard.cli.init.run_names import run_name_for
from simshard.config.parameters import PLACEHOLDER, Parameters
from simshard.config.text import EncodingError
from simshard.model.errors import MissingFileError, UsageError
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.parameters.cells import is_number
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.matching import is_counter, match
from simshard.sources.parameters.run_files import RunFiles
from simshard.sources.parameters.sheet import ID_NAMES, normalize_name
from simshard.sources.parameters.table import read_table
from simshard.sources.results.inventory import file_pattern

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl")
_RUN_FILES = (".json", ".yaml", ".yml", ".csv")
_LIKELY_NAME = re.compile(r"param|input|config|setting|case|design|doe|meta", re.I)
_MAX_TABLES = 20
# What shows that a table is the runs': 0 for their names in it, 1 for its own name, or its header.
_BY_HEADER = 2


def parameters_for(
    runs: Sequence[Entry], root: Path, folders: Sequence[Path], notes: list[str]
) -> Parameters | None:
    """Guess where the runs' parameters are, and name other candidates in `notes`.

    It prefers a table that is surely theirs, then their own file, then any other table, and then
    their names. Their other small files of numbers, such as the forces, are added to that.
    """
    ids = {run.id for run in runs}
    tables = sorted(_tables(ids, folders, notes), key=lambda pair: pair[0])
    files = _run_files(first_middle_last(runs), root, notes)
    inputs = [name for name in files if not name.endswith(".csv") or _is_likely(name)][:1]
    found = [
        *(table for (doubt, _), table in tables if doubt < _BY_HEADER),
        *([Parameters(run_file=inputs)] if inputs else []),
        *(table for (doubt, _), table in tables if doubt == _BY_HEADER),
    ]
    # A file of many samples has their parameters inside, with more digits than its name.
    chosen = found[0] if found else None if runs[0].parent else run_name_for(runs, notes)
    taken = list(read_table(chosen, runs=ids).types) if chosen and chosen.file else []
    taken += PLACEHOLDER.findall(chosen.run_name) if chosen and chosen.run_name else []
    used = list(chosen.run_files) if chosen else []
    for name, cells in files.items():
        has_numbers = name.endswith(".csv") or all(map(is_number, cells.values()))
        is_new = set(map(normalize_name, taken)).isdisjoint(map(normalize_name, cells))
        if name not in used and has_numbers and is_new:
            used.append(name)
    others = [other.file.name for other in found[1:] if other.file]
    if others := [*others, *(name for name in files if name not in used)]:
        notes.append(f"These may hold parameters too, and are not used: {listed(others)}.")
    if not used:
        return chosen
    run_file = used if used[1:] else used[0]
    return (chosen or Parameters(run_file=run_file)).model_copy(update={"run_file": run_file})


def _tables(
    runs: Collection[str], folders: Sequence[Path], notes: list[str]
) -> Iterator[tuple[tuple[int, int], Parameters]]:
    """Yield the tables that have rows for half of the runs, each after its rank."""
    for folder in dict.fromkeys(folders):
        files = [f for f in sorted(folder.iterdir()) if f.suffix.lower() in _TABLES and f.is_file()]
        files = [file for file in files if file.stem not in runs and file.name[0] not in ".~"]
        for file in sorted(files, key=lambda f: not _LIKELY_NAME.search(f.stem))[:_MAX_TABLES]:
            likely = _LIKELY_NAME.search(file.stem)
            try:
                table = read_table(Parameters(file=file), runs=runs)
            except UsageError as error:
                fixable = isinstance(error, EncodingError) or "id_column" in str(error)
                if file.suffix == ".xlsx" or likely or fixable:
                    notes.append(f"{file.name} may hold parameters, but: {error}")
                continue
            ids = match({row.id for row in table.rows}, runs).rows.values()
            if 2 * len(ids) < len(runs):
                continue
            signs = [
                not all(map(is_counter, ids)),
                likely,
                normalize_name(table.id_column) in ID_NAMES,
            ]
            if any(signs):
                doubt = next(index for index, sign in enumerate(signs) if sign)
                yield (doubt, -len(ids)), Parameters(file=file, id_column=table.id_column)
            else:
                notes.append(
                    f'{file.name} is not used. If its column "{table.id_column}" numbers the '
                    "runs, name the file in parameters."
                )


def _is_likely(name: str) -> bool:
    return bool(_LIKELY_NAME.search(name)) or name == "{run}.csv"


def _run_files(runs: Sequence[Entry], root: Path, notes: list[str]) -> dict[str, dict[str, str]]:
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
    found = {}
    for name in sorted(shared, key=lambda name: not _LIKELY_NAME.search(name)):
        files = RunFiles([name], root, runs, Declared({}, {}, []))
        try:
            found[name] = {key: cell for run in runs for key, cell in files.cells(run)[1].items()}
        except (UsageError, MissingFileError) as error:
            if isinstance(error, EncodingError) or _LIKELY_NAME.search(name):
                notes.append(f"{name} may hold parameters, but: {error}")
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
