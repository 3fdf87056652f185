"""Draws one picture with its title, axes and colour bar. All pictures have the same size."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from simshard.drawing.camera import HEIGHT, WIDTH, Camera
from simshard.drawing.canvas import label, new_axes, new_figure, to_image
from simshard.drawing.raster import Raster
from simshard.drawing.statistics import PlotScale
from simshard.model.tree import Array

PICTURE_WIDTH, PICTURE_HEIGHT = 500, 410
# Left, bottom, width and height in pixels. An image is halved, which smooths its edges.
_IMAGE = (80, 108, WIDTH // 2, HEIGHT // 2)
_PLOT = (80, 56, WIDTH // 2, HEIGHT // 2 + 44)
_COLOUR_BAR = (80, 44, WIDTH // 2, 12)
_COLOURS = colormaps["viridis"].with_extremes(bad="#d9534f")
_UNDEFINED = "#c9cdd4"
_MAX_LEGEND = 6
_COLUMNS = 3


class Title(NamedTuple):
    """What a picture shows, and how."""

    subject: str
    details: str


class Picture(NamedTuple):
    """A finished picture."""

    title: Title
    image: PIL.Image.Image


def own_scale(values: Array) -> PlotScale:
    """Return the range of these values."""
    finite = values[np.isfinite(values)]
    return PlotScale(float(finite.min()), float(finite.max())) if finite.size else PlotScale(0, 0)


def mesh_picture(
    title: Title,
    raster: Raster,
    values: Array,
    scale: PlotScale,
    camera: Camera,
    names: list[str],
    has_gaps: bool = False,
) -> Picture:
    """Draw a field on a mesh, given its value at each pixel, and the names of the axes.

    NaN is red, or grey if the field `has_gaps` where it is not defined.
    """
    figure, axes = _figure(title, _IMAGE)
    colour_of = _COLOURS.with_extremes(bad=_UNDEFINED) if has_gaps else _COLOURS
    colours = colour_of(_norm(scale)(_clipped(values, scale)))[:, :3].astype(np.float32)
    if raster.light is not None:
        # Lit faces get a little white, or the darkest colours would show no shape.
        light = raster.light[:, None].astype(np.float32)
        colours = colours * (0.5 + 0.42 * light) + 0.16 * light**2
    pixels = np.full((HEIGHT * WIDTH, 3), 255, np.uint8)
    pixels[raster.pixels] = (255 * colours.clip(0, 1)).round()
    image = PIL.Image.fromarray(pixels.reshape(HEIGHT, WIDTH, 3)[::-1]).reduce(2)
    figure.figimage(np.asarray(image), *_IMAGE[:2], origin="upper", zorder=-1)
    axes.set_facecolor("none")
    if camera.axes:
        across, up = camera.axes
        (left, bottom), (right, top) = camera.centre[[across, up]] + np.outer(
            [-0.5, 0.5], camera.size
        )
        axes.set(xlim=_widened(left, right), ylim=_widened(bottom, top))
        _name_axes(figure, names[across], names[up])
    else:
        _draw_directions(axes, camera, names)
    _colour_bar(figure, scale, values)
    return Picture(title, to_image(figure))


def array_picture(title: Title, values: Array, shape: Sequence[int], scale: PlotScale) -> Picture:
    """Draw a 2-D array as a matrix is written. `shape` is its size before it was decimated."""
    figure, axes = _figure(title, _IMAGE)
    axes.imshow(
        _clipped(values, scale),
        _COLOURS,
        _norm(scale),
        aspect="equal" if max(shape) <= 4 * min(shape) else "auto",
        origin="upper",
        extent=(-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5),
    )
    _colour_bar(figure, scale, values)
    return Picture(title, to_image(figure))


def plot_picture(
    title: Title, curves: Mapping[str, Array], across: str, scale: PlotScale
) -> Picture:
    """Plot named curves. Each is (lines, points, 2), and a line of one point is a dot."""
    figure, axes = _figure(title, _PLOT)
    for number, (name, lines) in enumerate(curves.items()):
        colour, text = f"C{number % 10}", label(name, 20)
        if lines.shape[1] == 1:
            axes.scatter(lines[:, 0, 0], lines[:, 0, 1], 9, colour, linewidths=0, label=text)
        else:
            axes.add_collection(LineCollection(list(lines), color=colour, label=text))
    shown = own_scale(np.concatenate([lines[..., 1].ravel() for lines in curves.values()]))
    # The axis is linear, so it would flatten a sample that needs a logarithmic scale to be seen.
    scale = shown if scale.linear_up_to else scale
    low, high = _widened(min(scale.low, shown.low), max(scale.high, shown.high))
    axes.autoscale_view()
    axes.set(xlabel=label(across), ylim=(low - (high - low) / 25, high + (high - low) / 25))
    axes.grid(color="#e8ebf0")
    axes.set_axisbelow(True)
    if 1 < len(curves) <= _MAX_LEGEND:
        axes.legend(fontsize=8, loc="upper right")
    return Picture(title, to_image(figure))


def sheet_of(heading: str, pictures: Sequence[Picture]) -> PIL.Image.Image:
    """Put pictures side by side under a heading, for a place that takes only one image."""
    columns = min(len(pictures), _COLUMNS)
    figure = new_figure(columns * PICTURE_WIDTH, 40)
    figure.text(0.01, 0.5, label(heading, 36 * columns), va="center", size=11, weight="bold")
    top = to_image(figure)
    height = top.height + -(-len(pictures) // columns) * PICTURE_HEIGHT
    sheet = PIL.Image.new("RGB", (columns * PICTURE_WIDTH, height), "white")
    sheet.paste(top)
    for number, picture in enumerate(pictures):
        row, column = divmod(number, columns)
        sheet.paste(picture.image, (column * PICTURE_WIDTH, top.height + row * PICTURE_HEIGHT))
    return sheet


def _figure(title: Title, place: tuple[int, int, int, int]) -> tuple[Figure, Axes]:
    figure = new_figure(PICTURE_WIDTH, PICTURE_HEIGHT)
    figure.text(0.5, 0.985, label(title.subject), ha="center", va="top", size=10, weight="bold")
    figure.text(
        0.5, 0.935, label(title.details, 54), ha="center", va="top", size=9, color="#586174"
    )
    axes = _axes(figure, place)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.ticklabel_format(scilimits=(-3, 6), useOffset=False)
    return figure, axes


def _axes(figure: Figure, place: tuple[int, int, int, int]) -> Axes:
    return new_axes(figure, np.divide(place, (PICTURE_WIDTH, PICTURE_HEIGHT) * 2))


def _name_axes(figure: Figure, across: str, up: str) -> None:
    figure.text(0.56, 0.165, label(across), ha="center", size=9)
    figure.text(0.005, 0.57, label(up, 24), va="center", rotation=90, size=9)


def _draw_directions(axes: Axes, camera: Camera, names: list[str]) -> None:
    """Draw the three axes in a corner, in place of the frame and its ticks."""
    axes.set(xlim=(0, _IMAGE[2]), ylim=(0, _IMAGE[3]))
    axes.set_axis_off()
    origin = np.array([-38, 10])
    for name, direction in zip(names, camera.directions[:2].T, strict=True):
        axes.plot(*np.transpose([origin, origin + 24 * direction]), "#586174", lw=1, clip_on=False)
        x, y = origin + 34 * direction
        axes.text(x, y, label(name, 8), ha="center", va="center", size=9)


def _colour_bar(figure: Figure, scale: PlotScale, values: Array) -> None:
    """Draw the scale, with a point at an end that the values go beyond."""
    shown, slack = own_scale(values), 1e-6 * (scale.high - scale.low)
    below, above = shown.low < scale.low - slack, shown.high > scale.high + slack
    bar = figure.colorbar(
        ScalarMappable(_norm(scale), _COLOURS),
        _axes(figure, _COLOUR_BAR),
        orientation="horizontal",
        extend=[["neither", "max"], ["min", "both"]][below][above],
    )
    bar.ax.xaxis.set_minor_locator(NullLocator())
    if scale.linear_up_to:
        ticks = [tick for tick in bar.get_ticks() if scale.low <= tick <= scale.high]
        ticks = [tick for tick in ticks if not 0 < abs(tick) < 0.9 * scale.linear_up_to]
        bar.set_ticks(ticks[:: len(ticks) // 7 + 1])
    else:
        bar.ax.xaxis.set_major_locator(MaxNLocator(4))
        bar.ax.ticklabel_format(axis="x", scilimits=(-3, 6), useOffset=False)


def _norm(scale: PlotScale) -> Normalize:
    low, high = _widened(scale.low, scale.high)
    return (
        SymLogNorm(scale.linear_up_to, 1, low, high) if scale.linear_up_to else Normalize(low, high)
    )


def _clipped(values: Array, scale: PlotScale) -> Array:
    return np.ma.masked_invalid(values.clip(*_widened(scale.low, scale.high)))


def _widened(low: float, high: float) -> tuple[float, float]:
    """Return a range whose ends can be told apart."""
    margin = 0 if high - low > max(1e-9 * abs(high), 1e-200) else max(abs(high), 1e-200) / 100
    margin = 1 if low == high == 0 else margin
    return low - margin, high + margin
