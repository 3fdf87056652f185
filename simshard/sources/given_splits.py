"""Finds the splits that a campaign brings itself: in its folders' names, or in a file of lists."""

import glob
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from simshard.config.settings import Config, Splits
from simshard.config.text import decode_text
from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.manifest import check_split_name
from simshard.model.split_names import DEFAULT_SPLIT, SPLIT_FOLDERS, folder_split, split_words
from simshard.model.wording import counted, did_you_mean, listed
from simshard.sources.entries import Entry
from simshard.sources.kinds.dataset import is_dataset
from simshard.sources.kinds.shards import holds_shards
from simshard.sources.mirror.folders import read_fetched
from simshard.sources.parameters.keys import cells_in_name
from simshard.sources.parameters.matching import match
from simshard.sources.parameters.nested import Pairs, parse_json, parse_yaml
from simshard.sources.runs import walk_runs

_MAX_BYTES = 100_000_000
_SPLIT_IN_NAME = ("{split}_*", "*_{split}", "*_{split}_*")


class GivenSplits(NamedTuple):
    """The entries with their splits, and the names of all splits that should have runs."""

    entries: list[Entry]
    names: list[str]
    warnings: list[str]


def with_given_splits(config: Config, entries: list[Entry], others: Collection[str]) -> GivenSplits:
    """Give each entry the split that its folder or its list names.

    `others` are the ids of runs that are known but not among `entries`: a list may name them.
    """
    rule = config.splits
    if rule and rule.file:
        return _by_lists(rule, rule.file, entries, others)
    if rule or is_dataset(config.runs) or holds_shards(config):
        return GivenSplits(entries, list(rule.fractions) if rule else [], [])
    entries = [entry._replace(split=folder_split(entry.id.rpartition("/")[0])) for entry in entries]
    # A split's folder may be empty.
    folders = walk_runs(config, config.output) if "/" in config.pattern else ()
    names = {folder_split(found.path.relative_to(config.runs).as_posix()) for found in folders}
    names |= {entry.split for entry in entries}
    _check_none_held_out(config, entries, others)
    return GivenSplits(entries, sorted(filter(None, names)), [])


def _check_none_held_out(config: Config, entries: list[Entry], known: Collection[str]) -> None:
    """Raise `AmbiguousError` if new runs would go to train, though they may be meant otherwise.

    A stored run never changes split, so such a guess could not be taken back.
    """
    words = {entry.id: _held_out_words(entry.id) for entry in entries if not entry.split}
    folders = {entry.split for entry in entries if entry.split}
    if any(name.startswith(DEFAULT_SPLIT) for name in folders):
        # Beside a folder for training, another one is not plainly for that too.
        doubtful = [run for run, own in words.items() if own or not split_words(run)]
    elif folders or any(split_words(run) and not own for run, own in words.items()):
        doubtful = [run for run, own in words.items() if own]
    else:
        return  # Where nothing speaks of splits, `tensile_test_2` is only a name.
    if not (doubtful := [run for run in doubtful if run not in known]):
        return
    choices = []
    can_use_names = not (folders or (config.parameters and config.parameters.run_name))
    for pattern in _SPLIT_IN_NAME if can_use_names else ():
        if all((cells_in_name(pattern, run) or {}).get("split") in SPLIT_FOLDERS for run in words):
            by_name = {"parameters": {"run_name": pattern}, "splits": {"column": "split"}}
            choices.append(Choice("a run's name has its split", by_name))
            break
    if not folders:
        everything = {"splits": {"fractions": {DEFAULT_SPLIT: 1}}}
        choices.append(Choice("all runs go to train", everything))
    else:
        choices.append(
            Choice("leave them out", {"exclude": [*config.exclude, *_tops(doubtful, entries)]})
        )
    raise AmbiguousError(
        f"These would go to train, and may be meant for another split: {listed(doubtful, 3)}. Put "
        "each run in a folder called train, valid or test, or list them all in splits.file.",
        choices,
    )


