"""Puts together the settings that a person would write for a folder of runs."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from simshard.cli.init import reading
from simshard.cli.init.case_entries import differing_entries
from simshard.cli.init.layout import runs_among, with_layout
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
    """The settings that the files support, and those that they only suggest."""

    config: Config
    good: list[Entry]  # the runs to look at: of OpenFOAM cases, the finished ones
    samples: Guess | None
    suggested: dict[str, Any]  # by key


def infer(config: Config, home: Path, notes: list[str]) -> Inference:
    """Work out the settings for `config.runs`, and put every doubt into `notes`."""
    config = with_layout(config, [])
    entries = _runs(config)
    config = reading.with_formats_and_series(config, entries, notes)
    suggested: dict[str, Any] = {}
    if (guess := reading.samples_in(config, entries)) and guess.known_as:
        config = config.model_copy(update={"samples": guess.rule})
        entries = [entry for entry in open_source(config).entries() if not entry.problem] or entries
    elif guess:
        suggested["samples"] = guess.rule.model_dump(exclude_none=True)
        notes.append(
            f"Each file is taken for one sample, but may hold many ({guess.number:,} in one). If "
            f"so, set {guess.setting}. If not, set samples: one."
        )

    if cases := reading.cases_to_go_by(entries, notes):
        config = reading.with_openfoam_settings(config, cases, notes)
    parameters = parameters_for(
        cases or entries, config.runs, [config.runs, home, config.runs.parent], notes
    )
    config = config.model_copy(update={"parameters": parameters})
    if cases:
        config = _with_case_entries(config, cases, notes)
        notes += _alike_cases(config, cases)
    config = with_splits(config, entries, home, suggested, notes)
    # Again, now that the files of parameters and splits are known to be no runs.
    config = with_layout(config.model_copy(update={"pattern": "*", "exclude": []}), notes)
    return Inference(config, cases, guess, suggested)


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


def _with_case_entries(config: Config, cases: list[Entry], notes: list[str]) -> Config:
    taken = join_parameters(config, cases, ()).types
    if not (entries := differing_entries(cases, taken, notes)):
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
