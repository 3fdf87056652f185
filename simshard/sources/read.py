"""Reads one run with whichever built-in readers fit it."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.blocks import Spool
from simshard.config.loader import validated
from simshard.config.sources import ReadOptions
from simshard.model.errors import SampleError, SimshardError, describe
from simshard.model.lazy_array import with_arrays_loaded
from simshard.model.naming import with_cgns_names
from simshard.model.paths import local_path, without_local_paths
from simshard.model.sample import Sample
from simshard.model.tree import GLOBAL, Node, as_text, child, new_base, text_node
from simshard.model.wording import printable
from simshard.sources.choosing import FieldSelector, chosen_times
from simshard.sources.entries import run_id
from simshard.sources.formats.lazy_sample import Advice, LazySample, with_missing_globals
from simshard.sources.formats.references import confined_to
from simshard.sources.results.combine import combined
from simshard.sources.results.gather import CASE_MARKERS, ResultFiles, find_results
from simshard.sources.results.inventory import inventory_of, samples_advice, unread_warning
from simshard.sources.results.split_files import shipped_parts, whole_file

NOTES = "ReaderNotes"
# True while a repair makes a sample as earlier releases did. A user's reader may call `read_run`.
NOTES_KEEP_PATHS = ContextVar("notes_keep_paths", default=False)
# The notes that quote only names inside a file, such as "/fields/u". They are known by their words,
# since those of a parent dataset come as text.
_NAMES_OBJECTS = re.compile(
    r'[Nn]ot carried|^fields\.\w+: |has several \w+ called |^(It has|The components of) "'
)
# Takes each step and its time in turn, and returns what is to be stored. It applies `float32` too.
StepChange = Callable[[Node, float], Node]
_MALFORMED = (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, re.error)


class Reading(NamedTuple):
    """What was read of a run."""

    data: dict[float, Node]  # the trees of the wanted steps
    times: list[float]  # of all its steps, wanted or not
    given: Sample | None = None  # if it was in memory, for its extras and its key


def read_run(
    path: str | PathLike[str],
    *,
    series: str | None = None,
    formats: Sequence[str] = (),
    shared_folders: Sequence[str | PathLike[str]] = (),
) -> Sample:
    """Read one simulation, a file or a folder, in any of the formats of `docs/formats.md`.

    Whatever the reader has to leave out is named in a warning, and in `Global/ReaderNotes`. A
    reading that is in doubt gives a warning too.

    Parameters
    ----------
    path : str or path-like
        A result file, or the folder of one run.
    series : {"time", "parts"}, optional
        What the run's numbered files and folders are.
    formats : list of str, optional
        The optional formats to read beside the others: "ensight", "matlab", "netcdf", "stl",
        "tecplot", "vtkhdf" or "zarr".
    shared_folders : list of str or path-like, optional
        The folders from which the run may take raw data, such as an OpenFOAM `#include`, beside its
        own. A result in one of the formats, such as a shared mesh, may lie anywhere.

    Returns
    -------
    Sample
        Every time step and field. Its `run` is the file's name without the suffix, or the folder's
        name. No parameters are joined to it, and no checks are run on it.

    Raises
    ------
    SampleError
        If the run is damaged, is in no format that simshard reads, or takes raw data from
        elsewhere.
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
    options, notes = validated(ReadOptions, given, "read_run"), list[str]()
    path = whole_file(Path(path))
    named = path.resolve() if path.name in ("", "..") else path.absolute()
    run = run_id(named.parent if path.suffix.lower() in CASE_MARKERS else named)
    paths = shipped_parts(path) or [path]
    shared = [shared_folders] if isinstance(shared_folders, str | PathLike) else shared_folders
    with confined_to([path if path.is_dir() else path.parent, *map(local_path, shared)], paths):
        with blaming(path):
            results = find_results(paths, run, options)
        data = read_results(results, path, options, notes, Spool(), None).data
        notes += samples_advice(results)
        notes += unread_warning(inventory_of(paths, run, results, options).notable)
    for note in notes:
        warnings.warn(f"{run}: {note}", stacklevel=2)
    return Sample(with_publishable_notes(data), run)


def with_publishable_notes(data: dict[float, Node]) -> dict[float, Node]:
    """Return a sample's trees without any local path in its reader's notes."""
    tree = data[time := min(data)]
    base = child(tree, GLOBAL)
    notes = base and child(base, NOTES)
    if not (base and notes and notes[3] == "Descriptor_t") or NOTES_KEEP_PATHS.get():
        return data
    lines = as_text(np.asarray(notes[1])).split("\n")
    kept = [line if _NAMES_OBJECTS.search(line) else without_local_paths(line) for line in lines]
    if kept == lines:
        return data
    cleaned = _replaced(base, notes, text_node(NOTES, "\n".join(kept)))
    return {**data, time: _replaced(tree, base, cleaned)}


def _replaced(parent: Node, old: Node, new: Node) -> Node:
    return [*parent[:2], [new if node is old else node for node in parent[2]], parent[3]]


def read_results(
    results: list[ResultFiles],
    path: Path,
    options: ReadOptions,
    notes: list[str],
    spool: Spool,
    change: StepChange | None,
) -> Reading:
    """Read the results of the run at `path`, and add to `notes` what had to be left out."""
    with blaming(path):
        return trees(_open_results(results, notes), options, notes, spool, change, fit_names=True)


def _open_results(results: list[ResultFiles], notes: list[str]) -> LazySample:
    samples: dict[str, LazySample] = {}
    for result in results:
        label = result.label
        while label in samples:
            label += "_"
        samples[label] = result.read(notes)
    return combined(samples, notes)


def trees(
    sample: LazySample,
    settings: ReadOptions,
    notes: list[str],
    spool: Spool,
    change: StepChange | None,
    fit_names: bool,
) -> Reading:
    """Read the wanted steps and fields, and store the notes in `Global` at the first time.

    Each step goes through `change` and into `spool` before the next is read. This uses `sample` up,
    to free each step's file data.
    """
    own_times = sorted(sample.steps)
    times = chosen_times(own_times, settings.times)
    selector = FieldSelector(settings.model_copy(update={"float32": False}) if change else settings)

    def read_step(time: float) -> Node:
        tree = sample.steps.pop(time)(time)
        if time == times[0]:
            tree = with_missing_globals(tree, time, sample.constants)
        # Two statements, so that nothing holds the fields that were left out while others load.
        tree = selector.tree(tree)
        tree = with_arrays_loaded(tree)
        tree = with_cgns_names(tree) if fit_names else tree
        return change(tree, time) if change else tree

    data: dict[float, Node] = {}
    for time in times:
        spool.make_room()
        data[time] = spool.add(read_step(time))
    notes[:] = dict.fromkeys([*notes, *selector.notes()])
    stored = [printable(note) for note in notes if not isinstance(note, Advice)]
    notes[:] = map(printable, notes)
    if stored:
        first = data[times[0]]
        if not (base := child(first, GLOBAL)):
            first[2].append(base := new_base(GLOBAL, 1, 1, times[0]))
        base[2] = [*(n for n in base[2] if n[0] != NOTES), text_node(NOTES, "\n".join(stored))]
    return Reading(data, own_times)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn the errors that a malformed file causes in a parser into a `SampleError`."""
    try:
        yield
    except SimshardError:
        raise
    except _MALFORMED as error:
        raise SampleError(f"{path.name} is damaged or malformed ({describe(error)})") from error
