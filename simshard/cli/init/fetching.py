"""Fetches what `init` looks into, if the runs are at a URL. What is large is left unopened."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.urls import url_of
from simshard.sources.entries import Entry, stamp_of
from simshard.sources.formats.detect import promised_format
from simshard.sources.formats.openfoam.case import is_case_data
from simshard.sources.mirror.choosing import is_case_setup
from simshard.sources.mirror.folders import fetch, files_at
from simshard.sources.results.gather import OPENFOAM, ResultFiles, parts_of
from simshard.sources.results.split_files import shipped_parts
from simshard.sources.runs import list_runs

MAX_BYTES = 1_000_000_000
_MAX_DICTIONARY_BYTES = 256_000


def files_of(results: Iterable[Path]) -> list[Path]:
    """Return the listed files that some results are made of. For local ones it returns none."""
    own = (
        path
        for file in filter(url_of, results)
        for path in (file, *shipped_parts(file), *parts_of(file, promised_format(file)))
    )
    return [file for path in dict.fromkeys(own) for file in files_at(path)]


def size_of(results: Iterable[Path]) -> int:
    """Return how many bytes it takes to fetch these results."""
    return sum(stamp_of(file).nbytes for file in files_of(results))


def fetch_if_small(results: Sequence[Path]) -> None:
    """Fetch these results, unless together they are too large."""
    if size_of(results) <= MAX_BYTES:
        fetch(*files_of(results))


def fetch_ends(results: Iterable[ResultFiles]) -> None:
    """Fetch each result that is small. Of a series, only the first and the last file count."""
    for result in (result for result in results if result.format != OPENFOAM):
        fetch_if_small([result.files[0], result.files[-1]] if result.series else result.files)


def fetch_setup(cases: Iterable[Path]) -> None:
    """Fetch what tells how OpenFOAM cases were set up and have run: all but mesh and results."""

    def is_wanted(file: Path, name: str) -> bool:
        is_small = stamp_of(file).nbytes <= _MAX_DICTIONARY_BYTES
        if name.startswith(("0/", "0.orig/")) or "/uniform/" in name:
            return is_small
        if name.startswith("postProcessing/"):
            return not promised_format(file)
        return is_case_setup(name) and not is_case_data(name)

    for case in cases:
        fetch_if_small([f for f in files_at(case) if is_wanted(f, f.relative_to(case).as_posix())])


def with_few_files(config: Config, notes: list[str]) -> Config:
    """Return the configuration for only the first file, if listing all samples takes too much."""
    if not (url_of(config.runs) and config.samples and config.samples.are_many):
        return config
    files: list[Entry] = list_runs(config, config.output)
    if not files[1:] or sum(stamp_of(*file.paths).nbytes for file in files) <= MAX_BYTES:
        return config
    first = files[0].path.relative_to(config.runs).as_posix()
    notes.append(
        f"Of {len(files):,} files, only {first} was fetched. The counts are of its samples."
    )
    return config.model_copy(update={"pattern": glob.escape(first)})
