"""Builds the undeformed mesh of a `d3plot`, with its parts and the solver's numbers."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.mesh import Fields, Mesh, Region
from simshard.model.meshes.solver_numbers import ELEMENT_NUMBERS, NODE_NUMBERS
from simshard.model.tree import Array

# For each way to repeat nodes, the element and the nodes that are its corners.
_BRICKS = {
    "12344444": ("TETRA_4", [0, 1, 2, 3]),
    "12334444": ("TETRA_4", [0, 1, 2, 4]),
    "12345555": ("PYRA_5", [0, 1, 2, 3, 4]),
    "12345566": ("PENTA_6", [0, 4, 1, 3, 6, 2]),
    "12334566": ("PENTA_6", [0, 1, 2, 4, 5, 6]),
    "12345678": ("HEXA_8", list(range(8))),
}
# By lasso's name for each kind of element. A beam's third node only gives its orientation.
_SHAPES = {
    "solid": _BRICKS,
    "tshell": _BRICKS,
    "shell": {"1233": ("TRI_3", [0, 1, 2]), "1234": ("QUAD_4", [0, 1, 2, 3])},
    "beam": {"12": ("BAR_2", [0, 1])},
}
_TETRA_EDGES = [(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)]


def element_rows(geometry: Fields) -> dict[str, slice]:
    """Return the cells that each kind of element takes, for the kinds that the mesh has."""
    counts = [len(geometry[f"element_{kind}_part_indexes"]) for kind in _SHAPES]
    ends = zip(_SHAPES, pairwise(accumulate(counts, initial=0)), strict=True)
    return {kind: slice(start, end) for kind, (start, end) in ends if end > start}


def undeformed_mesh(geometry: Fields) -> Mesh:
    """Return the mesh of lasso's arrays, with a region for each part."""
    rows = element_rows(geometry)
    blocks = [block for kind in rows for block in _blocks(geometry, kind, rows[kind].start)]
    numbers = np.concatenate([geometry[f"element_{kind}_ids"] for kind in _SHAPES])
    return Mesh(
        geometry["node_coordinates"],
        Cells(blocks),
        {NODE_NUMBERS: geometry["node_ids"]},
        {ELEMENT_NUMBERS: numbers} if rows else {},
        regions=_parts(geometry, rows),
        remarks={"FlatAxis": "None"} if "shell" in rows else {},
    )


def _blocks(geometry: Fields, kind: str, first: int) -> Iterator[CellBlock]:
    """Yield one kind's elements, each as the first shape whose repeated nodes it has."""
    nodes = geometry[f"element_{kind}_node_indexes"]
    left: Array = np.ones(len(nodes), bool)
    if f"{kind}_last_nodes" in geometry:
        last_two = geometry[f"{kind}_last_nodes"].reshape(-1, 2)
        left = np.asarray((last_two < 0).all(axis=1))
        tetrahedra = np.hstack([nodes, last_two])[~left]
        _check_midside_nodes(geometry["node_coordinates"], tetrahedra)
        yield CellBlock("TETRA_10", first + np.flatnonzero(~left), tetrahedra)
    for pattern, (element, corners) in _SHAPES[kind].items():
        fits = left.copy()
        for place, digit in enumerate(pattern):
            if pattern.index(digit) < place:
                fits &= nodes[:, place] == nodes[:, place - 1]
        left &= ~fits
        yield CellBlock(element, first + np.flatnonzero(fits), nodes[fits][:, corners])


def _check_midside_nodes(points: Array, tetrahedra: Array) -> None:
    """Raise `SampleError` unless they follow the order of CGNS, as the file does not state one."""
    for place, edge in enumerate(_TETRA_EDGES, 4):
        start, end, middle = (points[tetrahedra[:, column]] for column in (*edge, place))
        offset, length = (
            np.linalg.norm(v, axis=1) for v in (start + end - 2 * middle, end - start)
        )
        if offset.size and np.mean(offset <= length / 2) < 0.5:
            raise SampleError("the midside nodes of its tetrahedra do not lie on their edges")


def _parts(geometry: Fields, rows: dict[str, slice]) -> list[Region]:
    """Return a region for each part: of its cells, or of its points if it has SPH particles."""
    kinds = {
        kind: (geometry[f"element_{kind}_part_indexes"], np.arange(own.start, own.stop))
        for kind, own in rows.items()
    }
    if "sph_node_indexes" in geometry:
        kinds["sph"] = geometry["sph_node_material_index"], geometry["sph_node_indexes"]
    titles = {number: _decoded(title).strip() for number, title in geometry.get("part_titles", ())}
    parts, titled = [], list(titles)
    for kind, (indices, members) in kinds.items():
        order = np.argsort(indices, kind="stable")
        used, starts = np.unique(indices[order], return_index=True)
        for index, own in zip(used, np.split(members[order], starts[1:]), strict=True):
            parts.append((_part_number(geometry, titled, int(index)), kind, own))
    by_title = Counter(titles.get(number) for number, _, _ in parts)
    by_number = Counter(number for number, _, _ in parts)
    regions = []
    for number, kind, members in parts:
        name = title = titles.get(number, "")
        if not title or by_title[title] > 1:
            name = f"{title or 'part'}_{number}" + (f"_{kind}" if by_number[number] > 1 else "")
        regions.append(Region(name, members, of_points=kind == "sph"))
    return regions


def _part_number(geometry: Fields, titled: list[int], index: int) -> int:
    """Return the user's number of the part that has this place in the input.

    lasso's `part_ids` are sorted instead, so they serve only where a file has no other list.
    """
    for numbers in (geometry.get("part_ids_unordered", ()), geometry.get("part_ids", ()), titled):
        if 0 <= index < len(numbers) and numbers[index]:
            return int(numbers[index])
    return index + 1


def _decoded(title: bytes) -> str:
    try:
        return title.decode()
    except UnicodeDecodeError:
        return title.decode("latin-1")
