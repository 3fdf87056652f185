"""Picks the faces of a surface: a zone's boundary, some of its patches, or a surface as it is."""

from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock, by_type, joined_ids, with_ids
from simshard.model.meshes.faces import all_among, face_keys, find, flat_axis, flipped, outer_faces
from simshard.model.meshes.measures import measure
from simshard.model.meshes.patches import INTERFACE, Patch, patches_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shells import is_structure, lower_elements
from simshard.model.meshes.zone_view import ZoneView, in_chunks
from simshard.model.tree import Array, child

# The descriptor with the axis along which the 2-D domain of a surface is flat, or "None" in 3-D.
FLAT_AXIS = "FlatAxis"


class Faces(NamedTuple):
    """Some faces of a zone. Each array has an entry for each, in the order of the blocks."""

    blocks: list[CellBlock]  # with the zone's points, from 0
    elements: Array  # its id among the zone's elements, or -1
    cells: Array  # the cell that it bounds or is, or -1

    @property
    def corners(self) -> Ragged:
        return Ragged.joined([block.corners for block in self.blocks])


def is_domain(zone: ZoneView, zones: list[ZoneView]) -> bool:
    """Return whether a zone has a boundary, and is not a surface itself.

    VTK gives a 2-D mesh three coordinates. So a zone counts if the whole sample lies in one plane,
    unless it says that it is a surface, as a plate of shells does.
    """
    if zone.dimension != 2 or zone.space == 2:
        return zone.dimension == zone.space > 1
    return not child(zone.node, FLAT_AXIS) and flat_axis(zones) is not None


def faces_of(zone: ZoneView, patches: list[Patch] | None, zones: list[ZoneView]) -> Faces:
    """Return the faces of these patches, or of the whole zone. There may be none."""
    if is_domain(zone, zones):
        return _whole_boundary(zone) if patches is None else _patch_faces(zone, patches)
    faces = _as_faces(list(in_chunks(zone.cells)), zone.cell_ids, np.arange(len(zone.cell_ids)))
    return faces if patches is None else _among(zone, faces, patches)


def rows_in(zone: ZoneView, patch: Patch, faces: Faces) -> Array:
    """Return each face's row in the patch's fields on faces, or -1 if it is not of the patch."""
    if patch.of_points and patch.faces is None:
        return np.where(all_among(faces.corners, zone.point_mask(patch.members)), 0, -1)
    if patch.faces is None:
        own, wanted = patch.members, faces.elements
    else:
        own, wanted = face_keys(Ragged.of_table(patch.faces)), face_keys(faces.corners)
    return first_rows(own, wanted)


def are_of(zone: ZoneView, patch: Patch, faces: Faces) -> Array:
    """Return which faces a patch stands for. A structure's part stands for its cells' faces too."""
    is_own = rows_in(zone, patch, faces) >= 0
    if is_structure(zone) and not patch.of_points:
        is_own |= np.isin(np.append(zone.cell_ids, -1)[faces.cells], patch.members)
    return is_own


def first_rows(own: Array, wanted: Array) -> Array:
    """Return where each wanted value first is in `own`, or -1."""
    ordered, first = np.unique(own, return_index=True)
    return np.asarray(np.append(first, -1)[find(ordered, wanted)])


def _as_faces(blocks: list[CellBlock], elements: Array, cells: Array) -> Faces:
    """Merge blocks by type. Their ids are indices into `elements` and `cells`."""
    blocks = by_type(blocks)
    order = joined_ids(block.ids for block in blocks)
    return Faces(_numbered(blocks), elements[order], cells[order])


def _numbered(blocks: list[CellBlock]) -> list[CellBlock]:
    """Give the faces of the blocks the ids 0, 1, 2 and so on."""
    ends = np.cumsum([len(block.ids) for block in blocks], dtype=np.int64)
    pairs = zip(blocks, ends, strict=True)
    return [block._replace(ids=np.arange(end - len(block.ids), end)) for block, end in pairs]


def _taken(faces: Faces, mask: Array) -> Faces:
    blocks = [block.take(np.flatnonzero(mask[block.ids])) for block in faces.blocks]
    return _as_faces(blocks, faces.elements, faces.cells)


