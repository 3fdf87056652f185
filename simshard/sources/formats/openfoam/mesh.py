"""Reads an OpenFOAM mesh, which is a list of faces with the cells on either side of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells, polygon_blocks
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import narrowed
from simshard.model.meshes.sizes import check_offsets
from simshard.model.tree import Array
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.openfoam.case import CaseFolders
from simshard.sources.formats.openfoam.directives import FoamEntries
from simshard.sources.formats.openfoam.file import FoamFile, word

# By element: its triangles, its quadrilaterals, and the size of the face that it stands on.
_SHAPES = {"HEXA_8": (0, 6, 4), "PENTA_6": (2, 3, 3), "PYRA_5": (4, 1, 4), "TETRA_4": (4, 0, 3)}
_CELLS_AT_ONCE = 1 << 12
# There may be points that no face has.
_MOST_POINTS_PER_LABEL = 100
# A face's points in order and then its first again, as seen from outside a cell. The rows are for
# a triangle and a quadrilateral that the cell owns, and for two that its neighbour owns.
_TURNS = np.array([[0, 1, 2, 0, 1], [0, 1, 2, 3, 0], [0, 2, 1, 0, 2], [0, 3, 2, 1, 0]])


class FoamPatch(NamedTuple):
    """A named range of boundary faces, with its entries from the `boundary` file."""

    name: str
    faces: slice
    entries: FoamEntries

    @property
    def kind(self) -> str:
        return word(self.entries, "type")


@dataclass
class PolyMesh:
    """A mesh as OpenFOAM stores it: faces, the cells on their two sides, and patches."""

    faces: Ragged
    owner: Array
    neighbour: Array
    patches: list[FoamPatch]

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
        offsets = faces.text.numbers("label")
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
        patches.append(FoamPatch(name.strip('"'), slice(end, end + size), entries))
        end += size
    if not end == len(owners) <= len(rows.sizes):
        raise SampleError(
            f"{owner.text.name} has {len(owners):,} faces, its faces file {len(rows.sizes):,} "
            f"and its boundary file {end:,}"
        )
    rows = Ragged(narrowed(rows.values[: rows.offsets[end]]), rows.offsets[: end + 1])
    with reporting_misfits(faces.text.name):
        check_offsets(rows, "its faces")
    # The highest labels count the points and cells, for which room is made.
    for file, labels, unit, most in (
        (faces, rows.values, "points", _MOST_POINTS_PER_LABEL * rows.values.size),
        (owner, owners, "cells", end),
        (neighbour, neighbours, "cells", end),
    ):
        if labels.size and not 0 <= labels.min() <= labels.max() < most:
            raise SampleError(
                f"{file.text.name} names {unit} {labels.min():,} to {labels.max():,}, which a mesh "
                f"of {end:,} faces cannot have"
            )
    return PolyMesh(rows, owners, neighbours, patches)


def cells_of(mesh: PolyMesh) -> Cells:
    """Build the cells, followed by the boundary's faces.

    A cell that is no hexahedron, wedge, pyramid or tetrahedron is a polyhedron.
    """
    faces, face_sizes = _faces_of_cells(mesh), mesh.faces.sizes
    sizes = faces.sizes
    with_three, with_four = (_count_by_cell(mesh, face_sizes == size) for size in (3, 4))
    del face_sizes

    blocks, left = [], np.ones(mesh.num_cells, bool)
    for element, (triangles, quads, _) in _SHAPES.items():
        fits = (with_three == triangles) & (with_four == quads) & (sizes == triangles + quads)
        candidates = narrowed(np.flatnonzero(fits))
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
    return Cells(blocks, mesh.faces.take(used - 1), owns_blocks=True)


def _faces_of_cells(mesh: PolyMesh) -> Ragged:
    """Return each cell's faces, counted from 1, and negative where it is their neighbour."""
    order = narrowed(np.argsort(np.concatenate([mesh.owner, mesh.neighbour]), kind="stable"))
    signed = np.where(order < len(mesh.owner), order + 1, len(mesh.owner) - 1 - order)
    return Ragged.of(signed, _count_by_cell(mesh, np.ones(len(mesh.owner), bool)))


def _count_by_cell(mesh: PolyMesh, chosen: Array) -> Array:
    """Return how many of the chosen faces each cell has."""
    owned = np.bincount(mesh.owner[chosen], minlength=mesh.num_cells)
    others = mesh.neighbour[chosen[: len(mesh.neighbour)]]
    return narrowed(owned + np.bincount(others, minlength=mesh.num_cells))


def _corners(element: str, signed: Array, faces: Ragged) -> Array:
    """Return the corners of cells of one shape, from their faces. One not found is -1.

    First comes a base that faces into the cell, and then, above each of its corners, the other end
    of the edge that leaves it.
    """
    # The cells go along the last axis, so that each step is one long run for the processor.
    signed = np.ascontiguousarray(signed.T)
    numbers: Array = abs(signed) - 1
    starts = faces.offsets[numbers]
    sizes = faces.offsets[numbers + 1] - starts
    turns = _TURNS.T.take(sizes - 3 + 2 * (signed < 0), axis=1)
    loops = faces.values.take(starts + turns)  # by position, face and cell
    size, cells = _SHAPES[element][2], np.arange(signed.shape[1])
    base = loops[size:0:-1, (sizes == size).argmax(axis=0), cells]
    begin, end = (loops[part].reshape(-1, len(cells)) for part in (slice(4), slice(1, 5)))
    leaving = np.where(np.logical_and.reduce([end != corner for corner in base]), end + 1, 0)
    uprights = base[: size if element in ("HEXA_8", "PENTA_6") else 1]
    above = [(leaving * (begin == corner)).max(axis=0) - 1 for corner in uprights]
    return np.column_stack([*base, *above])
