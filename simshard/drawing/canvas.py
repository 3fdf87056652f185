"""Makes matplotlib figures that need no display, and leave pyplot's state alone."""

import base64
import io
from collections.abc import Iterable

import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from simshard.model.tree import Array

# Beyond this, the arithmetic of an axis or a colour scale overflows.
MAX_MAGNITUDE = 1e150
DPI = 120


def drawable(values: Array) -> Array:
    """Return values as float64, with NaN for those that cannot be drawn."""
    with np.errstate(all="ignore"):
        values = (abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
        return np.where(abs(values) < MAX_MAGNITUDE, values, np.nan)


def new_figure(width: int, height: int) -> Figure:
    """Return an empty figure of this size in pixels."""
    return Figure(figsize=(width / DPI, height / DPI), dpi=DPI, facecolor="white")


def new_axes(figure: Figure, place: Iterable[float]) -> Axes:
    """Add axes with small tick labels. `place` is left, bottom, width and height, as shares."""
    left, bottom, width, height = place
    axes = figure.add_axes((left, bottom, width, height))
    axes.tick_params(labelsize=9)
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_offset_text().set_fontsize(9)
    return axes


def label(text: str, length: int = 44) -> str:
    """Return a name as a label: shortened, not read as mathematics, and in glyphs that exist."""
    shown = "".join(c if " " <= c < "\u0500" and c.isprintable() else "?" for c in text)
    if len(shown) > length:
        shown = f"{shown[: length // 2 - 1]}...{shown[2 - length // 2 :]}"
    return shown.replace("$", r"\$")


def to_image(figure: Figure) -> PIL.Image.Image:
    """Render a figure."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    return PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[no-untyped-call]


def to_png(image: PIL.Image.Image) -> bytes:
    """Encode an image. The same image gives the same bytes."""
    buffer = io.BytesIO()
    image.save(buffer, format="png")
    return buffer.getvalue()


def data_url(png: bytes) -> str:
    """Return a `data:` URL that embeds a PNG in a page."""
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
