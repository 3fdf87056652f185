"""Works out how a campaign's runs are to be read: their formats, series, samples and checks."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from simshard.cli.init.layout import first_middle_last
from simshard.config.settings import Checks, Config
from simshard.config.sources import Times
from simshard.model.errors import SampleError, SimshardError
from simshard.model.wording import shortened
from simshard.sources.entries import Entry
from simshard.sources.formats.detect import NPY
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.openfoam.convergence import why_not_converged
from simshard.sources.formats.openfoam.setup import is_steady
from simshard.sources.formats.openfoam.table_values import required_tables
from simshard.sources.formats.openfoam.tables import find_tables
from simshard.sources.formats.stacks.stack import Guess
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.read import blaming
from simshard.sources.results.evidence import Verdict, by_names
from simshard.sources.results.gather import ResultFiles
from simshard.sources.results.inventory import (
    file_pattern,
    guessed_samples,
    optional_formats,
)

_NEEDS = {"netcdf": "xarray", "zarr": "xarray"}
_MAX_CASES = 200


def with_formats_and_series(config: Config, entries: list[Entry], notes: list[str]) -> Config:
    """Return the configuration with the runs' optional formats, and what their numbers mean."""
    looked = first_middle_last(entries)
    formats = sorted({key for entry in looked for key in optional_formats(entry.paths)})
    for key in [key for key in formats if key in _NEEDS and not find_spec(_NEEDS[key])]:
        formats.remove(key)
        notes.append(f"To read its {key} files, install simshard[{key}] and set formats: [{key}].")
    config = config.model_copy(update={"formats": formats})
    series: dict[str, str] = {}
    has_arrays = False
    for entry in looked:
        results = _results(config, entry)
        has_arrays |= any(result.format == NPY.name for result in results)
        for pattern, (kind, is_sure, why) in _verdicts(entry, results):
            if pattern not in series:
                series[pattern] = "time" if kind == "time" else "parts"
                if kind == "runs" or not is_sure:
                    notes.append(_series_doubt(pattern, kind, why))
    # One word would also apply to arrays that only happen to have numbers in their names.
    if len(set(series.values())) == 1 and not has_arrays:
        series = {"*": series.popitem()[1]}
    return config.model_copy(update={"series": series})


def _series_doubt(pattern: str, kind: str, why: str) -> str:
    taken, other = ("time steps", "parts") if kind == "time" else ("parts of one model", "time")
    reason = f"though they look like runs, {why}" if kind == "runs" else why
    return (
        f"The files {pattern} are taken for {taken}, {reason}. Otherwise set series to {other} "
        "or, if each is a run, add their name to pattern after a slash."
    )


def _results(config: Config, entry: Entry) -> list[ResultFiles]:
    try:
        return FolderSource(config).results(entry.paths, entry.name)
    except (SampleError, OSError):
        return []  # the survey reports it


def _verdicts(entry: Entry, results: list[ResultFiles]) -> Iterator[tuple[str, Verdict]]:
    """Yield the pattern of each set of numbered files, with what they are."""
    for result in results:
        if result.series:
            with suppress(SimshardError, OSError), blaming(entry.path):
                yield result.series.pattern, result.series.verdict()
        elif result.format == NPY.name and entry.path.is_dir():
            groups = defaultdict(list)
            for name in (file.relative_to(entry.path).as_posix() for file in result.files):
                groups[file_pattern(name, entry.name)].append(name)
            yield from ((key, found) for key, own in groups.items() if (found := by_names(own)))


def samples_in(config: Config, entries: list[Entry]) -> Guess | None:
    """Return the samples that the runs' files seem to hold, if they are not one each."""
    # Among very few files, even a plain table of numbers is more likely many samples than one.
    min_axes = 2 if len(entries) <= 3 else 3
    guesses = (
        guessed_samples(_results(config, entry), min_axes) for entry in first_middle_last(entries)
    )
    return next(filter(None, guesses), None)


def cases_to_go_by(entries: Sequence[Entry], notes: list[str]) -> list[Entry]:
    """Return the finished OpenFOAM cases or, if none is yet, all. `notes` name the unfinished."""
    cases = [entry for entry in entries if entry.path.is_dir() and is_case(entry.path)]
    good, reasons = [], []
    cases = cases[:: len(cases) // _MAX_CASES + 1]
    for case in cases:
        try:
            with blaming(case.path):
                why = why_not_converged(case.path)
        except (SampleError, OSError) as error:
            why = str(error)
        if why:
            reasons.append(f"{case.id} would go to quarantine: {why}.")
        else:
            good.append(case)
    notes += shortened(reasons, 5, "more cases are not finished.")
    return good or cases


def with_openfoam_settings(config: Config, cases: list[Entry], notes: list[str]) -> Config:
    """Return the configuration with the checks, times and tables that suit these cases."""
    update: dict[str, Any] = {"checks": Checks(converged=True)}
    if all(is_steady(case.path) for case in cases):
        update["times"] = Times(last=1)
    functions = [{function for function, _ in find_tables(case.path, ["*"])} for case in cases]
    update["post_processing"] = []
    for name in sorted(set.intersection(*functions)):
        try:
            for case in first_middle_last(cases):
                with blaming(case.path):
                    required_tables(case.path, [glob.escape(name)], [])
        except SampleError as error:
            notes.append(f"postProcessing/{name} is left out: {error}.")
        else:
            update["post_processing"].append(glob.escape(name))
    return config.model_copy(update=update)
