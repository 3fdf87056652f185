"""Tells a browser where a line of the report may break: in long names, and never in a number."""

import re

from markupsafe import Markup, escape

# A browser would break these at a hyphen or a space: 1e-05, 2.5 kB, and a time in ISO format.
_NUMBER = re.compile(r"(-?\d[\d.,]{0,20}(?:e[-+]\d{1,3}| [kMGT]?B\b)|\d{4}-\d\d-\d\dT[\d:+]{8,14})")
_LONG_WORD = re.compile(r"(\S{17,})")
# The parts of a path or a name. One without a separator is cut so that it fits a phone.
_PART = re.compile(r"(?:[^/_.]|\.\d){1,24}[/_.]?|[/_.]")


def wrapped(text: object) -> Markup:
    """Return text as escaped HTML, with its numbers kept whole and breaks in its long words."""
    if isinstance(text, Markup):
        return text
    # Both patterns have one group, so every second piece of a split is a match.
    pieces = _NUMBER.split(str(text))
    return Markup().join(
        Markup('<span class="number">{}</span>').format(piece) if index % 2 else _breakable(piece)
        for index, piece in enumerate(pieces)
    )


def _breakable(text: str) -> Markup:
    return Markup().join(
        Markup("<wbr>").join(_PART.findall(piece)) if index % 2 else escape(piece)
        for index, piece in enumerate(_LONG_WORD.split(text))
    )
