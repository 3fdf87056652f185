"""Reads vectors whole, and sets and deletes the fields of one time step.

The functions that change a tree do so in place, so give them a `copy_of` it.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from simshard.model import feature_names
from simshard.model.errors import SampleError
from simshard.model.feature_names import (
    FieldPaths,
    ambiguous,
    fields_matching,
    fields_named,
    is_global,
)
from simshard.model.meshes.patches import patches_of
from simshard.model.meshes.zone_view import SOLUTIONS, zones_in
from simshard.model.meshes.zones import components, grid_location
from simshard.model.naming import cgns_name
from simshard.model.tree import (
    GLOBAL,
    Array,
    Node,
    as_characters,
    child,
    data_array,
    is_path_or_tail,
    new_base,
    text_node,
    walk,
)
from simshard.model.wording import listed


class Field(NamedTuple):
    """One array, or the components of a vector or tensor, which are nodes of their own."""

    nodes: list[Node]
    shape: tuple[int, ...] = ()  # of the components

    def value(self) -> Any:
        """Return the array, or a new one with the components on its last axes."""
        if not self.shape:
            return self.nodes[0][1]
        stacked = np.stack([node[1] for node in self.nodes], axis=-1)
        return stacked.reshape(*stacked.shape[:-1], *self.shape)


def copy_of(node: Node) -> Node:
    """Return a copy of a tree's nodes, which shares its arrays."""
    name, value, below, label = node
    return [name, value, list(map(copy_of, below)), label]


def vectors_among(nodes: list[Node]) -> dict[str, Field]:
    """Return, by name, the vectors and tensors whose components are all among these arrays."""
    arrays = {node[0]: node for node in nodes if node[1] is not None}
    return _with_nodes(feature_names.vectors_among(arrays), arrays)


def _with_nodes(fields: Mapping[str, FieldPaths], arrays: dict[str, Node]) -> dict[str, Field]:
    """Return the fields with their nodes, except vectors whose components differ in shape."""
    found = {
        path: Field([arrays[each] for each in paths], shape)
        for path, (paths, shape) in fields.items()
    }
    return {
        path: field
        for path, field in found.items()
        if len({None if node[1] is None else np.shape(node[1]) for node in field.nodes}) == 1
        and not (field.shape and field.nodes[0][1] is None)
    }


def fields_in(
    tree: Node,
    name: str,
    rule: Callable[[str, tuple[str, ...]], Mapping[str, FieldPaths]] = fields_matching,
) -> dict[str, Field]:
    """Return, by path, the arrays and vectors of a tree that `name` stands for."""
    arrays = {path: node for path, node in walk(tree) if node[3] == "DataArray_t"}
    return _with_nodes(rule(name, tuple(arrays)), arrays)


def only_field(name: str, fields: dict[str, Field]) -> tuple[str, Field] | None:
    """Return the one of the fields, with its path, or None if there is none."""
    if len(fields) > 1:
        raise ambiguous(name, fields)
    return next(iter(fields.items()), None)


def whole_vector(path: str, field: Field) -> Array:
    """Return a vector's value. One of parameters, such as an inlet's velocity, has one axis."""
    value: Array = field.value()
    return value[0] if is_global(path) and np.shape(field.nodes[0][1]) == (1,) else value


def _arrays_first(name: str, fields: dict[str, Field]) -> dict[str, Field]:
    """Return the arrays that have the name itself or, if there are none, all the fields."""
    named = feature_names.matching_paths(name, fields)
    return {path: fields[path] for path in named if not fields[path].shape} or fields


def _holder_of(tree: Node, path: str) -> Node:
    above = path.rpartition("/")[0]
    return next((node for own, node in walk(tree) if own == above), tree)


def delete_field(tree: Node, name: str) -> bool:
    """Delete the one array or vector that `name` stands for, and return whether there was one."""
    if not (found := only_field(name, _arrays_first(name, fields_in(tree, name)))):
        return False
    path, field = found
    holder, gone = _holder_of(tree, path), set(map(id, field.nodes))
    holder[2] = [node for node in holder[2] if id(node) not in gone]
    return True


class _Place(NamedTuple):
    """Somewhere that a new field can go."""

    path: str
    shape: tuple[int, ...]  # with which the field's shape must begin
    parent: Node
    holder: Node  # which is perhaps not yet below its parent
    is_patch: bool = False


