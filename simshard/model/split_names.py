"""Recognises the names of splits in the names of files and folders."""

import re

DEFAULT_SPLIT = "train"
SPLIT_FOLDERS = ("train", "training", "valid", "val", "validation", "test", "testing")


def split_words(name: str) -> list[str]:
    """Return the words in a name that are those of splits: `test` for `full_test`."""
    return [word for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_FOLDERS]


def folder_split(path: str) -> str | None:
    """Return the innermost name in a relative path that is a split's, in lower case."""
    return next((name for name in path.lower().split("/")[::-1] if name in SPLIT_FOLDERS), None)
