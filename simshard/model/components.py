"""The names of a vector's or a tensor's components: as a tree states them, and in VTK's order."""

from collections.abc import Mapping, Sequence

from simshard.model.meshes.mesh import COMPONENT_NAMES
from simshard.model.tree import Node, child, text_node, text_of

_VECTOR = ["x", "y", "z"]
_TENSOR = [row + column for row in _VECTOR for column in _VECTOR]
# By the number of components.
OPENFOAM_COMPONENTS = {3: _VECTOR, 6: ["xx", "xy", "xz", "yy", "yz", "zz"], 9: _TENSOR}
_VTK_COMPONENTS = {3: _VECTOR, 6: ["xx", "yy", "zz", "xy", "yz", "xz"], 9: _TENSOR}


def stated_components(nodes: Sequence[Node], count: int) -> list[str] | None:
    """Return the names of a field's `count` components, if its nodes state them.

    `nodes` are its one array, or an array for each component. Only OpenFOAM's have `Dimensions`.
    """
    names = [name for node in nodes for name in text_of(node, COMPONENT_NAMES).splitlines()]
    if len(names) == count:
        return names
    is_openfoam = all(child(node, "Dimensions") for node in nodes)
    return OPENFOAM_COMPONENTS.get(count) if is_openfoam else None


def with_component_names(node: Node, names: Mapping[str, list[str]], folder: str = "") -> Node:
    """Return a copy of a tree in which the arrays at these paths state these names."""
    below = []
    for own in node[2]:
        if own_names := names.get(path := folder + own[0]):
            others = [other for other in own[2] if other[0] != COMPONENT_NAMES]
            stated = text_node(COMPONENT_NAMES, "\n".join(own_names))
            below.append([*own[:2], [*others, stated], own[3]])
        else:
            below.append(with_component_names(own, names, f"{path}/"))
    return [*node[:2], below, node[3]]


def vtk_order(names: Sequence[str]) -> list[int]:
    """Return the positions of the named components, in the order in which VTK expects them.

    A name ends with its directions, as `xy`, `SZX` or `S13` do. Other components keep their order.
    """
    wanted, rank = _VTK_COMPONENTS.get(len(names), []), 1 if len(names) == 3 else 2
    stems = {name[:-rank] for name in names}
    directions = [name[-rank:].lower() for name in names]
    if rank == 2:  # A single digit may as well count species or modes.
        directions = [pair.translate(str.maketrans("123", "xyz")) for pair in directions]
    if len(names) == 6:
        directions = ["".join(sorted(pair)) for pair in directions]
    if len(stems) != 1 or sorted(directions) != sorted(wanted):
        return list(range(len(names)))
    return [directions.index(direction) for direction in wanted]