def set_field(tree: Node, time: float, name: str, given: Any) -> None:
    """Replace the field that `name` stands for, or add one where its size fits."""
    # No pattern, so that a new field `T*` does not replace `T`.
    matches = _arrays_first(name, fields_in(tree, name, fields_named))
    value = _as_value(name, given)
    fitting = [path for path, field in matches.items() if _can_replace(path, field, value)]
    if len(fitting) > 1:
        raise ambiguous(name, fitting)
    if fitting:
        _replace(tree, fitting[0], matches[fitting[0]], value)
    elif matches:
        shapes = listed(f"{path} {np.shape(field.value())}" for path, field in matches.items())
        raise SampleError(
            f"an array of shape {value.shape} cannot replace {shapes}. For another field of that "
            'name, give more of its path, as in "VertexFields/p"'
        )
    else:
        _add(tree, time, name, value)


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


def _can_replace(path: str, field: Field, value: Array) -> bool:
    old = field.nodes[0][1]
    if old is None:
        return True
    if is_global(path):
        # A parameter is not to be lost to a field that happens to have its name.
        is_parameter = _is_single(np.asarray(old))
        return not is_parameter or (value.shape == field.shape or _is_single(value))
    return value.shape[: np.ndim(old)] == np.shape(old)


def _replace(tree: Node, path: str, old: Field, value: Array) -> None:
    holder, name = _holder_of(tree, path), path.rpartition("/")[2]
    if is_global(path) and value.shape == old.shape:
        new = components(name, value[None])
    elif is_global(path) or old.nodes[0][1] is None:
        new = [data_array(name, value)]
    else:
        new = _split(name, value, np.ndim(old.nodes[0][1]))
    descriptions = {node[0]: node[2] for node in old.nodes}
    for node in new:
        node[2] = descriptions.get(node[0], [])
    gone = set(map(id, old.nodes))
    position = next(index for index, node in enumerate(holder[2]) if id(node) in gone)
    holder[2] = [node for node in holder[2] if id(node) not in gone]
    _insert(holder, position, new)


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
    places = [each for each in _places(tree) if not folder or _is_named(each, folder)]
    fitting = [each for each in places if value.shape[: len(each.shape)] == each.shape]
    # The whole mesh goes before a patch of the same size, and so does `Global` for one value.
    fitting = [each for each in fitting if not each.is_patch] or fitting
    is_single = _is_single(value) and (value.dtype == "S1" or not fitting or fitting[0].is_patch)
    if folder == GLOBAL or (not folder and (is_single or not places)):
        base = child(tree, GLOBAL) or new_base(GLOBAL, 1, 1, time)
        place, nodes = _Place(GLOBAL, (), tree, base), [data_array(leaf, value)]
    elif len(fitting) == 1:
        place, nodes = fitting[0], _split(leaf, value, len(fitting[0].shape))
    elif fitting:
        paths = listed(f'"{each.path}/{leaf}"' for each in fitting)
        raise SampleError(f'by its size, "{name}" could be any of {paths}; give more of the path')
    else:
        sizes = listed((f"{each.path} {each.shape}" for each in places or _places(tree)), 12)
        problem = f"has shape {value.shape}, which fits nowhere" if places else "is in no zone"
        raise SampleError(
            f'"{name}" {problem}. The places are: {sizes}. For values that lie on no mesh, '
            f'set "{GLOBAL}/{leaf}"'
        )
    if not any(node is place.holder for node in place.parent[2]):
        place.parent[2].append(place.holder)
    _insert(place.holder, len(place.holder[2]), nodes)


def _is_named(place: _Place, folder: str) -> bool:
    """Return whether `folder` is a tail of the path of the place, or of its zone."""
    zone = place.path.rpartition("/")[0]
    return is_path_or_tail(folder, place.path) or is_path_or_tail(folder, zone)


def _places(tree: Node) -> Iterator[_Place]:
    for zone in zones_in(tree):
        for location, name in SOLUTIONS.items():
            if math.prod(zone.shapes[location]):
                new = [name, None, [grid_location(location)], "FlowSolution_t"]
                holder = next(iter(zone.solutions(location)), new)
                yield _Place(f"{zone.path}/{holder[0]}", zone.shapes[location], zone.node, holder)
        for patch in (each for each in patches_of(zone) if each.faces is None):
            holder = child(zone.node, patch.name) or _region_of(zone.node, patch.name)
            yield _Place(f"{zone.path}/{patch.name}", patch.members.shape, zone.node, holder, True)


def _region_of(zone: Node, boundary: str) -> Node:
    """Return a new node for the fields of a boundary."""
    given = (node for path, node in walk(zone) if path.endswith(f"/{boundary}/GridLocation"))
    below = [*map(list, given), text_node("BCRegionName", boundary)]
    return [boundary, None, below, "ZoneSubRegion_t"]
