"""The transform `surface`, which makes a mesh of its own from some patches or the boundary."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from simshard.config.transforms import SurfaceOptions
from simshard.model.errors import AmbiguousError, Choice
from simshard.model.feature_names import names_of
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.editing import copy_of
from simshard.model.meshes.elements import STRUCTURE
from simshard.model.meshes.faces import flat_axis
from simshard.model.meshes.mesh import Mesh, Region
from simshard.model.meshes.patches import INTERFACE, Patch, patches_of
from simshard.model.meshes.shapes import narrowed
from simshard.model.meshes.shells import holders_of_shells, lower_elements
from simshard.model.meshes.zone_view import CELLS, POINTS, FieldNodes, ZoneView
from simshard.model.meshes.zones import zone_of
from simshard.model.tree import Array, Node, text_of
from simshard.model.wording import counted, listed
from simshard.transforms.base import (
    BuiltIn,
    add_fields,
    replace_zones,
    with_values,
    without_measures,
)
from simshard.transforms.boundaries import (
    FLAT_AXIS,
    Faces,
    are_of,
    check_has_faces,
    faceless_notes,
    faces_of,
    first_rows,
    is_domain,
    rows_in,
)
from simshard.transforms.naming import Named, named_in


class _ZoneSurface(NamedTuple):
    """The surface of one zone, without fields."""

    faces: Faces
    points: Array  # which of the zone's it has
    dimension: int
    node: Node


class Surface(BuiltIn):
    """Replaces a step's zones by the named patches and zones, or by the domain's boundary."""

    def __init__(self, options: SurfaceOptions, notes: list[str]) -> None:
        super().__init__(notes)
        self._names, self._missing = options.patches, options.missing

    def change(self, tree: Node, time: float, zones: list[ZoneView]) -> None:
        if self._names:
            chosen = named_in(zones, self._names)
        else:
            domains = [zone for zone in zones if is_domain(zone, zones)]
            chosen = [Named(zone, None) for zone in domains or zones]
            if left := [zone.name for zone in zones if domains and zone not in domains]:
                self.note(f"surface leaves out the zones {listed(left)}. To keep one, name it.")
        new, found = [], []
        for zone, patches in chosen:
            surface = self.once(zone.path, [zone], partial(self._surface, zone, patches, zones))
            if surface:
                view = ZoneView(zone.base, copy_of(surface.node))
                add_fields(view, POINTS, self._point_fields(zone, surface.points))
                add_fields(
                    view, CELLS, self._face_fields(zone, surface.faces, is_domain(zone, zones))
                )
                new.append((surface.dimension, zone.space, view.node))
                found.append(surface.faces)
                self.note_misfits("surface", zone)
        check_has_faces(found, self._names)
        replace_zones(tree, time, zones, new)

    def _surface(
        self, zone: ZoneView, patches: list[Patch] | None, zones: list[ZoneView]
    ) -> _ZoneSurface | None:
        faces = faces_of(zone, patches, zones)
        self.note(*faceless_notes(zone, patches, faces))
        has_no_lines = zone.dimension > 1 + is_domain(zone, zones)
        if patches is None and has_no_lines and (beams := len(lower_elements(zone, 1))):
            self.note(f"surface leaves out {counted(beams, 'beam')}.")
        return _as_surface(zone, patches, faces, is_domain(zone, zones)) if faces.blocks else None

    def _point_fields(self, zone: ZoneView, points: Array) -> Iterator[Node]:
        own = [patch for patch in patches_of(zone) if patch.of_points and patch.faces is None]
        sources = [
            (patch.fields, first_rows(patch.members, points)) for patch in own if patch.fields
        ]
        whole = without_measures(zone.fields(POINTS))
        return self._gathered(whole, points, sources)

    def _face_fields(self, zone: ZoneView, faces: Faces, is_volume: bool) -> Iterator[Node]:
        own = [
            patch for patch in patches_of(zone) if not patch.of_points or patch.faces is not None
        ]
        sources = [(patch.fields, rows_in(zone, patch, faces)) for patch in own if patch.fields]
        whole = without_measures(zone.fields(CELLS))
        # A field that no patch has is plainly that of the cells, and so is a surface's own.
        # Shells are cells too, so theirs are no other kind of value.
        shells = holders_of_shells(zone)
        others = [patch.fields for patch in own if patch.name not in shells]
        on_patches = [name for name in whole if any(name in fields for fields in others)]
        gaps = [name for name in on_patches if is_volume and not _covered(sources, name).all()]
        if gaps and not self._missing:
            bare = ~np.logical_and.reduce([_covered(sources, name) for name in gaps])
            where = [patch.name for patch in own if (rows_in(zone, patch, faces)[bare] >= 0).any()]
            raise AmbiguousError(
                f"{_vectors(gaps)} has values on some patches, but not on all faces of "
                f"{listed(where) or 'the surface'}. The cells beside may have quite other values.",
                [
                    Choice("take those cells' values", {"missing": "cells"}),
                    Choice("leave the field out", {"missing": "drop"}),
                ],
            )
        if self._missing == "drop":
            whole = {name: node for name, node in whole.items() if name not in gaps}
        return self._gathered(whole, faces.cells, sources, gaps)

    def _gathered(
        self,
        whole: FieldNodes,
        rows: Array,
        sources: list[tuple[FieldNodes, Array]],
        also: Sequence[str] = (),
    ) -> Iterator[Node]:
        """Yield each field with a patch's own values where it has them, and else the zone's."""
        sources = [source for source in [(whole, rows), *sources] if (source[1] >= 0).any()]
        names = dict.fromkeys([*whole, *also, *(name for fields, _ in sources for name in fields)])
        incomplete = []
        for name in names:
            if not _covered(sources, name).all():
                incomplete.append(name)
                continue
            having = [(fields[name], at) for fields, at in sources if name in fields]
            dtype = np.result_type(*(node[1] for node, _ in having))
            values = np.empty((len(rows), *having[0][0][1].shape[1:]), dtype)
            for node, at in having:
                values[at >= 0] = node[1][at[at >= 0]]
            yield with_values(having[0][0], values)
        if incomplete:
            self.note(f"surface leaves out {_vectors(incomplete)}, which a part of it lacks.")


def _covered(sources: list[tuple[FieldNodes, Array]], name: str) -> Array:
    """Return which points or faces have a field's value in any of the sources."""
    return np.asarray(np.any([rows >= 0 for fields, rows in sources if name in fields], axis=0))


