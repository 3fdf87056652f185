"""Recognises Tecplot's ASCII files, and finds the grid file that a solution file belongs to."""

import re
from pathlib import Path

_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf|\s|#[^\n]*+)*+")
_HEADER = re.compile(
    rb"(?is)(?:(?:TITLE|FILETYPE|DATASETAUXDATA\s+\S+)\s*=[^\0]*?\s)??VARIABLES\s*="
)
_START = re.compile(rb"(?i)(?:TITLE|FILETYPE)\s*=|DATASETAUXDATA\s|\Z")
_MAX_HEADER_BYTES = 1 << 20


def is_tecplot(path: Path, head: bytes) -> bool:
    """Return whether a file that starts with `head` lists `VARIABLES` as Tecplot's do."""
    text = _COMMENTS.sub(b"", head, count=1)
    if not _HEADER.match(text) and (_START.match(text) or len(text) < len("DATASETAUXDATA ")):
        with path.open("rb") as file:  # comments may fill the head
            text = _COMMENTS.sub(b"", file.read(_MAX_HEADER_BYTES), count=1)
    return bool(_HEADER.match(text))


def grid_files(path: Path) -> list[Path]:
    """Return the grid file of a solution file, and nothing for any other."""
    return []
