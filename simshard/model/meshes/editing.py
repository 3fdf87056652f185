"""Sets and deletes the fields of one time step.

The functions that change a tree do so in place, so give them a `copy_of` it.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.feature_names import FieldPaths, is_global, leaf_name, names_of
from simshard.model.meshes.patches import patches_of
from simshard.model.meshes.zone_view import SOLUTIONS, zones_in
from simshard.model.meshes.zones import components
from simshard.model.naming import cgns_name
from simshard.model.tree import (
    GLOBAL,
    Array,
    Node,
    as_characters,
    child,
    data_array,
    new_base,
    text_node,
)
from simshard.model.tree_index import TreeIndex, value_of_field
from simshard.model.wording import listed


def copy_of(node: Node) -> Node:
    """Return a copy of a tree's nodes, which shares its arrays."""
    name, value, below, label = node
    return [name, value, list(map(copy_of, below)), label]


def delete_field(trees: Iterable[Node], name: str) -> bool:
    """Delete from each step the array or vector of this name, and return whether any had one."""
    indexes = list(map(TreeIndex, trees))
    # All steps decide together. In one without the parameter `U`, that name gives `Ux` and `Uy`.
    names = names_of({path: label for step in indexes for path, label in step.names.types.items()})
    fields = names.preferred(name) if names.resolve(name) else []
    meant = {path for field in fields for path in field.arrays}
    was_found = False
    for index in indexes:
        own = index.names.preferred(name)
        if any(field.arrays[0] in meant and index.is_readable(field) for field in own):
            _take_out(index, index.one(name))
            was_found = True
    return was_found


def would_replace(index: TreeIndex, name: str) -> bool:
    """Return whether assigning to a name replaces a field, and does not add one.

    A new field `T*` does not replace `T`. Nor does `U` replace `Ux` and `Uy`, since the caller may
    have made it of them, and go on to delete them.
    """
    names = index.names
    return not names.is_last_resort(name) and any(map(index.is_readable, names.resolve(name)))


def _take_out(index: TreeIndex, field: FieldPaths) -> int:
    """Remove a field's nodes from their holder, and return the position of the first."""
    holder, gone = index.holder(field), set(map(id, index.nodes(field)))
    position = next(number for number, node in enumerate(holder[2]) if id(node) in gone)
    holder[2] = [node for node in holder[2] if id(node) not in gone]
    return position


class _FieldSite(NamedTuple):
    """Somewhere that a new field can go."""

    path: str
    shape: tuple[int, ...]  # with which the field's shape must begin
    parent: Node
    holder: Node  # which is perhaps not yet below its parent
    is_patch: bool = False


def set_field(tree: Node, time: float, name: str, given: Any) -> None:
    """Replace the field that `name` stands for, or add one where its size fits."""
    index, value = TreeIndex(tree), _as_value(name, given)
    if not would_replace(index, name):
        # `force` goes beside the parameters `force_x` and `force_y`.
        parameters = index.names.vectors.get(f"{GLOBAL}/{name}")
        if parameters and parameters.shape == value.shape:
            name = parameters.path
        _add(tree, time, name, value)
        return
    field = index.one(name)
    nodes = index.nodes(field)
    if not _can_replace(field, nodes[0][1], value):
        shape = np.shape(value_of_field(field, nodes))
        raise SampleError(
            f"an array of shape {value.shape} cannot replace {field.path} {shape}. For another "
            'field of that name, give more of its path, as in "VertexFields/p"'
        )
    _replace(index, field, value)


def _as_value(name: str, given: Any) -> Array:
    if isinstance(given, str):
        return as_characters(given)
    if isinstance(given, np.ma.MaskedArray):
        raise SampleError(f'"{name}" is a masked array; set its values and its mask separately')
    # A copy, since the caller may fill the same array again for the next step.
    value = np.atleast_1d(np.asarray(given)).copy()
    if value.dtype.kind == "O":
        raise SampleError(f'"{name}" must be numbers or a text, not {type(given).__name__}')
    return value


def _is_single(value: Array) -> bool:
    return value.shape == (1,) or value.dtype == "S1"


