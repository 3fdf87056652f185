"""What the built-in transforms share: their interface, the cache, and the building of zones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, TypeVar

import numpy as np

from simshard.codec.blocks import are_same
from simshard.model.errors import SampleError
from simshard.model.meshes.editing import copy_of
from simshard.model.meshes.patches import patches_of
from simshard.model.meshes.shells import is_structure
from simshard.model.meshes.solver_numbers import ELEMENT_NUMBERS
from simshard.model.meshes.zone_view import CELLS, POINTS, SOLUTIONS, FieldNodes, ZoneView, zones_in
from simshard.model.tree import Array, Node, child, children, holds_fields, new_base, text_of
from simshard.model.wording import listed
from simshard.transforms.meaning import meanings_in, restore_meanings

T = TypeVar("T")

# The descriptor on the fields of `geometry`, since those cannot be averaged like others.
MEASURE = "Measure"
SIZE, CENTRE, NORMAL = "size", "centre", "normal"
_OF_PATCHES = ("ZoneBC_t", "ZoneGridConnectivity_t", "IndexArray_t", "IndexRange_t")


class BuiltIn(ABC):
    """A built-in transform, for the steps of one run. It keeps what it worked out for a mesh."""

    def __init__(self, notes: list[str]) -> None:
        self.notes = notes
        self._cache: dict[str, tuple[list[tuple[str, Array]], Any]] = {}
        self._locations: dict[str, str] = {}

    def __call__(self, tree: Node, time: float) -> Node:
        """Return the transformed step, and leave the given one as it is."""
        tree = copy_of(tree)
        if not (zones := zones_in(tree)):
            raise SampleError("it has no mesh")
        meanings = meanings_in(tree)
        self.change(tree, time, zones)
        restore_meanings(tree, meanings)
        return tree

    @abstractmethod
    def change(self, tree: Node, time: float, zones: list[ZoneView]) -> None:
        """Transform a step in place."""

    def once(self, key: str, zones: Iterable[ZoneView], compute: Callable[[], T]) -> T:
        """Return `compute()`, or its last result for `key` if the zones' meshes are the same."""
        arrays = [item for zone in zones for item in _mesh_arrays(zone)]
        if key not in self._cache or not _is_same_mesh(self._cache[key][0], arrays):
            self._cache.pop(key, None)  # before another takes as much memory
            self._cache[key] = arrays, compute()
        result: T = self._cache[key][1]
        return result

    def location_for(self, zone: ZoneView, at: Literal["points", "cells"] | None) -> str:
        """Return the location that `at` names. By default it is the cells if they have fields.

        A zone's first step decides, so that a field that comes later changes nothing.
        """
        if at == "cells" and not zone.dimension:
            raise SampleError(f'zone "{zone.path}" has no cells')
        # Every structure has those numbers, also one whose results are all on its nodes.
        results = zone.fields(CELLS).keys() - ({ELEMENT_NUMBERS} if is_structure(zone) else set())
        on_cells = at == "cells" or (at is None and results)
        return self._locations.setdefault(zone.path, CELLS if on_cells else POINTS)

    def note(self, *texts: str) -> None:
        """Tell the user, once, of something that was left out, or of a setting that may help."""
        self.notes += [text for text in texts if text not in self.notes]

    def note_lost_fields(self, name: str, zone: ZoneView, used: Collection[str] = ()) -> None:
        """Tell of the fields on neither points nor cells, unless their holder is `used`."""
        kept = {id(holder) for location in SOLUTIONS for holder in zone.solutions(location)}
        holders = (node for node in zone.node[2] if holds_fields(node) and id(node) not in kept)
        lost = [holder[0] for holder in holders if children(holder, "DataArray_t")]
        lost += [patch.name for patch in patches_of(zone) if patch.arrays]
        if lost := [holder for holder in lost if holder not in used]:
            self.note(f"{name} leaves out the values on {listed(dict.fromkeys(lost))}.")
        self.note_misfits(name, zone)

    def note_misfits(self, name: str, zone: ZoneView) -> None:
        """Tell of the fields that a transform leaves out for their size. No check will see them."""
        for misfit in zone.field_misfits():
            self.note(f"{name} leaves out a field: {misfit.problem}{misfit.detail}.")


def _mesh_arrays(zone: ZoneView) -> list[tuple[str, Array]]:
    """Return the arrays that make up a zone's points, elements and patches, with their paths."""
    arrays = [(zone.path, zone.node[1]), *zone.mesh_arrays(*_OF_PATCHES)]
    return [(path, np.asarray(value)) for path, value in arrays]


def _is_same_mesh(old: list[tuple[str, Array]], new: list[tuple[str, Array]]) -> bool:
    return len(old) == len(new) and all(
        path == other_path and are_same(array, other)
        for (path, array), (other_path, other) in zip(old, new, strict=True)
    )


def measure_of(node: Node) -> str:
    """Return which of `geometry`'s fields a node is, or "" for any other."""
    return text_of(node, MEASURE)


def without_measures(fields: FieldNodes) -> FieldNodes:
    """Return the fields without those of `geometry`, which are not true of another mesh."""
    return {name: node for name, node in fields.items() if not measure_of(node)}


def with_values(node: Node, values: Array) -> Node:
    """Return a field with other values, and its name and descriptors."""
    name, _, below, label = node
    return [name, values, below, label]


def add_fields(zone: ZoneView, location: str, nodes: Iterable[Node]) -> None:
    """Add fields with a row for each point or cell to a zone, or raise if a name is taken."""
    taken, holder = zone.fields(location), zone.holder_for(location)
    for node in nodes:
        if node[0] in taken:
            raise SampleError(
                f'it has a field "{node[0]}" already. Give that another name with fields.rename'
            )
        holder[2].append(with_values(node, zone.shaped(node[1], location)))
    if children(holder, "DataArray_t") and not any(holder is own for own in zone.node[2]):
        zone.node[2].append(holder)


def remove_fields(zone: ZoneView, location: str, nodes: Iterable[Node]) -> None:
    """Remove fields that the zone's view gave, and any holder that they leave empty."""
    # A view's nodes are copies, but have the same list of children as their originals.
    gone = {id(node[2]) for node in nodes}
    for holder in zone.solutions(location):
        holder[2] = [node for node in holder[2] if id(node[2]) not in gone]
        if not children(holder, "DataArray_t"):
            zone.node[2] = [node for node in zone.node[2] if node is not holder]


def replace_zones(
    tree: Node, time: float, old: list[ZoneView], new: list[tuple[int, int, Node]]
) -> None:
    """Take zones out of a step, and put others in, each with its cell and space dimensions."""
    gone = {id(zone.node) for zone in old}
    for base in children(tree, "CGNSBase_t"):
        had_zones = bool(children(base, "Zone_t"))
        base[2] = [node for node in base[2] if id(node) not in gone]
        if had_zones and not children(base, "Zone_t"):
            tree[2] = [node for node in tree[2] if node is not base]
    for dimension, space, zone in new:
        name = f"Base_{dimension}_{space}"
        if not (target := child(tree, name)):
            tree[2].append(target := new_base(name, dimension, space, time))
        while child(target, zone[0]):
            zone[0] += "_"
        target[2].append(zone)
