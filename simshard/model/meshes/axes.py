"""Finds every reading of an array's axes that fits its sizes and those of the arrays beside it."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from simshard.model.errors import SampleError
from simshard.model.schema import CELL, COMPONENT, POINT, TIME

# A name for each axis. None is an axis that nothing names, such as that of an undeclared grid.
Axes = tuple[str | None, ...]
Shape = tuple[int, ...]

MAX_VECTOR = 3
_VECTORS_AND_TENSORS = {(2,), (3,), (2, 2), (3, 3)}


class Shaped(NamedTuple):
    """What is known of an array before its values are read."""

    shape: Shape
    axes: Axes | None  # if they are stated or declared
    places: Mapping[str, int]  # how many points and cells its mesh has, if there is a mesh


def is_grid_axis(axis: str | None) -> bool:
    """Return whether an axis has a name, but none of those with a meaning of their own."""
    return axis not in (None, TIME, POINT, CELL, COMPONENT)


def is_in_order(axes: Axes) -> bool:
    """Return whether time, and then points or cells, come first. Sizes show no other order."""
    rest = axes[1:] if axes[:1] == (TIME,) else axes
    return TIME not in rest and not {POINT, CELL} & set(rest[1:])


def _without_components(shape: Shape) -> Shape:
    """Return a grid's shape without the short axes at its end, which hold a vector or tensor."""
    end = len(shape)
    while end > 1 and shape[end - 1] <= MAX_VECTOR:
        end -= 1
    return shape[:end]


def readings_of(arrays: Mapping[str, Shaped], steps: int) -> dict[str, list[Axes]]:
    """Return the readings that fit each array, the likeliest first. `steps` is 0 without times."""
    # Then an axis of three is a vector's, even if there are three steps.
    is_time_first = any(_begins_with_time(array, steps) for array in arrays.values())
    grids = {_space(array) for array in arrays.values() if not array.places}
    readings: dict[str, list[Axes]] = {}
    for name, array in arrays.items():
        if array.axes is not None:
            readings[name] = [array.axes]
        elif array.places:
            readings[name] = _on_mesh(name, array, steps, is_time_first)
        else:
            readings[name] = _without_mesh(array.shape, steps, is_time_first, grids)
    # Something must follow the times, so a field that alone can does.
    timed = [name for name, own in readings.items() if any(TIME in axes for axes in own)]
    if steps and len(timed) == 1 and len(arrays[timed[0]].shape) > 1:
        readings[timed[0]] = [axes for axes in readings[timed[0]] if TIME in axes]
    return readings


def _begins_with_time(array: Shaped, steps: int) -> bool:
    if len(array.shape) < 2 or array.shape[0] != steps:
        return False
    if array.axes is not None:
        return array.axes[0] == TIME
    return not array.places or array.shape[1] in array.places.values()


def _space(array: Shaped) -> Shape:
    """Return the sizes of the axes that may be those of a grid, and cannot be the usual time."""
    if array.axes is None:
        return _without_components(array.shape[1:])
    pairs = zip(array.shape, array.axes, strict=True)
    return tuple(size for size, axis in pairs if axis not in (TIME, COMPONENT))


def _placed(shape: Shape, named: Mapping[int, str], others: str | None) -> Axes:
    return tuple(named.get(index, others) for index in range(len(shape)))


def _without_mesh(shape: Shape, steps: int, is_time_first: bool, grids: set[Shape]) -> list[Axes]:
    steady = _placed(shape, {}, None)
    if not steps or steps not in shape:
        return [steady]
    if steps == 1:
        return [_placed(shape, {0: TIME}, None) if shape[0] == 1 else steady]
    first = int(shape[0] == steps)
    sizes = shape[:first] + _without_components(shape[first:]) if is_time_first else shape
    # The last axis is the likeliest after the first.
    indices = [index for index in (0, *range(len(sizes) - 1, 0, -1)) if sizes[index] == steps]
    timed = [_placed(shape, {index: TIME}, None) for index in indices]
    own = Counter(_without_components(shape))
    fits_a_grid = any(own <= Counter(grid) for grid in grids if steps in grid)
    if fits_a_grid and len(shape) > 1:
        return [steady, *timed]
    return timed if indices == [0] and not fits_a_grid else [*timed, steady]


def _on_mesh(name: str, array: Shaped, steps: int, is_time_first: bool) -> list[Axes]:
    shape, places = array.shape, array.places
    is_timed = bool(steps) and shape[:1] == (steps,)
    # Each place with an axis that is as long.
    fits = [(i, place) for i, size in enumerate(shape) for place in places if places[place] == size]
    timed = [_placed(shape, {0: TIME, 1: place}, COMPONENT) for i, place in fits if i == 1]
    timed = timed if is_timed else []
    steady = [_placed(shape, {0: place}, COMPONENT) for i, place in fits if i == 0]
    if timed and (steps == 1 or shape[1:] not in _VECTORS_AND_TENSORS):
        steady = []
    series: list[Axes] = [(TIME,)] if shape == (steps,) and not (steps == 1 and steady) else []
    usual = [*timed, *steady, *series]
    may_be_components = is_time_first and steps <= MAX_VECTOR
    late = [
        _placed(shape, {index: TIME, i: place}, COMPONENT)
        for index, size in enumerate(shape)
        if index and size == steps > 1
        if not (may_be_components and any(axes[index] == COMPONENT for axes in usual))
        for i, place in fits
        # Otherwise (2, N, 3) at three times is a vector that lacks a step.
        if i != index and (i == 0 or (not usual and steps > MAX_VECTOR))
    ]
    if usual or late:
        return [*usual, *late]
    # An axis as short as a vector's is no sign of points or cells.
    fits = [(i, place) for i, place in fits if shape[i] > MAX_VECTOR]
    first = {0: TIME} if is_timed else {}
    if steps and not is_timed and (place := dict(fits).get(1)):
        axes = ", ".join(map(str, _placed(shape, {1: place}, COMPONENT)))
        raise SampleError(
            f'"{name}" has {shape[0]} time steps, but there are {steps} times. If its first axis '
            f"is not time, declare its axes as [{axes}] in schema"
        )
    moved = [_placed(shape, first | {i: place}, COMPONENT) for i, place in fits]
    if not steps:
        # Without a list of times, only a declaration gives steps.
        moved += [_placed(shape, {0: TIME, i: place}, COMPONENT) for i, place in fits]
    # What fits nowhere is left to the check of sizes.
    return moved or [_placed(shape, first, None)]
