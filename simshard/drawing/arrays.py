"""Draws an array that lies on no mesh: as curves, as an image, or as a few slices."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from simshard.drawing.canvas import drawable
from simshard.drawing.panels import Picture, Title, array_picture, own_scale, plot_picture
from simshard.drawing.statistics import PlotScale, spread
from simshard.model.channels import stated_channels
from simshard.model.lazy_array import take
from simshard.model.schema import FeatureSchema
from simshard.model.times import format_time
from simshard.model.tree import Array

_MAX_PIXELS, _MAX_POINTS = 500, 5000
# In one plot. An array with no more columns than this is drawn as curves, and not as an image.
_MAX_CURVES = 4
MAX_SLICES = 3


def array_pictures(
    title: Title, array: Any, schema: FeatureSchema, scale: PlotScale | None, slices: int
) -> Iterator[Picture]:
    """Yield pictures of up to `slices` slices, each of which says its indices.

    No picture runs along the schema's components, unless there is no other axis.
    """
    shape = array.shape
    components = [axis + len(shape) for axis in stated_channels(schema, shape) or ()]
    shown = _shown_axes(shape, components)
    indices = [spread(size, _MAX_POINTS if len(shown) == 1 else _MAX_PIXELS) for size in shape]
    others = [axis for axis in range(len(shape)) if axis not in shown]
    for axis in others:
        indices[axis] = np.array([0 if axis in components else (shape[axis] - 1) // 2])
    varied = max(others, key=lambda axis: shape[axis], default=None)
    if varied is not None and shape[varied] > 1 and (slices > 1 or len(shown) == 1):
        indices[varied] = spread(shape[varied], _MAX_CURVES if len(shown) == 1 else slices)
    values = drawable(take(array, np.ix_(*indices)))
    scale = scale or own_scale(values)
    named = {}
    for number in range(1 if varied is None else len(indices[varied])):
        at: list[Any] = [slice(None) if axis in shown else 0 for axis in range(len(shape))]
        if varied is not None:
            at[varied] = number
        words = [":" if axis in shown else str(indices[axis][i]) for axis, i in enumerate(at)]
        named[f"[{', '.join(words)}]"] = values[tuple(at)]
    if len(shown) == 1:
        curves = {name: _curve(indices[shown[0]], row) for name, row in named.items()}
        yield plot_picture(title, curves, "index", scale)
        return
    for name, image in named.items():
        own = title._replace(subject=title.subject + (name if others else ""))
        yield array_picture(own, image, [shape[axis] for axis in shown], scale)


def history_picture(title: Title, times: Array, values: Array, steps: str = "time") -> Picture:
    """Plot a single number over time, or over what else the `steps` are."""
    # Seconds since 1970 have too many digits for the axis's labels.
    start = times[0] if np.ptp(times) < 1e-5 * abs(times[0]) else 0
    across = f"{steps} since {format_time(start, times)}" if start else steps
    return plot_picture(title, {"": _curve(times - start, values)}, across, own_scale(values))


def _curve(across: Array, values: Array) -> Array:
    return np.column_stack([across, values])[None]


def _shown_axes(shape: tuple[int, ...], components: list[int]) -> list[int]:
    """Return the two axes of an image, or else the one of a curve."""
    sides = [axis for axis in range(len(shape)) if axis not in components] or range(len(shape))
    long = [axis for axis in sides if shape[axis] > _MAX_CURVES]
    if len(long) < 2:
        return [max(sides, key=shape.__getitem__)]
    # Space is often square, beside an axis of time that may come first or last.
    squares = [list(pair) for pair in pairwise(long) if shape[pair[0]] == shape[pair[1]]]
    return squares[-1] if squares else long[-2:]
