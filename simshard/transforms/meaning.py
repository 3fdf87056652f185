"""Keeps what a tree states of its arrays, such as their units, through a built-in transform.

A field takes its own descriptors along. But CGNS lets a base, a zone or a solution state units for
all below it, and a transform makes those nodes anew, and the coordinates too.
"""

from collections.abc import Iterator

from simshard.model.meshes.mesh import COMPONENT_NAMES
from simshard.model.schema import UNDEFINED
from simshard.model.tree import Node, children

_DESCRIPTORS = ("Units", "Dimensions", COMPONENT_NAMES, UNDEFINED)
_INHERITED = ("DataClass_t", "DimensionalUnits_t")
_OWN = (*_INHERITED, "DimensionalExponents_t")

# The nodes that hold for one array: by name if they are descriptors, and else by type.
_Statements = dict[str, Node]
# By the name of an array, and of its zone.
Meanings = dict[str, dict[str, _Statements]]


def meanings_in(tree: Node) -> Meanings:
    """Return what a step states of the arrays in its zones."""
    found: Meanings = {}
    for zone, array, statements in _arrays_of(tree):
        found.setdefault(array[0], {}).setdefault(zone, statements)
    return found


def restore_meanings(tree: Node, meanings: Meanings) -> None:
    """Give each array of a transformed step the statements that it had, and that no longer hold."""
    if not any(statements for by_zone in meanings.values() for statements in by_zone.values()):
        return
    for zone, array, statements in _arrays_of(tree):
        if by_zone := meanings.get(array[0]):
            before = by_zone.get(zone, next(iter(by_zone.values())))
            array[2] = [*array[2], *(node for key, node in before.items() if key not in statements)]


def _arrays_of(tree: Node) -> Iterator[tuple[str, Node, _Statements]]:
    for base in children(tree, "CGNSBase_t"):
        for zone in children(base, "Zone_t"):
            for array, statements in _arrays_below(zone, _inherited(base)):
                yield zone[0], array, statements


def _arrays_below(parent: Node, above: _Statements) -> Iterator[tuple[Node, _Statements]]:
    above = above | _inherited(parent)
    for node in parent[2]:
        if node[3] == "DataArray_t":
            own = {inner[3]: inner for inner in node[2] if inner[3] in _OWN}
            own |= {inner[0]: inner for inner in node[2] if inner[0] in _DESCRIPTORS}
            yield node, above | own
        elif node[2] and node[3] != "Elements_t":
            yield from _arrays_below(node, above)


def _inherited(parent: Node) -> _Statements:
    return {node[3]: node for node in parent[2] if node[3] in _INHERITED}
