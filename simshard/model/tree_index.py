"""`TreeIndex`, which finds the nodes that a name stands for in one time step."""

from typing import Any

import numpy as np

from simshard.model.feature_names import FieldPaths, is_global, names_of
from simshard.model.tree import Node

# A node, its name, its holder, its number there, the holder's size and the holder's own slot.
# It is a plain tuple, since a named one would double the time to index a tree.
_Slot = tuple[Node, str, Node, int, int, Any]


class TreeIndex:
    """A tree's nodes by name. A tree is plain lists, so ask `is_current` before using one again."""

    def __init__(self, tree: Node) -> None:
        self._tree = tree
        self._slots: dict[str, _Slot] = {}
        self._sizes: list[tuple[Node, int]] = []
        self._visit(tree, "", None)
        self.names = names_of({path: at[0][3] for path, at in self._slots.items()})

    def _visit(self, holder: Node, folder: str, above: _Slot | None) -> None:
        size = len(holder[2])
        if holder[3] != "DataArray_t":
            self._sizes.append((holder, size))
        for number, node in enumerate(holder[2]):
            path = folder + node[0]
            at = self._slots[path] = node, node[0], holder, number, size, above
            if node[2]:
                self._visit(node, path + "/", at)

    def is_current(self, tree: Node, name: str) -> bool:
        """Return whether this is the tree, and what a name stood for is still where it was."""
        # A new node in any holder could have a bare name.
        is_bare = "/" not in name
        if tree is not self._tree or (is_bare and any(len(h[2]) != n for h, n in self._sizes)):
            return False
        paths = (path for field in self.names.preferred(name) for path in field.arrays)
        return all(_is_unmoved(self._slots[path]) for path in paths)

    def has(self, name: str) -> bool:
        """Return whether a name stands for anything here."""
        return any(map(self.is_readable, self.names.preferred(name)))

    def one(self, name: str) -> FieldPaths:
        """Return the one array or vector that a name stands for, or raise `KeyError`."""
        if not self.is_readable(field := self.names.one(name)):
            raise KeyError(f'the components of "{name}" differ in shape')
        return field

    def is_readable(self, field: FieldPaths) -> bool:
        """Return whether a field is one node, or has components that are arrays of one shape."""
        if not field.shape:
            return True
        shapes = {None if node[1] is None else np.shape(node[1]) for node in self.nodes(field)}
        return len(shapes) == 1 and None not in shapes

    def nodes(self, field: FieldPaths) -> list[Node]:
        """Return the node of an array, or those of a vector's components."""
        return [self._slots[path][0] for path in field.arrays]

    def holder(self, field: FieldPaths) -> Node:
        """Return the node above a field's own."""
        return self._slots[field.arrays[0]][2]


def _is_unmoved(at: _Slot | None) -> bool:
    while at:
        node, name, holder, number, num_siblings, at = at
        if len(holder[2]) != num_siblings or holder[2][number] is not node or node[0] != name:
            return False
    return True


def value_of_field(field: FieldPaths, nodes: list[Node]) -> Any:
    """Return an array, or a new one with a vector's components on its last axes.

    A vector of parameters, such as an inlet's velocity, has only those axes.
    """
    if not field.shape:
        return nodes[0][1]
    stacked = np.stack([node[1] for node in nodes], axis=-1)
    rows = stacked.shape[:-1]
    return stacked.reshape(
        field.shape if is_global(field.path) and rows == (1,) else rows + field.shape
    )
