"""Finds the parts of a stored step that can be drawn, and their fields, without reading those."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from simshard.drawing.statistics import LETTERED_COMPONENT
from simshard.drawing.stored import dimension_of_cells, is_numeric, sections_of, values_at
from simshard.model.errors import SampleError
from simshard.model.feature_names import vectors_among
from simshard.model.meshes.cells import POLYGONS
from simshard.model.meshes.patches import Patch, boundaries_of, patches_of
from simshard.model.meshes.zone_view import CELLS, POINT_SETS, POINTS, ZoneView
from simshard.model.tree import Array, Node, as_text, child, children, text_of, value_of, walk
from simshard.model.wording import listed

# The location of a field that has a value for each member of a patch.
PATCH = "patch"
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

# A row of one, as `S_0` or `SX`, or one in a plane. The shear stress on a wall is a vector.
_OF_A_TENSOR = re.compile(
    r"_\d$|(^.|_|[a-z](?=[XYZ]))[xyzXYZ]$|^(?i:(?!.*(shear|wall|principal)).*(stress|strain|sigma))"
)


class Column(NamedTuple):
    """A stored array with a value for each point, cell or member of a patch."""

    path: str
    array: Any
    location: str
    shape: tuple[int, ...]  # without ghost layers
    ghosts: tuple[int, ...]  # how many layers come first along each axis

    def at(self, rows: Array) -> Array:
        """Read the values in these rows, which CGNS counts in Fortran's order."""
        indices = np.unravel_index(rows, self.shape, "F")
        return values_at(self.array, tuple(map(np.add, indices, self.ghosts)))


class Piece(NamedTuple):
    """A zone, or one patch of it."""

    zone: ZoneView
    patch: Patch | None
    fields: dict[str, list[Column]]  # by name: one column, or a vector's components


class Part(NamedTuple):
    """Pieces that are drawn together, such as the blocks of one domain or all its walls."""

    name: str  # empty for a sample's only domain
    pieces: list[Piece]

    @property
    def is_domain(self) -> bool:
        return self.pieces[0].patch is None

    @property
    def may_be_a_structure(self) -> bool:
        """Whether it has neither the walls of a flow nor the form of a grid."""
        zones = [piece.zone for piece in self.pieces]
        return not any(
            zone.is_structured or any(map(_is_wall, boundaries_of(zone))) for zone in zones
        )

    @property
    def has_lower_cells(self) -> bool:
        """Whether a zone also has cells of a lower dimension, such as shells, and no boundaries."""
        for zone in (piece.zone for piece in self.pieces if not boundaries_of(piece.zone)):
            # Polygons may be the faces of polyhedra.
            dimensions = [each.dimension for each in sections_of(zone) if each.element != POLYGONS]
            if dimensions and min(dimensions) < dimension_of_cells(zone):
                return True
        return False

    @property
    def field_names(self) -> list[str]:
        """The names of the fields, the likeliest to matter first."""
        names = dict.fromkeys(name for piece in self.pieces for name in piece.fields)
        return sorted(names, key=lambda name: (self.is_minor(name), rank(name)))

    def is_minor(self, field: str) -> bool:
        """Return whether a field holds labels, or describes the mesh and not the solution."""
        return self.columns_of(field)[0][0].array.dtype.kind not in "fc" or bool(
            _MINOR.search(field)
        )

    def paths_of(self, field: str) -> list[list[str]]:
        """Return, for each piece that has a field, the paths of its components."""
        return [[column.path for column in each] for each in self.columns_of(field)]

    def columns_of(self, field: str) -> list[list[Column]]:
        """Return, for each piece that has a field, its components."""
        return [piece.fields[field] for piece in self.pieces if field in piece.fields]


def rank(name: str) -> tuple[bool, bool, bool]:
    """Return a sort key that puts solutions first, and then a tensor's later components."""
    is_later_component = bool(re.search(r"_(\d_)?[1-9]$|_[1-9]_\d$|(?i:x[yz]|[yz][xyz])$", name))
    return bool(_MINOR.search(name)), is_later_component, not _WELL_KNOWN.search(name)


def domains_of(tree: Node) -> list[Part]:
    """Return the zones that have fields, as one part for each dimension and set of fields."""
    groups = defaultdict(list)
    for zone in _zones(tree):
        if fields := _zone_fields(zone):
            key = zone.base, dimension_of_cells(zone), frozenset(fields)
            groups[key].append(Piece(zone, None, fields))
    parts = {}
    for pieces in groups.values():
        name = listed((each.zone.name for each in pieces), 2) if len(groups) > 1 else ""
        name = f"{pieces[0].zone.base}/{name}" if name in parts else name
        parts[name] = Part(name, pieces)
    return list(parts.values())


def walls_of(tree: Node) -> list[Part]:
    """Return the walls, as one part for each base. They have their zone's fields too."""
    groups = defaultdict(list)
    for zone in _zones(tree):
        inside = _zone_fields(zone)
        for node in filter(_is_wall, boundaries_of(zone)):
            if piece := _patch_piece(zone, node):
                groups[zone.base].append(
                    piece._replace(fields=piece.fields | _lacking(piece, inside))
                )
    suffix = " of {}" if len(groups) > 1 else ""
    return [Part(f"the walls{suffix.format(base)}", pieces) for base, pieces in groups.items()]


