"""Reads the parameters in small files that each run has, in its folder or beside it."""

import glob
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

from simshard.config.text import decode_parameters, read_bytes
from simshard.model.errors import MissingFileError, SampleError, SimshardError, UsageError
from simshard.model.naming import as_label
from simshard.model.ordering import NUMBER, natural
from simshard.sources.entries import Entry
from simshard.sources.formats.detect import promised_format
from simshard.sources.formats.references import check_if_linked, confined_to, is_linked_along
from simshard.sources.formats.text_numbers import float_or_none
from simshard.sources.parameters.cells import has_decimal_commas, is_number
from simshard.sources.parameters.declared import Declared
from simshard.sources.parameters.delimited import split
from simshard.sources.parameters.nested import Pairs, flatten_cells, parse_json, parse_yaml, unique
from simshard.sources.parameters.per_run import RunCells
from simshard.sources.parameters.sheet import Line, normalize_name
from simshard.sources.parameters.table import TableRow, check_points
from simshard.sources.results.gather import visible_files

_MAX_BYTES, _MAX_VALUES, _MAX_FILES = 256_000, 1_000, 50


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
        self.warnings: list[str] = []
        self._files: dict[str, dict[str, dict[str, str]] | SimshardError] = {}
        self._clashing: set[str] = set()

        # The samples of one file share its parameters.
        @lru_cache(_MAX_FILES)
        def read(path: Path, own: str) -> dict[str, str]:
            return _read(path, own, encoding, declared, self.warnings)

        for entry in entries:
            try:
                found = dict(item for name in names for item in _find(name, root, entry).items())
                files = {own: read(path, own) for path, own in found.items()}
            except (UsageError, MissingFileError) as error:
                self._files[entry.id] = error
            except SampleError as error:
                self._files[entry.id] = UsageError(f"{error}.")
            else:
                self._files[entry.id] = files
                self._clashing |= _clashes(list(files.values()))

    def cells(self, entry: Entry) -> RunCells:
        """Return the cells of all of a run's files, or raise why it has none."""
        if isinstance(files := self._files[entry.id], SimshardError):
            raise files
        cells: dict[str, str] = {}
        for label, own in zip(_labels(list(files), entry.name), files.values(), strict=True):
            for name, cell in own.items():
                cells.setdefault(f"{label}_{name}" if name in self._clashing else name, cell)
        return " or ".join(files), cells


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


def _clashes(files: list[dict[str, str]]) -> set[str]:
    """Return the names that have different values in two of the files."""
    first: dict[str, str] = {}
    pairs = ((name, cell) for cells in files for name, cell in cells.items())
    return {name for name, cell in pairs if not _are_equal(first.setdefault(name, cell), cell)}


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


def _read(
    path: Path, own: str, encoding: str | None, declared: Declared, warnings: list[str]
) -> dict[str, str]:
    """Return the cells of one small file of parameters, which messages call `own`."""
    text = decode_parameters(read_bytes(path, _MAX_BYTES), path, encoding)
    shown = Path(own)
    if parse := {".json": parse_json, ".yaml": parse_yaml, ".yml": parse_yaml}.get(
        path.suffix.lower()
    ):
        if not isinstance(document := parse(text, shown), Pairs):
            raise UsageError(f"{own} must hold names and values.")
        cells = unique(flatten_cells(document, shown), own)
    else:
        cells = _delimited(text, shown, declared)
    if not 0 < len(cells) <= _MAX_VALUES:
        raise UsageError(f"{own} has {len(cells):,} values, and must have 1 to {_MAX_VALUES:,}.")
    return cells


def _delimited(text: str, path: Path, declared: Declared) -> dict[str, str]:
    """Read a header above one row of values, or a name and a value on each line."""
    sheet = split(text, path, _without_title)
    rows = [cells for _, cells in sheet.lines]
    titled = normalize_name(rows[0][1]) == "value"
    if len(rows) == 2 and not titled and _has_header(rows[0], rows[1], path, declared):
        if len(rows[1]) > len(rows[0]):
            raise UsageError(
                f"{path}, line {sheet.lines[1][0]}: it has more cells than the header."
            )
        pairs = list(zip_longest(*rows, fillvalue=""))
    elif titled or all(len(row) <= 2 for row in rows):
        width = len(rows[0])
        if line := next((n for n, cells in sheet.lines if len(cells) > width), None):
            raise UsageError(f"{path}, line {line}: it has more cells than the header.")
        pairs = [(row[0], "".join(row[1:2])) for row in rows[titled:]]
    else:
        raise UsageError(
            f"{path} must be a header above one row of values, or a name and a value on each line."
        )
    if number := next((name for name, _ in pairs if is_number(name)), None):
        raise UsageError(f"{path} has {number} where a name should be. Names come before values.")
    cells = unique([(name, cell) for name, cell in pairs if name], str(path))
    kinds = dict(zip(cells, map(declared.types.get, declared.respell(list(cells))), strict=True))
    numbers = {
        name: cell for name, cell in cells.items() if is_number(cell) and kinds[name] != "text"
    }
    if has_decimal_commas(list(numbers.values()), sheet.delimiter):
        # As the other runs may have them. A point then becomes a comma, which is refused.
        return cells | {n: cell.translate(str.maketrans(",.", ".,")) for n, cell in numbers.items()}
    if sheet.delimiter == ";":
        check_points([TableRow(str(path), 0, "", numbers)], [n for n in numbers if not kinds[n]])
    return cells


def _has_header(first: list[str], second: list[str], path: Path, declared: Declared) -> bool:
    """Return whether the first of two lines is a header, and not a name with its value.

    `model,kOmega` above `mach,0.8` looks just like `wing,mach` above `naca,0.8`.
    """
    if any(map(is_number, first)):
        return False
    if len(first) != 2 or len(second) > 2 or not second[0] or is_number(second[0]):
        return True
    known = set(map(normalize_name, declared.names))
    across, down = normalize_name(first[1]) in known, normalize_name(second[0]) in known
    if across == down:
        raise UsageError(
            f'{path}: its second parameter could be "{first[1]}" or "{second[0]}". '
            "List the right one in parameters.types."
        )
    return across


def _without_title(lines: list[Line]) -> list[Line]:
    kept: list[Line] = []
    for number, cells in lines:
        filled = [index for index, cell in enumerate(cells, 1) if cell]
        if len(filled) > 1 or (kept and filled and not cells[0].startswith("#")):
            kept.append((number, [cells[0].removeprefix("# "), *cells[1 : filled[-1]]]))
    return kept
