"""Turns a run that was found into its sample, parameters included."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.checksums import checksum, checksum_of_json
from simshard.codec.flatten import trees_of
from simshard.config.sources import ReadOptions, SourceConfig
from simshard.model.errors import SampleError
from simshard.model.release import VERSION
from simshard.model.sample import Sample
from simshard.model.tree import (
    GLOBAL,
    Array,
    Node,
    as_characters,
    child,
    children,
    text_node,
    with_globals,
)
from simshard.sources.custom import load_reader, reader_sources
from simshard.sources.entries import Run, Value, paths_of
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.naming import parameter_name
from simshard.sources.plaid_dataset import DatasetReader
from simshard.sources.read import read_files, trees


class Loaded(NamedTuple):
    """A run's sample, with the names of its joined parameters and its reader's notes."""

    sample: Sample
    joined: list[str]  # the names in `Global` that came from the run's parameters
    notes: list[str]  # what the reader could not carry


def reader_checksum(settings: SourceConfig) -> str:
    """Return a checksum of the release, the user's reader and the read options."""
    reader = settings.reader
    own = reader and [reader.function, *(checksum(f.read_bytes()) for f in reader_sources(reader))]
    return checksum_of_json(
        [VERSION, own, settings.model_dump(include=set(ReadOptions.model_fields))]
    )


def loader(settings: SourceConfig, first: Run) -> Callable[[Run], Loaded]:
    """Return a function that reads `first`, or any other run of its batch."""
    read = _reader(settings, first)

    def load(run: Run) -> Loaded:
        notes: list[str] = []
        if read is None:
            data, extras = read_files(paths_of(run), run["id"], settings, notes), None
        else:
            sample = read(run)
            if not (data := trees_of(sample)):
                raise SampleError("it has no time steps")
            extras = getattr(sample, "extras", None)
            if any(getattr(settings, key) != usual for key, usual in ReadOptions()):
                data = trees(LazySample.of(data), settings, notes, fit_names=False)
        data, joined = _with_parameters(data, run["parameters"])
        return Loaded(Sample(data, run["id"], extras), joined, notes)

    return load


def _reader(settings: SourceConfig, first: Run) -> Callable[[Any], Any] | None:
    """Return the reader of a dataset's samples or the user's own, or None for the built-in."""
    if first["number"] is not None:
        dataset = DatasetReader(settings.runs)
        return lambda run: dataset.read(run["split"], run["number"])
    if not settings.reader:
        return None
    read = load_reader(settings.reader)
    return lambda run: read(Path(run["path"]))


def _with_parameters(
    data: dict[float, Node], parameters: dict[str, Value]
) -> tuple[dict[float, Node], list[str]]:
    """Put the parameters into `Global` at the first time, and name those that were added."""
    time = min(data)
    own = child(data[time], GLOBAL)
    added: dict[str, Array] = {}
    originals = {}
    for name, value in parameters.items():
        array = as_characters(value) if isinstance(value, str) else np.array([value])
        stored = parameter_name(name)
        node = own and child(own, stored)
        if stored in added:
            raise SampleError(f'two of its parameters would be called "{stored}". Rename one')
        if not node or node[3] != "DataArray_t":
            added[stored], originals[stored] = array, name
        elif not _agree(np.asarray(node[1]), array):
            raise SampleError(
                f'its own "{name}" is {np.array2string(np.ravel(node[1]), threshold=6)}, and the '
                f"table's is {value!r}. Correct one of them, or rename the column"
            )
    if added:
        data = {**data, time: with_globals(data[time], time, added)}
    for node in children(child(data[time], GLOBAL) or data[time], "DataArray_t"):
        if originals.get(node[0], node[0]) != node[0]:
            node[2].append(text_node("OriginalName", originals[node[0]]))
    return data, list(added)


def _agree(own: Array, given: Array) -> bool:
    if own.size != given.size or (own.dtype.kind in "iuf") != (given.dtype.kind in "if"):
        return False
    if own.dtype.kind == "f":
        # To the digits that a spreadsheet keeps, or that the file's own precision does.
        tolerance = max(1e-12, float(np.finfo(own.dtype).eps))
        return bool(np.allclose(own.ravel(), given, rtol=tolerance, atol=0, equal_nan=True))
    return bool(own.ravel().tolist() == given.tolist())