def _vectors(names: list[str]) -> str:
    """List fields, with a vector once for all its components."""
    owners = names_of(names).owners
    return listed(dict.fromkeys(owners[name].path if name in owners else name for name in names))


def _as_surface(
    zone: ZoneView, patches: list[Patch] | None, faces: Faces, of_domain: bool
) -> _ZoneSurface:
    points = np.unique(np.concatenate([block.values.ravel() for block in faces.blocks]))
    blocks = [
        block.with_values(narrowed(np.searchsorted(points, block.values))) for block in faces.blocks
    ]
    coordinates = np.column_stack([axis[points] for axis in zone.coordinates.values()])
    mesh = Mesh(coordinates, Cells(blocks), name=zone.name)
    for patch in patches or [patch for patch in patches_of(zone) if patch.kind != INTERFACE]:
        is_own = are_of(zone, patch, faces) if patches else rows_in(zone, patch, faces) >= 0
        members = np.flatnonzero(is_own)
        # A solution on some faces is a patch too, but no part that a user has named.
        if members.size and not patch.name.endswith("CenterFields"):
            mesh.regions.append(Region(patch.name, members))
    axis = flat_axis([zone]) if zone.dimension == 2 and of_domain else None
    mesh.remarks[FLAT_AXIS] = text_of(zone.node, FLAT_AXIS, "None" if axis is None else "XYZ"[axis])
    mesh.remarks[STRUCTURE] = text_of(zone.node, STRUCTURE)
    return _ZoneSurface(faces, points, mesh.cells.dimension or 1, zone_of(mesh))
