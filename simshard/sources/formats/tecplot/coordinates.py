"""Decides which variables of a Tecplot file are its coordinates. The format does not say."""

import re

from simshard.model.declared_axes import declared_axes
from simshard.model.errors import AmbiguousError
from simshard.model.meshes.axis_choices import declaring_choice
from simshard.model.schema import POINT
from simshard.model.wording import counted, listed

_LENGTH = (
    r"(?:[kcmuµμn]|kilo|centi|milli|micro|nano)?m(?:et(?:er|re)s?)?|microns?|in(?:ch(?:es)?)?|ft"
    r"|feet|pix(?:els?)?|px"
)
_UNIT = rf"(?:\s*[(\[]\s*(?:{_LENGTH})\s*[)\]]|[ _,]+(?:{_LENGTH}))?"
# As in `X`, `CoordinateX`, `x-coordinate`, `X [m]` and `x/c`.
_CERTAIN = re.compile(rf"(?i)(?:coord(?:inate)?s?[ _]?)?([xyz])(?:/\w+|(?:[ _-]?coord\w*)?{_UNIT})")
# `Y(OH)` is a mass fraction, and `Y(wall units)` is not.
_DOUBTFUL = re.compile(r"(?i)(?:coord(?:inate)?[ _]?)?([xyz])\s*[(\[].*")
_RADIUS = re.compile(rf"(?i)r(?:ad(?:ius)?)?(?:/\w+|{_UNIT})")
# The first variables, if they are named alike: `xc yc`, `X(-) Y(-)`, `XX YY` or `x1 x2`.
_ALIKE = re.compile(
    r"x(.{1,2}|\s*[(\[].*)\ny\1\n(z\1\n)?|xx\nyy\n(zz\n)?|x_?1\nx_?2\n(x_?3\n)?"
    r"|points:0\npoints:1\n(points:2\n)?"
)


def names_a_coordinate(names: list[str]) -> bool:
    """Return whether a file's first variable is a coordinate beyond doubt."""
    return bool(_CERTAIN.fullmatch(names[0])) and names[0] not in ("Y", "Z")


def coordinates_among(names: list[str], dimension: int, file: str) -> dict[str, int]:
    """Return the number of the variable for each axis that has one, or raise `AmbiguousError`.

    That is the variable whose declared axis it is, or else the first that is called like it. Those
    found by name must lie side by side, since `Z` may as well be a mixture fraction. Zones whose
    cells have `dimension` need as many coordinates.
    """
    declared = {n: axes for n, name in enumerate(names) if (axes := declared_axes(name, 1))}
    found: dict[str, int] = {}
    for number, axes in declared.items():
        if axes in (("x",), ("y",), ("z",)):
            found.setdefault(axes[0], number)
    free = {number: name for number, name in enumerate(names) if number not in declared}
    named, doubtful = _named(names, free)
    named = {axis: number for axis, number in named.items() if axis not in found}
    found |= named
    numbers = sorted(found.values())
    doubtful |= {n for n in named.values() if n - numbers[0] > numbers.index(n)}
    if asked := {names[n]: axis for axis, n in named.items() if n in doubtful}:
        raise _question(
            f"The variables of {file} are {listed(names, 12)}. {listed(asked)} is named like a "
            "coordinate, but may be a field.",
            asked,
        )
    if (missing := dimension - len(found)) <= 0:
        return found
    axes_left = [axis for axis in "xyz" if axis not in found]
    beside = (numbers[0] - 1, numbers[-1] + 1) if numbers else (0,)
    radius = next((n for n in beside if _RADIUS.fullmatch(free.get(n, ""))), None)
    if radius is not None and missing == 1:
        return found | {axes_left[0]: radius}
    start = numbers[0] if numbers and "x" in found else 0
    others = [n for n in range(start, len(names)) if n not in numbers][:missing]
    if others and all(n in free for n in others):
        raise _question(
            f"{file} has {counted(dimension, 'dimension')}, but its variables {listed(names, 12)} "
            f"name {counted(len(found), 'coordinate')}. If it is no result, list it in exclude.",
            {names[n]: axis for n, axis in zip(others, axes_left, strict=False)},
            may_be_fields=bool(found),
        )
    return found


def _named(names: list[str], free: dict[int, str]) -> tuple[dict[str, int], set[int]]:
    """Return the first variable that is called like each axis, and those that leave a doubt."""
    named: dict[str, int] = {}
    for number, name in free.items():
        if match := _CERTAIN.fullmatch(name):
            named.setdefault(match[1].lower(), number)
    if not named and (alike := _ALIKE.match("\n".join([*names[:3], ""]).lower())):
        first = enumerate("xyz"[: alike[0].count("\n")])
        named = {axis: number for number, axis in first if number in free}
    # Beside `x`, a capital `Y` or `Z` is more often a fraction.
    has_small_x = "x" in named and names[named["x"]] == "x"
    doubtful = {n for n in named.values() if has_small_x and names[n] in ("Y", "Z")}
    for number, name in free.items():
        if (match := _DOUBTFUL.fullmatch(name)) and match[1].lower() not in named:
            named[match[1].lower()] = number
            doubtful |= {number} - {0}  # a file starts with a coordinate
    return named, doubtful


def _question(text: str, axes: dict[str, str], may_be_fields: bool = True) -> AmbiguousError:
    as_fields = declaring_choice("a field", {name: [POINT] for name in axes})
    as_axes = declaring_choice("a coordinate", {name: [axis] for name, axis in axes.items()})
    return AmbiguousError(text, [as_fields, as_axes] if may_be_fields else [as_axes])
