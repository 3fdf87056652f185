"""Finds the splits that a campaign names in a table's column or in a file of lists."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from simshard.config.settings import Config, Splits
from simshard.model.errors import UsageError
from simshard.model.split_names import SPLIT_FOLDERS, folder_split, split_words
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.given_splits import lists_in
from simshard.sources.parameters.join import join_parameters
from simshard.sources.parameters.matching import match
from simshard.sources.runs import visible


def with_splits(
    config: Config, entries: list[Entry], home: Path, suggested: dict[str, Any], notes: list[str]
) -> Config:
    """Return the configuration with a column or a file of lists that is named like splits."""
    ids = {entry.id for entry in entries}
    if any(folder_split(run.rpartition("/")[0]) for run in ids):
        return config
    if column := _split_column(config, entries):
        return config.model_copy(update={"splits": Splits(column=column)})
    files = [file for folder in dict.fromkeys([config.runs, home]) for file in visible(folder)]
    for file in (path for path in files if path.suffix in (".json", ".yaml", ".yml")):
        with suppress(UsageError, OSError):
            lists = lists_in(file) if file.stem not in ids else {}
            names = [name for name, own in lists.items() if match(own, ids).rows]
            if names and set(lists) <= set(SPLIT_FOLDERS):
                return config.model_copy(update={"splits": Splits(file=file)})
            if names:
                own = {word: name for name in names[::-1] for word in split_words(name)}
                suggested["splits"] = {"file": file, "lists": own or {"train": names[0]}}
                notes.append(
                    f"Every run goes to train. {file.name} has lists of runs ({listed(names)}): "
                    "to make them the splits, choose among them in splits.lists."
                )
                return config
    if named := [f.name for f in files if f.suffix in (".txt", ".csv") and split_words(f.stem)]:
        notes.append(
            f"Every run goes to train. If {listed(named)} list the runs of the splits, put those "
            "lists into one JSON or YAML file, and name it in splits.file."
        )
    return config


def _split_column(config: Config, entries: list[Entry]) -> str | None:
    """Return the parameter whose values are all the names of splits."""
    try:
        rows = list(join_parameters(config, entries, ()).values.values())
    except UsageError:
        return None  # the survey reports it
    names = rows[0] if rows else ()
    return next((n for n in names if all(row.get(n) in SPLIT_FOLDERS for row in rows)), None)
