"""Puts together the settings that a person would write for a folder of runs."""

from collections import Counter
from typing import NamedTuple

from simshard.cli.init import reading
from simshard.cli.init.case_entries import differing_entries
from simshard.cli.init.fetching import with_few_files
from simshard.cli.init.interview import Interview
from simshard.cli.init.layout import runs_among, with_layout
from simshard.cli.init.loose_steps import check_are_runs
from simshard.cli.init.parameters import parameters_for
from simshard.cli.init.splits import with_splits
from simshard.config.parameters import Parameters
from simshard.config.settings import Config
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.formats.stacks.stack import Guess
from simshard.sources.kinds.choose import open_source
from simshard.sources.parameters.join import join_parameters
from simshard.sources.runs import list_runs


class Inference(NamedTuple):
    """The settings that the files and the answers support."""

    config: Config
    good: list[Entry]  # the runs to look at: of OpenFOAM cases, the finished ones
    samples: Guess | None
    results: set[str]  # the parameters that come from a file of results


def infer(start: Config, interview: Interview) -> Inference:
    """Work out the settings for `start.runs`. The interview takes every doubt and decision."""
    notes = interview.notes
    given = {key: value for key, value in interview.given.items() if key != "parameters"}
    start = interview.applied(start, given)
    config = with_layout(start, interview.aside())
    entries = _runs(config)
    config = reading.with_formats(config, entries, notes)
    config = reading.with_series(config, entries, interview)
    config, guess = reading.with_samples(config, entries, interview)
    if config.samples and config.samples.are_many:
        members = open_source(with_few_files(config, notes)).entries()
        entries = [entry for entry in members if not entry.problem] or entries

    if cases := reading.cases_to_go_by(entries, notes):
        config = reading.with_openfoam_settings(config, cases, notes)
    parameters, results = parameters_for(cases or entries, config.runs, interview)
    config = config.model_copy(update={"parameters": parameters})
    if cases:
        config = _with_case_entries(config, cases, interview)
        notes += _alike_cases(config, cases)
    config = with_splits(config, entries, interview)
    # Again, now that the files of parameters and splits are known to be no runs.
    config = with_layout(config.model_copy(update={"exclude": start.exclude}), interview)
    if "pattern" not in given and "/" not in config.pattern:
        check_are_runs(list_runs(config, config.output), config)
    # An answer goes before what was inferred. The layout has taken its own into account.
    answers = {
        key: own for key, own in interview.given.items() if key not in ("pattern", "exclude")
    }
    return Inference(interview.applied(config, answers), cases, guess, results)


def _runs(config: Config) -> list[Entry]:
    entries = list_runs(config, config.output)
    paths = set(runs_among(entries)[0])
    # Of several files with one id, the result stands for the run.
    found = ((entry, [path for path in entry.paths if path in paths]) for entry in entries)
    return [
        e._replace(path=own[0], others=(), problem=None) if e.problem else e
        for e, own in found
        if own
    ]


def _with_case_entries(config: Config, cases: list[Entry], interview: Interview) -> Config:
    taken = join_parameters(config, cases, ()).types
    if not (entries := differing_entries(cases, taken, interview)):
        return config
    own = Parameters(openfoam=entries)
    found = join_parameters(config.model_copy(update={"parameters": own}), cases, ()).types
    # OpenFOAM writes the speed 1.0 as 1, and the next case may have 1.5.
    types = {name: "float" for name, kind in found.items() if kind == "integer"}
    parameters = (config.parameters or own).model_copy(update={"openfoam": entries, "types": types})
    return config.model_copy(update={"parameters": parameters})


def _alike_cases(config: Config, cases: list[Entry]) -> list[str]:
    """Warn of cases that no parameter tells apart, since what was swept has then been missed."""
    found = join_parameters(config, cases, ()).values
    rows = Counter(repr(found.get(case.id)) for case in cases)
    if not (alike := [case.id for case in cases if rows[repr(found.get(case.id))] > 1]):
        return []
    return [
        f"No parameter tells {listed(alike, 4)} apart. What differs may be in the mesh. "
        "Give it in a table, with parameters.file."
    ]
