"""Recognises Tecplot's ASCII files, and finds the grid file that a solution file belongs to."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from simshard.model.errors import SampleError
from simshard.sources.formats.tecplot.records import records_of
from simshard.sources.mirror.folders import listed_folder, readable_start

_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf|\s|#[^\n]*+)*+")
_BEFORE_VARIABLES = rb"(?:TITLE|FILETYPE|DATASETAUXDATA\s+[\w.]+)\s*="
_ZONE = rb"ZONE[\s,]+(?:[TIJKNEF]|ZONETYPE|DATAPACKING|NODES)\s*="
_HEADER = re.compile(rb"(?i)(?:%s[^\0]*?\s)??(?:VARIABLES\s*=|%s)" % (_BEFORE_VARIABLES, _ZONE))
_HEAD_BYTES, _MAX_HEADER_BYTES = 4096, 1 << 20


def is_tecplot(path: Path, head: bytes) -> bool:
    """Return whether a file that starts with `head` has Tecplot's `VARIABLES` or a `ZONE`."""
    text = _COMMENTS.sub(b"", head, count=1)
    may_follow = b"\n" not in text or re.match(_BEFORE_VARIABLES, text, re.I)
    if may_follow and len(head) >= _HEAD_BYTES and b"\0" not in head and not _HEADER.match(text):
        with path.open("rb") as file:  # comments may fill the head
            text = _COMMENTS.sub(b"", file.read(_MAX_HEADER_BYTES), count=1)
    return bool(_HEADER.match(text))


def file_type(path: Path) -> str | None:
    """Return a Tecplot file's `FILETYPE` in capitals, or None if the file is something else."""
    path = readable_start(path)
    with path.open("rb") as file:
        if not is_tecplot(path, file.read(_HEAD_BYTES)):
            return None
    stated = (r.words() for r in records_of(path, only_header=True) if r.keyword == "FILETYPE")
    return (next(stated, []) or ["FULL"])[0].upper()


def grid_files(path: Path) -> list[Path]:
    """Return the one grid file that a solution file belongs to, or else nothing.

    Among several in its folder, that is the one whose own words and numbers are in its name too.
    """
    if file_type(path) != "SOLUTION":
        return []
    words = {grid: _words(grid) for grid in grids_beside(path)}
    shared = set.intersection(*words.values()) if words else set()
    fitting = {grid: own for grid, own in words.items() if own - shared <= _words(path)}
    best = [grid for grid, own in fitting.items() if not any(own < o for o in fitting.values())]
    return [] if best[1:] else best


def grids_of_runs(files: list[Path]) -> list[Path]:
    """Return the grid files in a folder, if its `files` are mostly their solutions."""
    # A campaign may have many files, so only three are opened to tell.
    named = [file for file in files if file.suffix.lower() in (".dat", ".tec", ".plt")]
    for file in {*named[:1], *named[len(named) // 2 :][:1], *named[-1:]}:
        with suppress(OSError, SampleError):
            if file_type(file) == "SOLUTION":
                return grids_beside(file)
    return []


def grids_beside(path: Path) -> list[Path]:
    """Return the grid files in a file's folder."""
    folder = listed_folder(path.absolute().parent)
    # A grid file may get its content after its name, which does not change the folder.
    names = _grid_names(folder, folder.stat().st_mtime_ns) or _grid_names.__wrapped__(folder, 0)
    return [path.with_name(name) for name in names]


@lru_cache(4)
def _grid_names(folder: Path, _state: int) -> list[str]:
    """Look into a folder's files once, and not again for each of its solutions."""
    names = []
    for file in sorted(folder.iterdir()):
        with suppress(OSError):
            if not file.name.startswith(".") and file.is_file() and file_type(file) == "GRID":
                names.append(file.name)
    return names


def _words(path: Path) -> set[str]:
    return {word.lstrip("0") for word in re.findall("[a-z]+|[0-9]+", path.stem.lower())}
