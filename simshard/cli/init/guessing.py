"""Guesses, from a folder of runs, the settings that a person would write for it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from simshard.config.sources import Parameters
from simshard.config.text import EncodingError
from simshard.model.errors import SampleError, UsageError
from simshard.model.wording import listed
from simshard.sources.entries import Entry, run_id
from simshard.sources.formats.detect import promised_format
from simshard.sources.gather import NoResultsError, find_results
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.matching import is_counter, match
from simshard.sources.parameters.per_run import from_file, from_name
from simshard.sources.parameters.sheet import ID_NAMES, normalize_name
from simshard.sources.parameters.table import read_table

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl")
_RUN_FILES = (".json", ".yaml", ".yml", ".csv")
_LIKELY_NAME = re.compile(r"param|input|config|setting|case|design|doe|meta", re.I)
_MAX_TABLES = 20
# What shows that a table is the runs': 0 for their names in it, 1 for its own name, or its header.
_BY_HEADER = 2
_NAMED_NUMBER = re.compile(r"([A-Za-z]+)([_=]?)(-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)")


def first_middle_last(items: Sequence[Entry]) -> list[Entry]:
    """Return the first, the middle and the last entry, each only once."""
    return [items[index] for index in sorted({0, len(items) // 2, len(items) - 1}) if items]


def runs_among(entries: Sequence[Entry]) -> tuple[list[Path], list[Path]]:
    """Return the paths that look like runs, and the others. A damaged run is still one."""
    alike = defaultdict(list)
    for entry in entries:
        for path in (entry.path, *(entry.others if entry.problem else ())):
            if path == entry.path or run_id(path) == entry.id:
                alike[re.sub(r"[0-9]+", "0", path.name)].append(Entry(entry.id, path))
    runs: list[Path] = []
    others: list[Path] = []
    for group in alike.values():
        (runs if any(map(_is_run, first_middle_last(group))) else others).extend(
            each.path for each in group
        )
    return runs, others


def _is_run(entry: Entry) -> bool:
    try:
        return bool(promised_format(entry.path) or find_results([entry.path], entry.id))
    except (SampleError, OSError) as error:
        return not isinstance(error, NoResultsError)


def pattern_for(runs: Sequence[Path], others: Sequence[Path]) -> str:
    """Return the simplest pattern that matches all `runs` and the fewest `others`."""
    names = [path.name for path in runs]
    start = re.split(r"[0-9*?\[]", _common_start(names))[0]
    suffixes = [path.suffix if path.is_file() else "" for path in runs]
    end = _common_start(suffixes) + "*" * (len(set(suffixes)) > 1)
    patterns = [
        "*",
        f"*{end}",
        f"{start}*",
        f"{start}*{end}",
        f"{start}[0-9]*{end}",
        f"{start}*[0-9]",
    ]
    whole = [each for each in patterns if all(fnmatchcase(name, each) for name in names)]
    return min(whole, key=lambda each: sum(fnmatchcase(path.name, each) for path in others))


def _common_start(names: Sequence[str]) -> str:
    columns = map(set, zip(*names, strict=False))
    return "".join(each.pop() for each in takewhile(lambda each: len(each) == 1, columns))


def parameters_for(
    runs: Sequence[Entry], folders: Sequence[Path], notes: list[str]
) -> Parameters | None:
    """Guess where the runs' parameters are, and name other candidates in `notes`.

    It prefers a table that is surely theirs, then their own files, then any other table, and then
    their names.
    """
    tables = sorted(_tables({run.id for run in runs}, folders, notes), key=lambda each: each[0])
    name = _run_file(first_middle_last(runs), notes)
    found = [
        *(table for (doubt, _), table in tables if doubt < _BY_HEADER),
        *([Parameters(run_file=name)] if name else []),
        *(table for (doubt, _), table in tables if doubt == _BY_HEADER),
    ]
    if others := [each.file.name if each.file else each.run_file for each in found[1:]]:
        notes.append(f"These may hold parameters too, and are not used: {listed(others)}.")
    return found[0] if found else _run_name(runs, notes)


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


def _run_file(runs: Sequence[Entry], notes: list[str]) -> str | None:
    """Return the name of a small file that each of `runs` has, with names and values in it."""
    names = Counter(name for run in runs for name in _own_files(run))
    shared = [name for name, count in names.items() if count == len(runs)]
    for name in sorted(shared, key=lambda name: not _LIKELY_NAME.search(name)):
        # Any CSV file may be a result, such as the forces.
        if name.endswith(".csv") and not (_LIKELY_NAME.search(name) or name == "{run}.csv"):
            continue
        try:
            for run in runs:
                from_file(name, None, Declared({}, {}, []), [], run)
        except UsageError as error:
            if isinstance(error, EncodingError) or _LIKELY_NAME.search(name):
                notes.append(f"{name} may hold parameters, but: {error}")
        else:
            return name
    return None


def _own_files(run: Entry) -> Iterator[str]:
    for suffix in _RUN_FILES:
        if (run.path.parent / f"{run.id}{suffix}").is_file():
            yield "{run}" + suffix
        for file in sorted(run.path.glob(f"[!.]*{suffix}")):
            yield file.name.replace(run.id, "{run}")


def _run_name(runs: Sequence[Entry], notes: list[str]) -> Parameters | None:
    """Guess a pattern for names like `mach0.8_aoa2`. One whole number only counts the runs."""
    pattern = _NAMED_NUMBER.sub(r"\1\2{\1}", runs[0].id)
    with suppress(ValueError):
        Parameters(run_name=pattern)
        cells = [from_name(pattern, run)[1] for run in runs]
        varying = [name for name in cells[0] if len({own[name] for own in cells}) > 1]
        if len(varying) > 1 or any("." in own[name] for own in cells for name in varying):
            for name in cells[0]:
                if f"{name}{{{name}}}" in pattern and all(own[name][0] == "-" for own in cells):
                    pattern = pattern.replace(f"{{{name}}}", f"-{{{name}}}")
                    notes.append(
                        f'Every run has "{name}-", so the hyphen is not taken for a minus sign. '
                        "If it is one, remove it from parameters.run_name."
                    )
            return Parameters(run_name=pattern)
    return None
