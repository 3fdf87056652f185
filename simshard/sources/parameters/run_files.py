"""Finds the small files of parameters that each run has, in its folder or beside it."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path

from simshard.model.errors import MissingFileError, SampleError, SimshardError, UsageError
from simshard.model.naming import as_label
from simshard.model.ordering import NUMBER, natural
from simshard.model.units import same_units
from simshard.model.urls import url_of
from simshard.sources.entries import Entry, largest_file_size
from simshard.sources.formats.detect import promised_format
from simshard.sources.formats.references import check_if_linked, confined_to, is_linked_along
from simshard.sources.formats.text_numbers import float_or_none
from simshard.sources.mirror.folders import fetch
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.per_run import RunCells
from simshard.sources.parameters.run_file import MAX_BYTES, FileCells, read_run_file
from simshard.sources.results.gather import visible_files

_MAX_FILES = 50


class RunFiles:
    """The cells in the files that `parameters.run_file` names.

    A name that has different values in two files of any run gets each file's name before it, in
    all runs.
    """

    def __init__(
        self,
        names: Sequence[str],
        root: Path,
        entries: Sequence[Entry],
        declared: Declared,
        encoding: str | None = None,
    ) -> None:
        self.units: dict[str, dict[str, str]] = {}  # by run, of the cells that state one
        self.errors: dict[str, SimshardError] = {}  # by run, why it has no cells
        self._cells: dict[str, RunCells] = {}

        # The samples of one file share its parameters.
        @lru_cache(_MAX_FILES)
        def read(path: Path, own: str) -> FileCells:
            return read_run_file(path, own, encoding, declared)

        if url_of(root):
            _fetch_together(names, root, entries)
        files_of: dict[str, dict[str, FileCells]] = {}
        for entry in entries:
            try:
                found = dict(item for name in names for item in _find(name, root, entry).items())
                files_of[entry.id] = {own: read(path, own) for path, own in found.items()}
            except (UsageError, MissingFileError) as error:
                self.errors[entry.id] = error
            except SampleError as error:
                self.errors[entry.id] = UsageError(f"{error}.")
        clashing = {name for files in files_of.values() for name in _clashes(files.values())}
        for entry in (entry for entry in entries if entry.id in files_of):
            files = files_of[entry.id]
            cells: dict[str, str] = {}
            units = self.units[entry.id] = {}
            for label, file in zip(_labels(list(files), entry.name), files.values(), strict=True):
                for name, cell in file.cells.items():
                    spelt = f"{label}_{name}" if name in clashing else name
                    cells.setdefault(spelt, cell)
                    if name in file.units:
                        units.setdefault(spelt, file.units[name])
            self._cells[entry.id] = " or ".join(files), cells

    def cells(self, entry: Entry) -> RunCells:
        """Return the cells of all of a run's files, or raise why it has none."""
        if entry.id in self.errors:
            raise self.errors[entry.id]
        return self._cells[entry.id]


def _fetch_together(names: Sequence[str], root: Path, entries: Sequence[Entry]) -> None:
    """Fetch the files of runs at a URL several at a time, which reading them would not."""
    files: list[Path] = []
    for name, entry in product(names, entries):
        with suppress(UsageError, SampleError):
            files += _find(name, root, entry)
    fetch(*(file for file in files if largest_file_size(file) <= MAX_BYTES))


def _find(name: str, root: Path, entry: Entry) -> dict[Path, str]:
    """Return the files that `name` means for a run, each with its name as it is shown."""
    ids = dict.fromkeys([entry.id, entry.parent or entry.id, entry.name])
    is_nested = "/" in entry.id
    folders = [entry.path] if entry.path.is_dir() else []
    if "{run}" in name:
        folders += [entry.path.parent, root] if is_nested else [entry.path.parent]
    elif is_nested and not folders:
        folders = [entry.path.parent]
    for run in ids:
        # Brackets stand for themselves.
        pattern = name.replace("[", "[[]").replace("{run}", glob.escape(run))
        for folder in folders:
            names = sorted(glob.glob(pattern, root_dir=folder), key=natural)  # noqa: PTH207 (..)
            if found := {folder / own: own for own in names if (folder / own).is_file()}:
                if len(found) > _MAX_FILES:
                    raise UsageError(
                        f"{name} matches {len(found):,} files. The limit is {_MAX_FILES}."
                    )
                with confined_to([root], [entry.path]):
                    for path in found:
                        try:
                            check_if_linked(path, folder)
                        except SampleError:
                            if not _lies_with_results(path, name, entry):
                                raise
                return found
    hint = "" if folders else ' A run that is a file needs a name like "{run}.json".'
    raise MissingFileError(
        f"it has no {name.replace('{run}', entry.name)}, the parameters.run_file.{hint}"
    )


def _lies_with_results(path: Path, name: str, entry: Entry) -> bool:
    """Return whether a link that `name` matches leads to where all the run's results really lie."""
    files = [f for own in entry.paths for f in (visible_files(own) if own.is_dir() else [own])]
    others = [file for file in files if file != path]
    if not is_linked_along(path, list(filter(promised_format, others)) or others):
        return False
    if not ({"*", "?"} & set(name) or ("{run}" in name and entry.path in path.parents)):
        return True
    # Here the run chooses the name, so it must be a copy of that whole folder.
    there = path.resolve().parent.glob("[!.]*")
    return all((path.parent / file.name).exists() for file in there)


def _clashes(files: Iterable[FileCells]) -> Iterator[str]:
    """Yield the names that have different values or units in two of the files."""
    cells: dict[str, str] = {}
    units: dict[str, str] = {}
    for file in files:
        yield from (n for n, c in file.cells.items() if not _are_equal(cells.setdefault(n, c), c))
        yield from (
            n for n, unit in file.units.items() if not same_units(units.setdefault(n, unit), unit)
        )


def _are_equal(one: str, other: str) -> bool:
    number = float_or_none(one)
    return one == other or (number is not None and number == float_or_none(other))


def _labels(files: list[str], run: str) -> list[str]:
    """Return a name for each file that is the same in other runs: `forces` for `forces_7.csv`."""
    numbers = set(map(float, NUMBER.findall(run)))

    def without_last_number(name: str) -> str:
        own = [found for found in NUMBER.finditer(name) if float(found[0]) in numbers]
        return name[: own[-1].start()] + name[own[-1].end() :] if own else name

    stems = [Path(file).stem.replace(run, "") for file in files]
    spellings = (
        [NUMBER.sub("", stem) for stem in stems],
        [without_last_number(Path(file).stem) for file in files],
        [file.replace(run, "") for file in files],
    )
    for names in spellings:
        labels = [as_label(name) or "run" for name in names]
        if len(set(labels)) == len(labels):
            return labels
    return files
