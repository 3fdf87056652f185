"""Joins the pieces that a parallel solver wrote into one mesh."""

from collections.abc import Sequence

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.lazy_array import concatenated
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import narrowed
from simshard.model.meshes.sizes import check_sizes
from simshard.model.tree import Array
from simshard.model.wording import listed

# VTK's marks, by bit. The lowest says that another piece owns the point or cell.
GHOSTS = "vtkGhostType"


def without_ghosts(mesh: Mesh) -> Mesh:
    """Return the mesh without the cells of other pieces, and the points that only those use."""
    if GHOSTS not in mesh.cell_fields or (own := mesh.cell_fields[GHOSTS] & 1 == 0).all():
        return mesh
    check_sizes(mesh)
    ids = np.cumsum(own) - 1
    blocks = [block.take(np.flatnonzero(own[block.ids])) for block in mesh.cells.blocks]
    blocks = [block._replace(ids=ids[block.ids]) for block in blocks]
    faces = mesh.cells.faces
    for index, block in enumerate(blocks):
        if faces and block.element == POLYHEDRA:
            used, numbers = np.unique(abs(block.values), return_inverse=True)
            faces = faces.take(used - 1)
            blocks[index] = block.with_values(narrowed((numbers + 1) * np.sign(block.values)))
    kept = ~_used(mesh.cells.blocks, mesh.cells.faces, len(mesh.points))
    kept |= _used(blocks, faces, len(mesh.points))
    return Mesh(
        mesh.points[kept],
        Cells(*_renumbered(blocks, faces, narrowed(np.cumsum(kept) - 1)), count=int(own.sum())),
        {name: value[kept] for name, value in mesh.point_fields.items()},
        {name: value[own] for name, value in mesh.cell_fields.items()},
        field_remarks=mesh.field_remarks,
    )


def drop_ghost_marks(mesh: Mesh) -> None:
    """Delete the field of ghost marks, unless it says something more, such as `hidden`."""
    for fields in (mesh.point_fields, mesh.cell_fields):
        if GHOSTS in fields and not (fields[GHOSTS] > 1).any():
            del fields[GHOSTS]


def joined(pieces: Sequence[Mesh], notes: list[str]) -> Mesh:
    """Join pieces into one mesh, in which the points that several have become one."""
    pieces = [piece for piece in pieces if len(piece.points)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    for piece in pieces:  # whose misfits could cancel in the whole
        check_sizes(piece)
    points = np.concatenate([piece.points for piece in pieces])
    fields = _concatenated([piece.point_fields for piece in pieces])
    fields = {name: np.asarray(value) for name, value in fields.items()}
    borrowed = fields[GHOSTS] & 1 if GHOSTS in fields else np.zeros(len(points), np.uint8)
    source = _sources([piece.points for piece in pieces], borrowed)
    kept = source == np.arange(len(points))
    twins = np.flatnonzero(~kept & (borrowed == 0))
    if differing := [
        n for n, v in fields.items() if v[twins].tobytes() != v[source[twins]].tobytes()
    ]:
        notes.append(
            f"Its pieces disagree about {listed(differing)} at points that they share. "
            "The first piece's values are kept."
        )
    numbers = narrowed((np.cumsum(kept) - 1)[source])

    blocks: list[CellBlock] = []
    faces: list[Ragged] = []
    first_point = first_cell = first_face = 0
    for piece in pieces:
        own, own_faces = _renumbered(piece.cells.blocks, piece.cells.faces, numbers[first_point:])
        for block in own:
            if block.element == POLYHEDRA:
                block = block.with_values(block.values + np.sign(block.values) * first_face)
            blocks.append(block._replace(ids=block.ids + first_cell))
        if own_faces:
            faces.append(own_faces)
            first_face += len(own_faces.sizes)
        first_point += len(piece.points)
        first_cell += piece.cells.count
    return Mesh(
        points[kept],
        Cells(blocks, Ragged.joined(faces) if faces else None, count=first_cell),
        {name: value[kept] for name, value in fields.items()},
        _concatenated([piece.cell_fields for piece in pieces if piece.cells.count] or [{}]),
        field_remarks={key: text for piece in pieces for key, text in piece.field_remarks.items()},
    )


def _sources(pieces: list[Array], borrowed: Array) -> Array:
    """Return, for each point, the index of the one that stands for it.

    Points that coincide within a piece, as along a crack, stay apart, since nothing says which side
    another piece's point is on.
    """
    points = np.concatenate(pieces)
    piece = np.repeat(np.arange(len(pieces)), list(map(len, pieces)))
    order = np.lexsort((piece, *points.T))
    starts = np.concatenate([[True], (points[order[1:]] != points[order[:-1]]).any(axis=1)])
    group = np.empty(len(points), np.int64)
    group[order] = np.cumsum(starts) - 1
    cracked = group[order[1:][~starts[1:] & (piece[order[1:]] == piece[order[:-1]])]]
    owners = np.lexsort((borrowed, group))[starts]
    return np.where(np.isin(group, cracked), np.arange(len(points)), owners[group])


def _concatenated(pieces: list[Fields]) -> Fields:
    names = dict.fromkeys(name for fields in pieces for name in fields)
    partial = [name for name in names if any(name not in fields for fields in pieces)]
    if lacking := [name for name in partial if name != GHOSTS]:
        raise SampleError(f"only some of its pieces have {listed(lacking)}")
    return {n: concatenated([fields[n] for fields in pieces]) for n in names if n not in partial}


def _used(blocks: list[CellBlock], faces: Ragged | None, count: int) -> Array:
    used = np.zeros(count, bool)
    for block in blocks:
        used[faces.values if faces and block.element == POLYHEDRA else block.values] = True
    return used


def _renumbered(
    blocks: list[CellBlock], faces: Ragged | None, numbers: Array
) -> tuple[list[CellBlock], Ragged | None]:
    blocks = [b if b.element == POLYHEDRA else b.with_values(numbers[b.values]) for b in blocks]
    return blocks, faces and Ragged(numbers[faces.values], faces.offsets)
