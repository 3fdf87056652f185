"""Reads a zone's points, cells and fields as flat arrays, whether it is structured or not."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYHEDRA, CellBlock
from simshard.model.meshes.elements import CORNERS, SIZES, dimension_of, element_name, shape_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.sections import blocks_of
from simshard.model.meshes.shapes import grid_cells
from simshard.model.tree import SHUFFLED, Array, Node, child, children, text_of, value_of

POINTS, CELLS = "Vertex", "CellCenter"
SOLUTIONS = {POINTS: "VertexFields", CELLS: "CellCenterFields"}
POINT_SETS = ("PointList", "PointRange", "ElementList", "ElementRange")
# Few enough that the arrays worked out for them stay in the processor's cache, and that BLAS
# multiplies them in one thread, since the other cores have workers of their own.
_CELLS_AT_ONCE = 1 << 11

# Field nodes by name, whose values have a row for each point or cell.
FieldNodes = dict[str, Node]


def zones_in(tree: Node) -> list["ZoneView"]:
    """Return a view of each zone of one time step."""
    bases = children(tree, "CGNSBase_t")
    return [ZoneView(base[0], zone) for base in bases for zone in children(base, "Zone_t")]


def in_chunks(blocks: Iterable[CellBlock]) -> Iterator[CellBlock]:
    """Yield a view's blocks a few cells at a time, with their points counted from 0.

    Polyhedra keep the signed numbers of their faces.
    """
    for block in blocks:
        for start in range(0, len(block.ids), _CELLS_AT_ONCE):
            chunk = block.between(start, start + _CELLS_AT_ONCE)
            yield chunk if block.element == POLYHEDRA else chunk.with_values(chunk.values - 1)


class ZoneView:
    """One zone at one time. Nothing is worked out or copied before it is asked for.

    The points and cells of a structured zone are counted with the first axis fastest, as in CGNS.
    """

    def __init__(self, base: str, node: Node) -> None:
        self.base, self.name, self.node = base, node[0], node
        self.path = f"{base}/{self.name}"
        sizes = np.asarray(node[1])
        if sizes.dtype.kind not in "iu" or not sizes.size or sizes.size % 3:
            raise SampleError(f'zone "{self.path}" does not say how many points and cells it has')
        points, cells, _ = sizes.reshape(-1, 3).T.tolist()
        self.is_structured = text_of(node, "ZoneType") == "Structured"
        if self.is_structured:
            cells = [max(size - 1, 1) for size in points]
        # Of an array that has a value for each point, or for each cell.
        self.shapes: dict[str, tuple[int, ...]] = {POINTS: tuple(points), CELLS: tuple(cells)}
        self.num_points, self.num_cells = math.prod(points), math.prod(cells)

    @property
    def coordinates_node(self) -> Node | None:
        """Return the node that holds the coordinates: `GridCoordinates`, or the first such."""
        first = next(iter(children(self.node, "GridCoordinates_t")), None)
        return child(self.node, "GridCoordinates") or first

    @cached_property
    def coordinates(self) -> dict[str, Array]:
        """Return the points' coordinates by the letter of their axis."""
        holder = self.coordinates_node
        arrays = self._fitting(holder, POINTS) if holder else {}
        found = {axis: arrays[name][1] for axis in "XYZ" if (name := f"Coordinate{axis}") in arrays}
        if "".join(found) not in ("X", "XY", "XYZ"):
            raise SampleError(f'zone "{self.path}" has no Cartesian coordinates for its points')
        return found

    @property
    def space(self) -> int:
        """Return the number of coordinates."""
        return len(self.coordinates)

    @property
    def points_before_thinning(self) -> int | None:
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

    @cached_property
    def elements(self) -> list[CellBlock]:
        """Return the elements of all dimensions. Their ids count from 0, and points from 1."""
        if self.is_structured:
            (block,) = grid_cells(self.shapes[POINTS], self.points[:, : self.space]).blocks
            return [block.with_values(block.values + 1)]
        sections = children(self.node, "Elements_t")
        blocks = [_at_most_quadratic(block) for each in sections for block in blocks_of(each)]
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
        return max((dimension_of(block.element) for block in self.elements), default=0)

    def elements_of(self, dimension: int) -> list[CellBlock]:
        """Return the elements that have this dimension."""
        return [block for block in self.elements if dimension_of(block.element) == dimension]

    @cached_property
    def _cell_blocks(self) -> list[CellBlock]:
        blocks = self.elements_of(self.dimension) if self.dimension else []
        if blocks and (count := sum(len(block.ids) for block in blocks)) != self.num_cells:
            raise SampleError(
                f'zone "{self.path}" should have {self.num_cells:,} cells, but its sections have '
                f"{count:,} elements of dimension {self.dimension}"
            )
        return blocks

    @cached_property
    def cell_ids(self) -> Array:
        """Return the element id of each cell, in the order of the cell fields."""
        ids = np.concatenate([np.empty(0, np.int64), *(block.ids for block in self._cell_blocks)])
        return np.sort(ids, kind="stable")

    @cached_property
    def cells(self) -> list[CellBlock]:
        """Return the elements of the highest dimension, with their rows in a cell field as ids."""
        blocks = self._cell_blocks
        if all(block.ids[-1] < self.num_cells for block in blocks):
            return blocks
        return [block._replace(ids=np.searchsorted(self.cell_ids, block.ids)) for block in blocks]

    @property
    def is_curved(self) -> bool:
        """Return whether any cell has nodes between its corners."""
        tables = (block for block in self.cells if not isinstance(block.nodes, Ragged))
        return any(block.values.shape[1] > CORNERS[shape_of(block.element)] for block in tables)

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

    def solutions(self, location: str) -> list[Node]:
        """Return the nodes that hold fields on all points, or on all cells."""
        return [
            holder
            for holder in self.node[2]
            if holder[3] in ("FlowSolution_t", "DiscreteData_t")
            and text_of(holder, "GridLocation", POINTS) == location
            and not any(child(holder, name) for name in POINT_SETS)
        ]

    def fields(self, location: str) -> FieldNodes:
        """Return the fields that have a value for each point, or for each cell."""
        found: FieldNodes = {}
        for holder in self.solutions(location):
            for name, (_, *rest) in self._fitting(holder, location).items():
                name = f"{holder[0]}_{name}" if name in found else name
                found[name] = [name, *rest]
        return found

    def shaped(self, values: Array, location: str) -> Array:
        """Return values that have a row for each point or cell, in the shape of the zone's own."""
        return values.reshape(*self.shapes[location], *values.shape[1:], order="F")

    def _fitting(self, holder: Node, location: str) -> FieldNodes:
        """Return the arrays of a holder that fit the zone, flattened and without ghost layers."""
        return {
            name: [name, rows, below, label]
            for name, value, below, label in children(holder, "DataArray_t")
            if value is not None and (rows := self.rows(value, holder, location)) is not None
        }

    def rows(self, value: Array, holder: Node, location: str) -> Array | None:
        """Return a holder's array with a row for each point or cell, or None if it does not fit."""
        shape, value = self.shapes[location], np.asarray(value)
        if not (count := math.prod(shape)):
            return None
        if (rind := value_of(holder, "Rind")) is not None and value.ndim >= len(shape):
            layers = zip(rind.ravel()[::2], shape, strict=False)
            value = value[tuple(slice(first, first + size) for first, size in layers)]
        if value.shape[: len(shape)] == shape:
            return value.reshape(count, *value.shape[len(shape) :], order="F")
        return value.ravel(order="F") if value.size == count else None


def _at_most_quadratic(block: CellBlock) -> CellBlock:
    """Reduce cubic and higher elements to their corners, which come first."""
    shape = shape_of(block.element)
    if isinstance(block.nodes, Ragged) or block.nodes.shape[1] in SIZES[shape]:
        return block
    corners = CORNERS[shape]
    return CellBlock(element_name(shape, corners), block.ids, block.nodes[:, :corners])