def part_with(tree: Node, path: str) -> tuple[Part, str] | None:
    """Return the part that has the array at `path`, and the name of its field there."""

    def patches() -> Iterator[Part]:
        for zone in _zones(tree):
            for node in [*boundaries_of(zone), *zone.node[2]]:
                holders = (f"{own}/" for own, _ in _holders(zone, node))
                if path.startswith(tuple(holders)) and (piece := _patch_piece(zone, node)):
                    yield Part(node[0], [piece])

    for parts in (domains_of(tree), patches()):
        for part in parts:
            for name in part.field_names:
                if any(path in paths for paths in part.paths_of(name)):
                    return part, name
    return None


def coordinates_of(zone: ZoneView) -> list[Column]:
    """Return a zone's X, Y and Z, as far as it has them."""
    if (holder := zone.coordinates_node) is None:
        return []
    columns = _columns(f"{zone.path}/{holder[0]}", holder, POINTS, zone.shapes[POINTS])
    axes = "".join(axis for axis in "XYZ" if f"Coordinate{axis}" in columns)
    return [columns[f"Coordinate{axis}"] for axis in axes] if "XYZ".startswith(axes) else []


def _zones(tree: Node) -> Iterator[ZoneView]:
    for base in children(tree, "CGNSBase_t"):
        for node in children(base, "Zone_t"):
            # Its arrays can still be drawn without a mesh.
            with suppress(SampleError):
                if coordinates_of(zone := ZoneView(base[0], node)):
                    yield zone


def _zone_fields(zone: ZoneView) -> dict[str, list[Column]]:
    fields: dict[str, list[Column]] = {}
    for location in (CELLS, POINTS):
        for holder in zone.solutions(location):
            path = f"{zone.path}/{holder[0]}"
            for name, columns in _as_fields(
                _columns(path, holder, location, zone.shapes[location])
            ):
                fields[f"{name} in {holder[0]}" if name in fields else name] = columns
    return fields


def _lacking(piece: Piece, fields: dict[str, list[Column]]) -> dict[str, list[Column]]:
    return {name: columns for name, columns in fields.items() if name not in piece.fields}


def _columns(path: str, holder: Node, location: str, shape: tuple[int, ...]) -> dict[str, Column]:
    """Return the arrays of a holder that have a number for each point, cell or member."""
    rind, columns = value_of(holder, "Rind"), {}
    layers = np.zeros((0, 2), int) if rind is None else rind.reshape(-1, 2)
    for name, array, _, _ in children(holder, "DataArray_t"):
        if not is_numeric(array):
            continue
        if array.size == math.prod(shape):
            columns[name] = Column(
                f"{path}/{name}", array, location, array.shape, (0,) * array.ndim
            )
        elif len(layers) == len(shape) and array.shape == tuple(shape + layers.sum(axis=1)):
            columns[name] = Column(f"{path}/{name}", array, location, shape, tuple(layers[:, 0]))
    return {name: column for name, column in columns.items() if column.shape}


def _as_fields(columns: dict[str, Column]) -> Iterator[tuple[str, list[Column]]]:
    """Yield each vector of two or three components once, and every other array as it is."""
    vectors = {name: each.paths for name, each in vectors_among(columns).items()}
    lettered = defaultdict(list)
    for name in columns:
        if found := LETTERED_COMPONENT.fullmatch(name):
            lettered[found[1]].append(name)
    vectors = {
        name: own
        for name, own in (vectors | lettered).items()
        if 2 <= len(own) <= 3 and name not in columns and not _OF_A_TENSOR.search(name)
    }
    owners = {component: name for name, own in vectors.items() for component in own}
    for name, column in columns.items():
        if name not in owners:
            yield name, [column]
        elif name == vectors[owners[name]][0]:
            yield owners[name], [columns[each] for each in vectors[owners[name]]]


def _is_wall(boundary: Node) -> bool:
    name, kind, _, _ = boundary
    words = [
        name,
        text_of(boundary, "FamilyName"),
        "" if kind is None else as_text(np.asarray(kind)),
    ]
    return "wall" in " ".join(words).lower()


def _holders(zone: ZoneView, node: Node) -> Iterator[tuple[str, Node]]:
    """Yield the path and the node of each holder of a boundary's or a region's own fields."""
    if node[3] != "BC_t":
        yield f"{zone.path}/{node[0]}", node
        return
    for each in zone.node[2]:
        if text_of(each, "BCRegionName") == node[0]:
            yield f"{zone.path}/{each[0]}", each
        elif each[3] == "ZoneBC_t" and child(each, node[0]) is node:
            for path, data in walk(node, f"{zone.path}/{each[0]}/{node[0]}/"):
                if data[3] in ("BCData_t", "UserDefinedData_t"):
                    yield path, data


def _patch_piece(zone: ZoneView, node: Node) -> Piece | None:
    """Return a boundary or a region with its own fields, or None if it has no members."""
    name, value, below, label = node
    where = [each for each in below if each[0] in (*POINT_SETS, "GridLocation")]
    if any(each[1] is not None and each[1].size > _MAX_MEMBERS for each in where):
        return None
    # Alone and without its fields, which `patches_of` would read.
    bare = [name, None if value is None else np.asarray(value), where, label]
    bare = ["ZoneBC", None, [bare], "ZoneBC_t"] if label == "BC_t" else bare
    alone = [zone.name, zone.node[1], [*children(zone.node, "ZoneType_t"), bare], "Zone_t"]
    if not (patches := patches_of(ZoneView(zone.base, alone))):
        return None
    (patch,) = patches
    shape = (len(patch.members if patch.faces is None else patch.faces),)
    fields = {
        name: columns
        for path, holder in _holders(zone, node)
        for name, columns in _as_fields(_columns(path, holder, PATCH, shape))
    }
    return Piece(zone, patch, fields)
