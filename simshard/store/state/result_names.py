"""The names of each run's results, by which a change of `exclude` outdates only the runs it hits.

They are kept for when the files are gone. A sample whose names are unknown counts as hit.
"""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from simshard.model.paths import is_excluded
from simshard.model.wording import printable
from simshard.store.local import LocalStore
from simshard.store.state.ledger import Ledger
from simshard.store.state.small_files import RESULT_NAMES

# The names that `exclude` let through, and those that it left out.
_Names = tuple[tuple[str, ...], tuple[str, ...]]
# It stands for the run's own name, so that most runs have the same names.
_OWN_NAME = "\0"


class ResultNames:
    """The recorded names, by a recipe's id, a fingerprint, and the id of a file or folder."""

    def __init__(self, folder: LocalStore, ledger: Ledger) -> None:
        self._folder, self._ledger, self._has_new = folder, ledger, False
        self._is_excluded = cache(lambda name, patterns: is_excluded(Path(name), patterns))

    @cached_property
    def _names(self) -> dict[str, _Names]:
        groups = RESULT_NAMES.read(self._folder)
        return {key: (read, left_out) for read, left_out, keys in groups for key in keys}

    def has(self, recipe: str, fingerprint: str, run: str) -> bool:
        """Return whether the names are known that these files have under this recipe."""
        return _key(recipe, fingerprint, run) in self._names

    def add(
        self, recipe: str, fingerprint: str, run: str, read: list[str], left_out: list[str]
    ) -> None:
        """Note the results that a recipe reads of these files, and those that it excludes."""
        own = run.rpartition("/")[2]

        def general(names: list[str]) -> tuple[str, ...]:
            return tuple(printable(name).replace(own, _OWN_NAME) for name in names)

        self._names[_key(recipe, fingerprint, run)] = general(read), general(left_out)
        self._has_new = True

    def save(self) -> None:
        """Write what was added. The caller holds the dataset's lock."""
        if self._has_new:
            groups: dict[_Names, list[str]] = {}
            for key, names in self._names.items():
                groups.setdefault(names, []).append(key)
            RESULT_NAMES.write(self._folder, [(*names, keys) for names, keys in groups.items()])

    def selects_alike(self, row: Mapping[str, Any], exclude: Sequence[str]) -> bool:
        """Return whether `exclude` is known to leave a stored run the results that it had."""
        run, source, patterns = row["run"], self._ledger.source_of(row), tuple(exclude)
        # A sample in a file of many has the names of that file.
        while source and run:
            above, _, own = run.rpartition("/")
            if names := self._names.get(_key(row["recipe"], source["fingerprint"], run)):
                read, left_out = (
                    (self._is_excluded(name.replace(_OWN_NAME, own), patterns) for name in some)
                    for some in names
                )
                return not any(read) and all(left_out)
            run = above
        return False


def _key(recipe: str, fingerprint: str, run: str) -> str:
    # A fingerprint begins with the checksum of the run's own files. Its links and row follow.
    return f"{recipe} {fingerprint[:16]} {run}"
