"""The transform `distance`, which adds the distance to the nearest point of a surface."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simshard.config.transforms import DistanceOptions
from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock
from simshard.model.meshes.faces import flat_axis
from simshard.model.meshes.measures import measures_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shape_functions import reference_cell
from simshard.model.meshes.zone_view import CELLS, ZoneView
from simshard.model.naming import cgns_name
from simshard.model.tree import Array, Node, data_array
from simshard.model.vtk.grids import cell_array, numpy_array, vtk_array, vtk_class, vtk_points
from simshard.transforms.base import BuiltIn, add_fields
from simshard.transforms.boundaries import (
    Faces,
    check_has_faces,
    faceless_notes,
    faces_of,
    is_domain,
)
from simshard.transforms.closed_parts import ClosedParts, closed_parts
from simshard.transforms.inside import are_inside
from simshard.transforms.naming import Named, named_in
from simshard.transforms.shells import by_dimension

# The flat pieces that go through all the nodes of a quadratic face, and then its middle.
_PIECES = {
    "BAR_3": "02 21",
    "TRI_6": "035 314 542 345",
    "QUAD_8": "048 418 158 528 268 638 378 708",
    "QUAD_9": "048 418 158 528 268 638 378 708",
}


class _Target(NamedTuple):
    """The triangles or lines to measure to, in which points that coincide are one."""

    points: Array
    faces: Array
    closed: ClosedParts


class Distance(BuiltIn):
    """Adds the distance to every zone that is not itself the surface. It is negative inside."""

    def __init__(self, options: DistanceOptions, notes: list[str]) -> None:
        super().__init__(notes)
        self._options = options

    def change(self, tree: Node, time: float, zones: list[ZoneView]) -> None:
        named = named_in(zones, self._options.to)
        surfaces = [z for z, patches in named if patches is None and not is_domain(z, zones)]
        holders = [zone for zone, _ in named]
        target = self.once("", holders, partial(self._target, named, zones))
        for zone in [zone for zone in zones if zone not in surfaces] or zones:
            location = self.location_for(zone, self._options.at)
            for view in by_dimension(zone) if location == CELLS else [zone]:
                key, compute = (
                    f"{zone.path}/{view.dimension}",
                    partial(_field, view, location, target),
                )
                values = self.once(key, [zone, *holders], compute)
                add_fields(view, location, [data_array(cgns_name(self._options.name), values)])

    def _target(self, named: list[Named], zones: list[ZoneView]) -> _Target:
        found = [faces_of(zone, patches, zones) for zone, patches in named]
        for (zone, patches), faces in zip(named, found, strict=True):
            self.note(*faceless_notes(zone, patches, faces))
        return _merged(named, found, self._options.to)


def _merged(named: list[Named], found: list[Faces], names: list[str]) -> _Target:
    check_has_faces(found, names)
    rows, are_apart = [], []
    for (zone, patches), own in zip(named, found, strict=True):
        for block in own.blocks:
            rows.append(pieces := _flat_pieces(zone.points, block))
            # Shells get points of their own, since a fin would make the solids below it open.
            is_shell = (own.cells[block.ids] < 0) & (patches is None)
            is_shell = np.repeat(is_shell, len(pieces.sizes) // len(block.ids))
            are_apart.append(np.repeat(is_shell, pieces.sizes))
    corners, offsets = Ragged.joined(rows)
    sizes = np.diff(offsets)
    if sizes.min() == 2 < sizes.max():
        raise SampleError(f"{', '.join(names)} has both lines and faces. Name one kind")
    corners = np.column_stack([_finite(corners), np.concatenate(are_apart)])
    order = np.lexsort(corners.T[::-1])
    is_new = np.diff(corners[order], axis=0, prepend=np.nan).any(axis=1)
    points, indices = corners[order[is_new], :3], np.empty(len(order), np.int64)
    indices[order] = np.cumsum(is_new) - 1
    if sizes.max() > 3:
        faces = _triangles(points, Ragged(indices, offsets))
    else:
        faces = indices.reshape(len(sizes), -1)
    if not (faces := faces[np.diff(np.sort(faces)).all(axis=1)]).size:
        raise SampleError(f"the faces of {', '.join(names)} have collapsed to nothing")
    return _Target(points, faces, closed_parts(points, faces))


def _flat_pieces(points: Array, faces: CellBlock) -> Ragged:
    """Return the coordinates of the corners of each face, or of each piece of a quadratic one."""
    if faces.element not in _PIECES:
        return Ragged(points[faces.rows.values], faces.rows.offsets)
    cell, nodes = reference_cell(faces.element), points[faces.values]
    nodes = np.concatenate([nodes, cell.weights(cell.middle).T @ nodes], axis=1)
    columns = [list(map(int, piece)) for piece in _PIECES[faces.element].split()]
    corners = nodes[:, columns].reshape(-1, 3)
    return Ragged(corners, np.arange(0, len(corners) + 1, len(columns[0])))


def _finite(points: Array) -> Array:
    if not np.isfinite(points).all():
        raise SampleError("its coordinates are not all finite")
    return np.ascontiguousarray(points, np.float64)


def _field(zone: ZoneView, location: str, target: _Target) -> Array:
    points = _finite(measures_of(zone).centres if location == CELLS else zone.points)
    corners, faces, (closed, parts, have_cracks) = target
    if faces.shape[1] == 2:
        if (axis := flat_axis([zone])) is None:
            raise SampleError(f'the distance to lines needs a flat mesh, and "{zone.path}" is not')
        # Lines are drawn out to walls on both sides of their plane, which becomes z = 0.
        height = np.linalg.norm(np.diff(corners[faces], axis=1), axis=-1).mean()
        faces, closed = (_walls(lines, len(corners)) for lines in (faces, closed))
        corners = np.concatenate([_at_height(corners, axis, z) for z in (-height, height)])
        points, parts = _at_height(points, axis, 0), np.repeat(parts, 2)
    distances = _unsigned(points, corners, faces)
    if closed.size:
        distances[are_inside(points, corners[closed], parts, have_cracks) & (distances > 0)] *= -1
    return distances.astype(zone.float_dtype)


def _at_height(points: Array, axis: int, z: float) -> Array:
    return np.insert(np.delete(points, axis, axis=1), 2, z, axis=1)


def _walls(lines: Array, count: int) -> Array:
    """Return two triangles for each line, to the copies of its points that are `count` later."""
    corners: Array = lines[:, [0, 1, 1, 0, 1, 0]] + count * np.array([0, 0, 1, 0, 1, 1])
    return corners.reshape(-1, 3)


def _poly_data(points: Array, faces: Ragged) -> Any:
    made = vtk_class("vtkCommonDataModel", "vtkPolyData")()
    made.SetPoints(vtk_points(points))
    made.SetPolys(cell_array(faces))
    return made


def _triangles(points: Array, polygons: Ragged) -> Array:
    """Cut polygons, which need not be convex, into triangles."""
    cutter = vtk_class("vtkFiltersCore", "vtkTriangleFilter")()
    cutter.SetInputData(_poly_data(points, polygons))
    cutter.Update()
    return numpy_array(cutter.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)


def _unsigned(points: Array, corners: Array, triangles: Array) -> Array:
    """Return each point's distance to the nearest triangle."""
    try:
        from point_cloud_utils import closest_points_on_mesh
    except ImportError:  # It has no wheel for some platforms. VTK gives the same, more slowly.
        function = vtk_class("vtkFiltersCore", "vtkImplicitPolyDataDistance")()
        function.SetInput(_poly_data(corners, Ragged.of_table(triangles)))
        distances = vtk_array(np.zeros(len(points)))
        function.FunctionValue(vtk_array(points), distances)
        return abs(numpy_array(distances))
    # It reads a single point as a column, and so measures from somewhere else.
    arrays = (np.repeat(points, 2, axis=0) if len(points) == 1 else points, corners, triangles)
    return np.asarray(closest_points_on_mesh(*map(np.ascontiguousarray, arrays))[0][: len(points)])
