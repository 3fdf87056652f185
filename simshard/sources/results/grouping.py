"""Groups the files of a run that are one result, and tells each result what `series` says of it."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simshard.config.sources import ReadOptions, SeriesKind, SourceConfig
from simshard.model.errors import SampleError
from simshard.model.naming import as_label
from simshard.model.paths import matches
from simshard.sources.formats.declared import DeclaredSeries, declaring
from simshard.sources.formats.detect import EXODUS, NPY, VTK, Format, promised_format
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.numpy_files import read_npy
from simshard.sources.formats.structural.job_files import first_d3plot
from simshard.sources.formats.vtk.reader import read_pieces
from simshard.sources.results.numbering import (
    POSITION,
    UNSIGNED,
    Numbering,
    pattern_of,
    skeleton,
    without_run,
)
from simshard.sources.results.ranks import Open
from simshard.sources.results.series import Series
from simshard.sources.results.split_files import read_whole

# Exodus: a continuation after a restart or a new mesh, and one processor's share.
_CONTINUED = re.compile(r"-s\.?[0-9]+$")
_SHARE = re.compile(r"\.[0-9]+\.[0-9]+$")
_UNIT_OF_TIME = re.compile(r"(?<=\0)_?([num]?s|min|h)(?![A-Za-z])")
_COMPONENTS = ({0, 1}, {0, 1, 2}, {1, 2}, {1, 2, 3})


class ResultFiles(NamedTuple):
    """One result of a run: a file with its parts, a series of files, or a case."""

    label: str  # tells it from the run's other results, and is the same in other runs
    format: str
    read: Open
    files: list[Path]  # or the folder of a case
    series: Series | None = None
    unlisted: Sequence[Path] = ()  # the run's steps that are left out, as a note says


class _FileGroup(NamedTuple):
    """What the files of one result have in common."""

    skeleton: str
    format: Format
    declared: SeriesKind | None


def grouped(
    formats: dict[Path, Format], root: Path, run: str, options: ReadOptions, is_folder: bool
) -> list[ResultFiles]:
    """Return the results that these files of a run are. Their paths are taken from `root`."""
    is_single = len(formats) == 1 and not is_folder
    groups: dict[_FileGroup, dict[str, Path]] = defaultdict(dict)
    for file, kind in formats.items():
        name = whole = file.relative_to(root).as_posix()
        if kind is EXODUS and not is_single:
            if _SHARE.search(name):
                if root / _SHARE.sub("", name) not in formats:
                    raise SampleError(f"{name} is one processor's share. Join the shares with epu")
                continue
            whole = _CONTINUED.sub("", name)
        declared = _declared_kind(whole, options)
        key = _unnumbered(whole, run, declared, skeleton)
        groups[_FileGroup(key, kind, declared)][name] = file

    _check_one_unit_of_time(groups)
    arrays: set[Path] = set()
    for group, files in list(groups.items()):
        if group.format is NPY and not is_single and _are_arrays(list(files), run, group, options):
            arrays.update(groups.pop(group).values())
    runs = options.pattern if is_folder and isinstance(options, SourceConfig) else None
    results = []
    for group, files in groups.items():
        name, paths = _CONTINUED.sub("", next(iter(files))), list(files.values())
        label = _unnumbered(name, run, group.declared, partial(UNSIGNED.sub, ""))
        read = partial(read_whole, group.format.read)
        if group.format is NPY and not is_single:
            read = partial(_read_array, as_label(Path(label).stem) or "array")
        pieces = read_pieces if group.format is VTK else None
        series = Series(paths, root, run, read, pieces, group.format.is_job) if paths[1:] else None
        is_alone = len(groups) == 1 and not arrays
        pattern = pattern_of(name, run)
        setting = DeclaredSeries(
            group.declared, pattern, options.series, is_alone, runs, options.tecplot_packing
        )
        opened = partial(_opened, series.read if series else partial(read, paths[0]), setting)
        if not series and len(groups) > 1:
            opened = partial(_with_number, opened, name, run, setting)
        results.append(ResultFiles(label, group.format.name, opened, paths, series))
    if arrays:
        results.append(_arrays_result([file for file in formats if file in arrays], root, run))
    return [results[0]._replace(label=run)] if is_single else _labelled(results)


def _check_one_unit_of_time(groups: dict[_FileGroup, dict[str, Path]]) -> None:
    """Raise `SampleError` for files like `t_500ms` and `t_1s`, which would pass for two results."""
    first_names: dict[str, str] = {}
    for group, files in groups.items():
        if group.declared != "parts" and _UNIT_OF_TIME.search(group.skeleton):
            name = next(iter(files))
            other = first_names.setdefault(_UNIT_OF_TIME.sub("", group.skeleton), name)
            if _UNIT_OF_TIME.findall(skeleton(other)) != _UNIT_OF_TIME.findall(skeleton(name)):
                raise SampleError(
                    f"{other} and {name} have their times in different units. Rename them to one "
                    "unit, or list them in a .pvd. If they are zones, set series: parts"
                )


def continued_file(path: Path) -> Path:
    """Return the file that `path` continues or is a share of, or else `path`."""
    first = path.with_name(_SHARE.sub("", _CONTINUED.sub("", path.name)) or path.name)
    return first if promised_format(first) is EXODUS else first_d3plot(path)


def _declared_kind(name: str, options: ReadOptions) -> SeriesKind | None:
    """Return what `series` says of a file, by the first pattern that matches. `*` comes last."""
    keys = sorted(options.series, key=lambda key: key == "*")
    return next((options.series[key] for key in keys if matches(Path(name), [key])), None)


def _unnumbered(
    name: str, run: str, declared: SeriesKind | None, strip: Callable[[str], str]
) -> str:
    """Return a file's path without the run's id, and with `strip` applied to all but its suffix."""
    stem, dot, suffix = name.rpartition(".") if promised_format(Path(name)) else (name, "", "")
    stem = without_run(stem, run)
    if declared == "parts":
        # `xNormal_m05` and `xNormal_p03` differ only in a sign.
        stem = re.sub("[^0-9]+(?=[0-9])", _without_sign, stem)
    return strip(stem) + dot + suffix


def _without_sign(before: re.Match[str]) -> str:
    return re.sub("[mp-]$", "", before[0]) if POSITION.search(before[0]) else before[0]


def _opened(read: Open, setting: DeclaredSeries, notes: list[str]) -> LazySample:
    with declaring(setting):
        return read(notes)


def _with_number(
    read: Open, name: str, run: str, setting: DeclaredSeries, notes: list[str]
) -> LazySample:
    """Open a lone file, and keep its number if it has no time and is named like a step."""
    sample = read(notes)
    numbering = Numbering([name], run, is_decimal=setting.kind == "decimal")
    if not sample.timed and setting.kind != "parts" and (column := numbering.lone_step):
        if column.kind == "time":
            setting = setting._replace(kind="decimal" if column.is_time else "time")
        elif not matches(Path(name), setting.others.keys() - {"*"}):
            # A word for all the files is about the series, and this may be a geometry.
            setting = setting._replace(kind=None)
        sample.numbers, sample.counted_by = {0.0: column.values[0]}, setting
    return sample


def _are_arrays(names: list[str], run: str, group: _FileGroup, options: ReadOptions) -> bool:
    """Return whether `.npy` files that are numbered alike are each an array, and no series."""
    if group.declared:
        return group.declared == "parts" or "\0" not in group.skeleton
    if len(names) == 1 or (options.samples and options.samples.are_many):
        return True
    numbering = Numbering(names, run)
    if numbering.says_steps or numbering.may_have_fractions:
        return False
    # `u_0`, `u_1` and `u_2` are how simshard itself names the components of `u`.
    return all(
        column.kind == "parts" or (set(column.values) in _COMPONENTS and column.width == 1)
        for column in numbering.varying
    )


def _read_array(name: str, path: Path, notes: list[str]) -> LazySample:
    return read_npy({name: path})


def _arrays_result(files: list[Path], root: Path, run: str) -> ResultFiles:
    """Return a run's `.npy` files as one result, with an array named after each."""
    paths = [file.relative_to(root).as_posix() for file in files]
    spellings = ([file.stem for file in files], [path[:-4].replace("/", "_") for path in paths])
    short = ([without_run(name, run) or "array" for name in names] for names in spellings)
    names = next((names for names in short if len(set(names)) == len(files)), paths)
    named = dict(zip(names, files, strict=True))
    return ResultFiles("arrays", NPY.name, lambda _: read_npy(named), files)


def _labelled(results: list[ResultFiles]) -> list[ResultFiles]:
    """Give the results the shortest labels that differ: the stem, the name or the path."""
    paths = [Path(result.label) for result in results]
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
