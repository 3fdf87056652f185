"""Finds the scenes of a stored step that can be drawn, and their fields, without reading those."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from simshard.model.errors import SampleError
from simshard.model.feature_names import names_of
from simshard.model.meshes.patches import INTERFACE, Patch, patches_of
from simshard.model.meshes.shells import by_dimension, is_structure
from simshard.model.meshes.solver_numbers import is_numbering
from simshard.model.meshes.zone_arrays import ZoneArray
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView
from simshard.model.schema import UNDEFINED
from simshard.model.tree import Node, child, children
from simshard.model.wording import listed

# A patch's list of members is read whole, so a longer one is not drawn.
_MAX_MEMBERS = 10_000_000
_WELL_KNOWN = re.compile(
    r"^(sv_)?(u|p|t|cp|cf)(mean)?$|^sv_[vw]$|velocity|pressure|temperature|displ|mises|stress|shear"
    r"|plastic_strain|^disp$",
    re.I,
)
_DISPLACEMENT = re.compile(r"disp(lacement)?(_\d)?", re.I)
# A tensor's later components, and an element's further layers or integration points.
_LATER = re.compile(
    r"_(\d_)?[1-9]$|_[1-9]_\d$|(?i:x[yz]|[yz][xyz])$|_(inner|outer|ip(?!1(_|$))\d+)(_\d)?$"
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
    """A zone, the shells or beams beside its cells, or one patch of it."""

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
        return list(dict(item for zone in self.zones for item in zone.mesh_arrays()).values())

    @property
    def deletions(self) -> dict[ZoneView, ZoneArray]:
        """For each of a structure's zones, the array that says which cells are deleted, unread."""
        pieces = (own for own in self.pieces if self.is_domain and is_structure(own.zone))
        found = {own.zone: own.fields["deleted"][0] for own in pieces if "deleted" in own.fields}
        return {zone: array for zone, array in found.items() if array.location == CELLS}

    @property
    def may_be_a_structure(self) -> bool:
        """Whether it has neither the walls of a flow nor the form of a grid."""
        zones = self.zones
        return not any(zone.is_structured or any(map(_is_wall, patches_of(zone))) for zone in zones)

    @property
    def has_lower_cells(self) -> bool:
        """Whether a zone also has cells of a lower dimension that are not drawn."""
        zones = (zone for zone in self.zones if zone.has_lower_cells and not is_structure(zone))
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

    def has_gaps(self, field: str) -> bool:
        """Return whether a field lacks values only where a structural solver defines none."""
        arrays = self.arrays_of(field)
        lacks = len(arrays) < len(self.pieces) and is_structure(self.pieces[0].zone)
        return lacks or any(child(array.node, UNDEFINED) for own in arrays for array in own)

    def paths_of(self, field: str) -> list[list[str]]:
        """Return, for each piece that has a field, the paths of its components."""
        return [[array.path for array in arrays] for arrays in self.arrays_of(field)]

    def arrays_of(self, field: str) -> list[list[ZoneArray]]:
        """Return, for each piece that has a field, its components."""
        return [piece.fields[field] for piece in self.pieces if field in piece.fields]


def rank(name: str) -> tuple[bool, ...]:
    """Return a sort key that puts solutions first, and then a tensor's later components."""
    is_minor, is_later = bool(_MINOR.search(name)), bool(_LATER.search(name))
    return is_minor, not _DISPLACEMENT.fullmatch(name), is_later, not _WELL_KNOWN.search(name)


def with_named_component(name: str, components: Sequence[str]) -> str:
    """Return `stress xx` for `stress_0`, given the one name that such an array states."""
    stem = re.sub(r"(_\d)+$", "", name)
    return f"{stem} {components[0]}" if len(components) == 1 and stem != name else name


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
    groups: dict[Hashable, list[ScenePiece]] = defaultdict(list)
    for zone in zones:
        pieces = [ScenePiece(view, None, _zone_fields(view)) for view in by_dimension(zone)]
        if names := frozenset(name for piece in pieces for name in piece.fields):
            groups[zone.base, zone.dimension, names] += pieces
    scenes = {}
    for pieces in groups.values():
        pieces.sort(key=lambda piece: -piece.zone.dimension)
        zone_names = dict.fromkeys(piece.zone.name for piece in pieces)
        name = listed(zone_names, 2) if len(groups) > 1 else ""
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
    by_name = {name: array for name, array in by_name.items() if not is_numbering(array.path)}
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
