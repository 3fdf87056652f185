"""Reads the geometry and topology of an XDMF grid."""

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells, polygon_blocks
from simshard.model.meshes.elements import CORNERS, SIZES, VTK_ORDER
from simshard.model.meshes.ragged import Ragged, counted_rows, record_starts
from simshard.model.meshes.shapes import (
    chain,
    grid_cells,
    grid_points,
    in_cgns_order,
    narrowed,
    right_handed,
)
from simshard.model.meshes.sizes import SizeError, check_grid
from simshard.model.tree import Array
from simshard.sources.formats.xdmf.document import XdmfDocument, setting, sizes_of

# By the first three letters of a topology's name, which ends in its size unless it is linear.
_SHAPES = {"edg": "BAR", "tri": "TRI", "qua": "QUAD", "tet": "TETRA", "pyr": "PYRA"}
_SHAPES |= {"wed": "PENTA", "hex": "HEXA"}
# By the code in a mixed topology. The first three have their size after the code.
_SIZED = {1: "polyvertex", 2: "polyline", 3: "polygon"}
_POLYHEDRON = 16
_FIXED = {
    **{4: ("tri", 3), 5: ("qua", 4), 6: ("tet", 4), 7: ("pyr", 5), 8: ("wed", 6), 9: ("hex", 8)},
    **{34: ("edg", 3), 35: ("qua", 9), 36: ("tri", 6), 37: ("qua", 8), 38: ("tet", 10)},
    **{39: ("pyr", 13), 40: ("wed", 15), 41: ("wed", 18), 48: ("hex", 20), 49: ("hex", 24)},
    50: ("hex", 27),
}


def grid_shape(topology: Element) -> list[int]:
    """Return a structured topology's points along each axis, fastest first. Others have none."""
    if not setting(topology, "TopologyType", "Type").endswith("mesh"):
        return []
    if not (shape := sizes_of(topology)[::-1]):
        raise SampleError("it has a structured topology without Dimensions")
    return shape


def kind_of(geometry: Element) -> str:
    """Return a geometry's type, in lower case."""
    return setting(geometry, "GeometryType", "Type", default="xyz")


def points_of(document: XdmfDocument, geometry: Element, topology: Element) -> Array:
    """Return a grid's points, one in each row, from any type of geometry."""
    kind = kind_of(geometry)
    arrays = [array.ravel() for array in document.arrays(geometry)]
    if kind in ("xyz", "xy", "x"):
        return arrays[0].reshape(-1, len(kind))
    if kind in ("x_y_z", "x_y"):
        return np.array(arrays).T
    if kind in ("vxvyvz", "vxvy"):
        if shape := grid_shape(topology):
            check_grid(shape, math.prod(map(len, arrays)))
        return grid_points(arrays)
    if kind.startswith("origin_"):
        # Like the dimensions, the origin and the spacing go from the slowest axis to the fastest.
        axes = zip(sizes_of(topology), *arrays, strict=False)
        return grid_points([(x + np.arange(n) * dx).astype(x.dtype) for n, x, dx in axes][::-1])
    raise SampleError(f'it has a geometry of the unknown type "{kind}"')


def cells_of(document: XdmfDocument, topology: Element, points: Array, notes: list[str]) -> Cells:
    """Return a grid's cells, from a structured, uniform or mixed topology."""
    kind = setting(topology, "TopologyType", "Type")
    if shape := grid_shape(topology):
        return grid_cells(shape, points)
    arrays = document.arrays(topology)
    width = int(setting(topology, "NodesPerElement", default="0"))
    given = arrays[0] if arrays else np.arange(len(points))
    stream = narrowed(given).ravel()
    base = int(setting(topology, "BaseOffset", default="0"))
    if kind == "mixed":
        count = len(starts := record_starts(stream, _length_at))
        blocks, faces = _mixed(stream, starts, base, notes)
    else:
        size = kind.rpartition("_")[2]
        if kind[:3] in _SHAPES:
            width = int(size) if size.isdecimal() else CORNERS[_SHAPES[kind[:3]]]
        width = width or (given.shape[-1] if given.ndim > 1 else 1 + (kind == "polyline"))
        nodes = stream.reshape(-1, width) - base
        if order := list(map(int, setting(topology, "Order").split())):
            if sorted(order) != list(range(width)):
                raise SampleError(f"its topology has the Order {order} for cells of {width} nodes")
            nodes = nodes[:, order]
        rows = Ragged(nodes.ravel(), np.arange((count := len(nodes)) + 1) * width)
        blocks, faces = list(_blocks(kind, np.arange(count), rows, notes)), None
    # Writers state the cells, or the connectivity's shape. Points and lines are counted any way.
    stated = sizes_of(topology) if arrays and kind not in ("polyvertex", "polyline") else []
    if any(stated) and not {stated[0], math.prod(stated)} & {count, stream.size}:
        raise SizeError(f"its topology states {stated[0]:,} cells, and lists {count:,}")
    return Cells([right_handed(block, points) for block in blocks], faces)


def _blocks(kind: str, ids: Array, rows: Ragged, notes: list[str]) -> Iterator[CellBlock]:
    if kind == "polygon":
        yield from polygon_blocks(ids, rows)
    elif kind in ("polyvertex", "polyline"):
        yield chain(*(("NODE", 1) if kind == "polyvertex" else ("BAR_2", 2)), ids, rows)
    elif (shape := _SHAPES.get(kind[:3])) is None:
        raise SampleError(f'it has a topology of the unknown type "{kind}"')
    elif len(ids):
        nodes = rows.values.reshape(len(ids), -1)
        keep = CORNERS[shape] if nodes.shape[1] > max(SIZES[shape]) else 0
        yield in_cgns_order(shape, ids, nodes, VTK_ORDER, notes, keep)


def _length_at(values: Sequence[int], position: int) -> int:
    if (code := values[position]) in _SIZED:
        return values[position + 1] + 2
    if code != _POLYHEDRON:
        return _FIXED[code][1] + 1
    end = position + 2
    for _ in range(values[position + 1]):
        end += max(values[end], 0) + 1
    return end - position


def _mixed(
    stream: Array, starts: Array, base: int, notes: list[str]
) -> tuple[list[CellBlock], Ragged | None]:
    codes, lengths = stream[starts], np.diff(starts, append=len(stream))
    blocks: list[CellBlock] = []
    faces = None
    for code in map(int, np.unique(codes)):
        ids = np.flatnonzero(codes == code)
        skip = 1 if code in _FIXED else 2
        rows = Ragged.cut(stream, starts[ids] + skip, lengths[ids] - skip)
        if code == _POLYHEDRON:
            faces = counted_rows(rows.values)
            faces = Ragged(faces.values - base, faces.offsets)
            numbers = narrowed(np.arange(len(faces.sizes)) + 1)
            blocks.append(CellBlock(POLYHEDRA, ids, Ragged.of(numbers, stream[starts[ids] + 1])))
        else:
            rows = Ragged(rows.values - base, rows.offsets)
            blocks += _blocks(_SIZED.get(code) or _FIXED[code][0], ids, rows, notes)
    return blocks, faces
