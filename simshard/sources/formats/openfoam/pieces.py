"""Joins the processors' meshes of a decomposed OpenFOAM case into one."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from simshard.model.errors import MissingFileError
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import narrowed
from simshard.model.tree import Array
from simshard.sources.formats.openfoam.case import CaseFolders
from simshard.sources.formats.openfoam.file import word
from simshard.sources.formats.openfoam.mesh import FoamPatch, PolyMesh


class Addresses(NamedTuple):
    """The indices that a piece's points, cells and faces have in the whole mesh."""

    points: Array
    cells: Array
    faces: Array
    flipped: Array  # by face, whether the whole has it the other way round


def addresses_of(folders: CaseFolders, folder: str, pieces: list[PolyMesh]) -> list[Addresses]:
    """Return each piece's addresses, as decomposePar wrote them or else worked out.

    The written ones give the order of the whole case. A mesh that was made in parallel has none, or
    stale ones.
    """
    names = [f"{folder}/{kind}ProcAddressing" for kind in ("point", "cell", "face")]
    if len(pieces) > 1 and all(map(folders.has, names)):
        lists = [[file.text.numbers("label") for file in folders.files(name)] for name in names]
        found = [Addresses(p, c, abs(f) - 1, f < 0) for p, c, f in zip(*lists, strict=True)]
        sizes = [(piece.num_points, piece.num_cells, len(piece.owner)) for piece in pieces]
        if sizes == [tuple(map(len, own[:3])) for own in found]:
            for column, kind in enumerate(("point", "cell", "face")):
                # The whole has no more than its pieces together.
                indices = np.concatenate([own[column] for own in found])
                if indices.size and not 0 <= indices.min() <= indices.max() < indices.size:
                    raise MissingFileError(
                        f"its processors' meshes do not make a whole: one may be missing, or a "
                        f"{kind}ProcAddressing is damaged"
                    )
            return found
    return _worked_out(pieces)


def _patch_name(patch: FoamPatch) -> str | None:
    """Return the patch of the whole that this is part of, or None between two processors."""
    if patch.kind == "processorCyclic":
        return word(patch.entries, "referPatch")
    return None if patch.kind == "processor" else patch.name


def _worked_out(pieces: list[PolyMesh]) -> list[Addresses]:
    """Work out addresses from the patches between the processors."""
    faces = [np.zeros(len(piece.owner), np.int64) for piece in pieces]
    flipped = [np.zeros(len(piece.owner), bool) for piece in pieces]
    first_points = np.cumsum([0, *(piece.num_points for piece in pieces)])
    first_cells = np.cumsum([0, *(piece.num_cells for piece in pieces)])
    between: dict[tuple[int, int], slice] = {}
    outer = defaultdict(list)
    for number, piece in enumerate(pieces):
        for patch in piece.patches:
            if name := _patch_name(patch):
                outer[name].append((number, patch.faces))
            else:
                between[number, int(word(patch.entries, "neighbProcNo"))] = patch.faces
    spans = [(number, slice(0, len(piece.neighbour))) for number, piece in enumerate(pieces)]
    spans += [(own, span) for (own, other), span in between.items() if own < other]
    end = 0
    for number, span in [*spans, *(item for name in outer for item in outer[name])]:
        faces[number][span] = end + np.arange(span.stop - span.start)
        end += span.stop - span.start

    pairs = [np.empty((2, 0), np.int64)]
    for (own, other), span in between.items():
        if (other, own) not in between:
            raise MissingFileError(
                f"processor {own} borders on processor {other}, which is not there"
            )
        if own > other:
            # Both sides list the same faces in the same order, each from the same first point.
            theirs = between[other, own]
            faces[own][span], flipped[own][span] = faces[other][theirs], True
            near = pieces[own].faces.take(np.arange(span.start, span.stop))
            far = pieces[other].faces.take(np.arange(theirs.start, theirs.stop))
            near = near.reversed(np.ones(len(near.sizes), bool))
            pairs.append(
                np.array([near.values + first_points[own], far.values + first_points[other]])
            )
    points = _merged(first_points[-1], np.concatenate(pairs, axis=1))
    return [
        Addresses(
            points[first_points[n] : first_points[n + 1]],
            np.arange(first_cells[n], first_cells[n + 1]),
            faces[n],
            flipped[n],
        )
        for n in range(len(pieces))
    ]


def _merged(count: int, pairs: Array) -> Array:
    """Return new numbers for the points, the same for those that `pairs` connect."""
    lowest = np.arange(count)
    while (lowest[pairs[0]] != lowest[pairs[1]]).any():
        np.minimum.at(lowest, pairs[0], lowest[pairs[1]])
        np.minimum.at(lowest, pairs[1], lowest[pairs[0]])
    return (np.cumsum(lowest == np.arange(count)) - 1)[lowest]  # type: ignore[no-any-return]


def whole_mesh(pieces: list[PolyMesh], addresses: list[Addresses]) -> PolyMesh:
    """Join the pieces into one mesh, without the patches between processors."""
    if len(pieces) == 1:
        return pieces[0]
    sizes: dict[str, int] = defaultdict(int)
    for patch in (patch for piece in pieces for patch in piece.patches):
        if name := _patch_name(patch):
            sizes[name] += patch.faces.stop - patch.faces.start
    count = max(int(own.faces.max(initial=-1)) for own in addresses) + 1
    end = count - sum(sizes.values())
    sides, source = np.full((2, count), -1), np.zeros(count, np.int64)
    faces, first = [], 0
    for piece, own in zip(pieces, addresses, strict=True):
        inner, side = len(piece.neighbour), own.flipped.astype(int)
        sides[side, own.faces] = own.cells[piece.owner]
        sides[1 - side[:inner], own.faces[:inner]] = own.cells[piece.neighbour]
        rows = Ragged(narrowed(own.points)[piece.faces.values], piece.faces.offsets)
        faces.append(rows.reversed(own.flipped))
        source[own.faces] = first + np.arange(len(own.faces))
        first += len(own.faces)
    if (sides[0] < 0).any() or (sides[1, :end] < 0).any():
        raise MissingFileError("its processors' meshes do not make a whole: one may be missing")
    owner, neighbour, patches = narrowed(sides[0]), narrowed(sides[1, :end]), []
    for patch in pieces[0].patches:
        if _patch_name(patch) == patch.name:
            patches.append(patch._replace(faces=slice(end, end + sizes[patch.name])))
            end += sizes[patch.name]
    return PolyMesh(Ragged.joined(faces).take(source), owner, neighbour, patches)


def gathered(parts: list[Array], indices: list[Array]) -> Array:
    """Return the pieces' values of points or cells as one array, each at its address."""
    if len(parts) == 1:
        return parts[0]
    count = max(int(own.max(initial=-1)) for own in indices) + 1
    whole = np.zeros((count, *parts[0].shape[1:]), np.result_type(*parts))
    for part, own in zip(parts, indices, strict=True):
        whole[own] = part[: len(own)]
    return whole