def _in_any(zone: ZoneView, faces: Faces, patches: list[Patch]) -> Array:
    mask = np.zeros(len(faces.cells), bool)
    for patch in patches if faces.blocks else ():
        mask |= are_of(zone, patch, faces)
    return mask


def _among(zone: ZoneView, faces: Faces, patches: list[Patch]) -> Faces:
    return _taken(faces, _in_any(zone, faces, patches))


def _whole_boundary(zone: ZoneView) -> Faces:
    patches = patches_of(zone)
    # A thin wall has cells on both sides, and is a boundary all the same.
    walls = [patch.members for patch in patches if "Wall" in patch.kind and not patch.of_points]
    shells = lower_elements(zone, zone.dimension - 1)
    faces = _joined(zone, outer_faces(zone), joined_ids([*walls, shells]))
    interfaces = [patch for patch in patches if patch.kind == INTERFACE]
    return _taken(faces, ~_in_any(zone, faces, interfaces))


def _patch_faces(zone: ZoneView, patches: list[Patch]) -> Faces:
    ids = joined_ids(patch.members for patch in patches if not patch.of_points)
    points = [patch.members for patch in patches if patch.of_points]
    named = zone.elements if is_structure(zone) else zone.elements_of(zone.dimension - 1)
    points.append(zone.points_of(with_ids(named, ids)))
    among = zone.point_mask(joined_ids(points))
    return _among(zone, _joined(zone, outer_faces(zone, among), ids), patches)


def _joined(zone: ZoneView, outer: list[CellBlock], wanted: Array) -> Faces:
    """Return the elements with the `wanted` ids, and the outer faces, each once and facing out.

    An outer face is given as the zone's own element where there is one, since patches name those.
    An element with cells on both sides keeps its direction.
    """
    owners = joined_ids(block.ids for block in outer)
    keys = np.concatenate([np.empty(0, np.uint64), *(face_keys(block.corners) for block in outer)])
    vectors = np.concatenate([*(_vectors(zone, block) for block in outer), np.zeros((1, 3))])
    by_key, wanted = np.argsort(keys), np.unique(wanted)
    ordered, by_key = keys[by_key], np.append(by_key, -1)
    is_listed = np.zeros(len(keys) + 1, bool)
    blocks, elements, cells = [], [], []
    own = zone.elements_of(zone.dimension - 1)
    # The wanted ones first, so that another element on the same face does not take their place.
    for is_wanted, listed in ((True, with_ids(own, wanted)), (False, own)):
        for chunk in in_chunks(listed):
            twins = by_key[find(ordered, face_keys(chunk.corners))]
            is_new = (twins >= 0) & ~is_listed[twins]
            rows = np.flatnonzero(is_new | is_wanted)
            if rows.size:
                chunk, twins = chunk.take(rows), twins[rows]
                is_listed[twins] = True
                inwards = (_vectors(zone, chunk) * vectors[twins]).sum(axis=1) < 0
                blocks.append(flipped(chunk, inwards))
                elements.append(chunk.ids)
                cells.append(np.append(owners, -1)[twins])
    for block in _numbered(outer):
        if (rows := np.flatnonzero(~is_listed[block.ids])).size:
            blocks.append(block.take(rows))
            elements.append(np.full(len(rows), -1))
            cells.append(owners[block.ids[rows]])
    return _as_faces(_numbered(blocks), joined_ids(elements), joined_ids(cells))


def _vectors(zone: ZoneView, faces: CellBlock) -> Array:
    return np.asarray(measure(zone, faces).vectors)


def faceless_notes(zone: ZoneView, patches: list[Patch] | None, faces: Faces) -> list[str]:
    """Return a note for each of the chosen patches that has none of the faces."""
    return [
        f"{patch.name} has no faces, and is left out of the surface."
        for patch in patches or ()
        if not _in_any(zone, faces, [patch]).any()
    ]


def check_has_faces(found: list[Faces], names: list[str]) -> None:
    """Raise `SampleError` if there is no face at all."""
    if not any(faces.blocks for faces in found):
        what = f"{', '.join(names)} has" if names else "it has"
        raise SampleError(f"{what} no faces. A set of cells, or a cloud of points, is no surface")
