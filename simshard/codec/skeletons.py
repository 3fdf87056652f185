"""Skeletons: a sample's trees, with a feature's number in the place of each value."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from simshard.model.errors import SampleError
from simshard.model.manifest import Kind


class ListedNode(NamedTuple):
    """One node of a tree, without its value and its children."""

    name: str
    label: str
    has_value: bool
    num_children: int


# Every node of a tree, parents first.
Listing = tuple[ListedNode, ...]
# The names on the path to a node, without the root's.
NodeNames = tuple[str, ...]

# How many outlines each of the codec's LRU caches keeps. Most samples resemble those just before.
CACHE_SIZE = 4

_SEQUENCES = list, tuple
_KIND_BELOW: dict[str, Kind] = {
    "GridCoordinates_t": "mesh",
    "Elements_t": "mesh",
    "BaseIterativeData_t": "structure",
    "ZoneIterativeData_t": "structure",
}


class Skeletons(NamedTuple):
    """The distinct skeletons of a sample, and the features that their numbers stand for."""

    trees: tuple[Any, ...]
    features: list[tuple[NodeNames, Kind]]
    tree_of: list[int]  # for each listing, the index of its skeleton in `trees`
    owners: list[list[int]]  # for each listing, the feature that each of its values belongs to


def listing_of(tree: Any) -> tuple[Listing, list[Any]]:
    """List a tree's nodes, and its values that are not None in the same order."""
    listing: list[ListedNode] = []
    values: list[Any] = []
    if (above := _append_nodes([tree], listing, values)) is not None:
        where = f'a child of "{"/".join(above[1:])}"' if above[1:] else "the top of a tree"
        raise SampleError(f"{where} is not a CGNS node [name, value, children, type]")
    return tuple(listing), values


def _append_nodes(nodes: Any, listing: list[ListedNode], values: list[Any]) -> NodeNames | None:
    """Append the nodes and all below them. If one is malformed, return the names above it."""
    for node in nodes:
        if not isinstance(node, _SEQUENCES) or len(node) != 4:
            return ()
        name, value, below, label = node
        if not (isinstance(name, str) and isinstance(below, _SEQUENCES) and isinstance(label, str)):
            return ()
        listing.append(ListedNode(name, label, value is not None, len(below)))
        if value is not None:
            values.append(value)
        if below and (above := _append_nodes(below, listing, values)) is not None:
            return (name, *above)
    return None


@lru_cache(CACHE_SIZE)
def skeletons_of(listings: tuple[Listing, ...]) -> Skeletons:
    """Build the skeletons of a sample's distinct listings, numbering features across all."""
    numbers: dict[tuple[NodeNames, Kind, int], int] = {}
    trees: dict[Any, int] = {}
    tree_of, owners = [], []
    for listing in listings:
        builder = _SkeletonBuilder(iter(listing), numbers)
        tree_of.append(trees.setdefault(builder.skeleton(None, "field"), len(trees)))
        owners.append(builder.owners)
    return Skeletons(tuple(trees), [(names, kind) for names, kind, _ in numbers], tree_of, owners)


class _SkeletonBuilder:
    """Builds the skeleton of one listing. `numbers` is shared by all of a sample's."""

    def __init__(
        self, listing: Iterator[ListedNode], numbers: dict[tuple[NodeNames, Kind, int], int]
    ) -> None:
        self.owners: list[int] = []
        self._listing, self._numbers = listing, numbers
        self._seen: dict[NodeNames, int] = {}

    def skeleton(self, parent: NodeNames | None, array_kind: Kind) -> tuple[Any, ...]:
        """Build the next node, with all below it. A data array gets `array_kind`."""
        name, label, has_value, num_children = next(self._listing)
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
        below = tuple([self.skeleton(names, array_kind) for _ in range(num_children)])
        return name, number, below, label
