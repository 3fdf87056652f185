"""Reads one run with whichever built-in readers fit it."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from simshard.config.sources import ReadOptions, Times
from simshard.model.errors import SampleError, SimshardError, describe
from simshard.model.sample import Sample
from simshard.model.tree import GLOBAL, Array, Node, child, new_base, text_node, walk
from simshard.model.wording import printable
from simshard.sources.choosing import FieldSelector, chosen_times
from simshard.sources.combine import combined
from simshard.sources.entries import run_id
from simshard.sources.formats.lazy_sample import LazySample, with_missing_globals
from simshard.sources.gather import CASE_MARKERS, ResultFiles, find_results
from simshard.sources.naming import with_cgns_names

NOTES = "ReaderNotes"
_MALFORMED = (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, re.error)


def read_run(path: str | PathLike[str]) -> Sample:
    """Read one simulation, a file or a folder, in any of the formats of `docs/formats.md`.

    Whatever the reader has to leave out is named in a warning, and in `Global/ReaderNotes`.

    Parameters
    ----------
    path : str or path-like
        A result file, or the folder of one run.

    Returns
    -------
    Sample
        Every time step and field. Its `run` is the file's name without the suffix, or the folder's
        name. No parameters are joined to it, and no checks are run on it.

    Raises
    ------
    SampleError
        If the run is damaged, or in no format that simshard reads.
    UsageError
        If its format needs a package that is not installed, as VTK files do.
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
    path, notes = Path(path), list[str]()
    named = path.resolve() if path.name in ("", "..") else path.absolute()
    run = run_id(named.parent if path.suffix.lower() in CASE_MARKERS else named)
    data = read_files([path], run, ReadOptions(), notes)
    for note in notes:
        warnings.warn(f"{run}: {note}", stacklevel=2)
    return Sample(data, run)


def read_files(
    paths: Sequence[Path], run: str, settings: ReadOptions, notes: list[str]
) -> dict[float, Node]:
    """Return a run's trees by time, and add to `notes` what had to be left out."""
    with _blaming(paths[0]):
        sample = _open_results(find_results(paths, run, settings.files), notes)
        return trees(sample, settings, notes, fit_names=True)


def read_ends(
    paths: Sequence[Path], run: str, notes: list[str]
) -> tuple[list[str], list[float], dict[float, Node]]:
    """Return a run's formats, all its times, and the trees of its first and last step."""
    with _blaming(paths[0]):
        results, own = find_results(paths, run), list[str]()
        sample = _open_results(results, own)
        times = sorted(sample.steps)
        ends = ReadOptions(times=Times(stride=max(len(times) - 1, 1)))
        data = trees(sample, ends, own, fit_names=True)
    notes += own
    return [result.format for result in results], times, data


def _open_results(results: list[ResultFiles], notes: list[str]) -> LazySample:
    samples: dict[str, LazySample] = {}
    for result in results:
        label = result.label
        while label in samples:
            label += "_"
        samples[label] = result.read(notes)
    return combined(samples, notes)


def trees(
    sample: LazySample, settings: ReadOptions, notes: list[str], fit_names: bool
) -> dict[float, Node]:
    """Read the wanted steps and fields, and store the notes in `Global` at the first time.

    This uses `sample` up, to free each step's file data.
    """
    times = chosen_times(sorted(sample.steps), settings.times)
    selector = FieldSelector(settings)
    data: dict[float, Node] = {}
    before: dict[str, Array] = {}
    for time in times:
        tree = sample.steps.pop(time)(time)
        if not data:
            tree = with_missing_globals(tree, time, sample.constants)
        tree = selector.tree(tree)
        data[time] = with_cgns_names(tree) if fit_names else tree
        if fit_names and len(times) > 1:
            _share(data[time], before)
    notes[:] = map(printable, dict.fromkeys([*notes, *selector.notes()]))
    if notes:
        first = data[times[0]]
        if not (base := child(first, GLOBAL)):
            first[2].append(base := new_base(GLOBAL, 1, 1, times[0]))
        base[2] = [*(n for n in base[2] if n[0] != NOTES), text_node(NOTES, "\n".join(notes))]
    return data


def _share(tree: Node, before: dict[str, Array]) -> None:
    """Reuse the arrays that equal those `before`, so that a repeated mesh is in memory once."""
    for path, node in walk(tree):
        value, known = node[1], before.get(path)
        if value is None or value is known or value.nbytes < 1024:
            continue
        alike = known is not None and (known.dtype, known.shape) == (value.dtype, value.shape)
        if alike and np.array_equal(_bits(known), _bits(value)):
            node[1] = known
        before[path] = node[1]


def _bits(array: Array | None) -> Array:
    return np.ravel(array).view(np.uint8)  # type: ignore[arg-type]


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Turn the errors that a malformed file causes in a parser into a `SampleError`."""
    try:
        yield
    except SimshardError:
        raise
    except _MALFORMED as error:
        raise SampleError(f"{path.name} is damaged or malformed ({describe(error)})") from error
