"""The transform `distance`, which adds the distance to the nearest point of a surface."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simshard.config.transforms import DistanceOptions
from simshard.model.errors import SampleError
from simshard.model.meshes.faces import flat_axis
from simshard.model.meshes.measures import measures_of
from simshard.model.meshes.ragged import Ragged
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
from simshard.transforms.naming import Named, named_in


class _Target(NamedTuple):
    """The faces to measure to, in which points that coincide are one."""

    points: Array
    faces: Ragged

    @property
    def is_lines(self) -> bool:
        return bool(self.faces.sizes.max() == 2)

    @property
    def is_closed(self) -> bool:
        """Whether every edge, or in 2-D every end, is shared by an even number of faces."""
        start, end = self.faces.values, self.faces.following
        edges = (np.minimum(start, end) * len(self.points) + np.maximum(start, end))[start != end]
        return not (np.unique(start if self.is_lines else edges, return_counts=True)[1] % 2).any()

    def closed_parts(self) -> list["_Target"]:
        """Return those of its connected parts that are closed. Two bodies may overlap."""
        labels, faces = np.arange(len(self.points)), self.faces
        while True:
            own = labels[faces.values]
            least = np.minimum.reduceat(own, faces.offsets[:-1])
            if np.array_equal(own, lowered := np.repeat(least, faces.sizes)):
                break
            np.minimum.at(labels, own, lowered)
            while not np.array_equal(labels, shorter := labels[labels]):
                labels = shorter
        order = np.argsort(least, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(least[order])) + 1)
        parts = (_Target(self.points, faces.take(rows)) for rows in groups)
        return [part for part in parts if part.is_closed]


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
            values = self.once(zone.path, [zone, *holders], partial(_field, zone, location, target))
            add_fields(zone, location, [data_array(cgns_name(self._options.name), values)])

    def _target(self, named: list[Named], zones: list[ZoneView]) -> _Target:
        found = [faces_of(zone, patches, zones) for zone, patches in named]
        for (zone, patches), faces in zip(named, found, strict=True):
            self.note(*faceless_notes(zone, patches, faces))
        return _merged(named, found, self._options.to)


def _merged(named: list[Named], found: list[Faces], names: list[str]) -> _Target:
    check_has_faces(found, names)
    rows = [
        Ragged(zone.points[faces.corners.values], faces.corners.offsets)
        for (zone, _), faces in zip(named, found, strict=True)
        if faces.blocks
    ]
    corners, offsets = Ragged.joined(rows)
    if np.diff(offsets).min() == 2 < np.diff(offsets).max():
        raise SampleError(f"{', '.join(names)} has both lines and faces. Name one kind")
    # Adding 0 makes -0.0 the same point as 0.0.
    points, indices = np.unique(corners.astype(np.float64) + 0, axis=0, return_inverse=True)
    return _Target(points, Ragged(indices.ravel(), offsets))


def _field(zone: ZoneView, location: str, target: _Target) -> Array:
    points = (measures_of(zone).centres if location == CELLS else zone.points).astype(np.float64)
    axis = flat_axis([zone]) if target.is_lines else None
    if not target.is_lines:
        distances = _unsigned(_triangles(*target), points)
    elif axis is None:
        raise SampleError(f'the distance to lines needs a flat mesh, and "{zone.path}" is not')
    else:
        distances = _unsigned(_wall_through(target, axis), points * (np.arange(3) != axis))
    is_inside = np.zeros(len(points), bool)
    for part in target.closed_parts():
        is_inside |= (
            _inside_surface(part, points) if axis is None else _inside_loops(part, points, axis)
        )
    return np.where(is_inside & (distances > 0), -distances, distances).astype(zone.float_dtype)


def _poly_data(points: Array) -> Any:
    made = vtk_class("vtkCommonDataModel", "vtkPolyData")()
    made.SetPoints(vtk_points(points))
    return made


def _triangles(points: Array, faces: Ragged) -> Any:
    """Return faces as VTK's triangles, since a ray can slip past the edge of a warped polygon."""
    used, indices = np.unique(faces.values, return_inverse=True)
    polygons = _poly_data(points[used])
    polygons.SetPolys(cell_array(Ragged(indices, faces.offsets)))
    cutter = vtk_class("vtkFiltersCore", "vtkTriangleFilter")()
    cutter.SetInputData(polygons)
    cutter.Update()
    return cutter.GetOutput()


def _wall_through(lines: _Target, axis: int) -> Any:
    """Draw lines out to faces on both sides of their plane, since VTK measures only to faces."""
    count, ends = len(lines.points), lines.faces.values.reshape(-1, 2)
    points = np.concatenate([lines.points, lines.points])
    height = np.median(np.linalg.norm(np.diff(lines.points[ends], axis=1), axis=-1))
    points[:count, axis], points[count:, axis] = -height, height
    return _triangles(points, Ragged.of_table(np.column_stack([ends, ends[:, ::-1] + count])))


def _unsigned(surface: Any, points: Array) -> Array:
    function = vtk_class("vtkFiltersCore", "vtkImplicitPolyDataDistance")()
    function.SetInput(surface)
    distances = vtk_array(np.zeros(len(points)))
    function.FunctionValue(vtk_array(points), distances)
    # Its own sign follows the faces' directions, which need not agree.
    return abs(numpy_array(distances))


def _inside_surface(surface: _Target, points: Array) -> Array:
    corners = surface.points[surface.faces.values]
    is_inside = ((points > corners.min(axis=0)) & (points < corners.max(axis=0))).all(axis=1)
    if not is_inside.any():
        return np.asarray(is_inside)
    selector = vtk_class("vtkFiltersModeling", "vtkSelectEnclosedPoints")()
    selector.SetInputData(_poly_data(points[is_inside]))
    selector.SetSurfaceData(_triangles(*surface))
    # A fraction of the surface's size. The default would blur a boundary layer.
    selector.SetTolerance(1e-10)
    selector.Update()
    selected = numpy_array(selector.GetOutput().GetPointData().GetArray("SelectedPoints"))
    is_inside[np.flatnonzero(is_inside)] = selected
    return np.asarray(is_inside)


def _inside_loops(lines: _Target, points: Array, axis: int) -> Array:
    """Return from which points a ray along x crosses the lines an odd number of times."""
    x, y = np.delete(points, axis, axis=1).T
    order = np.argsort(y)
    x, y, is_inside = x[order], y[order], np.zeros(len(points), bool)
    segments = np.delete(lines.points, axis, axis=1)[lines.faces.values].reshape(-1, 2, 2)
    for (x0, y0), (x1, y1) in segments:
        if y0 != y1:
            level = slice(*np.searchsorted(y, sorted([y0, y1])))
            is_inside[order[level]] ^= x[level] < x0 + (y[level] - y0) * (x1 - x0) / (y1 - y0)
    return is_inside
