"""Makes matplotlib figures that need no display, and leave pyplot's state alone."""

import base64
import io

from matplotlib.figure import Figure

# Beyond this, the arithmetic of an axis or a colour scale overflows.
MAX_MAGNITUDE = 1e150


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches."""
    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def label(text: str) -> str:
    """Return a name as a label: shortened, not read as mathematics, and in glyphs that exist."""
    shown = "".join(c if " " <= c < "\u0500" and c.isprintable() else "?" for c in text)
    return (shown if len(shown) <= 48 else f"...{shown[-45:]}").replace("$", r"\$")


def to_png(figure: Figure) -> bytes:
    """Return a figure as a PNG.

    matplotlib's version is left out, so that the same picture has the same bytes.
    """
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def data_url(png: bytes) -> str:
    """Return a `data:` URL that embeds a PNG in a page."""
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
