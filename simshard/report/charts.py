"""Draws small charts of per-sample values. The page has the legend for their colours."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from simshard.drawing.canvas import MAX_MAGNITUDE, label, new_axes, new_figure, to_image, to_png
from simshard.drawing.decimation import some_of
from simshard.drawing.statistics import distances
from simshard.model.tree import Array

_WIDTH, _HEIGHT = 440, 330
_MAX_POINTS = 5000
_BINS = 24
# In robust standard deviations. A sample beyond this would squeeze the others into a line.
_FAR = 50


class ChartVariable(NamedTuple):
    """A number that each sample has. NaN stands for none."""

    name: str
    values: Array
    quarantined: Array  # its value in each quarantined run
    units: str | None = None

    @property
    def label(self) -> str:
        return with_units(self.name, self.units)


def with_units(name: str, units: str | None) -> str:
    """Return a name such as `p [Pa]`. One that is dimensionless, or has no units, stays."""
    return name if units in (None, "1") else f"{name} [{units}]"


def colours(count: int) -> list[str]:
    """Return a colour for each split."""
    table = [*colormaps["tab10"](range(10)), *colormaps["tab20b"](range(20))]
    return [to_hex(colour) for colour in islice(cycle(table), count)]


def is_logarithmic(values: Array) -> bool:
    """Return whether values span decades, and are spread more evenly on a logarithmic axis."""
    distinct = np.unique(values[abs(values) < MAX_MAGNITUDE])
    distinct = distinct[distinct != 0]  # a sweep over decades may begin with none at all
    if len(distinct) < 3 or not 0 < 20 * distinct[0] <= distinct[-1]:
        return False

    def unevenness(positions: Array) -> float:
        shares = (positions - positions[0]) / np.ptp(positions)
        return float(abs(shares - np.linspace(0, 1, len(shares))).mean())

    return unevenness(np.log(distinct)) < unevenness(distinct)


def histograms(columns: Mapping[str, Array], splits: Sequence[Array]) -> bytes:
    """Return a PNG with a histogram of each column, one below another.

    `splits` has, for each split, a mask of its samples.
    """
    height = 110 + 110 * len(columns) + 10 * (len(columns) > 1)
    figure = new_figure(_WIDTH, height)
    for index, (name, values) in enumerate(columns.items()):
        room = (height - 10) / len(columns)
        bottom = (len(columns) - 1 - index) * room + 58
        axes = _axes(figure, (0.17, bottom / height, 0.77, (room - 62) / height), name, "samples")
        _histogram(axes, values, splits)
    return to_png(to_image(figure))


def scatter(across: ChartVariable, up: ChartVariable, splits: Sequence[Array]) -> bytes:
    """Return a PNG of one variable against another, with a cross for each quarantined run.

    A run that lacks the value of `up` is on the lower edge, and one far from the rest on an edge. A
    sample is then a diamond.
    """
    figure = new_figure(_WIDTH, _HEIGHT)
    axes = _axes(figure, (0.21, 0.18, 0.73, 0.74), across.label, up.label)
    is_far = distances(up.values)[0] > _FAR
    _set_scale(axes, axes.xaxis, across.values)
    _set_scale(axes, axes.yaxis, up.values[~is_far])
    drawable = (abs(across.values) < MAX_MAGNITUDE) & (abs(up.values) < MAX_MAGNITUDE) & ~is_far
    largest = np.clip(6000 / max(drawable.sum(), 1), 5, 44)
    # The small splits go on top and are drawn smaller, so that points on a grid hide no others.
    pairs = sorted(zip(splits, colours(len(splits)), strict=True), key=lambda pair: -pair[0].sum())
    for order, (mask, colour) in enumerate(pairs):
        rows = np.flatnonzero(mask & drawable)
        rows = rows[some_of(len(rows), _MAX_POINTS)]
        size = largest * 0.6 ** min(order, 2)
        axes.scatter(across.values[rows], up.values[rows], size, colour, linewidths=0)
    marks = [(across.values[m & is_far], up.values[m & is_far], colour, "D") for m, colour in pairs]
    _mark(axes, [*marks, (across.quarantined, up.quarantined, "black", "x")])
    return to_png(to_image(figure))


def _axes(figure: Figure, place: tuple[float, ...], across: str, up: str) -> Axes:
    axes = new_axes(figure, place)
    axes.set_xlabel(label(across, 30), size=10, labelpad=2)
    axes.set_ylabel(label(up, 26), size=10)
    axes.yaxis.set_label_coords((0.055 - place[0]) / place[2], 0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _set_scale(axes: Axes, axis: Axis, values: Array) -> None:
    set_scale = axes.set_xscale if axis is axes.xaxis else axes.set_yscale
    if not is_logarithmic(values):
        axis.set_major_locator(MaxNLocator(3))
        # Long numbers would run into the name of the upright axis, so that may have an offset.
        name: Literal["x", "y"] = "x" if axis is axes.xaxis else "y"
        axes.ticklabel_format(axis=name, scilimits=(-2, 4), useOffset=name == "y")
    elif (values == 0).any():
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(values[values > 0].min())))
        axis.get_major_locator().set_params(numticks=5)  # type: ignore[call-arg]
    else:
        set_scale("log")
        axis.set_major_locator(LogLocator(numticks=5))
        axis.set_minor_formatter(NullFormatter())


def _histogram(axes: Axes, values: Array, splits: Sequence[Array]) -> None:
    drawable = abs(values) < MAX_MAGNITUDE
    low, high = (values[drawable].min(), values[drawable].max()) if drawable.any() else (0, 0)
    _set_scale(axes, axes.xaxis, values)
    if is_logarithmic(values):
        edges = np.geomspace(values[values > 0].min(), high, _BINS + bool(low))
        edges = edges if low else np.r_[0, edges]
    else:
        margin = 0 if high - low > max(1e-9 * abs(high), 1e-200) else (abs(high) or 1) / 100
        edges = np.linspace(low - margin, high + margin, _BINS + 1)
    below = np.zeros(_BINS)
    for mask, colour in zip(splits, colours(len(splits)), strict=True):
        above = below + np.histogram(values[mask & drawable], edges)[0]
        axes.stairs(above, edges, baseline=below, fill=True, color=colour, linewidth=0)
        below = above
    axes.set_ylim(0, 1.05 * max(below.max(), 1))
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))


def _mark(axes: Axes, groups: list[tuple[Array, Array, str, str]]) -> None:
    """Draw marks by their places, colour and marker. Those that lie far out go on an edge."""
    places = [np.column_stack([across, up])[np.isfinite(across)] for across, up, _, _ in groups]
    places = [values[:_MAX_POINTS].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE) for values in places]
    marks = np.concatenate(places)
    usual = axes.dataLim.get_points()
    axes.autoscale_view()
    # The axes grow to hold those that are near, but a diverged run must not squeeze the rest.
    if len(marks) and np.isfinite(usual).all():
        is_near = abs(_as_shares(axes, marks) - 0.5) < 2.5
        axes.update_datalim(np.where(is_near, marks, usual.mean(axis=0)))
        axes.autoscale_view()
    for own, (_, _, colour, marker) in zip(places, groups, strict=True):
        if len(own):
            x, y = np.nan_to_num(_as_shares(axes, own)).clip(0, 1).T
            axes.scatter(x, y, 44, colour, marker=marker, transform=axes.transAxes, clip_on=False)


def _as_shares(axes: Axes, places: Array) -> Array:
    """Return places as shares of the width and the height of the axes."""
    shares = []
    for values, axis in zip(places.T, (axes.xaxis, axes.yaxis), strict=True):
        low, high = axis.get_transform().transform(axis.get_view_interval())
        shares.append((axis.get_transform().transform(values) - low) / (high - low))
    return np.column_stack(shares)
