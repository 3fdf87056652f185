"""Works out the sizes, centroids and area vectors of cells."""

from itertools import product
from typing import NamedTuple

import numpy as np

from simshard.model.meshes.cells import POLYHEDRA, CellBlock
from simshard.model.meshes.elements import dimension_of, shape_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shape_functions import is_quadratic, reference_cell
from simshard.model.meshes.zone_view import ZoneView, in_chunks
from simshard.model.tree import Array

# Every other solid is a hexahedron in which some corners coincide.
_AS_HEXAHEDRON = {
    "TETRA": [0, 1, 2, 2, 3, 3, 3, 3],
    "PYRA": [0, 1, 2, 3, 4, 4, 4, 4],
    "PENTA": [0, 1, 2, 2, 3, 4, 5, 5],
    "HEXA": [0, 1, 2, 3, 4, 5, 6, 7],
}


class Measures(NamedTuple):
    """The measures of some cells."""

    sizes: Array  # a volume is negative if the cell is inside out
    centres: Array  # (cells, 3)
    # (cells, 3): a polygon's area vector, a line's vector from start to end, and None for solids.
    vectors: Array | None = None


def _quadrature() -> tuple[Array, Array]:
    """Return a hexahedron's shape functions and their derivatives, at Gauss's eight points.

    That rule is exact for its volume and centroid, also if its faces are warped.
    """
    corners = np.array(
        [[x, y, z] for z in (-1, 1) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    )
    gauss = np.array(list(product((-1, 1), repeat=3))) / np.sqrt(3)
    factors = (1 + gauss[:, None] * corners) / 2  # by point, corner and axis
    values = factors.prod(axis=2)
    slopes = [values / factors[..., axis] * corners[:, axis] / 2 for axis in range(3)]
    return values, np.stack(slopes)


_SHAPE_FUNCTIONS, _DERIVATIVES = _quadrature()


def measures_of(zone: ZoneView) -> Measures:
    """Measure all of a zone's cells, in the precision of its coordinates."""
    count, dtype = zone.num_cells, zone.float_dtype
    sizes, centres = np.empty(count, dtype), np.empty((count, 3), dtype, order="F")
    vectors = np.empty((count, 3)) if zone.dimension < 3 else None
    for chunk in in_chunks(zone.cells):
        own = _quadratic(zone.points, chunk) if is_quadratic(chunk) else measure(zone, chunk)
        first, last = chunk.ids[[0, -1]]
        rows = slice(first, last + 1) if last - first + 1 == len(chunk.ids) else chunk.ids
        sizes[rows], centres[rows] = abs(own.sizes), own.centres
        if vectors is not None:
            vectors[rows] = own.vectors
    return Measures(sizes, centres, vectors)


def measure(zone: ZoneView, chunk: CellBlock) -> Measures:
    """Measure a chunk of a zone's elements by their corners, which is enough for a direction."""
    if chunk.element == POLYHEDRA:
        return _polyhedra(zone.points, outward_faces(zone, chunk), chunk.rows)
    if dimension_of(chunk.element) == 3:
        return _solids(zone.points, chunk.values[:, _AS_HEXAHEDRON[shape_of(chunk.element)]])
    if dimension_of(chunk.element) == 2:
        return _polygons(zone.points, chunk.corners)
    start, end = zone.points[chunk.values[:, :2].T].astype(np.float64)
    return Measures(np.linalg.norm(end - start, axis=1), (start + end) / 2, end - start)


def _solids(points: Array, corners: Array) -> Measures:
    # The cells go along the last axis, so that each step is one long run for the processor.
    corners = corners.T.astype(np.intp, order="C")
    relative = points.T.take(corners, axis=1)  # by axis, corner and cell
    # From the first corner, so that a small cell far from the origin keeps its digits. The points'
    # own precision is then enough.
    first = relative[:, 0].copy()
    relative -= first[:, None]
    x, y, z = _DERIVATIVES.astype(points.dtype) @ relative[:, None]
    jacobians = (y[0] * z[1] - z[0] * y[1]) * x[2]
    jacobians += (z[0] * x[1] - x[0] * z[1]) * y[2]
    jacobians += (x[0] * y[1] - y[0] * x[1]) * z[2]
    volumes = jacobians.sum(axis=0)
    weights = _SHAPE_FUNCTIONS.T.astype(points.dtype) @ jacobians
    offsets = _divided(np.einsum("cn,acn->an", weights, relative), volumes)
    return Measures(volumes, (first + offsets).T)


def _quadratic(points: Array, chunk: CellBlock) -> Measures:
    cell = reference_cell(chunk.element)
    at, factors = cell.quadrature()
    nodes = points.T[:, chunk.values.T].astype(np.float64)  # by axis, node and cell
    first = nodes[:, 0].copy()
    nodes -= first[:, None]
    # Each is by axis, Gauss point and cell.
    tangents = [slopes.T @ nodes for slopes in cell.slopes(at)]
    vectors = tangents[0] if len(at) == 1 else np.cross(tangents[0], tangents[1], axis=0)
    parts = (vectors * tangents[2]).sum(axis=0) if len(at) == 3 else np.linalg.norm(vectors, axis=0)
    sizes, weights = factors @ parts, (cell.weights(at) * factors) @ parts
    offsets = _divided(np.einsum("cn,acn->an", weights, nodes), sizes)
    return Measures(sizes, (first + offsets).T, None if len(at) == 3 else (factors @ vectors).T)


class _Fans(NamedTuple):
    """Polygons as triangles, each of which joins an edge to the mean of its polygon's points."""

    means: Array  # by polygon
    vectors: Array  # by triangle, its area vector
    offsets: Array  # by triangle, from the mean to its centroid


def _fans(points: Array, polygons: Ragged) -> _Fans:
    start, end = (points[rows].astype(np.float64) for rows in (polygons.values, polygons.following))
    means = polygons.sums(start) / polygons.sizes[:, None]
    middle = np.repeat(means, polygons.sizes, axis=0)
    start, end = start - middle, end - middle
    return _Fans(means, np.cross(start, end) / 2, (start + end) / 3)


def _polygons(points: Array, polygons: Ragged) -> Measures:
    fans = _fans(points, polygons)
    vectors = polygons.sums(fans.vectors)
    # Signed, so that a polygon need not be convex.
    weights = _dot(fans.vectors, np.repeat(vectors, polygons.sizes, axis=0))[:, None]
    shift = _divided(polygons.sums(weights * fans.offsets), polygons.sums(weights))
    return Measures(np.linalg.norm(vectors, axis=1), fans.means + shift, vectors)


def _polyhedra(points: Array, faces: Ragged, polyhedra: Ragged) -> Measures:
    """Add up the tetrahedra between each triangle of a cell's faces and a point in the cell."""
    fans = _fans(points, faces)
    triangles = Ragged(faces.values, faces.offsets[polyhedra.offsets])
    apexes = polyhedra.sums(fans.means) / polyhedra.sizes[:, None]
    to_faces = fans.means - np.repeat(apexes, polyhedra.sizes, axis=0)
    to_triangles = np.repeat(to_faces, faces.sizes, axis=0) + fans.offsets
    parts = _dot(fans.vectors, to_triangles)[:, None] / 3
    volumes = triangles.sums(parts)
    shift = _divided(triangles.sums(parts * to_triangles * 0.75), volumes)
    return Measures(volumes[:, 0], apexes + shift)


def outward_faces(zone: ZoneView, chunk: CellBlock) -> Ragged:
    """Return the faces of a chunk of polyhedra, all facing out, or all in if a cell is inside out.

    Some writers turn a cell's faces any way. Those are then turned away from the cell's middle.
    """
    polyhedra = chunk.rows
    faces = zone.faces_of_polyhedra(polyhedra)
    # If the faces agree, they go along each edge once in each direction, and this cancels.
    start, end = scrambled(faces.values), scrambled(faces.following)
    edges = scrambled(start + 2 * end) - scrambled(end + 2 * start)
    disagree = np.repeat(polyhedra.sums(faces.sums(edges)) != 0, polyhedra.sizes)
    if not disagree.any():
        return faces
    _, centres, vectors = _polygons(zone.points, faces)
    middles = polyhedra.sums(centres) / polyhedra.sizes[:, None]
    away = centres - np.repeat(middles, polyhedra.sizes, axis=0)
    return faces.reversed(disagree & (_dot(away, np.asarray(vectors)) < 0))


def scrambled(numbers: Array) -> Array:
    """Hash each integer to 64 bits, by SplitMix64. A sum of these identifies a set of numbers."""
    bits = numbers.astype(np.uint64)
    bits += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def _dot(one: Array, other: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", one, other))


def _divided(dividend: Array, divisor: Array) -> Array:
    """Divide, with 0 for the cells that have collapsed to nothing."""
    return np.asarray(dividend / np.where(divisor, divisor, np.inf))
