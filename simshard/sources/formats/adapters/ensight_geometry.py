"""Reads the parts of an EnSight Gold geometry: lists of elements, and structured blocks."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.mesh import Fields
from simshard.model.meshes.pieces import GHOSTS
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import grid_cells, grid_points, image_points, narrowed
from simshard.model.tree import Array
from simshard.sources.formats.adapters.ensight_files import EnsightFile
from simshard.sources.formats.vtk.cells import POLYHEDRON, cells_of

# VTK's type of each element, whose nodes are in VTK's order but for those of bar3.
_TYPES = {
    **{"point": 1, "bar2": 3, "bar3": 21, "tria3": 5, "tria6": 22, "quad4": 9, "quad8": 23},
    **{"tetra4": 10, "tetra10": 24, "pyramid5": 14, "pyramid13": 27, "penta6": 13, "penta15": 26},
    **{"hexa8": 12, "hexa20": 25, "nsided": 7, "nfaced": POLYHEDRON},
}
# Before the type of elements that another part owns.
GHOST = "g_"
_HIDDEN = 2  # as VTK marks a point
_MAX_HEADER_LINES = 6
_ID_LINE = r"\s*{}[a-z]*[\s_]+id"
_NO_POINTS = np.empty((0, 3), np.float32)


class _Elements(NamedTuple):
    """One list of elements of a type."""

    kind: str
    rows: Ragged  # each element's points, or for polyhedra their faces, counted from 0
    faces: Ragged | None = None

    @property
    def is_ghost(self) -> bool:
        return self.kind.startswith(GHOST)


@dataclass
class EnsightPart:
    """One part of a geometry. A block's points and cells are made only when they are wanted."""

    name: str
    num_points: int = 0
    make_points: Callable[[], Array] = _NO_POINTS.copy
    shape: list[int] = field(default_factory=list)  # of a block
    elements: list[_Elements] = field(default_factory=list)
    point_marks: Fields = field(default_factory=dict)
    cell_marks: Fields = field(default_factory=dict)
    is_implicit: bool = False  # whether it is a block that does not list its points
    change: str = ""  # what its line says has changed since the step before
    cells_from: "EnsightPart | None" = None  # the same part at the step that lists its elements

    @property
    def lists(self) -> list[tuple[str, int]]:
        """Return the type and the length of each list of elements, with ghosts last."""
        if self.cells_from:
            return self.cells_from.lists
        if self.shape:
            return [("block", _num_cells(self.shape))]
        return [(own.kind, len(own.rows.offsets) - 1) for own in self.elements]

    @cached_property
    def points(self) -> Array:
        """Return the points column by column, so that all steps share their coordinates."""
        return np.asfortranarray(self.make_points())

    @cached_property
    def cells(self) -> Cells:
        """Return the cells in the order of the file, without the lists of ghosts."""
        if self.cells_from:
            return self.cells_from.cells
        if self.shape and self.num_points:
            return grid_cells(self.shape, self.points)
        if not (elements := [own for own in self.elements if not own.is_ghost]):
            return Cells([])
        kinds, counts = zip(*self.lists[: len(elements)], strict=True)
        codes = np.array([_TYPES[kind] for kind in kinds], np.uint8)
        rows = Ragged.joined([own.rows for own in elements])
        faces = [own.faces for own in elements if own.faces]

        def polyhedra(ids: Array) -> tuple[Ragged, Ragged]:
            sizes = rows.sizes[ids]
            return Ragged.joined(faces), Ragged.of(narrowed(np.arange(sizes.sum())), sizes)

        return cells_of(np.repeat(codes, counts), rows, polyhedra, self.points, [])


def read_geometry(file: EnsightFile) -> dict[int, EnsightPart]:
    """Return the parts of one step of a geometry, by their numbers."""
    with_ids = _read_header(file)
    if (words := file.keywords())[:1] == ["extents"]:
        file.skip_extents()
        words = file.keywords()
    parts: dict[int, EnsightPart] = {}
    while words:
        if words[0] != "part":
            raise SampleError(f'{file.path.name} has "{words[0]}" where a "part" should begin')
        if (number := file.part_number()) in parts:
            raise SampleError(f"{file.path.name} has two parts with the number {number}")
        parts[number] = part = EnsightPart(file.line(), change="".join(words[1:2]))
        words = file.keywords()
        if words[:1] == ["block"]:
            words = _read_block(file, part, words[1:], f"part {number}")
        elif words[:1] == ["coordinates"]:
            words = _read_unstructured(file, part, with_ids, f"part {number}")
        elif not words and part.change != "no_change":
            raise SampleError(f"{file.path.name} is cut short: part {number} has no coordinates")
    return parts


