"""Guessing, from a folder of runs, the settings that a person would write for it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from simshard.model.errors import SampleError, UsageError
from simshard.model.sourcing import Parameters
from simshard.sources.entries import Entry, run_id
from simshard.sources.formats.detect import promised_format
from simshard.sources.gather import NoResultsError, sources_of
from simshard.sources.tables.declared import Declared
from simshard.sources.tables.matching import match
from simshard.sources.tables.own import from_file, from_name
from simshard.sources.tables.table import read_table

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl")
_RUN_FILES = (".json", ".yaml", ".yml", ".csv")
_TELLING_NAME = re.compile(r"param|input|config|setting|case|design|doe|meta", re.I)
_MOST_TABLES = 20
_NAMED_NUMBER = re.compile(r"([A-Za-z]+)([_=]?)(-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)")


def a_few(items: Sequence[Entry]) -> list[Entry]:
    """The first, the middle and the last."""
    return [items[place] for place in sorted({0, len(items) // 2, len(items) - 1}) if items]


def runs_among(entries: Sequence[Entry]) -> tuple[list[Path], list[Path]]:
    """The paths that look like runs, and the others. A damaged run is still one."""
    alike = defaultdict(list)
    for entry in entries:
        for path in (entry.path, *(entry.others if entry.problem else ())):
            if path == entry.path or run_id(path) == entry.id:
                alike[re.sub(r"[0-9]+", "0", path.name)].append(Entry(entry.id, path))
    runs: list[Path] = []
    others: list[Path] = []
    for group in alike.values():
        (runs if any(map(_is_run, a_few(group))) else others).extend(each.path for each in group)
    return runs, others


def _is_run(entry: Entry) -> bool:
    try:
        return bool(promised_format(entry.path) or sources_of([entry.path], entry.id))
    except (SampleError, OSError) as error:
        return not isinstance(error, NoResultsError)


def pattern_for(runs: Sequence[Path], others: Sequence[Path]) -> str:
    """The simplest that tells them apart, or else the one that lets the fewest others in."""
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


def table_for(runs: Collection[str], folders: Sequence[Path], notes: list[str]) -> Path | None:
    """The table in `folders` that has rows for the most runs."""
    found: Counter[Path] = Counter()
    for folder in dict.fromkeys(folders):
        files = [f for f in sorted(folder.iterdir()) if f.suffix.lower() in _TABLES and f.is_file()]
        files = [file for file in files if file.stem not in runs and file.name[0] not in ".~"]
        for file in sorted(files, key=lambda f: not _TELLING_NAME.search(f.stem))[:_MOST_TABLES]:
            try:
                ids = [row.id for row in read_table(Parameters(file=file)).rows]
            except UsageError as error:
                if file.suffix == ".xlsx" or _TELLING_NAME.search(file.stem):
                    notes.append(f"{file.name} may hold parameters, but: {error}")
                continue
            found[file] = len(match(set(ids), runs).rows)
    return next((file for file, rows in found.most_common(1) if 2 * rows >= len(runs)), None)


def run_file_for(runs: Sequence[Entry]) -> str | None:
    """A small file that each of `runs` has, and that reads as names and values."""
    names = Counter(name for run in runs for name in _own_files(run))
    shared = [name for name, count in names.items() if count == len(runs)]
    for name in sorted(shared, key=lambda name: not _TELLING_NAME.search(name)):
        # Any CSV file may be a result, such as the forces.
        if name.endswith(".csv") and not (_TELLING_NAME.search(name) or name == "{run}.csv"):
            continue
        with suppress(UsageError):
            for run in runs:
                from_file(name, Declared({}, {}, []), run)
            return name
    return None


def _own_files(run: Entry) -> Iterator[str]:
    for suffix in _RUN_FILES:
        if (run.path.parent / f"{run.id}{suffix}").is_file():
            yield "{run}" + suffix
        for file in sorted(run.path.glob(f"[!.]*{suffix}")):
            yield file.name.replace(run.id, "{run}")


def run_name_for(runs: Sequence[Entry]) -> str | None:
    """For names like `mach0.8_aoa2`. One whole number alone only counts the runs."""
    pattern = _NAMED_NUMBER.sub(r"\1\2{\1}", runs[0].id)
    with suppress(ValueError):
        Parameters(run_name=pattern)
        cells = [from_name(pattern, run)[1] for run in runs]
        varying = [name for name in cells[0] if len({own[name] for own in cells}) > 1]
        if len(varying) > 1 or any("." in own[name] for own in cells for name in varying):
            return pattern
    return None
