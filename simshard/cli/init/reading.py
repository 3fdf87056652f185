"""Works out how a campaign's runs are to be read: their formats, series, samples and checks."""

import glob
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from simshard.cli.init.evidence import weigh
from simshard.cli.init.fetching import fetch_ends, fetch_if_small, fetch_setup
from simshard.cli.init.interview import Interview, Question
from simshard.cli.init.layout import first_middle_last, holds_steps
from simshard.config.settings import Checks, Config
from simshard.config.sources import Samples, Times
from simshard.model.errors import AmbiguousError, Choice, SampleError
from simshard.model.ordering import NUMBER
from simshard.model.urls import url_of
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
from simshard.sources.results.gather import ResultFiles
from simshard.sources.results.inventory import guessed_samples, optional_formats

_NEEDS = {"netcdf": "xarray", "zarr": "xarray"}
_MAX_CASES, _MAX_FETCHED_CASES = 200, 30


def with_formats(config: Config, entries: list[Entry], notes: list[str]) -> Config:
    """Return the configuration with the optional formats that the runs have."""
    looked = first_middle_last(entries)
    for entry in (entry for entry in looked if url_of(entry.path)):
        _results(config, entry)  # fetches them
    formats = sorted({key for entry in looked for key in optional_formats(entry.paths)})
    for key in [key for key in formats if key in _NEEDS and not find_spec(_NEEDS[key])]:
        formats.remove(key)
        notes.append(f"To read its {key} files, install simshard[{key}] and set formats: [{key}].")
    return config.model_copy(update={"formats": formats})


def with_series(config: Config, entries: list[Entry], interview: Interview) -> Config:
    """Return the configuration with what the evidence shows numbered files to be.

    The reader takes the others for steps, or asks.
    """
    series, has_others = {}, False
    plain = config.model_copy(update={"series": {}})
    for entry in first_middle_last(entries):
        folder = entry.path if entry.path.is_dir() else entry.path.parent
        is_converted = holds_steps(folder) or holds_steps(folder / "VTK")
        for result in _results(plain, entry):
            pattern = result.series.pattern if result.series else None
            verdict = weigh(result.files, folder) if pattern and not is_converted else None
            if pattern and is_converted and _is_ambiguous(result):
                series[pattern] = "time"
                interview.decide("series", f"{pattern} are steps, as foamToVTK numbers them.")
            elif pattern and verdict and verdict.kind == "parts":
                series[pattern] = "parts"
                interview.decide("series", f"{pattern} are parts, since {verdict.why}.")
            else:
                has_others |= bool(pattern) or result.format == NPY.name
    # One word also takes in `xNormal_m05`, which differs from `xNormal_p03` in a sign.
    if len(set(series.values())) == 1 and not has_others:
        series = {"*": series.popitem()[1]}
    # The first pattern that matches counts, and the user's answers go before the evidence.
    rest = {pattern: kind for pattern, kind in series.items() if pattern not in config.series}
    return config.model_copy(update={"series": config.series | rest})


def _is_ambiguous(result: ResultFiles) -> bool:
    try:
        with blaming(result.files[0]):
            fetch_if_small(result.files)
            result.read([])
    except (SampleError, OSError) as error:
        return isinstance(error, AmbiguousError)
    return False


def _results(config: Config, entry: Entry) -> list[ResultFiles]:
    try:
        if url_of(entry.path):  # Only a file's content settles its format.
            fetch_ends(FolderSource(config).results(entry.paths, entry.name))
        return FolderSource(config).results(entry.paths, entry.name)
    except (SampleError, OSError):
        return []  # the survey reports it, or asks


def with_samples(
    config: Config, entries: list[Entry], interview: Interview
) -> tuple[Config, Guess | None]:
    """Return the configuration with the samples in each file, and what the files showed."""
    # Among very few files, even a plain table of numbers is more likely many samples than one.
    min_axes = 2 if len(entries) <= 3 else 3
    looked = ((entry, _results(config, entry)) for entry in first_middle_last(entries))
    guesses = ((entry, own, guessed_samples(own, min_axes)) for entry, own in looked)
    entry, results, guess = next((found for found in guesses if found[2]), (entries[0], [], None))
    if not guess or config.samples:
        return config, guess
    rule, name = guess.rule, entry.path.name
    place = f'the groups "{rule.groups}"' if rule.groups else f"the axis {rule.axis}"
    # `run_1` is the first of many, and may well be one volume.
    is_only = not entries[1:] and not NUMBER.search(entry.id)
    if guess.known_as:
        interview.decide("samples", f"{name} holds many samples, by {guess.evidence}.")
    elif is_only and rule.axis is not None and guessed_samples(results, 3):
        interview.decide(
            "samples",
            f"{name} is the only result, and one sample makes no dataset. So {place} of its "
            f"arrays counts {guess.number:,} samples. If it does not, set samples: one.",
        )
    else:
        choices = [guess.choice, Choice("one sample", {"samples": "one"})]
        text = f"{name} may hold {guess.number:,} samples, in {place}. Nothing in it says so."
        rule = [rule, Samples()][interview.choose(Question(text, choices))]
    return config.model_copy(update={"samples": rule}), guess


def cases_to_go_by(entries: Sequence[Entry], notes: list[str]) -> list[Entry]:
    """Return the finished OpenFOAM cases or, if none is yet, all. `notes` name the unfinished."""
    cases = [entry for entry in entries if entry.path.is_dir() and is_case(entry.path)]
    good, reasons = [], []
    most = _MAX_FETCHED_CASES if cases and url_of(cases[0].path) else _MAX_CASES
    cases = cases[:: len(cases) // most + 1]
    fetch_setup(case.path for case in cases)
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
