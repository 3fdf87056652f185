"""Tells the files of a structural solver's job apart: its result, and what lies beside that."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from fnmatch import translate
from functools import cache
from pathlib import Path

from simshard.sources.formats.detect import ANSYS, Format, promised_format
from simshard.sources.formats.tecplot.files import grids_of_runs


def working_files(paths: Iterable[Path]) -> set[Path]:
    """Return the inputs, grids, logs and scratch files that a solver left beside its results.

    They are no runs, and nobody needs to be told that they are not read.
    """
    jobs: dict[Path, dict[Format, set[str]]] = defaultdict(lambda: defaultdict(set))
    others = []
    for path in (paths := list(paths)):
        if not (kind := promised_format(path)):
            others.append(path)
        elif kind.is_job:
            jobs[path.parent][kind].add(path.stem)
            if kind is ANSYS:
                jobs[path.parent][kind].add(_without_rank(path.stem))
    return set(grids_of_runs(paths)) | {
        path
        for path in others
        for kind, names in jobs.get(path.parent, {}).items()
        if _is_working_file(path, kind, names) and not path.is_dir()
    }


def job_file(path: Path, parts: Collection[Path]) -> Path:
    """Return the file that Ansys would combine `path` and its other parts into, or else `path`.

    The run's id then stays the same whether or not they are combined.
    """
    if all(part.name.startswith(path.stem) for part in parts) or promised_format(path) is not ANSYS:
        return path
    return path.with_stem(_without_rank(path.stem))


def _without_rank(name: str) -> str:
    """Ansys puts `_` between a rank and a job's name that ends in a digit."""
    return re.sub(r"((?<=[0-9])_)?[0-9]+$", "", name) or name


def _is_working_file(path: Path, kind: Format, jobs: set[str]) -> bool:
    matches = _pattern(kind.beside).match
    return bool(matches(path.name) or (path.stem in jobs and matches(f"JOB{path.suffix}")))


@cache
def _pattern(names: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, names.split())), re.I)
