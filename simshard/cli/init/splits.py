"""Finds the splits that a campaign names in a table's column or in a file of lists."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from simshard.cli.init.fetching import fetch_if_small
from simshard.cli.init.interview import Interview, Question
from simshard.config.settings import Config, Splits
from simshard.model.errors import Choice, UsageError
from simshard.model.split_names import SPLIT_FOLDERS, folder_split, split_words
from simshard.model.urls import as_typed
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.given_splits import lists_in
from simshard.sources.parameters.join import join_parameters
from simshard.sources.parameters.matching import match
from simshard.sources.runs import visible

_NO_SPLITS = Choice("no splits: every run goes to train", {"splits": None})
_MAX_BYTES = 100_000


def with_splits(config: Config, entries: list[Entry], interview: Interview) -> Config:
    """Return the configuration with a column or a file of lists that is named like splits."""
    ids = {entry.id for entry in entries}
    if "splits" in interview.given or any(folder_split(run.rpartition("/")[0]) for run in ids):
        return config
    if column := _split_column(config, entries):
        interview.decide("splits", f"Every value of {column} is the name of a split.")
        return config.model_copy(update={"splits": Splits(column=column)})
    folders = dict.fromkeys([config.runs, interview.home])
    files = [file for folder in folders for file in visible(folder) if file.stem not in ids]
    found = {file: own for file in files if (own := _lists_of_runs(file, ids))}
    if found:
        return interview.applied(config, _among_lists(found, ids, interview).settings)
    if named := [file.name for file in files if _is_text_list(file, ids)]:
        text = (
            f"{listed(named)} seem to list the runs of splits, in a form that simshard does not "
            "read. To use them, put the lists into one JSON or YAML file, and set splits.file."
        )
        interview.choose(Question(text, [_NO_SPLITS]))
    return config


def _lists_of_runs(file: Path, ids: set[str]) -> dict[str, set[str]]:
    """Return the runs in each of a file's lists, if it has any and is about splits."""
    with suppress(UsageError, OSError):
        lists = lists_in(file) if file.suffix in (".json", ".yaml", ".yml") else {}
        runs = {name: set(match(own, ids).rows) for name, own in lists.items()}
        if any(runs.values()) and ("split" in file.stem.lower() or any(map(split_words, lists))):
            return runs
    return {}


def _among_lists(
    found: dict[Path, dict[str, set[str]]], ids: set[str], interview: Interview
) -> Choice:
    """Choose a set of lists that belong together, as `full_train` and `full_test` do."""
    choices, complete = [], []
    for file, lists in found.items():
        for names in _tasks(lists):
            rule = {"file": as_typed(file)} | (
                {} if list(names) == list(lists) else {"lists": names}
            )
            sizes = listed(f"{name} ({len(lists[name]):,})" for name in names.values())
            choices.append(Choice(f"{sizes} in {file.name}", {"splits": rule}))
            runs = [run for name in names.values() for run in lists[name]]
            is_plain = "lists" not in rule and set(lists) <= set(SPLIT_FOLDERS)
            if is_plain or (len(names) > 1 and sorted(runs) == sorted(ids)):
                complete.append(choices[-1])
    if len(complete) == 1:
        reason = f"These are the only lists that divide the runs: {complete[0].meaning}."
        interview.decide("splits", reason)
        return complete[0]
    choices.append(_NO_SPLITS)
    text = f"Which lists of runs in {listed(file.name for file in found)} are the splits?"
    return choices[interview.choose(Question(text, choices))]


def _tasks(lists: dict[str, set[str]]) -> list[dict[str, str]]:
    """Return each way to take lists for splits, as the list's name by split."""
    by_task: dict[str, dict[str, str]] = defaultdict(dict)
    for name in lists:
        for word in split_words(name)[:1]:
            by_task[name.lower().replace(word, "")][word] = name
    tasks = list(by_task.values())
    runs = [run for own in lists.values() for run in own]
    # Lists that share no run may all be splits, as `train`, `test` and `test_ood` are.
    if len(runs) == len(set(runs)) and (whole := {name: name for name in lists}) not in tasks:
        tasks += [whole] if all(re.fullmatch(r"\w+", name, re.A) for name in lists) else []
    return tasks


def _is_text_list(file: Path, ids: set[str]) -> bool:
    if not (file.suffix in (".txt", ".csv") and split_words(file.stem) and file.is_file()):
        return False
    fetch_if_small([file])
    with file.open(errors="replace") as opened:
        words = re.split(r"[\s,;]+", opened.read(_MAX_BYTES))
    return bool(match({own for word in words for own in (word, Path(word).stem) if own}, ids).rows)


def _split_column(config: Config, entries: list[Entry]) -> str | None:
    """Return the parameter whose values are all the names of splits."""
    try:
        rows = list(join_parameters(config, entries, ()).values.values())
    except UsageError:
        return None  # the survey reports it, or asks
    names = rows[0] if rows else ()
    return next((n for n in names if all(row.get(n) in SPLIT_FOLDERS for row in rows)), None)
