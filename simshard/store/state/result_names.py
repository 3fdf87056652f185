"""The names of each run's results, by which a change of `exclude` outdates only the runs it hits.

They are kept for when the files are gone. A sample whose names are unknown counts as hit.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from simshard.model.paths import is_excluded
from simshard.model.wording import printable
from simshard.store.local import LocalStore
from simshard.store.state.ledger import Ledger
from simshard.store.state.small_files import RESULT_NAMES

# The names that `exclude` let through, and those that it left out.
_Names = tuple[tuple[str, ...], tuple[str, ...]]
# It stands for the run's own name, so that most runs have the same names.
_OWN_NAME = "\0"
# So much of a fingerprint stands for the run's own files. Its links and row follow.
_OWN_FILES = 16
_NUM_PARTS = 64


class ResultNames:
    """The recorded names, by a recipe's id, a fingerprint, and the id of a file or folder."""

    def __init__(self, folder: LocalStore, ledger: Ledger) -> None:
        self._folder, self._ledger = folder, ledger
        self._is_excluded = cache(lambda name, patterns: is_excluded(Path(name), patterns))
        self._names_in = cache(self._read)
        self._added: set[str] = set()  # the parts that have new names

    def has(self, recipe: str, fingerprint: str, run: str) -> bool:
        """Return whether the names are known that these files have under this recipe."""
        return _key(recipe, fingerprint, run) in self._names_in(_part_of(run))

    def add(
        self, recipe: str, fingerprint: str, run: str, read: list[str], left_out: list[str]
    ) -> None:
        """Note the results that a recipe reads of these files, and those that it excludes."""
        own, part, key = run.rpartition("/")[2], _part_of(run), _key(recipe, fingerprint, run)

        def general(names: list[str]) -> tuple[str, ...]:
            return tuple(printable(name).replace(own, _OWN_NAME) for name in names)

        self._names_in(part)[key] = general(read), general(left_out)
        self._added.add(part)

    def save(self, rows: Iterable[Mapping[str, Any]], readings: Iterable[tuple[str, str]]) -> None:
        """Write the parts that were added to. The caller holds the dataset's lock.

        They keep the names of the stored `rows`, and of the `readings` that are to come, each of
        which is a recipe's id and a fingerprint.
        """
        if not self._added:
            return
        sources = ((row["recipe"], self._ledger.source_of(row)) for row in rows)
        stored = ((recipe, source["fingerprint"]) for recipe, source in sources if source)
        needed = {
            (recipe, fingerprint[:_OWN_FILES]) for recipe, fingerprint in (*stored, *readings)
        }
        for part in self._added:
            groups: dict[_Names, list[str]] = {}
            for key, names in self._names_in(part).items():
                if tuple(key.split(" ")[:2]) in needed:
                    groups.setdefault(names, []).append(key)
            entries = [(*names, keys) for names, keys in groups.items()]
            RESULT_NAMES.named(part).write(self._folder, entries)

    def files_of(self, row: Mapping[str, Any]) -> list[str]:
        """Return the files that a stored run was read from, named from the folder of runs.

        There are none if they are unknown, or if the run is a folder or one of a file's many.
        """
        run, source = row["run"], self._ledger.source_of(row)
        key = _key(row["recipe"], source["fingerprint"], run) if source else ""
        read, _ = self._names_in(_part_of(run)).get(key, ((), ()))
        own = run.rpartition("/")[2]
        is_folder = run.replace(own, _OWN_NAME) in read
        return [] if is_folder else [name.replace(_OWN_NAME, own) for name in read]

    def selects_alike(self, row: Mapping[str, Any], exclude: Sequence[str]) -> bool:
        """Return whether `exclude` is known to leave a stored run the results that it had."""
        run, source, patterns = row["run"], self._ledger.source_of(row), tuple(exclude)
        # A sample in a file of many has the names of that file.
        while source and run:
            above, _, own = run.rpartition("/")
            key = _key(row["recipe"], source["fingerprint"], run)
            if names := self._names_in(_part_of(run)).get(key):
                read, left_out = (
                    (self._is_excluded(name.replace(_OWN_NAME, own), patterns) for name in some)
                    for some in names
                )
                return not any(read) and all(left_out)
            run = above
        return False

    def _read(self, part: str) -> dict[str, _Names]:
        groups = RESULT_NAMES.named(part).read(self._folder)
        return {key: (read, left_out) for read, left_out, keys in groups for key in keys}


def _part_of(run: str) -> str:
    return f"{crc32(run.encode(errors='replace')) % _NUM_PARTS:02}"


def _key(recipe: str, fingerprint: str, run: str) -> str:
    return f"{recipe} {fingerprint[:_OWN_FILES]} {run}"
