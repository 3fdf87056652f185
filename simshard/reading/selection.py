"""Turning the arguments `features` and `times` into paths and step numbers."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import SupportsIndex

from simshard.model.feature_names import feature_of_member, leaf_names, stored_names
from simshard.model.wording import counted, did_you_mean

Times = slice | SupportsIndex | Iterable[SupportsIndex]


def select_paths(features: Iterable[str], known: Collection[str]) -> set[str]:
    """Return every known path that one of `features` selects.

    A name selects each path that has it as consecutive components, so a node selects all that is
    below it. Unlike in `find_path`, it may select many. One that selects none is a `KeyError`.
    """
    selected: set[str] = set()
    for name in [features] if isinstance(features, str) else features:
        found = {path for path in known if f"/{name}/" in f"/{path}/"}
        found = found or {path for path in known if path == feature_of_member(name)}
        if not found:
            stored = stored_names(name)
            found = {path for path in known if any(f"/{n}/" in f"/{path}/" for n in stored)}
        if not found:
            spellings = known if "/" in name else leaf_names(known)
            raise KeyError(f'no feature "{name}".{did_you_mean(name, spellings)}')
        selected |= found
    return selected


def select_steps(times: Times, count: int) -> Sequence[int]:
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


_MESH_TYPES = ("GridCoordinates_t", "Elements_t", "ZoneBC_t")


def paths_with_meshes(features: Iterable[str] | None, types: Mapping[str, str]) -> set[str] | None:
    """Return the paths of `features` and of their zones' meshes, as PLAID selects them.

    Without features it returns None, which stands for everything.
    """
    names = [features] if isinstance(features, str) else list(features or ())
    if not names:
        return None
    # PLAID's lists of features have `<path>_times` beside each path.
    paths = select_paths([n if n in types else n.removesuffix("_times") for n in names], types)
    zones = {_ancestor(path, 2) for path in paths}
    return paths | {
        path
        for path in types
        if _ancestor(path, 2) in zones and types[_ancestor(path, 3)] in _MESH_TYPES
    }


def _ancestor(path: str, depth: int) -> str:
    return "/".join(path.split("/")[:depth])
