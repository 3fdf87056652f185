"""Judges what numbered files are, by their names and by their meshes."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from simshard.model.ordering import NUMBER
from simshard.model.tree import Array, Node, children, holds_fields, walk

Numbering = Literal["time", "parts", "runs"]

ONE_MESH = "since they have one mesh"

_WORDS: dict[Numbering, str] = {
    "time": "t ts time timestep step it iter iteration frame cycle snap snapshot inc increment "
    "dump state chk checkpoint restart plt hour day month year date",
    "parts": "part block patch piece zone region domain component rank proc processor",
    "runs": "run case load lc sample seed design geometry geom geo sim simulation variant member "
    "config trial realization realisation job re reynolds mach aoa angle loadcase yaw rpm",
}
# A surface that is numbered may be one of several, or one that is followed in time.
_SURFACES = re.compile(r"(?i)slice|plane|cut|section|surface|blade|wing|body")
# Steps share a mesh, but so do load cases and modes. These names suggest nothing but output.
_OUTPUT = re.compile(
    r"(?i)(^|/|(^|[\W_])(sol\w*|out\w*|res(ult\w*)?|flow\w*|"
    r"field\w*|data|volume|surface|mesh))[\W_]?$"
)
# With this many files, or a counter of this many digits, they are frames whatever their name.
_MANY_FILES, _COUNTER = 20, re.compile(r"0[0-9]{3,}")
# A place along an axis, as in `xNormal_m05000` or `z=0.5`.
POSITION = re.compile(r"(?i)(?:^|[\W_])[xyz](?:normal|plane|cut|slice)?[_=]?[mp-]?$")


class Verdict(NamedTuple):
    """What numbered files are, and the evidence for it."""

    kind: Numbering
    is_sure: bool
    why: str


def kind_of_word(before: str) -> Numbering | None:
    """Return what a number counts, by the word that ends the text `before` it."""
    if POSITION.search(before):
        return "parts"
    found = re.search(r"([A-Z]?[a-z]+|[A-Z]+)[\W_]?$", before)
    # A capital T is as often a temperature.
    word = found[1].lower() if found and found[1] != "T" else ""
    return next(
        (kind for kind, own in _WORDS.items() if {word, word.removesuffix("s")} & set(own.split())),
        None,
    )


def varying_numbers(names: Sequence[str]) -> list[re.Match[str]]:
    """Return those numbers in the first name that are not the same in all of them."""
    columns = zip(*(NUMBER.finditer(name) for name in names), strict=False)
    return [column[0] for column in columns if len({found[0] for found in column}) > 1]


def by_names(names: Sequence[str]) -> Verdict | None:
    """Judge files by the words before their numbers, or return None if those say nothing."""
    numbers = varying_numbers(names)
    kinds = [kind_of_word(names[0][: found.start()]) for found in numbers]
    for kind in ("time", "runs", "parts"):
        if kind in kinds:
            return Verdict(kind, True, "by their names")
    if not numbers or "/" not in names[0][numbers[0].end() :]:
        return None
    folders = {name.split("/")[names[0].count("/", 0, numbers[0].start())] for name in names}
    if not all(map(NUMBER.fullmatch, folders)):
        return Verdict("runs", False, "since each has a folder of its own")
    # Whole numbers may as well count runs, or be their Reynolds numbers.
    is_sure = any("." in folder for folder in folders)
    return Verdict("time", is_sure, "since their folders are named by a number")


def are_named_like_frames(names: Sequence[str]) -> bool:
    """Return whether numbered files are named as a solver names its output at each step."""
    return len(names) >= _MANY_FILES or all(
        _COUNTER.fullmatch(found[0]) or _OUTPUT.search(names[0][: found.start()])
        for found in varying_numbers(names)
    )


def by_meshes(first: Node, last: Node, name: str) -> Verdict:
    """Judge files by the trees of two of them. Steps lie in one place, and have the same fields."""
    fields = [
        {n[0] for _, holder in walk(tree) if holds_fields(holder) for n in holder[2]}
        for tree in (first, last)
    ]
    if not (fields[0] <= fields[1] or fields[1] <= fields[0]):
        return Verdict("parts", True, "since their fields differ")
    one, other = _coordinates(first), _coordinates(last)
    if one and len(one) == len(other) and not all(map(_overlap, one, other)):
        return Verdict(
            "parts",
            len(one[0]) != len(other[0]) or bool(_SURFACES.search(name)),
            "since their meshes lie in different places",
        )
    if [len(axis) for axis in one] != [len(axis) for axis in other]:
        return Verdict("time", False, "since their meshes differ but lie in one place")
    return Verdict(
        "time",
        not _SURFACES.search(name) or all(map(np.array_equal, one, other)),
        ONE_MESH,
    )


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
