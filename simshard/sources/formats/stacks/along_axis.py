"""Takes samples from plain arrays, each at one index of an axis."""

import math
from functools import partial
from typing import Any

import numpy as np

from simshard.config.sources import Samples
from simshard.model.declared_axes import also_declaring, declared_axes
from simshard.model.errors import SampleError
from simshard.model.meshes.axes import MAX_VECTOR, Shape, Shaped
from simshard.model.meshes.axis_choices import AmbiguousAxesError, GridNames, declaring_choice
from simshard.model.meshes.named_arrays import is_mesh_or_time
from simshard.model.meshes.named_zone import POINT_KEYS, RESERVED, TIME_KEYS
from simshard.model.schema import COMPONENT, POINT, TIME
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.nested_arrays import ArrayFile, ArrayPath
from simshard.sources.formats.stacks.stack import Guess, Stack, numbered


def array_stack(file: ArrayFile, axis: int | str) -> Stack:
    """Return the samples along `axis` of the largest array, and of all that are as long there.

    An array whose declared axes are all that it has goes whole to every sample.
    """
    if isinstance(axis, str):
        raise SampleError(f"{file.name} has no named dimensions. Give samples.axis as a number")
    shapes, declared = _own_shapes(file), _declared(file, sample_axes=1)
    shapes = {n: shape for n, shape in shapes.items() if len(declared.get(n, ())) < len(shape)}
    largest = max(shapes.values(), key=math.prod, default=())
    if not -len(largest) <= axis < len(largest):
        raise SampleError(
            f"{file.name} has no array with an axis {axis}, the samples.axis"
            + (". In schema, give the axes of one sample" if declared else "")
        )
    count = largest[axis]
    one_sample = largest[:axis] + largest[axis:][1:]
    axes: dict[ArrayPath, int] = {}
    doubtful: dict[ArrayPath, int] = {}
    for names, shape in shapes.items():
        own = _sample_axis(shape, axis, count)
        if names in declared:
            if own is None or len(declared[names]) != len(shape) - 1:
                raise SampleError(
                    f'"{names[-1]}" has shape {shape} in a file of {count:,} samples, which does '
                    f"not fit the axes [{', '.join(declared[names])}] of one sample"
                )
            axes[names] = own
        elif own is not None and (len(shape) == 1 or own == axis % len(shape)):
            (doubtful if _lies_within(shape, one_sample) else axes)[names] = own
        elif len(shape) >= len(largest) > 1:
            raise SampleError(
                f'"{names[-1]}" has shape {shape}, but axis {axis} of the largest array counts '
                f"{count:,} samples. Save each set of samples in a file of its own"
            )
        elif own is not None and count > MAX_VECTOR and not _lies_within(shape, one_sample):
            doubtful[names] = own
    # A list of times that no axis of a sample can follow has a time for each sample.
    for names in {(key,) for key in TIME_KEYS} & file.arrays.keys():
        is_followed = any(shape.count(count) > (n in axes) for n, shape in shapes.items())
        is_scalar = declared[names] == () if names in declared else not is_followed
        if is_scalar and file.arrays[names].shape == (count,):
            axes[names] = 0
    if doubtful:
        raise _shared_or_divided(file, doubtful, count)
    return Stack(numbered(count), partial(_sample, file, axes))


def _own_shapes(file: ArrayFile) -> dict[ArrayPath, Shape]:
    """Return the shapes of the arrays, but for the times and the mesh that all samples share."""
    shapes = {names: array.shape for names, array in file.arrays.items()}
    return {n: shape for n, shape in shapes.items() if not is_mesh_or_time(n[-1], len(shape))}


def _declared(file: ArrayFile, sample_axes: int) -> dict[ArrayPath, tuple[str, ...]]:
    """Return the axes of one sample's arrays, if declared. A list named like an axis is on it."""
    declared, short_names = {}, file.short_names()
    for names, (shape, _) in file.arrays.items():
        name = short_names[names]
        ranks = [] if name in RESERVED else [len(shape) - sample_axes]
        if (axes := declared_axes(name, *ranks)) is not None:
            declared[names] = axes
    used = {axis for axes in declared.values() for axis in axes}
    lists = {names: short_names[names] for names, own in file.arrays.items() if len(own.shape) == 1}
    coordinates = {names: TIME if name == "t" else name for names, name in lists.items()}
    return {names: (axis,) for names, axis in coordinates.items() if axis in used} | declared


def _sample_axis(shape: Shape, axis: int, count: int) -> int | None:
    """Return `axis` if it is as long as there are samples, or else the only other that is."""
    if -len(shape) <= axis < len(shape) and shape[axis] == count:
        return axis % len(shape)
    return shape.index(count) if shape.count(count) == 1 else None


