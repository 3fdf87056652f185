"""Finds the results among a run's files, and groups the files that belong together."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simshard.config.sources import ReadOptions, SeriesKind
from simshard.model.errors import MissingFileError, SampleError
from simshard.model.naming import as_label
from simshard.model.ordering import NUMBER, natural, unnumbered
from simshard.model.paths import is_excluded, matches
from simshard.model.wording import listed
from simshard.sources.formats.cgns.reader import read_sample_folder
from simshard.sources.formats.detect import (
    EXODUS,
    NPY,
    VTK,
    XDMF,
    Format,
    formats_of,
    promised_format,
)
from simshard.sources.formats.lazy_sample import Advice, LazySample
from simshard.sources.formats.numpy_files import read_npy
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.openfoam.reader import read_case
from simshard.sources.formats.openfoam.table_values import with_tables
from simshard.sources.formats.vtk.reader import read_pieces
from simshard.sources.formats.zarr_store import is_zarr
from simshard.sources.results.evidence import POSITION, by_names
from simshard.sources.results.series import Series, without_run
from simshard.sources.results.split_files import read_whole, whole_file

OPENFOAM, PLAID_SAMPLE = "OpenFOAM", "PLAID sample"
# The formats in which one file lists the numbered files that hold its steps or pieces.
LISTS = (VTK, XDMF)
_MAX_DEPTH = 3
CASE_MARKERS = (".foam", ".openfoam")
# Exodus: a continuation after a restart or a new mesh, and one processor's share.
_CONTINUED = re.compile(r"-s\.?[0-9]+$")
_SHARE = re.compile(r"\.[0-9]+\.[0-9]+$")


class NoResultsError(MissingFileError):
    """A run holds no result, whole or damaged, in a format that simshard reads."""


class ResultFiles(NamedTuple):
    """One result of a run: a file with its parts, a series of files, or a case."""

    label: str  # tells it from the run's other results, and is the same in other runs
    format: str
    read: Callable[[list[str]], LazySample]
    files: list[Path]  # or the folder of a case
    series: Series | None = None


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
    files = (
        _chosen(path, run, options)[0] if is_folder else [path, *filter(Path.is_file, paths[1:])]
    )
    left_out: list[str] = []
    formats = _formats(files, options, left_out)
    if len(formats) > 1:
        formats = {file: formats[file] for file in _whole_results(formats, left_out)} or formats
    if not formats:
        raise _no_results(path, run, options)
    if not is_folder and len(formats) == 1:
        ((file, kind),) = formats.items()
        results = [ResultFiles(run, kind.name, partial(read_whole, kind.read, file), [file])]
    else:
        results = _labelled(list(_grouped(formats, root, run, options)))
    first = _with_tables(results[0], path, options)

    def read(notes: list[str]) -> LazySample:
        notes += left_out
        return first.read(notes)

    return [first._replace(read=read), *results[1:]]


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


def _asked_formats(options: ReadOptions) -> list[str]:
    """The setting `samples` implies the optional formats that such files come in."""
    are_many = options.samples and options.samples.are_many
    return [*options.formats, *(("matlab", "netcdf", "stl", "zarr") if are_many else ())]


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


def _whole_results(formats: dict[Path, Format], notes: list[str]) -> list[Path]:
    """Leave out the parts of other files, and a VTK list that a longer list covers."""
    parts = {file: parts_of(file, kind) for file, kind in formats.items()}
    named = set().union(*parts.values())
    listed_before: set[Path] = set()
    kept = set()
    for file in sorted(formats, key=lambda file: -len(parts[file])):
        repeats = formats[file] is VTK and parts[file] and parts[file] <= listed_before
        if _normalized(file) not in named and not repeats:
            kept.add(file)
            listed_before |= parts[file]
    # Steps that were written after their list, or before a rerun, have no known time.
    lists = [file for file in kept if formats[file] in LISTS and parts[file]]
    series = set[str]()
    for file in lists:
        # A step may take its mesh from another step, and is then no list of steps.
        series |= set(map(_unnumbered, parts[file])) - {_unnumbered(file)}
    if stray := [file for file in formats if file in kept and _unnumbered(file) in series]:
        notes.append(
            f"{listed(file.name for file in stray)}: not read, since the list of the files "
            "named alike leaves that out."
        )
    return [file for file in formats if file in kept and file not in stray]


def _unnumbered(file: Path) -> str:
    return NUMBER.sub("0", str(_normalized(file)))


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


def continued_file(path: Path) -> Path:
    """Return the Exodus file that `path` continues or is a share of, or else `path`."""
    first = path.with_name(_SHARE.sub("", _CONTINUED.sub("", path.name)) or path.name)
    return first if promised_format(first) is EXODUS else path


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


def _series_kind(name: str, options: ReadOptions) -> SeriesKind | None:
    """Return what the setting `series` says of a file. The first pattern that matches counts."""
    return next((kind for key, kind in options.series.items() if matches(Path(name), [key])), None)


def _grouped(
    formats: dict[Path, Format], root: Path, run: str, options: ReadOptions
) -> Iterator[ResultFiles]:
    """Group the files into series and single results, each with a path as its label."""
    groups = defaultdict(list)
    arrays = []
    for file, kind in formats.items():
        name = file.relative_to(root).as_posix()
        chosen = _series_kind(name, options)
        if kind is NPY and (chosen != "time" or not NUMBER.search(without_run(name, run))):
            arrays.append(file)
        elif kind is EXODUS and _SHARE.search(name):
            if root / _SHARE.sub("", name) not in formats:
                raise SampleError(f"{name} is one processor's share. Join the shares with epu")
        else:
            name = _CONTINUED.sub("", name) if kind is EXODUS else name
            groups[_without_numbers(name, run, chosen), kind, chosen].append(file)
    for (name, kind, chosen), files in groups.items():
        read = partial(read_whole, kind.read)
        if kind is NPY:
            read = partial(_read_array, as_label(Path(name).stem) or "array")
        if files[1:]:
            series = Series(files, root, run, read, read_pieces if kind is VTK else None)
            yield ResultFiles(name, kind.name, partial(series.read, chosen), files, series)
        else:
            yield ResultFiles(name, kind.name, partial(read, files[0]), files)
    if arrays:
        yield _arrays_result(arrays, root, run, options)


def _without_numbers(name: str, run: str, chosen: SeriesKind | None) -> str:
    """Return what the paths of one series have in common, with a NUL for each number."""
    stem, dot, suffix = name.rpartition(".") if promised_format(Path(name)) else (name, "", "")
    pieces = NUMBER.split(without_run(stem, run))
    if chosen == "parts":
        # `xNormal_m05` and `xNormal_p03` differ only in a sign.
        pieces = [re.sub("[mp-]$", "", text) if POSITION.search(text) else text for text in pieces]
    return "\0".join(pieces) + dot + suffix


def _read_array(name: str, path: Path, notes: list[str]) -> LazySample:
    return read_npy({name: path})


def _arrays_result(files: list[Path], root: Path, run: str, options: ReadOptions) -> ResultFiles:
    """Return a run's `.npy` files as one result, with an array named after each."""
    paths = [file.relative_to(root).as_posix() for file in files]
    spellings = ([file.stem for file in files], [path[:-4].replace("/", "_") for path in paths])
    short = ([without_run(name, run) or "array" for name in names] for names in spellings)
    names = next((names for names in short if len(set(names)) == len(files)), paths)
    numbered = defaultdict(list)
    for path in (path for path in paths if not _series_kind(path, options)):
        numbered[unnumbered(path)].append(path)

    def read(notes: list[str]) -> LazySample:
        for pattern, own in numbered.items():
            if (verdict := by_names(own)) and verdict.kind != "parts":
                advice = "If they are steps, set series: time. If they are runs, set pattern"
                notes.append(
                    Advice(
                        f"The files {pattern} are read as separate arrays. {advice}. "
                        "Otherwise set series: parts."
                    )
                )
        return read_npy(dict(zip(names, files, strict=True)))

    return ResultFiles("arrays", NPY.name, read, files)


def _labelled(results: list[ResultFiles]) -> list[ResultFiles]:
    """Give the results the shortest labels that differ: the stem, the name or the path."""
    paths = [Path(result.label.replace("\0", "")) for result in results]
    labels: list[str] = []
    spellings = [(path.name.rpartition(".")[0], path.name, path.as_posix()) for path in paths]
    for names in zip(*spellings, strict=True):
        labels = list(map(as_label, names))
        if all(labels) and len(set(labels)) == len(labels):
            break
    return [
        result._replace(label=label or "result")
        for result, label in zip(results, labels, strict=True)
    ]
