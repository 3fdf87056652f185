"""Builds one mesh from the nodes, elements and components of an Ansys result's files."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.elements import (
    CORNERS,
    SIZES,
    VTK_ORDER,
    element_name,
    nodes_of,
    shape_of,
)
from simshard.model.meshes.mesh import Mesh, Region
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.sources.formats.structural.ansys_file import ResultFile, library_module, naming_damage
from simshard.sources.formats.structural.result_sets import ELEMENT_NUMBERS, NODE_NUMBERS

# The columns of an element's record, which ends with up to 20 nodes that are read.
_MATERIAL, _TYPE, _NUMBER, _NODES = 0, 1, 8, 10
# The shapes that the codes in the library's table of element types stand for.
_SHAPES = {1: "NODE", 2: "BAR", 3: "QUAD", 4: "HEXA", 5: "TETRA", 6: "BAR"}
# Where that table is wrong.
_CORRECTED = {51: "BAR", 54: "BAR", 216: "HEXA", 217: "TETRA", 225: "HEXA"}
# Contact, target and load elements lie on the faces of others. The rest have no known shape.
_NO_CELLS = {*range(151, 157), *range(169, 178), 251, 252, 17, *range(100, 106), 140, 192}
# In every other line, a third node only orients the section.
_CURVED_LINES = {189, 209, 280, 289, 290}
_QUADRATIC = {shape: sizes[:2][-1] for shape, sizes in SIZES.items()}
_FLAT = ("TRI", "QUAD")
# Ansys makes simpler shapes by repeating corners. Each is spelt as the corner that they become.
_COLLAPSED = {
    "HEXA": {"TETRA": "01223333", "PYRA": "01234444", "PENTA": "01223455"},
    "QUAD": {"TRI": "0122"},
}


class _ElementType(NamedTuple):
    name: str  # such as SOLID186
    shape: str | None  # None if it is no cell
    size: int  # how many of its nodes are the cell's
    is_spatial: bool  # and not plane or axisymmetric


class ElementGroup(NamedTuple):
    """The elements of one file that have one type and become one kind of cell."""

    file: ResultFile
    type_name: str
    is_continuum: bool  # a solid or a plane element, and no shell, beam or mass
    rows: Array  # their places in the file's tables
    block: CellBlock
    stored_corners: int  # how many corners the type has, and so has results for
    corners: list[int]  # which of those the cell's corners are


class AnsysMesh:
    """The mesh of a result, and how the nodes and elements of its files map to it."""

    def __init__(self, files: Sequence[ResultFile], notes: list[str]) -> None:
        self.groups: list[ElementGroup] = []
        self._left_out: Counter[str] = Counter()
        self._has_shells = False
        self._elements: list[Array] = []  # each group's materials and numbers
        # By their name and whether they are of nodes, components' ranges of numbers.
        self._components: dict[tuple[str, bool], list[Array]] = defaultdict(list)
        # A cyclic model has a second copy of its sector, under higher numbers.
        header, is_cyclic = files[0].header, files[0].header["nSector"] > 1
        last_node = (is_cyclic and header["csNds"]) or np.inf
        self._last_element = (is_cyclic and header["csEls"]) or np.inf
        nodes = []
        for file in files:
            with naming_damage(file.path):
                nodes.append(file.nodes())
        numbers, rows = map(np.concatenate, zip(*nodes, strict=True))
        self.numbers, first = np.unique(numbers, return_index=True)
        self.numbers = self.numbers[self.numbers <= last_node]
        points, self.angles = np.hsplit(rows[first[: len(self.numbers)]], 2)
        for file in files:
            with naming_damage(file.path):
                self._add_elements(file)
                self._add_components(file)
        # The ends of each edge whose middle node was dropped, and which gets a new point.
        self.straight_edges = self._fill_dropped_nodes()
        materials, elements = np.concatenate([np.empty((0, 2), np.int32), *self._elements]).T
        # Cells go by their numbers, and not as the solver happened to order or divide them.
        elements, first, ids = np.unique(elements, return_index=True, return_inverse=True)
        if len(elements) < len(ids):
            names = listed(file.path.name for file in files)
            raise SampleError(f"An element occurs twice in {names}, so they are not of one run")
        cells = Cells([own.block._replace(ids=ids[own.block.ids]) for own in self.groups])
        self.mesh = Mesh(
            np.concatenate([points, points[self.straight_edges].mean(axis=1)]),
            cells,
            {NODE_NUMBERS: np.pad(self.numbers, (0, len(self.straight_edges)))},
            {ELEMENT_NUMBERS: elements},
            regions=list(self._regions(cells, materials[first], elements)),
            remarks={"FlatAxis": "None"} if self._has_shells and cells.dimension == 2 else {},
        )
        if self._left_out:
            kinds = listed(f"{name} ({count:,})" for name, count in self._left_out.items())
            notes.append(
                f"Elements for contact, for loads or of no known shape are left out: {kinds}."
            )

    def places(self, numbers: Array) -> Array:
        """Return the index of each node, or -1 if the mesh has none of that number."""
        places = np.searchsorted(self.numbers, numbers).astype(np.int32)
        places[self.numbers.take(places, mode="clip") != numbers] = -1
        return places

    def _add_elements(self, file: ResultFile) -> None:
        start = file.geometry["ptrEID"]
        pointers = start + file.longs(start, file.geometry["nelm"])
        table = file.table(pointers, _NODES + 20, np.int32)[0]
        types = _element_types(file)
        kinds = np.where(table[:, _NUMBER] <= self._last_element, table[:, _TYPE], 0)
        for kind in np.unique(kinds[kinds > 0]):
            rows, (name, shape, size, is_spatial) = np.flatnonzero(kinds == kind), types[kind]
            if not shape:
                self._left_out[name] += len(rows)
                continue
            self._has_shells |= is_spatial and shape in _FLAT
            is_continuum = shape in ("HEXA", "TETRA") or (shape in _FLAT and not is_spatial)
            nodes = self.places(numbers := table[rows, _NODES : _NODES + size])
            if numbers[nodes < 0].any() or (nodes[:, : CORNERS[shape]] < 0).any():
                raise ValueError(f"one of its {name} elements names a node that is not there")
            for cell, chosen, columns in _cell_kinds(shape, nodes):
                first = sum(map(len, self._elements))
                element, ids = element_name(cell, len(columns)), first + np.arange(len(chosen))
                block = CellBlock(element, ids, nodes[chosen[:, None], columns])
                corners = columns[: CORNERS[cell]]
                self.groups.append(
                    ElementGroup(
                        file, name, is_continuum, rows[chosen], block, CORNERS[shape], corners
                    )
                )
                self._elements.append(table[rows[chosen, None], [_MATERIAL, _NUMBER]])

    def _add_components(self, file: ResultFile) -> None:
        pointer = file.geometry["ptrCOMP"]
        for _ in range(file.geometry["maxcomp"]):
            record, pointer = file.record(pointer), file.following(pointer)
            if record[0] in (1, 2):  # and not an assembly of other components
                # A negative number ends the range that the one before it starts.
                items = record[9:][record[9:] != 0]
                firsts = np.where(items < 0, np.roll(items, 1), items)
                key = _text(record[1:9]), record[0] == 1
                self._components[key].append(np.column_stack([firsts, np.abs(items)]))

    def _fill_dropped_nodes(self) -> Array:
        """Give quadratic cells a new point for each node that they lack, and return its edge."""
        gaps, edges = [], [np.empty((0, 2), np.int32)]
        for group in self.groups:
            nodes = group.block.values
            for column in np.flatnonzero((nodes < 0).any(axis=0)):
                rows = np.flatnonzero(nodes[:, column] < 0)
                ends = [int(end) for end in nodes_of(shape_of(group.block.element))[column]]
                gaps.append((nodes, rows, column))
                edges.append(np.sort(nodes[rows[:, None], ends]))
        distinct, which = np.unique(np.concatenate(edges), axis=0, return_inverse=True)
        for nodes, rows, column in gaps:
            nodes[rows, column], which = len(self.numbers) + which[: len(rows)], which[len(rows) :]
        return distinct

    def _regions(self, cells: Cells, materials: Array, elements: Array) -> Iterator[Region]:
        """Yield the materials and components. One that mixes dimensions is a region for each."""
        chosen = {f"material_{number}": materials == number for number in np.unique(materials)}
        for (name, of_points), parts in self._components.items():
            numbers = self.numbers if of_points else elements
            firsts, lasts = np.sort(np.concatenate(parts), axis=0).T
            is_member = firsts.searchsorted(numbers, "right") > lasts.searchsorted(numbers)
            if not of_points:
                chosen[name] = is_member
            elif is_member.any():
                yield Region(name, np.flatnonzero(is_member), True, "BCGeneral")
        for name, is_member in chosen.items():
            ids = {dimension: cells.order[span] for dimension, span in cells.spans.items()}
            found = [(dimension, own) for dimension, own in ids.items() if is_member[own].any()]
            for position, (dimension, own) in enumerate(found):
                yield Region(f"{name}_{dimension}d" if position else name, own[is_member[own]])


def _text(words: Array) -> str:
    return words.astype(">i4").tobytes().decode("latin-1").strip(" \0")


def _element_types(file: ResultFile) -> dict[int, _ElementType]:
    """Return a file's element types by their numbers in the model."""
    codes, start = library_module("elements", file.path).ETYPE_MAP, file.geometry["ptrETY"]
    offsets = file.record(file.following(start) if file.geometry["mapFlag"] else start)
    types = {}
    for record in (file.record(start + int(offset)) for offset in offsets if offset):
        number, routine, space, size, corners = record[[0, 1, 20, 60, 93]].tolist()
        shape = _CORRECTED.get(routine) or _SHAPES.get(
            codes[routine] if routine < len(codes) else 0
        )
        if shape == "QUAD" and (corners == 3 or size in (3, 6)):
            shape, size = "TRI", min(size, 6)
        elif shape in ("NODE", "BAR"):
            size = min(size, CORNERS[shape] + (routine in _CURVED_LINES))
        if not shape or routine in _NO_CELLS or size not in (CORNERS[shape], _QUADRATIC[shape]):
            shape = None
        name = _text(record[133:135]) or f"type {routine}"
        types[number] = _ElementType(name, shape, size, space == 3)
    return types


def _cell_kinds(shape: str, nodes: Array) -> Iterator[tuple[str, Array, list[int]]]:
    """Yield each kind of cell among elements: its shape, their rows, and its columns in CGNS."""
    is_left = np.ones(len(nodes), bool)
    for cell, spelling in (_COLLAPSED.get(shape, {}) | {shape: "01234567"}).items():
        spelling = spelling[: CORNERS[shape]]
        firsts = [spelling.index(corner) for corner in spelling]
        fits = is_left & (nodes[:, firsts] == nodes[:, : len(firsts)]).all(axis=1)
        is_left &= ~fits
        given = nodes_of(shape, VTK_ORDER, spelling)[: nodes.shape[1]]
        size = _QUADRATIC[cell] if len(given) > len(firsts) else CORNERS[cell]
        columns = [given.index(node) for node in nodes_of(cell)[:size]]
        is_linear = (nodes[:, columns[CORNERS[cell] :]] < 0).all(axis=1)
        for chosen, own in (
            (fits & ~is_linear, columns),
            (fits & is_linear, columns[: CORNERS[cell]]),
        ):
            if chosen.any():
                yield cell, np.flatnonzero(chosen), own
