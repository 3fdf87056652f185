"""What `features=` and `times=` mean."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import SupportsIndex

from simshard.model.feature_names import leaf_names
from simshard.model.wording import counted, did_you_mean

Times = slice | SupportsIndex | Iterable[SupportsIndex]


def select_paths(features: Iterable[str], known: Collection[str]) -> set[str]:
    """The paths that have one of `features` as a whole stretch: a field, or a node above some."""
    selected: set[str] = set()
    for name in [features] if isinstance(features, str) else features:
        found = {path for path in known if f"/{name}/" in f"/{path}/"}
        if not found:
            spellings = known if "/" in name else leaf_names(known)
            raise KeyError(f'no feature "{name}".{did_you_mean(name, spellings)}')
        selected |= found
    return selected


def select_steps(times: Times, count: int) -> Sequence[int]:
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
    """As in PLAID, a feature of a zone brings the zone's mesh. None means everything."""
    names = [features] if isinstance(features, str) else list(features or ())
    if not names:
        return None
    # PLAID's lists of features have `<path>_times` beside each path.
    paths = select_paths([n if n in types else n.removesuffix("_times") for n in names], types)
    zones = {_start(path, 2) for path in paths}
    return paths | {
        path for path in types if _start(path, 2) in zones and types[_start(path, 3)] in _MESH_TYPES
    }


def _start(path: str, depth: int) -> str:
    return "/".join(path.split("/")[:depth])
