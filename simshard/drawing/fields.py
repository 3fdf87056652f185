"""Finds the scenes of a stored step that can be drawn, and their fields, without reading those."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from simshard.model.errors import SampleError
from simshard.model.feature_names import names_of
from simshard.model.meshes.patches import INTERFACE, Patch, patches_of
from simshard.model.meshes.zone_arrays import ZoneArray
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView
from simshard.model.tree import Node, children
from simshard.model.wording import listed

# A patch's list of members is read whole, so a longer one is not drawn.
_MAX_MEMBERS = 10_000_000
_WELL_KNOWN = re.compile(
    r"^(sv_)?(u|p|t|cp|cf)(mean)?$|^sv_[vw]$|velocity|pressure|temperature|displ|mises|stress|shear",
    re.I,
)
# These describe the mesh or the solver more than the solution.
_MINOR = re.compile(
    r"^((?-i:C)|centre|area|normals?|volume|mask|vtk.*)$|residual|(^|_)ids?$|_history$|coord",
    re.I,
)

# Its components are those of a tensor, however few. The shear stress on a wall is a vector.
_OF_A_TENSOR = re.compile(r"_\d$|^(?!.*(shear|wall|principal)).*(stress|strain|sigma)", re.I)

# By name: one array, or a vector's components.
DrawnFields = dict[str, list[ZoneArray]]


class ScenePiece(NamedTuple):
    """A zone, or one patch of it."""

    zone: ZoneView
    patch: Patch | None
    fields: DrawnFields

    @property
    def name(self) -> str:
        return self.patch.name if self.patch else self.zone.name


class Scene(NamedTuple):
    """Pieces that are drawn together, such as the blocks of one domain or all its walls."""

    name: str  # empty for a sample's only domain
    pieces: list[ScenePiece]

    @property
    def is_domain(self) -> bool:
        return self.pieces[0].patch is None

    @property
    def zones(self) -> list[ZoneView]:
        """The zones of its pieces, each once."""
        return list(dict.fromkeys(piece.zone for piece in self.pieces))

    @property
    def mesh_arrays(self) -> list[Any]:
        """The coordinates and the connectivity of its zones, unread."""
        return [array for zone in self.zones for _, array in zone.mesh_arrays()]

    @property
    def may_be_a_structure(self) -> bool:
        """Whether it has neither the walls of a flow nor the form of a grid."""
        zones = self.zones
        return not any(zone.is_structured or any(map(_is_wall, patches_of(zone))) for zone in zones)

    @property
    def has_lower_cells(self) -> bool:
        """Whether a zone also has cells of a lower dimension, such as shells, and no boundaries."""
        zones = (zone for zone in self.zones if zone.has_lower_cells)
        return any(not any(map(_is_boundary, patches_of(zone))) for zone in zones)

    @property
    def field_names(self) -> list[str]:
        """The names of the fields, the likeliest to matter first."""
        names = dict.fromkeys(name for piece in self.pieces for name in piece.fields)
        return sorted(names, key=lambda name: (self.is_minor(name), rank(name)))

    def is_minor(self, field: str) -> bool:
        """Return whether a field holds labels, or describes the mesh and not the solution."""
        is_label = self.arrays_of(field)[0][0].value.dtype.kind not in "fc"
        return is_label or bool(_MINOR.search(field))

    def paths_of(self, field: str) -> list[list[str]]:
        """Return, for each piece that has a field, the paths of its components."""
        return [[array.path for array in arrays] for arrays in self.arrays_of(field)]

    def arrays_of(self, field: str) -> list[list[ZoneArray]]:
        """Return, for each piece that has a field, its components."""
        return [piece.fields[field] for piece in self.pieces if field in piece.fields]


def rank(name: str) -> tuple[bool, bool, bool]:
    """Return a sort key that puts solutions first, and then a tensor's later components."""
    is_later_component = bool(re.search(r"_(\d_)?[1-9]$|_[1-9]_\d$|(?i:x[yz]|[yz][xyz])$", name))
    return bool(_MINOR.search(name)), is_later_component, not _WELL_KNOWN.search(name)


