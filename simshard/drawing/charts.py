"""Draws charts of per-sample values, with a colour for each split."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from simshard.drawing.canvas import MAX_MAGNITUDE, label, new_figure, to_png
from simshard.model.tree import Array

# For each split, a boolean mask of the values that belong to it.
Masks = Mapping[str, Array]

_MAX_POINTS = 5000


def histograms(columns: Mapping[str, Array], splits: Masks) -> bytes:
    """Return a PNG with a histogram of each column, side by side."""
    figure = new_figure(3.3 * len(columns), 2.5)
    for index, (name, values) in enumerate(columns.items(), 1):
        axes = figure.add_subplot(1, len(columns), index, xlabel=label(name))
        _histogram(axes, values, splits)
    figure.axes[0].set_ylabel("samples")
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper right", ncols=4, fontsize="small", frameon=False)
    return to_png(figure)


def _histogram(axes: Axes, values: Array, splits: Masks) -> None:
    drawable = abs(values) < MAX_MAGNITUDE
    low, high = (values[drawable].min(), values[drawable].max()) if drawable.any() else (0, 0)
    if low > 0 and high > 1000 * low:
        edges = np.geomspace(low, high, 25)
        axes.set_xscale("log")
    else:
        margin = 0 if high - low > 1e-9 * abs(high) else (abs(high) or 1) / 100
        edges = np.linspace(low - margin, high + margin, 25)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    groups = [values[mask & drawable] for mask in splits.values()]
    axes.hist(groups, list(edges), stacked=True, label=list(map(label, splits)))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def pairs(columns: Mapping[str, Array], splits: Masks) -> bytes:
    """Return a PNG that plots each pair of columns, which shows the gaps in a design."""
    names, side = list(columns), len(columns) - 1
    figure = new_figure(1 + 2.6 * side, 0.6 + 2.3 * side)
    for row in range(side):
        for column in range(row + 1):
            axes = figure.add_subplot(side, side, row * side + column + 1)
            across, up = columns[names[column]], columns[names[row + 1]]
            axes.set(xlabel=label(names[column]), ylabel=label(names[row + 1]))
            for order, (name, mask) in enumerate(splits.items()):
                some = np.flatnonzero(
                    mask & (abs(across) < MAX_MAGNITUDE) & (abs(up) < MAX_MAGNITUDE)
                )
                some = some[:: some.size // _MAX_POINTS + 1]
                # Smaller for each later split, so that points on a grid do not hide each other.
                axes.scatter(across[some], up[some], s=48 / 3**order + 3, label=label(name))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=4)
    return to_png(figure)
