"""How a finished run makes itself known."""

MARKER_SUFFIX = ".done"
