"""Reads an OpenFOAM mesh, which is a list of faces with the cells on either side of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells, polygon_blocks
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import narrowed
from simshard.model.tree import Array
from simshard.sources.formats.openfoam.case import CaseFolders
from simshard.sources.formats.openfoam.directives import Entries
from simshard.sources.formats.openfoam.file import FoamFile, word

# By element: its triangles, its quadrilaterals, and the size of the face that it stands on.
_SHAPES = {"HEXA_8": (0, 6, 4), "PENTA_6": (2, 3, 3), "PYRA_5": (4, 1, 4), "TETRA_4": (4, 0, 3)}
_CELLS_AT_ONCE = 1 << 16


class Patch(NamedTuple):
    """A named range of boundary faces, with its entries from the `boundary` file."""

    name: str
    faces: slice
    entries: Entries

    @property
    def kind(self) -> str:
        return word(self.entries, "type")


@dataclass
class PolyMesh:
    """A mesh as OpenFOAM stores it: faces, the cells on their two sides, and patches."""

    faces: Ragged
    owner: Array
    neighbour: Array
    patches: list[Patch]

    @cached_property
    def num_cells(self) -> int:
        return int(max(self.owner.max(initial=-1), self.neighbour.max(initial=-1))) + 1

    @cached_property
    def num_points(self) -> int:
        return int(self.faces.values.max(initial=-1)) + 1


def read_pieces(folders: CaseFolders, folder: str, boundary: str) -> list[PolyMesh]:
    """Read the mesh of each processor, or the one mesh of a whole case."""
    files = [folders.files(f"{folder}/{name}") for name in ("faces", "owner", "neighbour")]
    files.append(folders.files(boundary))
    if len(set(map(len, files))) > 1:
        raise SampleError(f"the files of {folder} are for different numbers of processors")
    return [_piece(*own) for own in zip(*files, strict=True)]


def _piece(faces: FoamFile, owner: FoamFile, neighbour: FoamFile, boundary: FoamFile) -> PolyMesh:
    if faces.kind == "faceCompactList":
        offsets = faces.text.numbers("label").astype(np.int64)
        rows = Ragged(
            narrowed(faces.text.numbers("label")), offsets if offsets.size else np.zeros(1, int)
        )
    else:
        rows = faces.text.rows()
    owners, neighbours = (narrowed(file.text.numbers("label")) for file in (owner, neighbour))
    # Old versions pad the neighbours with -1, and foam-extend keeps spare faces at the end.
    neighbours = neighbours[neighbours >= 0]
    patches, end = [], len(neighbours)
    for name, entries in boundary.named_list().items():
        start, size = (int(word(entries, key)) for key in ("startFace", "nFaces"))
        if size and start != end:
            raise SampleError(
                f'{boundary.text.name}: "{name}" starts at face {start}, not at {end}'
            )
        patches.append(Patch(name.strip('"'), slice(end, end + size), entries))
        end += size
    if not end == len(owners) <= len(rows.sizes):
        raise SampleError(
            f"{owner.text.name} has {len(owners):,} faces, its faces file {len(rows.sizes):,} "
            f"and its boundary file {end:,}"
        )
    rows = Ragged(narrowed(rows.values[: rows.offsets[end]]), rows.offsets[: end + 1])
    return PolyMesh(rows, owners, neighbours, patches)


def cells_of(mesh: PolyMesh) -> Cells:
    """Build the cells, followed by the boundary's faces.

    A cell that is no hexahedron, wedge, pyramid or tetrahedron is a polyhedron.
    """
    cell = np.concatenate([mesh.owner, mesh.neighbour])
    numbers = np.arange(1, len(mesh.owner) + 1)
    signed = np.concatenate([numbers, -numbers[: len(mesh.neighbour)]])
    faces = Ragged.of(signed[np.argsort(cell, kind="stable")], np.bincount(cell))
    sizes = mesh.faces.sizes[abs(signed) - 1]
    with_three, with_four = (np.bincount(cell, sizes == size) for size in (3, 4))

    blocks, left = [], np.ones(mesh.num_cells, bool)
    for element, (triangles, quads, _) in _SHAPES.items():
        fits = (with_three == triangles) & (with_four == quads) & (faces.sizes == triangles + quads)
        candidates = np.flatnonzero(fits)
        for start in range(0, len(candidates), _CELLS_AT_ONCE):
            ids = candidates[start : start + _CELLS_AT_ONCE]
            nodes = _corners(element, faces.table(ids, triangles + quads), mesh.faces)
            distinct = (np.diff(np.sort(nodes), prepend=-1) > 0).all(axis=1)
            blocks.append(CellBlock(element, ids[distinct], nodes[distinct]))
            left[ids[distinct]] = False
    polyhedra = faces.take(np.flatnonzero(left))
    used, indices = np.unique(abs(polyhedra.values), return_inverse=True)
    rows = Ragged(narrowed((indices + 1) * np.sign(polyhedra.values)), polyhedra.offsets)
    blocks.append(CellBlock(POLYHEDRA, np.flatnonzero(left), rows))

    outer = np.arange(len(mesh.neighbour), len(mesh.owner))
    blocks += polygon_blocks(mesh.num_cells + np.arange(len(outer)), mesh.faces.take(outer))
    return Cells(blocks, mesh.faces.take(used - 1))


def _corners(element: str, signed: Array, faces: Ragged) -> Array:
    """Return the corners of cells of one shape, from their faces. One not found is -1.

    First comes a base that faces into the cell, and then, above each of its corners, the other end
    of the edge that leaves it.
    """
    numbers, cells = abs(signed) - 1, np.arange(len(signed))
    starts = faces.offsets[numbers]
    sizes = faces.offsets[numbers + 1] - starts
    # Each face's points as seen from outside the cell. A triangle repeats its first.
    turns = (np.arange(5) * np.sign(signed)[..., None]) % sizes[..., None]
    loops = faces.values[starts[..., None] + turns]
    size = _SHAPES[element][2]
    base = loops[cells, (sizes == size).argmax(axis=1), size:0:-1]
    begin, end = (loops[..., part].reshape(len(cells), -1) for part in (slice(4), slice(1, 5)))
    leaves = (end[..., None] != base[:, None]).all(axis=2)
    above = []
    for corner in range(size if element in ("HEXA_8", "PENTA_6") else 1):
        edge = leaves & (begin == base[:, corner, None])
        above.append(np.where(edge.any(axis=1), end[cells, edge.argmax(axis=1)], -1))
    return np.column_stack([base, *above])