def _read_header(file: EnsightFile) -> set[str]:
    """Return for which of "node" and "element" the lists begin with ids."""
    nodes = elements = ""
    for _ in range(_MAX_HEADER_LINES):
        nodes, elements = elements, (file.next_line() or "").lower()
        if re.match(_ID_LINE.format("node"), nodes) and re.match(_ID_LINE.format("el"), elements):
            lines = {"node": nodes, "element": elements}
            return {kind for kind, line in lines.items() if {"given", "ignore"} & {*line.split()}}
    raise SampleError(f'{file.path.name} is cut short or no geometry: it has no line "element id"')


def _read_unstructured(
    file: EnsightFile, part: EnsightPart, with_ids: set[str], where: str
) -> list[str]:
    """Read a part's points and elements, and return the keywords that follow."""
    part.num_points = count = file.count(what := f"nodes of {where}")
    if "node" in with_ids:
        file.integers(count, f"the ids of the {what}")
    _read_points(file, part, f"the {what}")
    file.end_list(f"the {what}")
    while (words := file.keywords()) and words[0].removeprefix(GHOST) in _TYPES:
        count = file.count(what := f"{words[0]} elements of {where}")
        if "element" in with_ids:
            file.integers(count, f"the ids of the {what}")
        part.elements.append(_read_elements(file, words[0], count, f"the {what}"))
        file.end_list(f"the {what}")
    part.elements.sort(key=lambda own: own.is_ghost)
    return words


def _read_points(file: EnsightFile, part: EnsightPart, what: str) -> None:
    part.make_points = file.floats(3 * part.num_points, what).reshape(3, -1).transpose


def _read_elements(file: EnsightFile, kind: str, count: int, what: str) -> _Elements:
    def sizes(count: int) -> Array:
        if (values := file.integers(count, what)).min(initial=1) < 1:
            raise SampleError(f"{file.path.name} gives one of {what} no nodes or faces")
        return values

    def rows(sizes: Array) -> Ragged:
        return Ragged.of(file.integers(int(sizes.sum()), what) - 1, sizes)

    if kind.endswith("nsided"):
        return _Elements(kind, rows(sizes(count)))
    if kind.endswith("nfaced"):
        num_faces = sizes(count)
        faces = rows(sizes(int(num_faces.sum())))
        return _Elements(kind, Ragged.of(np.zeros(len(faces.sizes), np.int32), num_faces), faces)
    width = int(re.sub(r"\D", "", kind) or 1)
    nodes = file.integers(count * width, what).reshape(count, width) - 1
    return _Elements(kind, Ragged.of_table(nodes[:, [0, 2, 1]] if "bar3" in kind else nodes))


def _read_block(file: EnsightFile, part: EnsightPart, options: list[str], where: str) -> list[str]:
    """Read a structured part, and return the keywords that follow."""
    what = f"the nodes of {where}"
    shape, first = file.integers(3, what).astype(np.int64), np.zeros(3, np.int64)
    if "range" in options:
        first, last = file.integers(6, what).astype(np.int64).reshape(3, 2).T - 1
        shape = last - first + 1
    if shape.min() < 0:
        raise SampleError(f"{file.path.name} gives {where} the shape {shape.tolist()}")
    part.shape, part.num_points = shape.tolist(), math.prod(shape.tolist())
    part.is_implicit = "uniform" in options or "rectilinear" in options
    if not part.num_points:
        pass
    elif "uniform" in options:
        if first.any():
            raise SampleError(
                f"{file.path.name} has a range of a uniform block in {where}, whose origin may be "
                "that of the range or of the whole. Export it as a curvilinear block"
            )
        origin, spacing = file.floats(6, what).astype(np.float64).reshape(2, 3)
        extent = np.column_stack([first, shape - 1])
        part.make_points = partial(image_points, extent, origin, spacing, np.eye(3))
    elif "rectilinear" in options:
        part.make_points = partial(grid_points, [file.floats(size, what) for size in part.shape])
    else:
        _read_points(file, part, what)
    if "iblanked" in options and not (flags := file.integers(part.num_points, what)).all():
        part.point_marks[GHOSTS] = np.where(flags, 0, _HIDDEN).astype(np.uint8)
    file.end_list(what)
    num_cells = _num_cells(part.shape)
    counts = {"ghost_flags": num_cells, "node_ids": part.num_points, "element_ids": num_cells}
    while (words := file.keywords()) and words[0] in counts:
        values = file.integers(counts[words[0]], what := f"the {words[0]} of {where}")
        file.end_list(what)
        if words[0] == "ghost_flags":
            part.cell_marks[GHOSTS] = (values != 0).astype(np.uint8)
    return words


def _num_cells(shape: list[int]) -> int:
    return math.prod(size - 1 if size > 1 else size for size in shape)