def _lies_within(shape: Shape, outer: Shape) -> bool:
    return any(outer[start : start + len(shape)] == shape for start in range(len(outer)))


def _shared_or_divided(
    file: ArrayFile, doubtful: dict[ArrayPath, int], count: int
) -> AmbiguousAxesError:
    """Return the error for arrays of which an axis may count the samples, or just be as long."""
    short_names = file.short_names()
    shapes = {short_names[names]: own.shape for names, own in file.arrays.items()}
    grid = GridNames({name: Shaped(shape, None, {}) for name, shape in shapes.items()})
    points = next((shapes[key][-2] for key in POINT_KEYS if len(shapes.get(key, ())) > 1), None)

    def axes_of(name: str, shape: Shape) -> list[str]:
        if shape and points:
            return [POINT if shape[0] == points else COMPONENT, *[COMPONENT] * len(shape[1:])]
        if len(shape) == 1 == len(shapes[name]):
            return [TIME if name == "t" else name]
        return grid.of(shape, (None,) * len(shape))

    own = {short_names[names]: axis for names, axis in doubtful.items()}
    shared = {name: axes_of(name, shapes[name]) for name in own}
    divided = {n: axes_of(n, shapes[n][:axis] + shapes[n][axis + 1 :]) for n, axis in own.items()}
    choices = [
        declaring_choice(f"every sample has the whole of {listed(own, 3)}", shared),
        declaring_choice(f"each sample has its own part of {listed(own, 3)}", divided),
    ]
    arrays = listed(f'"{name}" {shapes[name]}' for name in own)
    return AmbiguousAxesError(
        f"{file.name}: with {count:,} samples, sizes alone do not show whether the samples share "
        f"{arrays}.",
        choices,
    )


def _sample(
    file: ArrayFile, axes: dict[ArrayPath, int], member: str, notes: list[str]
) -> LazySample:
    values = {
        names: array.read((*[slice(None)] * axes[names], int(member)) if names in axes else ())
        for names, array in file.arrays.items()
    }
    # In such files, `t` is the usual name of the times.
    is_clock = np.ndim(values.get(("t",), 0)) == 1 and ("t",) not in axes
    if not is_clock or declared_axes("t") not in (None, (TIME,)) or _has_times(values):
        return file.sample_of(values, notes)
    with also_declaring({"t": [TIME]}):
        return file.sample_of(_with_time_first(file, values), notes)


def _has_times(values: dict[ArrayPath, Any]) -> bool:
    return any((key,) in values for key in TIME_KEYS)


def _with_time_first(file: ArrayFile, values: dict[ArrayPath, Any]) -> dict[ArrayPath, Any]:
    """Return the arrays with time first, if only one axis of them all is as long as `t`."""
    steps, short_names = len(values["t",]), file.short_names()
    fitting = {
        names: shape
        for names, shape in zip(values, map(np.shape, values.values()), strict=True)
        if len(shape) > 1 and steps in shape and not is_mesh_or_time(names[-1], len(shape))
        if declared_axes(short_names[names], len(shape)) is None
    }
    starts = {shape[: shape.index(steps)] for shape in fitting.values()}
    if len(starts) != 1 or any(shape.count(steps) > 1 for shape in fitting.values()):
        return values
    axis = len(starts.pop())
    return values | {names: np.moveaxis(values[names], axis, 0) for names in fitting}


def guess_axis(file: ArrayFile, min_axes: int) -> Guess | None:
    """Return the first axis, if the shapes suggest that it counts samples.

    That needs an array of `min_axes` axes, whose first is not time, points or cells.
    """
    shapes = _own_shapes(file)
    largest = max(shapes.values(), key=math.prod, default=())
    declared = (axes for names, axes in _declared(file, 0).items() if shapes.get(names) == largest)
    if (axes := next(declared, None)) is not None:
        return Guess(Samples(axis=0), largest[0], None) if len(axes) < len(largest) else None
    given = {names[-1]: file.arrays[names].shape for names in file.arrays.keys() - shapes.keys()}
    lengths = {shape[0] for shape in given.values()}
    if len(largest) < (2 if given else min_axes) or largest[0] < 2 or largest[0] in lengths:
        return None
    # Times or points on the second axis show it. Without any, a grid is likelier to be square.
    if (largest[1] in lengths and len(largest) >= min_axes) if given else largest[0] != largest[1]:
        return Guess(Samples(axis=0), largest[0], None)
    return None
