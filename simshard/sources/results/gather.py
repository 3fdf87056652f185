"""Finds the results among a run's files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from simshard.config.sources import ReadOptions
from simshard.model.errors import MissingFileError, SampleError
from simshard.model.ordering import natural
from simshard.model.paths import is_excluded, matches
from simshard.model.wording import listed
from simshard.sources.formats.cgns.reader import read_sample_folder
from simshard.sources.formats.detect import (
    VTK,
    XDMF,
    Format,
    formats_of,
    promised_format,
)
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.openfoam.reader import read_case
from simshard.sources.formats.openfoam.table_values import with_tables
from simshard.sources.formats.structural.job_files import first_d3plot
from simshard.sources.formats.zarr_store import is_zarr
from simshard.sources.results.grouping import ResultFiles as ResultFiles
from simshard.sources.results.grouping import grouped
from simshard.sources.results.split_files import whole_file
from simshard.sources.results.unlisted import UnlistedFiles

OPENFOAM, PLAID_SAMPLE = "OpenFOAM", "PLAID sample"
# The formats in which one file lists the numbered files that hold its steps or pieces.
LISTS = (VTK, XDMF)
_MAX_DEPTH = 3
CASE_MARKERS = (".foam", ".openfoam")


class NoResultsError(MissingFileError):
    """A run holds no result, whole or damaged, in a format that simshard reads."""


def find_results(paths: Sequence[Path], run: str, options: ReadOptions) -> list[ResultFiles]:
    """Return the results of the run at `paths`. `run` is its id without the folders above it."""
    path = paths[0]
    path.stat()
    if path.suffix.lower() in CASE_MARKERS and path.is_file():
        path = path.absolute().parent
    layout = _fixed_layout(path, options)
    if layout == PLAID_SAMPLE:
        return [ResultFiles(run, PLAID_SAMPLE, lambda _: read_sample_folder(path), [path])]
    if layout == OPENFOAM:
        return [
            _with_tables(
                ResultFiles(run, OPENFOAM, partial(read_case, path), [path]), path, options
            )
        ]
    is_folder = path.is_dir() and not is_zarr(path)
    root = path if is_folder else path.parent
    if is_folder:
        files = _chosen(path, run, options)[0]
    else:
        start = first_d3plot(path)
        files = [start if start.exists() else path, *filter(Path.is_file, paths[1:])]
    left_out: list[str] = []
    formats = _formats(files, options, left_out)
    unlisted: list[Path] = []
    if len(formats) > 1:
        parts = _whole_results(formats)
        lists = [file for file in parts if formats[file] in LISTS and parts[file]]
        unlisted = _unlisted(parts, lists, run) if lists else []
        formats = {file: formats[file] for file in parts if file not in unlisted} or formats
    if unlisted:
        left_out.append(
            f"{listed(file.name for file in unlisted)}: not read, since the list of the files "
            "named alike leaves that out."
        )
    if not formats:
        raise _no_results(path, run, options)
    results = grouped(formats, root, run, options, is_folder)
    first = _with_tables(results[0], path, options)

    def read(notes: list[str]) -> LazySample:
        notes += left_out
        return first.read(notes)

    return [first._replace(read=read, unlisted=unlisted), *results[1:]]


def wanted_files(run: str, options: ReadOptions) -> list[str]:
    """Return the patterns that the setting `files` gives for one run."""
    return [pattern.replace("{run}", run) for pattern in options.files or ["*"]]


def results_by_exclude(path: Path, run: str, options: ReadOptions) -> tuple[list[Path], list[Path]]:
    """Return the results in a run's folder that `exclude` leaves, and those that it leaves out.

    They are named from that folder. A file is opened only if its name leaves a doubt.
    """
    if not path.is_dir() or is_zarr(path) or _fixed_layout(path, options):
        return [], []

    def is_certain(file: Path) -> bool:
        kind = promised_format(whole_file(file))
        return kind is not None and kind.key is None and file.suffix != ".e"

    def results(files: list[Path]) -> list[Path]:
        doubtful = [file for file in files if not is_certain(file)]
        others = set()
        with suppress(SampleError):  # what is damaged may be a result
            found = formats_of(doubtful, _asked_formats(options), [], has_certain)
            others = {file for file in doubtful if file == whole_file(file) and file not in found}
        return [file.relative_to(path) for file in files if file not in others]

    kept, excluded = _chosen(path, run, options)
    has_certain = any(map(is_certain, kept))
    return results(kept), results(excluded)


def _fixed_layout(path: Path, options: ReadOptions) -> str | None:
    """Return the format of a run's folder, if that and not the settings says what is read."""
    if options.files or not path.is_dir():
        return None
    if any(path.glob("meshes/mesh_*.cgns")):
        return PLAID_SAMPLE
    return OPENFOAM if is_case(path) else None