def _can_replace(field: FieldPaths, old: Array | None, value: Array) -> bool:
    if old is None:
        return True
    if is_global(field.path):
        # A parameter is not to be lost to a field that happens to have its name.
        is_parameter = _is_single(np.asarray(old))
        return not is_parameter or (value.shape == field.shape or _is_single(value))
    return value.shape[: np.ndim(old)] == np.shape(old)


def _replace(index: TreeIndex, field: FieldPaths, value: Array) -> None:
    name, old = leaf_name(field.path), index.nodes(field)
    if is_global(field.path) and value.shape == field.shape:
        new = components(name, value[None])
    elif is_global(field.path) or old[0][1] is None:
        new = [data_array(name, value)]
    else:
        new = _split(name, value, np.ndim(old[0][1]))
    descriptions = {node[0]: node[2] for node in old}
    for node in new:
        node[2] = descriptions.get(node[0], [])
    _insert(index.holder(field), _take_out(index, field), new)


def _split(name: str, value: Array, rank: int) -> list[Node]:
    """Split a field into components, which are on the axes after the first `rank`."""
    if value.size == math.prod(value.shape[:rank]):
        return [data_array(name, value.reshape(value.shape[:rank]))]
    nodes = components(name, value.reshape(math.prod(value.shape[:rank]), *value.shape[rank:]))
    return [
        data_array(own, rows.reshape(value.shape[:rank] + rows.shape[1:]))
        for own, rows, *_ in nodes
    ]


def _insert(holder: Node, position: int, nodes: list[Node]) -> None:
    for node in nodes:
        if (name := cgns_name(node[0])) != node[0]:
            node[0], node[2] = name, [text_node("OriginalName", node[0])]
        if child(holder, name):
            raise SampleError(f'"{holder[0]}" has a "{name}" already; choose another name')
    holder[2][position:position] = nodes


def _add(tree: Node, time: float, name: str, value: Array) -> None:
    folder, _, leaf = name.rpartition("/")
    places = [place for place in _places(tree) if not folder or _is_named(place, folder)]
    fitting = [place for place in places if value.shape[: len(place.shape)] == place.shape]
    # The whole mesh goes before a patch of the same size, and so does `Global` for one value.
    fitting = [place for place in fitting if not place.is_patch] or fitting
    is_single = _is_single(value) and (value.dtype == "S1" or not fitting or fitting[0].is_patch)
    if folder == GLOBAL or (not folder and (is_single or not places)):
        base = child(tree, GLOBAL) or new_base(GLOBAL, 1, 1, time)
        place, nodes = _FieldSite(GLOBAL, (), tree, base), [data_array(leaf, value)]
    elif len(fitting) == 1:
        place, nodes = fitting[0], _split(leaf, value, len(fitting[0].shape))
    elif fitting:
        paths = listed(f'"{place.path}/{leaf}"' for place in fitting)
        raise SampleError(f'by its size, "{name}" could be any of {paths}; give more of the path')
    else:
        sizes = listed((f"{place.path} {place.shape}" for place in places or _places(tree)), 12)
        problem = f"has shape {value.shape}, which fits nowhere" if places else "is in no zone"
        raise SampleError(
            f'"{name}" {problem}. The places are: {sizes}. For values that lie on no mesh, '
            f'set "{GLOBAL}/{leaf}"'
        )
    if not any(node is place.holder for node in place.parent[2]):
        place.parent[2].append(place.holder)
    _insert(place.holder, len(place.holder[2]), nodes)


def _is_named(place: _FieldSite, folder: str) -> bool:
    """Return whether `folder` is a tail of the path of the place, or of its zone."""
    zone = place.path.rpartition("/")[0]
    return any(f"/{path}".endswith(f"/{folder}") for path in (place.path, zone))


def _places(tree: Node) -> Iterator[_FieldSite]:
    for zone in zones_in(tree):
        for location in SOLUTIONS:
            if math.prod(zone.shapes[location]):
                holder = zone.holder_for(location)
                path = f"{zone.path}/{holder[0]}"
                yield _FieldSite(path, zone.shapes[location], zone.node, holder)
        for patch in (patch for patch in patches_of(zone) if patch.faces is None):
            path = f"{zone.path}/{patch.name}"
            yield _FieldSite(path, patch.members.shape, zone.node, patch.holder_for_fields(), True)