def is_numeric(array: Any) -> bool:
    """Return whether a node's value is an array of numbers."""
    return array is not None and array.dtype.kind in "biufc" and array.size > 0


def zones_with_points(tree: Node) -> list[ZoneView]:
    """Return the zones that can be drawn. The arrays of the others are drawn without a mesh."""
    zones = []
    for base in children(tree, "CGNSBase_t"):
        for node in children(base, "Zone_t"):
            with suppress(SampleError):
                if all(map(_can_be_drawn, (zone := ZoneView(base[0], node)).axes.values())):
                    zones.append(zone)
    return zones


def domains_of(zones: list[ZoneView]) -> list[Scene]:
    """Return the zones that have fields, as one scene for each dimension and set of fields."""
    groups = defaultdict(list)
    for zone in zones:
        if fields := _zone_fields(zone):
            key = zone.base, zone.dimension, frozenset(fields)
            groups[key].append(ScenePiece(zone, None, fields))
    scenes = {}
    for pieces in groups.values():
        name = listed((piece.zone.name for piece in pieces), 2) if len(groups) > 1 else ""
        name = f"{pieces[0].zone.base}/{name}" if name in scenes else name
        scenes[name] = Scene(name, pieces)
    return list(scenes.values())


def walls_of(zones: list[ZoneView]) -> list[Scene]:
    """Return the walls, as one scene for each base. They have their zone's fields too."""
    groups = defaultdict(list)
    for zone in zones:
        inside = _zone_fields(zone)
        for piece in _patch_pieces(zone, filter(_is_wall, patches_of(zone))):
            # The wall's own fields come first, and win.
            groups[zone.base].append(piece._replace(fields=piece.fields | inside | piece.fields))
    suffix = " of {}" if len(groups) > 1 else ""
    return [Scene(f"the walls{suffix.format(base)}", pieces) for base, pieces in groups.items()]


def scene_with(zones: list[ZoneView], path: str) -> tuple[Scene, str] | None:
    """Return the scene that has the array at `path`, and the name of its field there."""
    pieces = (piece for zone in zones for piece in _patch_pieces(zone, patches_of(zone)))
    for scene in chain(domains_of(zones), (Scene(piece.name, [piece]) for piece in pieces)):
        for name in scene.field_names:
            if any(path in paths for paths in scene.paths_of(name)):
                return scene, name
    return None


def _zone_fields(zone: ZoneView) -> DrawnFields:
    fields: DrawnFields = {}
    for location in (CELLS, POINTS):
        for holder in zone.solutions(location):
            for name, arrays in _as_fields(zone.arrays(holder, location)).items():
                fields[f"{name} in {holder[0]}" if name in fields else name] = arrays
    return fields


def _patch_pieces(zone: ZoneView, patches: Iterable[Patch]) -> Iterator[ScenePiece]:
    small = (patch for patch in patches if patch.size <= _MAX_MEMBERS)
    return (ScenePiece(zone, patch, _as_fields(patch.arrays)) for patch in small)


def _can_be_drawn(array: ZoneArray) -> bool:
    return array.is_scalar and is_numeric(array.value) and array.value.ndim > 0


def _as_fields(arrays: list[ZoneArray]) -> DrawnFields:
    """Return each vector of two or three components whole, and every other array as it is."""
    by_name = {array.name: array for array in arrays if _can_be_drawn(array)}
    owners, fields = names_of(by_name.keys()).owners, {}
    for name, array in by_name.items():
        vector = owners.get(name)
        if vector and vector.shape in ((2,), (3,)) and not _OF_A_TENSOR.search(vector.path):
            fields[vector.path] = [by_name[component] for component in vector.arrays]
        else:
            fields[name] = [array]
    return fields


def _is_boundary(patch: Patch) -> bool:
    return patch.kind not in ("", INTERFACE)


def _is_wall(patch: Patch) -> bool:
    return _is_boundary(patch) and "wall" in f"{patch.name} {patch.family} {patch.kind}".lower()
