"""Puts together the settings that a person would write for a folder of runs."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from simshard.cli.init import reading
from simshard.cli.init.case_entries import differing_entries
from simshard.cli.init.layout import runs_among, with_layout
from simshard.cli.init.parameters import parameters_for
from simshard.config.settings import Config, Splits
from simshard.config.sources import Parameters
from simshard.model.errors import UsageError
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.stacks.stack import Guess
from simshard.sources.given_splits import SPLIT_FOLDERS, folder_split, lists_in
from simshard.sources.kinds.choose import open_source
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.join import read_sources
from simshard.sources.parameters.matching import match
from simshard.sources.parameters.per_run import from_case, table_from_runs
from simshard.sources.runs import list_runs, visible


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
        entries = [each for each in open_source(config).entries() if not each.problem] or entries
    elif guess:
        suggested["samples"] = guess.rule.model_dump(exclude_none=True)
        notes.append(
            f"Each file is taken for one sample, but may hold many ({guess.number:,} in one). If "
            f"so, set {guess.setting}. If not, set samples: one."
        )

    cases = reading.converged_cases(entries, notes)
    if any(entry.path.is_dir() and is_case(entry.path) for entry in entries):
        config = reading.with_openfoam_settings(config, cases, notes)
    parameters = parameters_for(
        cases or entries, config.runs, [config.runs, home, config.runs.parent], notes
    )
    config = _with_case_entries(config.model_copy(update={"parameters": parameters}), cases)
    config = _with_splits(config, entries, suggested, notes)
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


def _with_case_entries(config: Config, cases: list[Entry]) -> Config:
    taken = (
        [name for source in read_sources(config, cases, ()) for name in source.table.types]
        if cases
        else []
    )
    if not (entries := differing_entries(cases, taken)):
        return config
    known = config.parameters or Parameters(openfoam=entries)
    # OpenFOAM writes the speed 1.0 as 1, and the next case may have 1.5.
    table, _ = table_from_runs(partial(from_case, entries), cases, Declared({}, {}, []))
    types = {name: "float" for name, kind in table.types.items() if kind == "integer"}
    parameters = known.model_copy(update={"openfoam": entries, "types": types})
    return config.model_copy(update={"parameters": parameters})


def _with_splits(
    config: Config, entries: list[Entry], suggested: dict[str, Any], notes: list[str]
) -> Config:
    """Return the configuration with a file of lists, if those are named like splits."""
    ids = {entry.id for entry in entries}
    if any(folder_split(run) for run in ids):
        return config
    for file in (
        each for each in visible(config.runs) if each.suffix in (".json", ".yaml", ".yml")
    ):
        with suppress(UsageError, OSError):
            lists = lists_in(file) if file.stem not in ids else {}
            names = [name for name, own in lists.items() if match(own, ids).rows]
            if names and set(lists) <= set(SPLIT_FOLDERS):
                return config.model_copy(update={"splits": Splits(file=file)})
            if names:
                own = {word: name for name in names[::-1] for word in _split_words(name)}
                suggested["splits"] = {"file": file, "lists": own or {"train": names[0]}}
                notes.append(
                    f"Every run goes to train. {file.name} has lists of runs ({listed(names)}): "
                    "to make them the splits, choose among them in splits.lists."
                )
                return config
    named = sorted(run for run in ids if set(_split_words(run)) - {"train"})
    if named and any("train" in _split_words(run) for run in ids):
        notes.append(
            f"Every run goes to train, {listed(named, 2)} too. To keep the splits apart, put "
            "the runs in folders called train and test, or set splits."
        )
    return config


def _split_words(name: str) -> list[str]:
    return [word for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_FOLDERS]
