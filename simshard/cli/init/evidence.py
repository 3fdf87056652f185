"""Weighs the evidence on what numbered files are: their times, their names and their meshes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from simshard.cli.init.fetching import fetch_if_small
from simshard.config.sources import ReadOptions
from simshard.model.errors import SimshardError
from simshard.model.tree import Array, Node, children, holds_fields, walk
from simshard.sources.formats.detect import promised_format
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.read import blaming
from simshard.sources.results.gather import find_results
from simshard.sources.results.numbering import POSITION, Numbering, named_like_steps

ANY_FORMAT = ReadOptions(formats=["matlab", "netcdf", "zarr"])
# The number after one of these only counts the runs.
COUNTER = re.compile(
    r"(?i)((run_?|case_?)?id|run|case|lc|sample|seed|design|geometry|geom|geo|sim|simulation|variant|member"
    r"|config|trial|reali[sz]ation|job|loadcase)s?"
)
_COUNTS_RUNS = re.compile(rf"{COUNTER.pattern}|(load|re|reynolds|mach|aoa|angle|yaw|rpm)s?")
# Unlike `wing` or `slice`, these cannot be one surface that is followed in time.
_COUNTS_PARTS = re.compile(
    r"(?i)(part|block|patch|piece|zone|region|domain|component|rank|proc\w*)s?"
)
# A moving body has more files than this, and a model seldom has more parts of one name.
_MAX_PARTS = 20
_FRAME = re.compile(r"(?<![0-9])0[0-9]{3}")


class Verdict(NamedTuple):
    """What numbered files are, and the evidence for it."""

    kind: Literal["parts", "runs"]
    why: str


def weigh(files: Sequence[Path], folder: Path) -> Verdict | None:
    """Judge numbered files in a folder. None leaves them to the reader, which reads or asks."""
    names = [file.relative_to(folder).as_posix() for file in files]
    columns = Numbering(names).varying
    kinds = {column.kind for column in columns}
    if not files[1:] or "time" in kinds:
        return None
    verdict = _by_names([column.before for column in columns])
    if (kind := promised_format(files[0])) and kind.is_job:
        return verdict or Verdict("runs", f"each is a whole job of {kind.name}")
    with suppress(SimshardError, OSError), blaming(folder):
        first, last = _opened(files[0]), _opened(files[-1])
        if (first.timed or last.timed) and first.steps.keys() != last.steps.keys():
            return None
        are_frames = named_like_steps(names) or _FRAME.search(names[0])
        if not (verdict or are_frames) and len(names) < _MAX_PARTS:
            return _by_meshes(first.first_tree(), last.first_tree(), "parts" in kinds)
    return verdict


def lie_in_one_place(one: Node, other: Node) -> bool:
    """Return whether two trees have like fields on meshes that overlap, as load cases do."""
    return _have_like_fields(one, other) and not _lie_apart(_coordinates(one), _coordinates(other))


def _opened(file: Path) -> LazySample:
    fetch_if_small([file])
    return find_results([file], file.stem, ANY_FORMAT)[0].read([])


def _word_ending(text: str) -> str:
    return found[1] if (found := re.search(r"([A-Z]?[a-z]+|[A-Z]+)[\W_]?$", text)) else ""


def _by_names(texts: Sequence[str]) -> Verdict | None:
    """Judge by the text before each number that varies."""
    if word := next(filter(_COUNTS_RUNS.fullmatch, map(_word_ending, texts)), None):
        return Verdict("runs", f'"{word}" counts runs')
    if texts and all(POSITION.search(t) or _COUNTS_PARTS.fullmatch(_word_ending(t)) for t in texts):
        return Verdict("parts", "their names say so")
    return None


def _by_meshes(first: Node, last: Node, is_named: bool) -> Verdict | None:
    if not _have_like_fields(first, last):
        return Verdict("parts", "their fields differ")
    one, other = _coordinates(first), _coordinates(last)
    if _lie_apart(one, other) and (is_named or len(one[0]) != len(other[0])):
        return Verdict("parts", "their meshes lie in different places")
    return None


def _have_like_fields(*trees: Node) -> bool:
    one, other = (
        {node[0] for _, holder in walk(tree) if holds_fields(holder) for node in holder[2]}
        for tree in trees
    )
    return one <= other or other <= one


def _lie_apart(one: list[Array], other: list[Array]) -> bool:
    return bool(one) and len(one) == len(other) and not all(map(_overlap, one, other))


def _coordinates(tree: Node) -> list[Array]:
    """Return the coordinates of all of a tree's points, by axis."""
    by_axis: dict[str, list[Array]] = {}
    for _, node in walk(tree):
        for name, value, _, _ in (
            children(node, "DataArray_t") if node[3] == "GridCoordinates_t" else ()
        ):
            by_axis.setdefault(name, []).append(np.ravel(value))
    return [np.concatenate(parts) for parts in by_axis.values()]


def _overlap(one: Array, other: Array) -> bool:
    """Return whether two sets of coordinates share at least half of the span that they cover."""
    shared = min(one.max(), other.max()) - max(one.min(), other.min())
    return bool(2 * shared >= max(one.max(), other.max()) - min(one.min(), other.min()))
