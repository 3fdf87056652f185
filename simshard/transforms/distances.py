"""The transform `distance`, which adds the distance to the nearest point of a surface."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simshard.config.transforms import DistanceOptions
from simshard.model.errors import AmbiguousError, Choice, SampleError
from simshard.model.meshes.cells import CellBlock, joined_ids
from simshard.model.meshes.faces import find, flat_axis, outer_faces
from simshard.model.meshes.measures import measures_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shape_functions import reference_cell
from simshard.model.meshes.shells import by_dimension
from simshard.model.meshes.zone_view import CELLS, ZoneView
from simshard.model.naming import cgns_name
from simshard.model.tree import Array, Node, data_array
from simshard.model.vtk.grids import cell_array, numpy_array, vtk_array, vtk_class, vtk_points
from simshard.model.wording import counted
from simshard.transforms.base import BuiltIn, add_fields
from simshard.transforms.boundaries import (
    Faces,
    check_has_faces,
    faceless_notes,
    faces_of,
    is_domain,
)
from simshard.transforms.closed_parts import Bodies, bodies_of
from simshard.transforms.inside import are_inside
from simshard.transforms.naming import Named, named_in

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
    bodies: list[Bodies]  # the closed ones, those with narrow openings, and those with wide ones
    is_of_mesh: bool  # Then its openings are true ones, such as an inlet.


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
                compute = partial(self._field, view, location, target, zone in holders)
                values = self.once(f"{zone.path}/{view.dimension}", [zone, *holders], compute)
                add_fields(view, location, [data_array(cgns_name(self._options.name), values)])

    def _target(self, named: list[Named], zones: list[ZoneView]) -> _Target:
        found = [faces_of(zone, patches, zones) for zone, patches in named]
        for (zone, patches), faces in zip(named, found, strict=True):
            self.note(*faceless_notes(zone, patches, faces))
        points, merged = _merged(named, found, self._options.to)
        is_of_mesh = all(is_domain(zone, zones) for zone, _ in named) or any(
            _lie_on_boundary(points, zone) for zone in zones if is_domain(zone, zones)
        )
        close = not is_of_mesh and self._options.openings != "keep"
        return _Target(points, merged, bodies_of(points, merged, not is_of_mesh, close), is_of_mesh)

    def _field(self, zone: ZoneView, location: str, target: _Target, is_own: bool) -> Array:
        points = _finite(measures_of(zone).centres if location == CELLS else zone.points)
        if target.faces.shape[1] == 2:
            points, target = _drawn_out(zone, points, target)
        distances = _unsigned(points, target.points, target.faces)
        (closed, narrow, wide), names = target.bodies, ", ".join(self._options.to)
        is_inside = are_inside(points, closed)
        if self._options.openings == "close":
            is_inside |= are_inside(points, narrow) | are_inside(points, wide)
        elif not (self._options.openings or target.is_of_mesh or is_own):
            others = points[~is_inside & (distances > 1e-6 * np.ptp(target.points, axis=0).max())]
            if held := int(are_inside(others, narrow).sum()):
                raise AmbiguousError(
                    f"{names} has openings, and would hold {counted(held, 'point')} without them.",
                    [
                        Choice("it is a body, negative inside", {"openings": "close"}),
                        Choice("it is a wall, positive on both sides", {"openings": "keep"}),
                    ],
                )
            if are_inside(others, wide).any():
                self.note(
                    f"distance is positive on both sides of a part of {names} that is wide open. "
                    "Set openings to close if that is a body, or else to keep."
                )
        distances[is_inside & (distances > 0)] *= -1
        return distances.astype(zone.float_dtype)


def _lie_on_boundary(points: Array, zone: ZoneView) -> bool:
    """Return whether a surface is some patches of a zone, as VTK's blocks beside a volume are."""
    among = np.arange(zone.num_points)
    for own, theirs in zip(zone.points.T, points.T.astype(np.float32), strict=True):
        among = among[find(np.unique(theirs), own[among].astype(np.float32)) >= 0]
    if len(among) < len(points):
        return False
    faces = outer_faces(zone, zone.point_mask(among))
    outer = zone.points[joined_ids(block.values.ravel() for block in faces)]
    ours, theirs = ((own + 0.0).astype(np.float32, "C").view("V12") for own in (points, outer))
    return bool(np.isin(ours, theirs).all())


def _merged(named: list[Named], found: list[Faces], names: list[str]) -> tuple[Array, Array]:
    check_has_faces(found, names)
    pairs = zip(named, found, strict=True)
    rows = [_flat_pieces(zone.points, block) for (zone, _), own in pairs for block in own.blocks]
    corners, offsets = Ragged.joined(rows)
    sizes = np.diff(offsets)
    if sizes.min() == 2 < sizes.max():
        raise SampleError(f"{', '.join(names)} has both lines and faces. Name one kind")
    corners = _finite(corners)
    order = np.lexsort(corners.T[::-1])
    is_new = np.diff(corners[order], axis=0, prepend=np.nan).any(axis=1)
    points, indices = corners[order[is_new]], np.empty(len(order), np.int64)
    indices[order] = np.cumsum(is_new) - 1
    if sizes.max() > 3:
        faces = _triangles(points, Ragged(indices, offsets))
    else:
        faces = indices.reshape(len(sizes), -1)
    if not (faces := faces[np.diff(np.sort(faces)).all(axis=1)]).size:
        raise SampleError(f"the faces of {', '.join(names)} have collapsed to nothing")
    return points, faces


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


def _drawn_out(zone: ZoneView, points: Array, target: _Target) -> tuple[Array, _Target]:
    """Draw lines out to walls on both sides of their plane, which becomes z = 0."""
    if (axis := flat_axis([zone])) is None:
        raise SampleError(f'the distance to lines needs a flat mesh, and "{zone.path}" is not')
    lines = target.points[target.faces]
    heights = np.linalg.norm(np.diff(lines, axis=1), axis=-1).mean() * np.array(
        [-1, -1, 1, -1, 1, 1]
    )

    def walls(lines: Array) -> Array:
        corners = np.roll(lines, 2 - axis, axis=2)[:, [0, 1, 1, 0, 1, 0]]
        corners[..., 2] = heights
        return corners.reshape(-1, 3, 3)

    bodies = [
        Bodies(walls(corners), labels.repeat(2), turns.repeat(2), may_leak)
        for corners, labels, turns, may_leak in target.bodies
    ]
    corners, faces = walls(lines).reshape(-1, 3), np.arange(6 * len(lines)).reshape(-1, 3)
    flat = np.roll(points, 2 - axis, axis=1) * [1, 1, 0]
    return flat, _Target(corners, faces, bodies, target.is_of_mesh)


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
        with warnings.catch_warnings():
            # Python warns of its docstrings whenever it has to compile them.
            warnings.filterwarnings("ignore", "invalid escape sequence|.* is an invalid escape")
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
