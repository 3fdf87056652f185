"""Turns a run that was found into its sample, parameters included."""

from typing import NamedTuple

import numpy as np

from simshard.codec.blocks import Spool
from simshard.config.settings import PathKeepingConfig
from simshard.model.errors import SampleError
from simshard.model.naming import parameter_name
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
from simshard.sources.entries import Run, Value, paths_of
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.source import Source
from simshard.sources.read import NOTES_KEEP_PATHS, StepChange, with_publishable_notes


class Loaded(NamedTuple):
    """A run's sample, with the names of its joined parameters and its reader's notes."""

    sample: Sample
    joined: list[str]  # the names in `Global` that came from the run's parameters
    notes: list[str]  # what the reader could not carry
    last_time: float | None  # of the run itself, whichever steps are kept. None if not known.


def load(source: Source, run: Run, spool: Spool, transform: StepChange | None) -> Loaded:
    """Read a run, and join its parameters to it, before any `transform` gets its first step."""
    notes: list[str] = []
    joined: list[str] | None = None

    def join_and_transform(tree: Node, time: float) -> Node:
        nonlocal joined
        assert transform
        if joined is None:
            first, joined = with_parameters({time: tree}, run["parameters"])
            tree = first[time]
        return transform(tree, time)

    token = NOTES_KEEP_PATHS.set(isinstance(source.config, PathKeepingConfig))
    try:
        with within_runs(source.config, *paths_of(run)):
            reading = source.read(run, notes, spool, transform and join_and_transform)
        data = with_publishable_notes(reading.data)
    finally:
        NOTES_KEEP_PATHS.reset(token)
    if joined is None:
        data, joined = with_parameters(data, run["parameters"])
    sample = (reading.given or Sample({})).with_data(data, run["id"])
    return Loaded(sample, joined, notes, reading.times[-1])


def with_parameters(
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
