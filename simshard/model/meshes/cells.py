"""Sorts a mesh's cells into one CGNS section for each type, and keeps track of their numbers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simshard.model.meshes.elements import CORNERS, dimension_of, shape_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.tree import ELEMENT_TYPES, Array, Node, data_array

POLYGONS, POLYHEDRA = "NGON_n", "NFACE_n"


class CellBlock(NamedTuple):
    """A group of cells of one element type."""

    element: str
    ids: Array  # each cell's index in the file. The parts of a strip share one
    # Points, from 0. Polyhedra have faces instead: from 1, and negative where they face inwards.
    nodes: Array | Ragged

    def take(self, rows: Array) -> "CellBlock":
        """Return the block of only these rows."""
        nodes = self.nodes.take(rows) if isinstance(self.nodes, Ragged) else self.nodes[rows]
        return CellBlock(self.element, self.ids[rows], nodes)

    def between(self, start: int, end: int) -> "CellBlock":
        """Return the block of only this range of rows, without a copy where it can."""
        if isinstance(self.nodes, Ragged):
            return self.take(np.arange(start, min(end, len(self.ids))))
        return CellBlock(self.element, self.ids[start:end], self.nodes[start:end])

    @property
    def values(self) -> Array:
        return self.nodes.values if isinstance(self.nodes, Ragged) else self.nodes

    @property
    def rows(self) -> Ragged:
        """Return each cell's nodes."""
        return self.nodes if isinstance(self.nodes, Ragged) else Ragged.of_table(self.nodes)

    @property
    def corners(self) -> Ragged:
        """Return each cell's nodes, without those between the corners of a curved cell."""
        if isinstance(self.nodes, Ragged):
            return self.nodes
        return Ragged.of_table(self.nodes[:, : CORNERS[shape_of(self.element)]])

    def with_values(self, values: Array) -> "CellBlock":
        """Return the same cells with another connectivity of the same shape."""
        ragged = isinstance(self.nodes, Ragged)
        return self._replace(nodes=Ragged(values, self.nodes[1]) if ragged else values)


def polygon_blocks(ids: Array, polygons: Ragged) -> Iterator[CellBlock]:
    """Yield the polygons as blocks of triangles, quadrilaterals and the rest.

    Triangles and quadrilaterals get their own types, which more programs know.
    """
    sizes = polygons.sizes
    for size, element in ((3, "TRI_3"), (4, "QUAD_4")):
        rows = np.flatnonzero(sizes == size)
        yield CellBlock(element, ids[rows], polygons.table(rows, size))
    rows = np.flatnonzero((sizes != 3) & (sizes != 4))
    yield CellBlock(POLYGONS, ids[rows], polygons.take(rows))


def joined_ids(parts: Iterable[Array]) -> Array:
    """Put arrays of indices end to end. There may be none."""
    return np.concatenate([np.empty(0, np.int64), *parts])


def with_ids(blocks: Iterable[CellBlock], ids: Array) -> list[CellBlock]:
    """Return only the cells that have one of these ids, and no empty block."""
    taken = (block.take(np.flatnonzero(np.isin(block.ids, ids))) for block in blocks)
    return [block for block in taken if len(block.ids)]


def by_type(blocks: Iterable[CellBlock]) -> list[CellBlock]:
    """Merge blocks into one for each type, with types and cells in the order of the file."""
    groups = defaultdict(list)
    for block in blocks:
        if len(block.ids):
            groups[block.element].append(block)
    return sorted(map(_joined, groups.values()), key=lambda block: int(block.ids[0]))


def _joined(blocks: list[CellBlock]) -> CellBlock:
    block = blocks[0]
    if len(blocks) > 1:
        ragged = [own.nodes for own in blocks if isinstance(own.nodes, Ragged)]
        nodes = Ragged.joined(ragged) if ragged else np.concatenate([b.values for b in blocks])
        block = CellBlock(block.element, np.concatenate([own.ids for own in blocks]), nodes)
    in_order = (block.ids[1:] >= block.ids[:-1]).all()
    return block if in_order else block.take(np.argsort(block.ids, kind="stable"))


def _extremes(arrays: list[Array]) -> Array:
    return np.array([(values.min(), values.max()) for values in arrays if values.size], np.int64)


def index_array(name: str, values: Array) -> Node:
    """Return an `IndexArray_t` node."""
    return [name, values, [], "IndexArray_t"]