def _held_out_words(run: str) -> list[str]:
    return [word for word in split_words(run) if not word.startswith(DEFAULT_SPLIT)]


def _tops(runs: list[str], entries: list[Entry]) -> list[str]:
    """Return patterns for the outermost folders or files that hold these runs and no others."""
    chosen = set(runs)
    kept = {above for e in entries if e.id not in chosen for above in PurePosixPath(e.id).parents}
    tops = []
    for entry in (entry for entry in entries if entry.id in chosen):
        own = PurePosixPath(entry.parent or entry.id).with_name(entry.path.name)
        tops.append(next((above for above in own.parents[::-1] if above not in kept), own))
    return [glob.escape(str(top)) for top in dict.fromkeys(tops)]


def lists_in(file: Path) -> dict[str, list[str]]:
    """Return the lists of ids in a JSON or YAML file, by name."""
    parse = parse_json if file.suffix.lower() == ".json" else parse_yaml
    document = parse(decode_text(read_fetched(file, _MAX_BYTES), file), file)
    lists = [
        (name, ids)
        for name, ids in (document if isinstance(document, Pairs) else ())
        if type(ids) is list and all(isinstance(run, str) for run in ids)
    ]
    if len(dict(lists)) < len(lists):
        raise UsageError(f"{file} has two lists of one name. Join them, or rename one.")
    return dict(lists)


def _by_lists(
    rule: Splits, file: Path, entries: list[Entry], others: Collection[str]
) -> GivenSplits:
    lists = _chosen_lists(rule, file)
    splits_of = defaultdict(set)
    for split, ids in lists.items():
        for run in ids:
            splits_of[run].add(split)
    found = match(splits_of, {*(entry.id for entry in entries), *others})
    if entries and not (found.rows or found.doubts):
        raise UsageError(
            f"splits.file: {file} lists none of the runs. It has ids like {listed(splits_of, 3)}, "
            f"and the runs are {listed((entry.id for entry in entries), 3)}."
        )
    kept, unlisted = [], []
    for entry in entries:
        if entry.id in found.doubts:
            ids, runs = found.doubts[entry.id]
            problem = (
                f"in {file.name}, {listed(ids)} could mean {listed(runs)}. Write the ids in full."
            )
            kept.append(entry._replace(problem=entry.problem or problem))
        elif entry.id not in found.rows:
            if entry.problem:  # a file whose samples could not be listed
                kept.append(entry)
            else:
                unlisted.append(entry.id)
        elif len(own := sorted(splits_of[found.rows[entry.id]])) > 1:
            problem = f"{file.name} lists it for {' and for '.join(own)}. Leave it in one list."
            kept.append(entry._replace(problem=entry.problem or problem))
        else:
            kept.append(entry._replace(split=own[0]))
    warnings = []
    if unlisted:
        warnings.append(
            f"Not ingested, since no list of splits.file has them: {listed(unlisted, 5)}."
        )
    used = found.used
    if spare := [run for run in splits_of if run not in used]:
        warnings.append(
            f"{file.name} has {counted(len(spare), 'id')} without a run: {listed(spare, 5)}."
        )
    return GivenSplits(kept, list(lists), warnings)


def _chosen_lists(rule: Splits, file: Path) -> dict[str, list[str]]:
    """Return each split's ids."""
    if not (lists := lists_in(file)):
        raise UsageError(
            f'splits.file: {file} must hold named lists, as in {{"train": ["run_1"]}}.'
        )
    for name in (name for name in rule.lists.values() if name not in lists):
        raise UsageError(
            f'splits.lists: {file} has no list "{name}".{did_you_mean(name, lists)} '
            f"Its lists are: {listed(lists, 30)}."
        )
    try:
        names = rule.lists or {check_split_name(name): name for name in lists}
    except ValueError as error:
        raise UsageError(f"splits.file: {error}. Name the splits in splits.lists.") from None
    return {split: lists[name] for split, name in names.items()}
