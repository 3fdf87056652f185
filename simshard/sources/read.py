"""Reads one run with whichever built-in readers fit it."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from simshard.codec.blocks import Spool
from simshard.config.loader import validated
from simshard.config.sources import ReadOptions
from simshard.model.declared_axes import also_declaring, axes_in, unused_declarations
from simshard.model.errors import SampleError, SimshardError, describe
from simshard.model.lazy_array import with_arrays_loaded
from simshard.model.meshes.axis_choices import AmbiguousAxesError
from simshard.model.naming import with_cgns_names
from simshard.model.paths import local_path
from simshard.model.sample import Sample
from simshard.model.tree import Node
from simshard.model.wording import printable
from simshard.sources.choosing import FieldSelector, chosen_times
from simshard.sources.entries import run_id
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.lazy_sample import (
    Advice,
    LazySample,
    QuietNote,
    Step,
    with_missing_globals,
)
from simshard.sources.formats.references import confined_to, record_link
from simshard.sources.notes import with_notes, without_paths_in_notes
from simshard.sources.results.combine import combined
from simshard.sources.results.gather import CASE_MARKERS, ResultFiles, find_results
from simshard.sources.results.inventory import (
    inventory_of,
    offering_samples,
    samples_advice,
    unread_warning,
)
from simshard.sources.results.split_files import shipped_parts, whole_file

_MALFORMED = (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, re.error)


def read_run(
    path: str | PathLike[str],
    *,
    series: str | Mapping[str, str] | None = None,
    formats: Sequence[str] = (),
    shared_folders: Sequence[str | PathLike[str]] = (),
    schema: Mapping[str, Any] | None = None,
    tecplot_packing: str | None = None,
) -> Sample:
    """Read one simulation, a file or a folder, in any of the formats of `docs/formats.md`.

    Whatever the reader has to leave out is named in a warning, and in `Global/ReaderNotes`.

    Parameters
    ----------
    path : str or path-like
        A result file, or the folder of one run.
    series : str or dict, optional
        What the run's numbered files and repeated times are, such as "time" or "parts": for all, or
        by pattern. See `docs/sources.md`.
    formats : list of str, optional
        The optional formats to read beside the others: "ansys", "calculix", "dyna", "ensight",
        "matlab", "netcdf", "stl", "tecplot", "vtkhdf" or "zarr".
    shared_folders : list of str or path-like, optional
        The folders from which the run may take raw data, such as an OpenFOAM `#include`, beside its
        own. A result in one of the formats, such as a shared mesh, may lie anywhere.
    schema : mapping, optional
        The axes of arrays by name or pattern, as in the configuration: `{"u": {"axes": ["x",
        "time"]}}`. Inside your own reader, the configuration's apply too.
    tecplot_packing : {"point", "block"}, optional
        The order of the values in Tecplot zones that state none.

    Returns
    -------
    Sample
        Every time step and field. Its `run` is the file's name without the suffix, or the folder's
        name. No parameters are joined to it, and no checks are run on it.

    Raises
    ------
    SampleError
        If the run is damaged, is in no format that simshard reads, or takes raw data from
        elsewhere. Also if its files allow several readings: the message then shows the setting that
        picks each.
    UsageError
        If its format needs a package that is not installed, as legacy `.vtk` files do.
    OSError
        If the path is missing or cannot be opened.

    Examples
    --------
    >>> import numpy as np
    >>> import simshard
    >>> np.savez("run_1.npz", points=[[0.0, 0.0], [1.0, 0.0]], pressure=[1.5, 2.5])
    >>> sample = simshard.read_run("run_1.npz")
    >>> sample.run
    'run_1'
    >>> sample["pressure"].tolist()
    [1.5, 2.5]
    """
    given: dict[str, Any] = {"series": series or {}, "formats": formats or []}
    given |= {"schema": schema or {}, "tecplot_packing": tecplot_packing}
    options, notes = validated(ReadOptions, given, "read_run"), list[str]()
    path = whole_file(Path(path))
    named = path.resolve() if path.name in ("", "..") else path.absolute()
    run = run_id(named.parent if path.suffix.lower() in CASE_MARKERS else named)
    paths = shipped_parts(path) or [path]
    shared = [shared_folders] if isinstance(shared_folders, str | PathLike) else shared_folders
    for own in paths:
        record_link(own, is_folder=own.is_dir())
    folders = [path if path.is_dir() else path.parent, *map(local_path, shared)]
    axes = axes_in(options.schema)
    with confined_to(folders, paths), also_declaring(axes):
        with blaming(path):
            results = find_results(paths, run, options)
        with offering_samples(results):
            lazy = chosen(open_results(results, path, notes), options, notes)
        sample = lazy.map_first(without_paths_in_notes).load(Spool(), run)
        notes += samples_advice(results)
        notes += unused_axes_advice() if axes else []
        notes += map(Advice, unread_warning(inventory_of(paths, run, results, options).notable))
    for note in dict.fromkeys(notes):
        if not isinstance(note, QuietNote):
            warnings.warn(f"{run}: {printable(note)}", stacklevel=2)
    return with_notes(sample, notes)


def open_results(results: list[ResultFiles], path: Path, notes: list[str]) -> LazySample:
    """Open the results of the run at `path`. What has to be left out is added to `notes`."""
    samples: dict[str, LazySample] = {}
    with blaming(path):
        for result in results:
            label = result.label
            while label in samples:
                label += "_"
            for file in result.files:
                record_link(file, is_folder=file.is_dir())
            # Of several files, the first need not be the one in doubt.
            with naming_file(path if result.files[1:] else result.files[0]):
                samples[label] = result.read(notes)
        return replace(combined(samples, notes), path=path)


def chosen(sample: LazySample, options: ReadOptions, notes: list[str]) -> LazySample:
    """Return the sample with only the wanted steps and fields.

    Each step can be read once, since it is taken out of `sample` to free its file's data.
    """
    times, selector = chosen_times(sorted(sample.steps), options.times), FieldSelector(options)
    with blaming(sample.path) if sample.path else nullcontext():
        values = sample.values_at(times) if sample.values_at else {}

    def read_step(time: float) -> Node:
        with blaming(sample.path) if sample.path else nullcontext():
            tree = sample.steps.pop(time)(time)
            if time == times[0]:
                tree = with_missing_globals(tree, time, sample.constants)
            if time in values:
                tree = with_missing_globals(tree, time, values[time])
            # Two statements, so that nothing holds the fields that were left out while others load.
            tree = selector.tree(tree)
            tree = with_arrays_loaded(tree)
            if time == times[-1]:
                notes.extend(selector.notes())
            return with_cgns_names(tree) if sample.path else tree

    steps: dict[float, Step] = dict.fromkeys(times, read_step)
    return replace(sample, steps=steps, constants={}, values_at=None, in_memory=False)


def unused_axes_advice() -> list[str]:
    """Return a note for each declaration of axes that the run's files did not need."""
    return [
        Advice(f'schema: it has no named array "{name}" that could take the declared axes.')
        for name in unused_declarations()
    ]


@contextmanager
def naming_file(path: Path, before: str = "in ") -> Iterator[None]:
    """Put a file's name into a question about the axes of its arrays."""
    try:
        yield
    except AmbiguousAxesError as error:
        raise AmbiguousAxesError(f"{before}{path.name}, {error.question}", error.choices) from None


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn the errors that a malformed file causes in a parser into a `SampleError`."""
    try:
        with reporting_misfits(path.name):
            yield
    except SimshardError:
        raise
    except _MALFORMED as error:
        raise SampleError(f"{path.name} is damaged or malformed ({describe(error)})") from error
