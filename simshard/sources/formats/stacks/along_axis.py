"""Takes samples from plain arrays, each at one index of an axis."""

import math
import re
from functools import partial
from typing import Any

import numpy as np

from simshard.config.sources import Samples
from simshard.model.errors import SampleError
from simshard.model.meshes.named_arrays import is_mesh_or_time
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import Advice, LazySample
from simshard.sources.formats.nested_arrays import ArrayFile, ArrayPath
from simshard.sources.formats.stacks.stack import Guess, Stack, numbered

_COORDINATE = re.compile(r"(?i)[txyz]s?|(.*[_-])?(grid|coord\w*)([_-].*)?")


def array_stack(file: ArrayFile, axis: int | str) -> Stack:
    """Return the samples along `axis` of the largest array, and of all that are as long there."""
    if isinstance(axis, str):
        raise SampleError(f"{file.name} has no named dimensions. Give samples.axis as a number")
    shapes = _own_shapes(file)
    largest = max(shapes.values(), key=math.prod, default=())
    if not -len(largest) <= axis < len(largest):
        raise SampleError(f"{file.name} has no array with an axis {axis}, the samples.axis")
    count = largest[axis]
    axes: dict[ArrayPath, int] = {}
    doubts: list[str] = []
    for names, shape in shapes.items():
        # A list with a value for each sample has no other axis.
        own = 0 if len(shape) == 1 else axis
        is_doubtful = shape == (count,) and largest.count(count) > 1
        is_coordinate = is_doubtful and _COORDINATE.fullmatch(names[-1])
        if is_doubtful:
            taken = "the grid's coordinates" if is_coordinate else "a value for each sample"
            doubts.append(
                Advice(
                    f'"{names[-1]}" is as long as the grid and as the samples. '
                    f"By its name it is taken for {taken}."
                )
            )
        if -len(shape) <= own < len(shape) and shape[own] == count and not is_coordinate:
            axes[names] = own % len(shape)
        elif len(shape) >= len(largest) > 1:
            raise SampleError(
                f'"{names[-1]}" has shape {shape}, but axis {axis} of the largest array counts '
                f"{count:,} samples. Save each set of samples in a file of its own"
            )
    return Stack(numbered(count), partial(_sample, file, axes, doubts))


def _own_shapes(file: ArrayFile) -> dict[ArrayPath, tuple[int, ...]]:
    """Return the shapes of the arrays, but for the times and the mesh that all samples share."""
    shapes = {names: array.shape for names, array in file.arrays.items()}
    return {n: shape for n, shape in shapes.items() if not is_mesh_or_time(n[-1], len(shape))}


def _sample(
    file: ArrayFile, axes: dict[ArrayPath, int], doubts: list[str], member: str, notes: list[str]
) -> LazySample:
    notes += doubts
    values = {
        names: array.read((*[slice(None)] * axes[names], int(member)) if names in axes else ())
        for names, array in file.arrays.items()
    }
    shapes = _own_shapes(file)
    shared = [n[-1] for n, shape in shapes.items() if n not in axes and len(shape) > 1]
    if shared:
        notes.append(
            Advice(f"Every sample has the whole of {listed(shared)}, with no sample axis.")
        )
    # In such files, `t` is the usual name of the times.
    if len(shapes.get(("t",), ())) == 1 and ("t",) not in axes and ("time",) not in values:
        values = _with_time_first(values, notes)
    return file.sample_of(values, notes)


def _with_time_first(values: dict[ArrayPath, Any], notes: list[str]) -> dict[ArrayPath, Any]:
    """Return the arrays with `t` as their times, if the shapes show which axis that is."""
    shape, steps = max(map(np.shape, values.values()), key=math.prod), len(values["t",])
    if shape.count(steps) != 1:
        notes.append(
            Advice(
                f'"t" fits {shape.count(steps)} axes of the shape {shape}, so the samples are not '
                'cut into steps. For that, call it "time" and put that axis first.'
            )
        )
        return values
    axis = shape.index(steps)
    return {
        ("time",) if names == ("t",) else names: (
            np.moveaxis(array, axis, 0)
            if np.shape(array)[: axis + 1] == shape[: axis + 1]
            else array
        )
        for names, array in values.items()
    }


def guess_axis(file: ArrayFile, min_axes: int) -> Guess | None:
    """Return the first axis, if the shapes suggest that it counts samples.

    That needs an array of `min_axes` axes, whose first is not time, points or cells.
    """
    shapes = _own_shapes(file)
    largest = max(shapes.values(), key=math.prod, default=())
    given = {names[-1]: file.arrays[names].shape for names in file.arrays.keys() - shapes.keys()}
    lengths = {shape[0] for shape in given.values()}
    if len(largest) < (2 if given else min_axes) or largest[0] < 2 or largest[0] in lengths:
        return None
    # Times or points on the second axis show it. Without any, a grid is likelier to be square.
    if (largest[1] in lengths and len(largest) >= min_axes) if given else largest[0] != largest[1]:
        return Guess(Samples(axis=0), largest[0], None)
    return None
