"""Compares and merges what samples state about an array."""

import json
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, Final, Literal, TypeVar

from simshard.model.schema import TIME, Facts, FactsByPath
from simshard.model.steps import common_kind
from simshard.model.units import same_units

T = TypeVar("T")
# The facts that all samples of a dataset must agree on.
ComparedKey = Literal["units", "components"]
COMPARED: Final[tuple[ComparedKey, ...]] = ("units", "components")
Statement = str | list[str]

# A value that is constant in one run is no parameter if it changes in another.
_ORIGINS = ("transform", "result", "mesh", "parameter", "constant")


def agree(key: ComparedKey, one: Statement, other: Statement) -> bool:
    """Return whether two units, or two lists of components, differ at most in their spelling."""
    if key == "units":
        return same_units(str(one), str(other))
    return shown(one).lower() == shown(other).lower()


def differing_key(one: Facts, other: Facts) -> ComparedKey | None:
    """Return the first fact that both have, and disagree on."""
    both = (key for key in COMPARED if key in one and key in other)
    return next((key for key in both if not agree(key, one[key], other[key])), None)


def allows(declared: Facts, key: ComparedKey, stated: Statement) -> bool:
    """Return whether what a file states is what is declared, or is overruled by that."""
    wrong = declared.get("instead_of", {}).get(key, [])
    return any(agree(key, stated, own) for own in (declared[key], *wrong))


def shown(statement: Statement) -> str:
    """Return units or components as a message gives them."""
    return statement if isinstance(statement, str) else f"[{', '.join(statement)}]"


def merged(parts: Sequence[Facts], first_decides: bool = False) -> Facts:
    """Merge the facts of one array in several samples.

    What they disagree on is left out, except units and components if the `first_decides`.
    """
    if all(part == parts[0] for part in parts):
        return parts[0]
    facts = Facts()
    if axes := [part["axes"] for part in parts if "axes" in part]:
        steady = _common([[axis for axis in own if axis != TIME] for own in axes])
        facts["axes"] = [TIME, *steady] if any(TIME in own for own in axes) else steady
    if origins := [part["origin"] for part in parts if "origin" in part]:
        facts["origin"] = min(origins, key=_ORIGINS.index)
    if any(sizes := common_sizes([part.get("sizes", ()) for part in parts])):
        facts["sizes"] = sizes
    if axis := next((part["axis"] for part in parts if "axis" in part), None):
        facts["axis"] = axis
    if kinds := [part["steps"] for part in parts if "steps" in part]:
        facts["steps"] = common_kind(kinds)
    for key in COMPARED:
        stated: list[Any] = [part[key] for part in parts if key in part]
        if stated and (first_decides or all(agree(key, stated[0], own) for own in stated)):
            facts[key] = stated[0]
    return facts


def _common(rows: Sequence[Sequence[T | None]]) -> list[T | None]:
    """Return, for each place, the one value that the rows have there, or else None."""
    columns = (set(column) - {None} for column in zip_longest(*rows))
    return [column.pop() if len(column) == 1 else None for column in columns]


def common_sizes(shapes: Sequence[Sequence[int | None]]) -> list[int | None]:
    """Return the size of each axis, or None where the shapes differ."""
    columns = zip_longest(*shapes)
    return [column[0] if len(set(column)) == 1 else None for column in columns]


def by_path(texts: Iterable[str]) -> dict[str, list[Facts]]:
    """Return the facts that each array has in some results of `stated_in`."""
    found: dict[str, list[Facts]] = {}
    for text in dict.fromkeys(texts):
        for path, facts in parsed(text).items():
            found.setdefault(path, []).append(facts)
    return found


def parsed(text: str) -> FactsByPath:
    """Return the facts in a result of `stated_in`."""
    facts: FactsByPath = json.loads(text)
    return facts
