"""Defines `ZoneView`, which says what a zone holds: for transforms, checks and pictures alike."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYGONS, POLYHEDRA, CellBlock, joined_ids
from simshard.model.meshes.elements import CORNERS, SIZES, dimension_of, element_name, shape_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.sections import ElementSection
from simshard.model.meshes.shapes import grid_cells
from simshard.model.meshes.zone_arrays import Misfit, ZoneArray, arrays_in
from simshard.model.meshes.zones import grid_location
from simshard.model.tree import SHUFFLED, Array, Node, child, children, text_of, value_of, walk

POINTS, CELLS = "Vertex", "CellCenter"
SOLUTIONS = {POINTS: "VertexFields", CELLS: "CellCenterFields"}
# The location of an array that has a row for each member of a list.
LISTED = "listed"
_PLACES = {POINTS: "points", CELLS: "cells", LISTED: "listed entities"}
_POINT_SETS = ("PointList", "PointRange", "ElementList", "ElementRange")
SOLUTION_TYPES = ("FlowSolution_t", "DiscreteData_t")
# Few enough that the arrays worked out for them stay in the processor's cache, and that BLAS
# multiplies them in one thread, since the other cores have workers of their own.
_CELLS_AT_ONCE = 1 << 11

# Field nodes by name, whose values have a row for each point or cell.
FieldNodes = dict[str, Node]


def zones_in(tree: Node) -> list["ZoneView"]:
    """Return a view of each zone of one time step."""
    bases = children(tree, "CGNSBase_t")
    return [ZoneView(base[0], zone) for base in bases for zone in children(base, "Zone_t")]


def point_set_of(node: Node) -> tuple[str, Any]:
    """Return the name and unread numbers of the list or range to which a node is confined."""
    given = ((name, value) for name, value, _, _ in node[2] if name in _POINT_SETS)
    name, numbers = next(given, ("", None))
    return name, () if numbers is None else numbers


def in_chunks(blocks: Iterable[CellBlock]) -> Iterator[CellBlock]:
    """Yield a view's blocks a few cells at a time, with their points counted from 0.

    Polyhedra keep the signed numbers of their faces.
    """
    for block in blocks:
        for start in range(0, len(block.ids), _CELLS_AT_ONCE):
            chunk = block.between(start, start + _CELLS_AT_ONCE)
            yield chunk if block.element == POLYHEDRA else chunk.with_values(chunk.values - 1)


class ZoneView:
    """One zone at one time. Nothing is read or worked out before it is asked for.

    The points and cells of a structured zone are counted with the first axis fastest, as in CGNS.
    """

    def __init__(self, base: str, node: Node) -> None:
        self.base, self.node = base, node
        self.name: str = node[0]
        self.path = f"{base}/{self.name}"
        sizes = np.asarray(node[1])
        are_whole = sizes.dtype.kind in "iu" or (sizes.dtype.kind == "f" and not (sizes % 1).any())
        if not are_whole or not sizes.size or sizes.size % 3:
            raise SampleError(f'zone "{self.path}" does not say how many points and cells it has')
        points, cells, _ = sizes.reshape(-1, 3).astype(int).T.tolist()
        self.is_structured = text_of(node, "ZoneType") == "Structured"
        if self.is_structured:
            cells = [max(size - 1, 1) for size in points]
        # Of an array that has a value for each point, or for each cell.
        self.shapes: dict[str, tuple[int, ...]] = {POINTS: tuple(points), CELLS: tuple(cells)}
        self.num_points, self.num_cells = math.prod(points), math.prod(cells)

    @cached_property
    def axes(self) -> dict[str, ZoneArray]:
        """Return the points' coordinates, unread, by the letter of their axis."""
        grids = children(self.node, "GridCoordinates_t")
        holder = child(self.node, "GridCoordinates") or next(iter(grids), None)
        fitting = (array for array in self.arrays(holder, POINTS) if array.fits) if holder else ()
        arrays = {array.name: array for array in fitting}
        found = {axis: arrays[name] for axis in "XYZ" if (name := f"Coordinate{axis}") in arrays}
        if "".join(found) not in ("X", "XY", "XYZ"):
            raise SampleError(f'zone "{self.path}" has no Cartesian coordinates for its points')
        return found

    @cached_property
    def coordinates(self) -> dict[str, Array]:
        """Return the points' coordinates by the letter of their axis."""
        return {axis: array.rows() for axis, array in self.axes.items()}

    @property
    def space(self) -> int:
        """Return the number of coordinates."""
        return len(self.axes)

    @property
    def points_before_subsampling(self) -> int | None:
        """Return how many points a shuffled cloud was chosen from, or None for another zone."""
        if not (said := re.fullmatch(r"(\d+) of (\d+)", text_of(self.node, SHUFFLED))):
            return None
        return int(said[2]) if int(said[1]) == self.num_points else self.num_points

    @property
    def float_dtype(self) -> np.dtype[np.floating]:
        """Return the dtype for lengths and areas: that of the coordinates, if they are floats."""
        return np.result_type(np.float32, *self.coordinates.values())

    @cached_property
    def points(self) -> Array:
        """Return the points as (points, 3), with zeros for any axis that the zone lacks."""
        points = np.zeros((self.num_points, 3), self.float_dtype, order="F")
        for axis, values in enumerate(self.coordinates.values()):
            points[:, axis] = values
        return points

    @cached_property
    def bounds(self) -> Array:
        """Return the lowest and the highest coordinate, for each of three axes."""
        return np.column_stack([self.points.min(axis=0), self.points.max(axis=0)]).astype(float)

    def mesh_arrays(self, *other_types: str) -> list[tuple[str, Any]]:
        """Return the paths and unread arrays of its points and elements, and of other nodes."""
        labels = ("GridCoordinates_t", "Elements_t", *other_types)
        return [
            (path, value)
            for part in self.node[2]
            for path, (_, value, _, label) in walk([None, None, [part]], f"{self.path}/")
            if value is not None and label != "Descriptor_t"
            if part[3] in labels or label in labels
        ]

    @cached_property
    def sections(self) -> list[ElementSection]:
        """Return the sections of elements, unread."""
        nodes = children(self.node, "Elements_t")
        return [ElementSection(node) for node in nodes if node[1] is not None]

    @cached_property
    def elements(self) -> list[CellBlock]:
        """Return the elements of all dimensions. Their ids count from 0, and points from 1."""
        if self.is_structured:
            (block,) = grid_cells(self.shapes[POINTS], self.points[:, : self.space]).blocks
            return [block.with_values(block.values + 1)]
        blocks = [_at_most_quadratic(block) for own in self.sections for block in own.blocks()]
        for block in (block for block in blocks if block.element != POLYHEDRA):
            if not 1 <= block.values.min() <= block.values.max() <= self.num_points:
                raise SampleError(
                    f'the {block.element} cells of zone "{self.path}" name points that it lacks'
                )
        return sorted(blocks, key=lambda block: int(block.ids[0]))

    @cached_property
    def dimension(self) -> int:
        """Return the dimension of the cells, which is 0 for a cloud of points."""
        if self.is_structured:
            return sum(size > 1 for size in self.shapes[POINTS])
        return int(self._dimension_runs[:, 2].max(initial=0))

    @cached_property
    def _dimension_runs(self) -> Array:
        runs = [run for section in self.sections for run in section.dimension_runs]
        return np.array(sorted(runs), np.int64).reshape(-1, 3)

    @property
    def has_lower_cells(self) -> bool:
        """Return whether it has elements of a lower dimension, such as shells or boundary faces."""
        # Polygons may be the faces of polyhedra.
        sections = (section for section in self.sections if section.element != POLYGONS)
        return any(run[2] < self.dimension for own in sections for run in own.dimension_runs)

    def ids_of_cells(self, rows: Array) -> Array:
        """Return the element ids of the cells in these rows of a field, without reading cells."""
        firsts, counts, _ = self._dimension_runs[self._dimension_runs[:, 2] == self.dimension].T
        starts = np.cumsum(counts) - counts
        runs = np.searchsorted(starts, rows, "right") - 1
        return np.asarray(firsts[runs] + rows - starts[runs])

    def first_corners(self, ids: Array) -> Array:
        """Read one point of each of these elements, and nothing else of the mesh."""
        ids, points = ids.copy(), np.zeros(len(ids), np.int64)
        # Polyhedra first, since they lead to faces.
        for section in sorted(self.sections, key=lambda section: section.element != POLYHEDRA):
            if (inside := (section.ids.start <= ids) & (ids < section.ids.stop)).any():
                found = ids if section.element == POLYHEDRA else points
                found[inside] = section.first_numbers(ids[inside]) - 1
        return points.clip(0, self.num_points - 1)

    def elements_of(self, dimension: int) -> list[CellBlock]:
        """Return the elements that have this dimension."""
        return [block for block in self.elements if dimension_of(block.element) == dimension]

    @cached_property
    def cells(self) -> list[CellBlock]:
        """Return the elements of the highest dimension, with their rows in a cell field as ids."""
        blocks = self.elements_of(self.dimension) if self.dimension else []
        if blocks and (count := sum(len(block.ids) for block in blocks)) != self.num_cells:
            raise SampleError(
                f'zone "{self.path}" should have {self.num_cells:,} cells, but its sections have '
                f"{count:,} elements of dimension {self.dimension}"
            )
        if all(block.ids[-1] < self.num_cells for block in blocks):
            return blocks
        return [block._replace(ids=np.searchsorted(self.cell_ids, block.ids)) for block in blocks]

    @cached_property
    def cell_ids(self) -> Array:
        """Return the element id of each cell, in the order of the cell fields."""
        rows = np.arange(self.num_cells if self.dimension else 0)
        return rows if self.is_structured else np.sort(self.ids_of_cells(rows), kind="stable")

    def faces_of_polyhedra(self, polyhedra: Ragged) -> Ragged:
        """Return the points, from 0, of each face of each polyhedron, turned as its sign says."""
        faces, rows_by_number = self._numbered_faces
        numbers: Array = abs(polyhedra.values)
        if numbers.max() >= len(rows_by_number) or (rows := rows_by_number[numbers]).min() < 0:
            raise SampleError(f'the polyhedra of zone "{self.path}" name faces that it lacks')
        points, offsets = faces.take(rows).reversed(polyhedra.values < 0)
        return Ragged(points - 1, offsets)

    @cached_property
    def _numbered_faces(self) -> tuple[Ragged, Array]:
        if not (blocks := self.elements_of(2)):
            raise SampleError(f'zone "{self.path}" has polyhedra, and no faces')
        numbers = np.concatenate([block.ids for block in blocks]) + 1
        rows = np.full(numbers.max() + 1, -1)
        rows[numbers] = np.arange(len(numbers))
        return Ragged.joined([block.corners for block in blocks]), rows

    def points_of_cells(self, chunk: CellBlock) -> Ragged:
        """Return the points of each cell in a chunk. A polyhedron has each of its points once."""
        if chunk.element != POLYHEDRA:
            return chunk.rows
        faces = self.faces_of_polyhedra(chunk.rows)
        cells = np.repeat(np.arange(len(chunk.ids)), chunk.rows.sizes)
        pairs = np.unique(np.repeat(cells, faces.sizes) * self.num_points + faces.values)
        cells, points = np.divmod(pairs, self.num_points)
        return Ragged.of(points, np.bincount(cells))

    def point_mask(self, points: Array) -> Array:
        """Return an array that is true for these of its points."""
        mask = np.zeros(self.num_points, bool)
        mask[points] = True
        return mask

    def points_of(self, blocks: Iterable[CellBlock]) -> Array:
        """Return the points of these elements, each as often as an element has it."""
        return joined_ids(self.points_of_cells(chunk).values for chunk in in_chunks(blocks))

    def solutions(self, location: str) -> list[Node]:
        """Return the nodes that hold fields on all points, or on all cells."""
        holders = (node for node in self.node[2] if node[3] in SOLUTION_TYPES)
        return [holder for holder in holders if _location_of(holder) == location]

    def holder_for(self, location: str) -> Node:
        """Return the node into which a new field goes. If it is new, it is not yet in the zone."""
        name = SOLUTIONS[location] + ("~2" if child(self.node, SOLUTIONS[location]) else "")
        plain = (holder for holder in self.solutions(location) if not child(holder, "Rind"))
        return next(plain, [name, None, [grid_location(location)], "FlowSolution_t"])

    def arrays(self, holder: Node, location: str) -> list[ZoneArray]:
        """Return the arrays in one of the zone's children, unread, whether they fit or not."""
        shape = (self.num_listed(holder),) if location == LISTED else self.shapes[location]
        return arrays_in(f"{self.path}/{holder[0]}", holder, location, shape)

    def fields(self, location: str) -> FieldNodes:
        """Read the fields that have a row for each point, or for each cell."""
        found: FieldNodes = {}
        for holder in self.solutions(location):
            for array in (array for array in self.arrays(holder, location) if array.fits):
                name = f"{holder[0]}_{array.name}" if array.name in found else array.name
                found[name] = [name, array.rows(), *array.node[2:]]
        return found

    def rows(self, value: Array, holder: Node, location: str) -> Array | None:
        """Return a holder's array with a row for each point or cell, or None if it does not fit."""
        rind = value_of(holder, "Rind")
        array = ZoneArray("", ["", value], location, self.shapes[location], rind)
        return array.rows() if array.fits else None

    def shaped(self, values: Array, location: str) -> Array:
        """Return values that have a row for each point or cell, in the shape of the zone's own."""
        return values.reshape(*self.shapes[location], *values.shape[1:], order="F")

    def num_listed(self, node: Node) -> int:
        """Return to how many points or elements a node is confined, without reading a list."""
        name, numbers = point_set_of(node)
        if not np.size(numbers):
            return 0
        if name.endswith("Range"):
            if (count := np.size(numbers)) % 2:
                raise SampleError(
                    f'the {name} of "{node[0]}" has {count} numbers, and not two for each axis'
                )
            return int((np.ptp(np.reshape(numbers, (-1, 2)), axis=1) + 1).prod())
        return int(np.size(numbers)) // len(self.shapes[POINTS])

    def field_misfits(self) -> Iterator[Misfit]:
        """Yield the coordinates and fields that have not a row for each of their places.

        The zone does not count faces, edges or integration points, so fields on those always fit.
        """
        for holder in self.node[2]:
            is_holder = holder[3] in ("GridCoordinates_t", *SOLUTION_TYPES)
            if is_holder and (location := _location_of(holder)) in _PLACES:
                for array in self.arrays(holder, location):
                    if array.components is None:
                        yield array.misfit(_PLACES[location])

    def element_misfits(self) -> Iterator[Misfit]:
        """Yield the connectivities that have the wrong length, or name what is not there."""
        num_elements = max((section.ids.stop for section in self.sections), default=0)
        for section in self.sections:
            yield from section.misfits(self.path, self.num_points, num_elements)


def _location_of(holder: Node) -> str:
    return LISTED if point_set_of(holder)[0] else text_of(holder, "GridLocation", POINTS)


def _at_most_quadratic(block: CellBlock) -> CellBlock:
    """Reduce cubic and higher elements to their corners, which come first."""
    shape = shape_of(block.element)
    if isinstance(block.nodes, Ragged) or block.nodes.shape[1] in SIZES[shape]:
        return block
    corners = CORNERS[shape]
    return CellBlock(element_name(shape, corners), block.ids, block.nodes[:, :corners])
