"""Reads the elements of an Exodus II file, and builds the faces of its side sets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYGONS, POLYHEDRA, CellBlock
from simshard.model.meshes.elements import (
    BEYOND_CORNERS,
    SIZES,
    element_name,
    nodes_of,
    shape_of,
)
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import in_cgns_order
from simshard.model.tree import Array
from simshard.sources.formats.exodus.netcdf import NetCdf

# By the first three letters of the element type, which is all that Exodus looks at.
_SHAPES = {
    **dict.fromkeys(["SPH", "CIR", "POI", "NOD", "MAS", "PAR"], "NODE"),
    **dict.fromkeys(["BAR", "BEA", "TRU", "EDG", "ROD", "LIN", "SPR", "STR"], "BAR"),
    **{"TRI": "TRI", "QUA": "QUAD", "SHE": "QUAD", "TET": "TETRA", "PYR": "PYRA"},
    **{"WED": "PENTA", "HEX": "HEXA"},
}
_ORDER = BEYOND_CORNERS | {
    "HEXA": "01 12 23 30 04 15 26 37 45 56 67 74 01234567 0123 4567 0374 1265 0154 2376"
}
# The corners of side 1, side 2 and so on.
_SIDES = {
    "NODE": "0",
    "BAR": "01 10",
    "TRI": "01 12 20",
    "QUAD": "01 12 23 30",
    "TETRA": "013 123 032 021",
    "PYRA": "014 124 234 304 0321",
    "PENTA": "0143 1254 0352 021 345",
    "HEXA": "0154 1265 2376 0473 0321 4567",
}
# A shell has two faces before its edges.
_SHELL_FACES = {"TRI": "012 021 ", "QUAD": "0123 0321 "}
_SIDE_SHAPES = {1: "NODE", 2: "BAR", 3: "TRI", 4: "QUAD"}


class ElementBlock(NamedTuple):
    """One of the file's element blocks, with its cells in CGNS's order of nodes."""

    number: int  # from 1, as in the names of its variables
    cells: CellBlock
    is_shell: bool


def element_blocks(
    file: NetCdf, points: Array, notes: list[str]
) -> tuple[list[ElementBlock], Ragged | None]:
    """Return the blocks that have elements, and the faces of any polyhedra."""
    blocks, first, faces = [], 0, _faces(file)
    for number in range(1, count_of(file, "eb") + 1):
        name = next(
            (n for n in (f"connect{number}", f"facconn{number}") if n in file.variables), ""
        )
        if not name:
            continue
        kind, values = file.variables[name].texts.get("elem_type", "").upper(), file.read(name)
        if f"ebepecnt{number}" in file.variables:
            rows = Ragged.of(values, file.read(f"ebepecnt{number}"))
            ids = first + np.arange(len(rows.sizes))
            if name.startswith("connect"):
                cells = CellBlock(POLYGONS, ids, Ragged(values - 1, rows.offsets))
            elif faces:
                cells = CellBlock(POLYHEDRA, ids, _outwards(rows, faces, points))
            else:
                raise SampleError(f"{file.path.name} has polyhedra, and no faces for them")
        elif shape := _SHAPES.get(kind[:3]):
            if shape == "QUAD" and values.shape[1] < 4:
                shape = "TRI" if values.shape[1] == 3 and points.shape[1] == 3 else "BAR"
            keep = 2 if shape == "BAR" and values.shape[1] > 3 else 0
            ids = first + np.arange(len(values))
            cells = in_cgns_order(shape, ids, values - 1, _ORDER, notes, keep)
        else:
            raise SampleError(f'{file.path.name} has elements of the unknown type "{kind}"')
        is_shell = points.shape[1] == 3 and kind[:3] in ("SHE", "TRI")
        blocks.append(ElementBlock(number, cells, is_shell))
        first += len(cells.ids)
    return blocks, faces


def count_of(file: NetCdf, prefix: str) -> int:
    """Return how many blocks (`eb`), node sets (`ns`), side sets (`ss`) or the like there are."""
    ids = file.variables.get(f"{prefix}_prop1")
    return ids.shape[0] if ids else 0


def side_faces(
    blocks: list[ElementBlock], elements: Array, sides: Array, first: int
) -> Iterator[CellBlock]:
    """Yield the sides of a side set as cells, numbered from `first`. Unknown sides give none."""
    for _, cells, is_shell in blocks:
        shape, inside = shape_of(cells.element), elements - 1 - cells.ids[0]
        if shape not in _SIDES:
            continue
        own = nodes_of(shape)[: cells.values.shape[1]]
        spelt = (_SHELL_FACES.get(shape, "") if is_shell else "") + _SIDES[shape]
        for side, corners in enumerate(spelt.split(), 1):
            rows = np.flatnonzero((sides == side) & (inside >= 0) & (inside < len(cells.ids)))
            face = _SIDE_SHAPES[len(corners)]
            columns = [own.index(node) for node in nodes_of(face, corners=corners) if node in own]
            size = max(size for size in SIZES[face] if size <= len(columns))
            nodes = cells.values[inside[rows]][:, columns[:size]]
            yield CellBlock(element_name(face, size), first + rows, nodes)


def _faces(file: NetCdf) -> Ragged | None:
    parts = []
    for number in range(1, count_of(file, "fa") + 1):
        if f"fbepecnt{number}" in file.variables:
            parts.append(
                Ragged.of(file.read(f"fbconn{number}") - 1, file.read(f"fbepecnt{number}"))
            )
    return Ragged.joined(parts) if parts else None


def _outwards(cells: Ragged, faces: Ragged, points: Array) -> Ragged:
    """Negate the faces of polyhedra that look inwards.

    Exodus does not say which way a face looks, so it is taken to look away from the middle.
    """

    def means(values: Array, rows: Ragged) -> Array:
        return np.add.reduceat(values, rows.offsets[:-1]) / rows.sizes[:, None]

    centres = means(points[faces.values], faces)
    spokes = points[faces.values] - np.repeat(centres, faces.sizes, axis=0)
    following = np.arange(1, len(spokes) + 1)
    following[faces.offsets[1:] - 1] = faces.offsets[:-1]
    normals = means(np.cross(spokes, spokes[following]), faces)
    own = centres[cells.values - 1]
    away = own - np.repeat(means(own, cells), cells.sizes, axis=0)
    inwards = (normals[cells.values - 1] * away).sum(axis=1) < 0
    return Ragged(np.where(inwards, -cells.values, cells.values), cells.offsets)
