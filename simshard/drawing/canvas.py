"""Figures that need no display, and leave pyplot's state alone."""

import base64
import io

from matplotlib.figure import Figure

# Beyond this, the arithmetic of an axis or a colour scale overflows.
LARGEST = 1e150


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def label(text: str) -> str:
    """A user's name as matplotlib will show it: not as mathematics, and in glyphs that it has."""
    shown = "".join(c if " " <= c < "\u0500" and c.isprintable() else "?" for c in text)
    return (shown if len(shown) <= 48 else f"...{shown[-45:]}").replace("$", r"\$")


def to_png(figure: Figure) -> bytes:
    """Without the library's version, so that the same picture has the same bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
