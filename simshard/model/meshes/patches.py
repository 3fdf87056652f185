"""Finds the named parts of a zone: its boundaries, sets and regions, with their own fields."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.shapes import grid_points
from simshard.model.meshes.zone_view import CELLS, POINT_SETS, POINTS, FieldNodes, ZoneView
from simshard.model.tree import Array, Node, as_text, child, children, text_of, walk

# The kind of a patch at which two zones meet.
INTERFACE = "interface"
_HOLDERS = ("ZoneSubRegion_t", "FlowSolution_t", "DiscreteData_t")


class Patch(NamedTuple):
    """A named set of a zone's points or elements."""

    name: str
    family: str
    kind: str  # its BCType, `INTERFACE`, or "" if it is no boundary
    of_points: bool
    members: Array  # the indices of its points, or the ids of its elements
    fields: FieldNodes  # with a row for each member
    # The faces of a structured zone are no elements. Its members are then the points, and this
    # has, for each face that has a value in `fields`, its corners.
    faces: Array | None = None


def patches_of(zone: ZoneView) -> list[Patch]:
    """Return a zone's boundaries, then its other regions, then its interfaces to other zones."""
    regions = [node for node in zone.node[2] if node[3] in _HOLDERS]
    patches = []
    for node in boundaries_of(zone):
        own = [each for each in regions if text_of(each, "BCRegionName") == node[0]]
        data = [each for _, each in walk(node) if each[3] in ("BCData_t", "UserDefinedData_t")]
        kind = "BCGeneral" if node[1] is None else as_text(node[1]).strip("\0 ")
        patches.append(_patch(zone, node, kind, [*own, *data]))
    patches += [_patch(zone, node, "", [node]) for node in regions]
    links = _below(zone, "ZoneGridConnectivity_t", "GridConnectivity1to1_t", "GridConnectivity_t")
    patches += [_patch(zone, node, INTERFACE, []) for node in links if not _is_periodic(node)]
    return [patch for patch in patches if patch]


def boundaries_of(zone: ZoneView) -> list[Node]:
    """Return a zone's `BC_t` nodes."""
    return list(_below(zone, "ZoneBC_t", "BC_t"))


def _below(zone: ZoneView, group: str, *labels: str) -> Iterator[Node]:
    return (node for each in children(zone.node, group) for node in each[2] if node[3] in labels)


def _is_periodic(link: Node) -> bool:
    """Return whether a link leads to the other side of the domain, and so lies on its boundary."""
    return any(node[3] == "Periodic_t" for _, node in walk(link))


def _patch(zone: ZoneView, node: Node, kind: str, holders: list[Node]) -> Patch | None:
    given = next(filter(None, (child(node, name) for name in POINT_SETS)), None)
    if given is None or given[1] is None or not np.size(given[1]):
        return None
    location, numbers = text_of(node, "GridLocation", POINTS), np.asarray(given[1], np.int64)
    of_points, faces = location == POINTS and given[0].startswith("Point"), None
    if zone.is_structured:
        indices = _indices(numbers.reshape(len(zone.shapes[POINTS]), -1) - 1, given[0])
        members, faces = _structured_members(zone, node[0], indices, location)
        of_points = location != CELLS
    else:
        members = _indices(numbers.reshape(1, -1) - 1, given[0])[0]
    if of_points and not 0 <= members.min() <= members.max() < zone.num_points:
        raise SampleError(f'"{node[0]}" names points that zone "{zone.path}" lacks')
    count = len(members if faces is None else faces)
    fields = {
        name: [name, rows, below, label]
        for holder in holders
        for name, value, below, label in children(holder, "DataArray_t")
        if value is not None and (rows := _as_rows(np.asarray(value), count)) is not None
    }
    return Patch(node[0], text_of(node, "FamilyName"), kind, of_points, members, fields, faces)


def _as_rows(value: Array, count: int) -> Array | None:
    if value.size == count:
        return value.ravel(order="F")
    return value if value.shape[:1] == (count,) else None


def _indices(given: Array, name: str) -> Array:
    """Return a list of indices as it is, and a range as the list that it stands for."""
    if not name.endswith("Range"):
        return given
    return grid_points([np.arange(ends.min(), ends.max() + 1) for ends in given]).T


def _structured_members(
    zone: ZoneView, name: str, indices: Array, location: str
) -> tuple[Array, Array | None]:
    """Return the flat indices of a patch's points or cells, and the corners of any faces."""
    try:
        if location in (POINTS, CELLS):
            return _flat(indices, zone.shapes[location]), None
        faces = _structured_faces(indices, zone.shapes[POINTS], location)
    except ValueError:
        raise SampleError(f'"{name}" lies outside zone "{zone.path}"') from None
    return np.unique(faces), faces


def _structured_faces(indices: Array, shape: tuple[int, ...], location: str) -> Array:
    """Return the corners of the faces that begin at these points."""
    if location[0] in "IJK":
        normal = "IJK".index(location[0])
    else:
        # Of the axes along which the patch does not extend, the likeliest: only across its own
        # direction can a face have the last point's index.
        flat = [axis for axis, row in enumerate(indices) if row.min() == row.max()]
        normal = max(flat, key=lambda a: (indices[a, 0] == shape[a] - 1, indices[a, 0] == 0))
    along = np.delete(np.eye(len(shape), dtype=np.int64), normal, axis=0)
    steps = [0 * along[0], along[0], *([along.sum(axis=0), along[1]] if len(along) > 1 else [])]
    return np.column_stack([_flat(indices + step[:, None], shape) for step in steps])


def _flat(indices: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(np.ravel_multi_index(tuple(indices), shape, order="F"))
