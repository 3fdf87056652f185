"""Finds the named parts of a zone: its boundaries, sets and regions, with their own fields."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.shapes import grid_points
from simshard.model.meshes.zone_arrays import ZoneArray, arrays_in
from simshard.model.meshes.zone_view import (
    CELLS,
    LISTED,
    POINTS,
    SOLUTION_TYPES,
    FieldNodes,
    ZoneView,
    point_set_of,
)
from simshard.model.tree import Array, Node, as_text, child, children, text_node, text_of, walk

# The kind of a patch at which two zones meet.
INTERFACE = "interface"


class Patch:
    """A named set of a zone's points or elements. Nothing is read before it is asked for.

    Its `kind` is its BCType, `INTERFACE`, or "" if it is no boundary. `holders` are the nodes with
    its own fields, by path.
    """

    def __init__(self, zone: ZoneView, node: Node, kind: str, holders: dict[str, Node]) -> None:
        self.name: str = node[0]
        self.family, self.kind = text_of(node, "FamilyName"), kind
        self.size = zone.num_listed(node)  # the number of rows in its fields
        self._zone, self._node, self._holders = zone, node, holders
        self._location = text_of(node, "GridLocation", POINTS)
        self._form, self._numbers = point_set_of(node)
        are_points = self._location == POINTS and self._form.startswith("Point")
        self.of_points: bool = self._location != CELLS if zone.is_structured else are_points

    @cached_property
    def members(self) -> Array:
        """Return the indices of its points, or the ids of its elements."""
        zone = self._zone
        if self.faces is not None:
            return np.unique(self.faces)
        if zone.is_structured:
            return self._flat(self._indices, zone.shapes[self._location])
        members: Array = self._indices[0]
        if self.of_points and not 0 <= members.min() <= members.max() < zone.num_points:
            raise SampleError(f'"{self.name}" names points that zone "{zone.path}" lacks')
        return members

    @cached_property
    def faces(self) -> Array | None:
        """Return the corners of its faces if they are no elements, as in a structured zone.

        Its members are then the points, and its fields have a row for each face.
        """
        if not self._zone.is_structured or self._location in (POINTS, CELLS):
            return None
        shape = self._zone.shapes[POINTS]
        steps = _steps_to_corners(self._indices, shape, self._location)
        return np.column_stack([self._flat(self._indices + at[:, None], shape) for at in steps])

    @property
    def arrays(self) -> list[ZoneArray]:
        """Return its own fields, unread."""
        found = (arrays_in(*holder, LISTED, (self.size,)) for holder in self._holders.items())
        return [array for arrays in found for array in arrays if array.fits]

    @cached_property
    def fields(self) -> FieldNodes:
        """Read its own fields. One that has a single component comes without an axis for it."""
        return {
            array.name: [
                array.name,
                array.rows().ravel() if array.is_scalar else array.rows(),
                *array.node[2:],
            ]
            for array in self.arrays
        }

    def holder_for_fields(self) -> Node:
        """Return the node into which a new field goes. If it is new, it is not yet in the zone."""
        location = map(list, children(self._node, "GridLocation_t"))
        new = [
            self.name,
            None,
            [*location, text_node("BCRegionName", self.name)],
            "ZoneSubRegion_t",
        ]
        return child(self._zone.node, self.name) or new

    @cached_property
    def _indices(self) -> Array:
        """Return its list, or the list that its range stands for, with a row for each axis."""
        rank = len(self._zone.shapes[POINTS]) if self._zone.is_structured else 1
        given = np.asarray(self._numbers, np.int64).reshape(rank, -1) - 1
        if not self._form.endswith("Range"):
            return given
        return grid_points([np.arange(ends.min(), ends.max() + 1) for ends in given]).T

    def _flat(self, indices: Array, shape: tuple[int, ...]) -> Array:
        try:
            return np.asarray(np.ravel_multi_index(tuple(indices), shape, order="F"))
        except ValueError:
            raise SampleError(f'"{self.name}" lies outside zone "{self._zone.path}"') from None


def patches_of(zone: ZoneView) -> list[Patch]:
    """Return a zone's boundaries, then its other regions, then its interfaces to other zones."""
    regions = [node for node in zone.node[2] if node[3] in ("ZoneSubRegion_t", *SOLUTION_TYPES)]
    by_boundary: dict[str, dict[str, Node]] = defaultdict(dict)
    for node in regions:
        by_boundary[text_of(node, "BCRegionName")][f"{zone.path}/{node[0]}"] = node
    patches = []
    for path, node in _below(zone, "ZoneBC_t", "BC_t"):
        below = walk(node, f"{path}/")
        data = {at: own for at, own in below if own[3] in ("BCData_t", "UserDefinedData_t")}
        kind = "BCGeneral" if node[1] is None else as_text(np.asarray(node[1])).strip("\0 ")
        patches.append(Patch(zone, node, kind, by_boundary[node[0]] | data))
    patches += [Patch(zone, node, "", {f"{zone.path}/{node[0]}": node}) for node in regions]
    links = _below(zone, "ZoneGridConnectivity_t", "GridConnectivity1to1_t", "GridConnectivity_t")
    patches += [Patch(zone, node, INTERFACE, {}) for _, node in links if not _is_periodic(node)]
    return [patch for patch in patches if patch.size]


def _below(zone: ZoneView, group_type: str, *labels: str) -> Iterator[tuple[str, Node]]:
    for group in children(zone.node, group_type):
        path = f"{zone.path}/{group[0]}"
        yield from ((f"{path}/{node[0]}", node) for node in group[2] if node[3] in labels)


def _is_periodic(link: Node) -> bool:
    """Return whether a link leads to the other side of the domain, and so lies on its boundary."""
    return any(node[3] == "Periodic_t" for _, node in walk(link))


def _steps_to_corners(indices: Array, shape: tuple[int, ...], location: str) -> list[Array]:
    """Return the steps from a face's first point to its corners, for the faces at `indices`."""
    if location[0] in "IJK":
        normal = "IJK".index(location[0])
    else:
        # Of the axes along which the patch does not extend, the likeliest: only across its own
        # direction can a face have the last point's index.
        flat = [axis for axis, row in enumerate(indices) if row.min() == row.max()]
        normal = max(flat, key=lambda a: (indices[a, 0] == shape[a] - 1, indices[a, 0] == 0))
    along = np.delete(np.eye(len(shape), dtype=np.int64), normal, axis=0)
    return [0 * along[0], along[0], *([along.sum(axis=0), along[1]] if len(along) > 1 else [])]
