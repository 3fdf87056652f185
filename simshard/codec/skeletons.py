"""Trees without their values."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from simshard.model.errors import SampleError
from simshard.model.manifest import Kind

# For each node, parents first: its name, its type, whether it has a value, and how many children.
Listing = tuple[tuple[str, str, bool, int], ...]
Names = tuple[str, ...]

# A sample mostly resembles those before it, so what follows from so many outlines is kept.
CACHE_SIZE = 4

_SEQUENCES = list, tuple
_KIND_BELOW: dict[str, Kind] = {
    "GridCoordinates_t": "mesh",
    "Elements_t": "mesh",
    "BaseIterativeData_t": "structure",
    "ZoneIterativeData_t": "structure",
}


class Skeletons(NamedTuple):
    """In `trees`, a node's value is its place in `features`."""

    trees: tuple[Any, ...]
    features: list[tuple[Names, Kind]]
    # For each listing, its place in `trees`, and the feature that each of its values belongs to.
    tree_of: list[int]
    owners: list[list[int]]


def listing_of(tree: Any) -> tuple[Listing, list[Any]]:
    """And the values that are not None, in the same order."""
    listing: list[tuple[str, str, bool, int]] = []
    values: list[Any] = []
    if (above := _list([tree], listing, values)) is not None:
        where = f'a child of "{"/".join(above[1:])}"' if above[1:] else "the top of a tree"
        raise SampleError(f"{where} is not a CGNS node [name, value, children, type]")
    return tuple(listing), values


def _list(nodes: Any, listing: list[Any], values: list[Any]) -> Names | None:
    """If something is not a node, the names that lead to it."""
    for node in nodes:
        if not isinstance(node, _SEQUENCES) or len(node) != 4:
            return ()
        name, value, below, label = node
        if not (isinstance(name, str) and isinstance(below, _SEQUENCES) and isinstance(label, str)):
            return ()
        listing.append((name, label, value is not None, len(below)))
        if value is not None:
            values.append(value)
        if below and (above := _list(below, listing, values)) is not None:
            return (name, *above)
    return None


@lru_cache(CACHE_SIZE)
def skeletons_of(listings: tuple[Listing, ...]) -> Skeletons:
    numbers: dict[tuple[Names, Kind, int], int] = {}
    trees: dict[Any, int] = {}
    tree_of, owners = [], []
    for listing in listings:
        builder = _Builder(iter(listing), numbers)
        tree_of.append(trees.setdefault(builder.skeleton(None, "field"), len(trees)))
        owners.append(builder.owners)
    return Skeletons(tuple(trees), [(names, kind) for names, kind, _ in numbers], tree_of, owners)


class _Builder:
    def __init__(self, listing: Iterator[Any], numbers: dict[tuple[Names, Kind, int], int]) -> None:
        self.owners: list[int] = []
        self._listing, self._numbers = listing, numbers
        self._seen: dict[Names, int] = {}

    def skeleton(self, parent: Names | None, array_kind: Kind) -> tuple[Any, ...]:
        name, label, has_value, children = next(self._listing)
        names = () if parent is None else (*parent, name)
        # Counting repeats keeps apart siblings that have one name.
        repeat = self._seen[names] = self._seen.get(names, -1) + 1
        kind: Kind = "structure"
        if label == "DataArray_t":
            kind = array_kind
        elif label == "IndexArray_t":
            kind = "mesh"

        number = None
        if has_value or kind == "field":
            number = self._numbers.setdefault((names, kind, repeat), len(self._numbers))
            if has_value:
                self.owners.append(number)
        array_kind = _KIND_BELOW.get(label, array_kind)
        below = tuple([self.skeleton(names, array_kind) for _ in range(children)])
        return name, number, below, label
