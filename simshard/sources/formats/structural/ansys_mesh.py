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
from simshard.model.meshes.solver_numbers import ELEMENT_NUMBERS, NODE_NUMBERS
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import QuietNote
from simshard.sources.formats.structural.ansys_file import (
    ResultFile,
    longs_in,
    naming_damage,
    text_in,
)

# The columns of an element's record, which ends with up to 20 nodes that are read.
_MATERIAL, _TYPE, _NUMBER, _NODES = 0, 1, 8, 10
# The shapes that the codes in the library's table of element types stand for.
_SHAPES = {1: "NODE", 2: "BAR", 3: "QUAD", 4: "HEXA", 5: "TETRA", 6: "BAR"}
# Where that table is wrong.
_CORRECTED = {51: "BAR", 54: "BAR", 216: "HEXA", 217: "TETRA", 225: "HEXA"}
# Contact, target and load elements lie on the faces of others. The rest have no known shape.
_NO_CELLS = {*range(151, 157), *range(169, 178), 251, 252, 17, *range(100, 106), 140, 192}
# Shells whose stresses are stored for the bottom, the top and perhaps the middle.
_SHELLS = (181, 281)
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
    shape: str  # empty if it is no cell
    size: int  # how many of its nodes are the cell's
    is_shell: bool
    surfaces: tuple[int, ...]  # how many surfaces its stresses may be for, if they can be read


class ElementGroup(NamedTuple):
    """The elements of one file that have one type and become one kind of cell."""

    file: ResultFile
    type: _ElementType
    rows: Array  # their places in the file's tables
    block: CellBlock
    corners: list[int]  # which of the type's corners the cell's corners are


class AnsysMesh:
    """The mesh of a result, and how the nodes and elements of its files map to it."""

    def __init__(self, files: Sequence[ResultFile], notes: list[str]) -> None:
        self.groups: list[ElementGroup] = []
        self._left_out: Counter[str] = Counter()
        self._elements: list[Array] = []  # each group's materials and numbers
        # By their name and whether they are of nodes, components' ranges of numbers.
        self._components: dict[tuple[str, bool], list[Array]] = defaultdict(list)
        # A cyclic model has a second copy of its sector, under higher numbers.
        header, is_cyclic = files[0].header, files[0].header["nSector"] > 1
        last_node = (is_cyclic and header["csNds"]) or np.inf
        last_element = (is_cyclic and header["csEls"]) or np.inf
        nodes = np.concatenate([_nodes_in(file) for file in files])
        nodes = nodes[nodes[:, 0] <= last_node]
        self.numbers, first = np.unique(nodes[:, 0].astype(np.int32), return_index=True)
        points, self.angles = nodes[first, 1:4], nodes[first, 4:]
        for file in files:
            with naming_damage(file.path):
                self._add_elements(file, last_element)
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
        are_shells = cells.dimension == 2 and any(own.type.is_shell for own in self.groups)
        self.mesh = Mesh(
            np.concatenate([points, points[self.straight_edges].mean(axis=1)]),
            cells,
            {NODE_NUMBERS: np.pad(self.numbers, (0, len(self.straight_edges)))},
            {ELEMENT_NUMBERS: elements},
            regions=list(self._regions(cells, materials[first], elements)),
            remarks={"FlatAxis": "None"} if are_shells else {},
        )
        if self._left_out:
            kinds = listed(f"{name} ({count:,})" for name, count in self._left_out.items())
            # Ansys Mechanical applies most loads through surface elements.
            note = QuietNote if all(name.startswith("SURF") for name in self._left_out) else str
            notes.append(note(f"Contact, load or shapeless elements are left out: {kinds}."))

    def places(self, numbers: Array) -> Array:
        """Return the index of each node, or -1 if the mesh has none of that number."""
        places = np.searchsorted(self.numbers, numbers).astype(np.int32)
        places[self.numbers.take(places, mode="clip") != numbers] = -1
        return places

    def _add_elements(self, file: ResultFile, last: float) -> None:
        start = file.geometry["ptrEID"]
        offsets = longs_in(file.record(start), file.geometry["nelm"])
        table, lengths = file.table(start, offsets, _NODES + 20)
        if (lengths <= _NODES).any() or (offsets <= 0).any():
            raise ValueError("one of its elements has no nodes")
        table, types = table.astype(np.int32), _element_types(file)
        kinds = np.where(table[:, _NUMBER] <= last, table[:, _TYPE], 0)
        for kind in np.unique(kinds[kinds > 0]):
            rows, (name, shape, size, *_) = np.flatnonzero(kinds == kind), types[kind]
            if not shape:
                self._left_out[name] += len(rows)
                continue
            nodes = self.places(numbers := table[rows, _NODES : _NODES + size])
            if numbers[nodes < 0].any() or (nodes[:, : CORNERS[shape]] < 0).any():
                raise ValueError(f"one of its {name} elements names a node that is not there")
            for cell, chosen, columns in _cell_kinds(shape, nodes):
                first = sum(map(len, self._elements))
                element, ids = element_name(cell, len(columns)), first + np.arange(len(chosen))
                block = CellBlock(element, ids, nodes[chosen[:, None], columns])
                corners = columns[: CORNERS[cell]]
                self.groups.append(ElementGroup(file, types[kind], rows[chosen], block, corners))
                self._elements.append(table[rows[chosen, None], [_MATERIAL, _NUMBER]])

    def _add_components(self, file: ResultFile) -> None:
        for record in file.records(file.geometry["ptrCOMP"], file.geometry["maxcomp"]):
            if record[0] in (1, 2):  # and not an assembly of other components
                # A negative number ends the range that the one before it starts.
                items = record[9:][record[9:] != 0]
                firsts = np.where(items < 0, np.roll(items, 1), items)
                key = text_in(record[1:9]), record[0] == 1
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


def _nodes_in(file: ResultFile) -> Array:
    """Return a row for each node, with its number, its position and its three angles."""
    with naming_damage(file.path):
        records = file.records(file.geometry["ptrLOC"], file.geometry["nnod"])
        nodes: Array = np.fromiter(records, (np.float64, 7))
        if not (np.diff(nodes[:, 0], prepend=0) > 0).all():
            raise ValueError("its nodes are not numbered in order")
    return nodes


def _element_types(file: ResultFile) -> dict[int, _ElementType]:
    """Return a file's element types by their numbers in the model."""
    codes, start = dict(enumerate(file.library.elements.ETYPE_MAP)), file.geometry["ptrETY"]
    *_, offsets = file.records(start, 2 if file.geometry["mapFlag"] else 1)
    types = {}
    for record in (file.record(start + int(offset)) for offset in offsets if offset):
        number, routine, is_membrane, space, size, corners = record[[0, 1, 2, 20, 60, 93]].tolist()
        shape = _CORRECTED.get(routine) or _SHAPES.get(codes.get(routine, 0), "")
        if shape == "QUAD" and (corners == 3 or size in (3, 6)):
            shape, size = "TRI", min(size, 6)
        elif shape in ("NODE", "BAR"):
            size = min(size, CORNERS[shape] + (routine in _CURVED_LINES))
        if not shape or routine in _NO_CELLS or size not in (CORNERS[shape], _QUADRATIC[shape]):
            shape = ""
        is_shell = shape in _FLAT and space == 3
        surfaces: tuple[int, ...] = () if is_shell or shape in ("NODE", "BAR") else (1,)
        if routine in _SHELLS and not is_membrane:
            surfaces = (2, 3)
        name = text_in(record[133:135]) or f"type {routine}"
        types[number] = _ElementType(name, shape, size, is_shell, surfaces)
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