def _chosen(folder: Path, run: str, options: ReadOptions) -> tuple[list[Path], list[Path]]:
    """Return the files in a run's folder that `files` takes: those to read, and the excluded."""
    wanted = wanted_files(run, options)
    kept, excluded = list[Path](), list[Path]()
    for file in visible_files(folder):
        name = file.relative_to(folder)
        if matches(whole_file(name), wanted) or matches(name, wanted):
            (excluded if is_excluded(name, options.exclude) else kept).append(file)
    return kept, excluded


def _asked_formats(options: ReadOptions) -> Sequence[str]:
    """The setting `samples` implies the optional formats that such files come in."""
    if not (options.samples and options.samples.are_many):
        return options.formats
    structural = ("ansys", "calculix", "dyna") if isinstance(options.samples.axis, str) else ()
    return [*options.formats, "matlab", "netcdf", "stl", "zarr", *structural]


def _formats(files: list[Path], options: ReadOptions, notes: list[str]) -> dict[Path, Format]:
    """Return the format of each result, with the parts of a file under the name of the whole."""
    wholes = list(dict.fromkeys(map(whole_file, files)))
    in_parts = set(wholes) - set(files)
    asked = _asked_formats(options)
    found = formats_of([f for f in wholes if f not in in_parts], asked, notes, bool(in_parts))
    kinds = {f: promised_format(f) if f in in_parts else found.get(f) for f in wholes}
    return {file: kind for file, kind in kinds.items() if kind}


def _no_results(path: Path, run: str, options: ReadOptions) -> NoResultsError:
    patterns = wanted_files(run, options) if options.files else []
    matching = f" that matches {listed(patterns)}" if patterns else ""
    what = f"holds no file{matching}" if path.is_dir() else "is not"
    if not patterns and any(map(is_case, path.glob("*/"))):
        return NoResultsError(
            f"{path.name} holds OpenFOAM cases. Make each a run with a pattern that has a slash, "
            'such as "*/*"'
        )
    return NoResultsError(
        f"{path.name} {what} in a format that simshard reads. Name a reader in simshard.yaml "
        "or, if it is not a run, leave it out with pattern"
    )


def _with_tables(result: ResultFiles, case: Path, options: ReadOptions) -> ResultFiles:
    """Return the result with the tables of `post_processing`."""

    def read(notes: list[str]) -> LazySample:
        return with_tables(result.read(notes), case, options.post_processing, notes)

    return result._replace(read=read) if options.post_processing else result


def _whole_results(formats: dict[Path, Format]) -> dict[Path, set[Path]]:
    """Return what each file names, but for the parts of others and a list that another covers."""
    parts = {file: parts_of(file, kind) for file, kind in formats.items()}
    named = set().union(*parts.values())
    listed_before: set[Path] = set()
    kept = set()
    for file in sorted(formats, key=lambda file: -len(parts[file])):
        repeats = formats[file] is VTK and parts[file] and parts[file] <= listed_before
        if _normalized(file) not in named and not repeats:
            kept.add(file)
            listed_before |= parts[file]
    return {file: parts[file] for file in formats if file in kept}


def _unlisted(parts: dict[Path, set[Path]], lists: list[Path], run: str) -> list[Path]:
    """Return the steps that their run's lists leave out. `parts` has what each result names."""
    files = UnlistedFiles(map(_normalized, parts))
    found = files.numbered_like({_normalized(file): parts[file] for file in lists}, run)
    return [file for file in parts if _normalized(file) in found]


def parts_of(file: Path, kind: Format | None) -> set[Path]:
    """Return the files that `file` names, directly or through others.

    Damage is passed over here, since reading the file reports it.
    """
    found: set[Path] = set()
    waiting = [(_normalized(file), kind)]
    while waiting:
        path, kind = waiting.pop()
        with suppress(ValueError, LookupError, TypeError, OSError, RecursionError):
            for part in map(_normalized, kind.parts(path) if kind and path.is_file() else ()):
                if part not in found:
                    found.add(part)
                    waiting.append((part, promised_format(part)))
    return found - {_normalized(file)}


def _normalized(path: Path) -> Path:
    """Return the absolute path without `..`, and without following links."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def visible_files(folder: Path, depth: int = 0) -> Iterator[Path]:
    """Yield the files and stores in a run's folder that could be its results."""
    for path in sorted(folder.iterdir(), key=lambda path: natural(path.name)):
        if path.name.startswith("."):
            continue
        if path.is_file() or is_zarr(path) or (promised_format(path) and not path.exists()):
            yield path
        elif path.is_dir() and depth < _MAX_DEPTH:
            yield from visible_files(path, depth + 1)