def section(block: CellBlock, first: int, moved: bool) -> Node:
    """Return the `Elements_t` node of a block, with elements numbered from `first`.

    The block's values must count from 1 already. If cells `moved`, the node says where each came
    from.
    """
    dtype = np.int32 if np.can_cast(block.values.dtype, np.int32) else np.int64
    if block.values.size >= 2**31:
        dtype = np.int64
    below = [
        ["ElementRange", np.array([first, first + len(block.ids) - 1], dtype), [], "IndexRange_t"],
        data_array("ElementConnectivity", block.values.astype(dtype, copy=False).ravel()),
    ]
    if isinstance(block.nodes, Ragged):
        below.append(data_array("ElementStartOffset", block.nodes.offsets.astype(dtype)))
    if moved:
        below.append(index_array("OriginalIndices", block.ids.astype(dtype)))
    header = np.array([ELEMENT_TYPES.index(block.element), 0], np.int32)
    return [f"Elements_{block.element}", header, below, "Elements_t"]


@dataclass
class Cells:
    """All the cells of a mesh, sorted by dimension and type.

    Time steps that share one of these share the work of sorting it.
    """

    blocks: list[CellBlock]
    faces: Ragged | None = None  # of the polyhedra
    shape: tuple[int, ...] | None = None  # the points along each axis, if it was a structured grid
    # Whether `sections` may renumber the blocks in place. They are most of a large mesh's memory.
    owns_blocks: bool = False
    # How many cells the file has. It need be given only if the last of them are in no block.
    count: int = 0

    def __post_init__(self) -> None:
        # CGNS numbers a zone's cells before its boundary faces.
        self.blocks = sorted(by_type(self.blocks), key=lambda block: -dimension_of(block.element))
        self.count = max([self.count, *(int(block.ids[-1]) + 1 for block in self.blocks)])

    @property
    def count_of_highest(self) -> int:
        """Return how many cells the file has, up to the last of the highest dimension."""
        highest = (b for b in self.blocks if dimension_of(b.element) == self.dimension)
        return max((int(block.ids[-1]) + 1 for block in highest), default=0)

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        """Return each block's lowest and highest points, and the polyhedra's faces, from 0.

        It must be asked for before `sections`, which may renumber the blocks.
        """
        points = [block.values for block in self.blocks if block.element != POLYHEDRA]
        points += [self.faces.values] if self.faces else []
        faces = [abs(block.values) for block in self.blocks if block.element == POLYHEDRA]
        return _extremes(points), _extremes(faces) - 1

    @property
    def dimension(self) -> int | None:
        """Return the highest dimension of the cells, or None if there are none."""
        return dimension_of(self.blocks[0].element) if self.blocks else None

    @cached_property
    def order(self) -> Array:
        """Return each cell's index in the file, by its element number counted from 0."""
        return joined_ids(block.ids for block in self.blocks)

    @cached_property
    def moved(self) -> bool:
        """Return whether sorting changed the order of the cells."""
        start = 0
        for _, ids, _ in self.blocks:
            # Within a block they never decrease, but the parts of a strip repeat one.
            if (ids[0], ids[-1]) != (start, start + len(ids) - 1) or (ids[1:] == ids[:-1]).any():
                return True
            start += len(ids)
        return False

    @cached_property
    def numbers(self) -> Array:
        """Return each cell's element number, by its index in the file."""
        dtype = np.int32 if len(self.order) < 2**31 else np.int64
        numbers = np.zeros(self.order.max(initial=-1) + 1, dtype)
        numbers[self.order] = np.arange(1, len(self.order) + 1)
        return numbers

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Return the slice of `order` that each dimension takes."""
        spans: dict[int, slice] = {}
        end = 0
        for block in self.blocks:
            start = spans.get(dimension_of(block.element), slice(end, end)).start
            end += len(block.ids)
            spans[dimension_of(block.element)] = slice(start, end)
        return spans

    @cached_property
    def sections(self) -> list[Node]:
        """Return the `Elements_t` nodes, without the cells that are single points."""
        blocks = [block for block in self.blocks if block.element != "NODE"]
        sections, first, total = [], 1, sum(len(block.ids) for block in blocks)
        for block in blocks:
            values = block.values.astype(np.promote_types(block.values.dtype, np.int32), copy=False)
            shift = np.sign(values) * total if block.element == POLYHEDRA else 1
            values = np.add(values, shift, out=values if self.owns_blocks else None)
            sections.append(section(block.with_values(values), first, self.moved))
            first += len(block.ids)
        if self.faces and self.faces.values.size:
            faces = Ragged(self.faces.values + 1, self.faces.offsets)
            node = section(CellBlock(POLYGONS, faces.sizes, faces), first, moved=False)
            sections.append(["PolyhedronFaces", *node[1:]])
        return sections
