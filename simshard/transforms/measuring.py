"""The transform `geometry`, which adds cells' centres, and volumes or areas and normals."""

from functools import partial

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.faces import flat_axis
from simshard.model.meshes.measures import measures_of
from simshard.model.meshes.shells import by_dimension, is_structure
from simshard.model.meshes.zone_view import CELLS, ZoneView
from simshard.model.meshes.zones import components
from simshard.model.tree import Array, Node, text_node, text_of
from simshard.transforms.base import (
    CENTRE,
    MEASURE,
    NORMAL,
    SIZE,
    BuiltIn,
    add_fields,
    measure_of,
    remove_fields,
)
from simshard.transforms.boundaries import FLAT_AXIS


class MeasureCells(BuiltIn):
    """Adds the measures of each zone's cells as cell fields, in place of any earlier ones."""

    def change(self, tree: Node, time: float, zones: list[ZoneView]) -> None:
        zones = [view for zone in zones for view in by_dimension(zone)]
        found = [self.once(f"{z.path}/{z.dimension}", [z], partial(_fields, z)) for z in zones]
        if not any(found):
            raise SampleError("it has no cells to measure")
        for zone, fields in zip(zones, found, strict=True):
            remove_fields(zone, CELLS, filter(measure_of, zone.fields(CELLS).values()))
            add_fields(zone, CELLS, fields)


def _fields(zone: ZoneView) -> list[Node]:
    if not zone.dimension:
        return []
    sizes, centres, vectors = measures_of(zone)
    fields = [(CENTRE, CENTRE, centres[:, : zone.space])]
    if vectors is None or zone.dimension == zone.space:
        fields.append((SIZE, "volume", sizes))
    elif (normals := _normals(zone, vectors)) is None:
        fields.append((SIZE, "length", sizes))
    else:
        normals = unit_vectors(normals)[:, : zone.space].astype(zone.float_dtype)
        fields += [(SIZE, "area", sizes), (NORMAL, NORMAL, normals)]
    return [
        [own, values, [text_node(MEASURE, role)], label]
        for role, name, array in fields
        for own, values, _, label in components(name, array)
    ]


def _normals(zone: ZoneView, vectors: Array) -> Array | None:
    """Return a normal of each face, or None for beams and for lines that lie in no known plane."""
    if zone.dimension == 2:
        return vectors
    given = text_of(zone.node, FLAT_AXIS)
    axis: int | None = "XYZ".index(given) if given in ("X", "Y", "Z") else None
    if axis is None and not is_structure(zone):
        axis = flat_axis([zone])
    return None if axis is None else np.cross(vectors, np.eye(3)[axis])


def unit_vectors(vectors: Array) -> Array:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths, lengths, 1))
