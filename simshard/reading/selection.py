"""Turning the arguments `features` and `times` into paths and step numbers."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import SupportsIndex

from simshard.codec.outline import MESH_TYPES
from simshard.model.feature_names import names_of
from simshard.model.wording import counted

StepChoice = slice | SupportsIndex | Iterable[SupportsIndex]


def names_in(features: Iterable[str] | None) -> list[str]:
    """Return the argument `features` as a list. It may be a single name."""
    return [features] if isinstance(features, str) else list(() if features is None else features)


def select_paths(features: Iterable[str], known: Mapping[str, str]) -> set[str]:
    """Return every path that one of `features` selects, given each node's type by its path.

    A name selects all the arrays and vectors that it stands for, and also any node that has the
    name, with all that is below it. One that selects nothing is a `KeyError`, and so is one of both
    a parameter and a field.
    """
    names, selected = names_of(known), set[str]()
    for name in names_in(features):
        if not (found := [*names.nodes(name), *names.arrays(name)]):
            raise names.unknown(name)
        names.check_not_shared(name)
        selected.update(path for above in found for path in names.below(above))
    return selected


def select_steps(times: StepChoice, count: int) -> Sequence[int]:
    """Return the numbers that `times` selects among `count` steps, in increasing order."""
    steps = range(count)
    try:
        if isinstance(times, slice):
            return sorted(steps[times])
        wanted = times if isinstance(times, Iterable) else [times]
        return sorted({steps[operator.index(step)] for step in wanted})
    except TypeError:
        raise TypeError(f"times counts steps, as in slice(10, 20); got {times!r}") from None
    except IndexError:
        raise IndexError(f"times={times!r}, in a sample of {counted(count, 'step')}") from None


def paths_with_meshes(features: Iterable[str] | None, types: Mapping[str, str]) -> set[str] | None:
    """Return the paths of `features` and of their zones' meshes, as PLAID selects them.

    Without features it returns None, which stands for everything.
    """
    names = names_in(features)
    if not names:
        return None
    # PLAID's lists of features have `<path>_times` beside each path.
    paths = select_paths([n if n in types else n.removesuffix("_times") for n in names], types)
    zones = {_ancestor(path, 2) for path in paths}
    return paths | {
        path
        for path in types
        if _ancestor(path, 2) in zones and types[_ancestor(path, 3)] in MESH_TYPES
    }


def _ancestor(path: str, depth: int) -> str:
    return "/".join(path.split("/")[:depth])
