"""Turns meshes into a CGNS tree, in PLAID's conventions."""

from collections.abc import Iterable, Iterator

import numpy as np

from simshard.model.lazy_array import lazily
from simshard.model.meshes.cells import Cells, index_array
from simshard.model.meshes.mesh import COMPONENT_NAMES, Fields, Mesh, Region, Remarks
from simshard.model.meshes.shapes import narrowed
from simshard.model.meshes.sizes import check_sizes
from simshard.model.tree import (
    GLOBAL,
    Array,
    Node,
    as_characters,
    data_array,
    new_base,
    new_tree,
    text_node,
)

MAX_COMPONENTS = 9
_LOCATIONS = {2: "FaceCenter", 1: "EdgeCenter", 0: "UserDefined"}


def tree_of(
    meshes: Iterable[Mesh], values: Fields, time: float, structured: Iterable[Node] = ()
) -> Node:
    """Return a tree with a zone for each mesh, and with the `structured` zones.

    `values` belong to no mesh, and go to `Global`.
    """
    bases: dict[str, Node] = {}

    def add(zone: Node, dimension: int, space: int) -> None:
        name = f"Base_{dimension}_{space}"
        bases.setdefault(name, new_base(name, dimension, space, time))[2].append(zone)

    for mesh in meshes:
        space = mesh.points.shape[1]
        add(zone_of(mesh), mesh.cells.dimension or space, space)
    for zone in structured:
        add(zone, len(zone[1]), len(zone[1]))
    # PLAID reads a tree's time from its bases, so every tree needs one.
    if values or not bases:
        bases[GLOBAL] = new_base(GLOBAL, 1, 1, time)
        bases[GLOBAL][2].extend(data_array(*item) for item in values.items())
    tree = new_tree()
    tree[2].extend(bases.values())
    return tree


def components(name: str, value: Array) -> list[Node]:
    """Split a field into nodes: a vector into `U_0`, `U_1`, a tensor into `S_0_0`, `S_0_1`.

    A field of more than nine components stays whole.
    """
    if value.ndim == 1 or not 0 < np.prod(value.shape[1:]) <= MAX_COMPONENTS:
        return [data_array(name, value)]
    return [
        data_array(
            "_".join([name, *map(str, index)]), lazily(np.ascontiguousarray, value[:, *index])
        )
        for index in np.ndindex(value.shape[1:])
    ]


def grid_location(location: str) -> Node:
    """Return a `GridLocation_t` node."""
    return text_node("GridLocation", location, "GridLocation_t")


def point_set(numbers: Array) -> Node:
    """Return a `PointList` node, since pyplaid misreads a range in an unstructured zone."""
    return index_array("PointList", numbers[None])


def location_of(dimension: int, highest: int | None) -> str:
    """Return the grid location of elements of `dimension`, among cells of the `highest`."""
    return "CellCenter" if dimension == highest else _LOCATIONS[dimension]


def zone_of(mesh: Mesh) -> Node:
    """Return the `Zone_t` node of a mesh, or raise `SizeError` if its arrays do not fit it."""
    if mesh.must_fit:
        check_sizes(mesh)
    cells = mesh.cells
    columns = zip("XYZ", np.ascontiguousarray(mesh.points.T), strict=False)
    coordinates = [data_array(f"Coordinate{axis}", column) for axis, column in columns]
    below = [
        text_node("ZoneType", "Unstructured", "ZoneType_t"),
        ["GridCoordinates", None, coordinates, "GridCoordinates_t"],
        *([name, header, list(nodes), label] for name, header, nodes, label in cells.sections),
        *_solutions(mesh),
        *_regions(mesh),
        *descriptors(mesh.remarks),
    ]
    if cells.shape:
        below.append(index_array("GridShape", np.array(cells.shape, np.int64)))
    count = cells.spans[cells.dimension].stop if cells.dimension else 0
    return [mesh.name, np.array([[len(mesh.points), count, 0]], np.int64), below, "Zone_t"]


def descriptors(remarks: Remarks) -> list[Node]:
    """Return a `Descriptor_t` node for each remark that has any text."""
    return [text_node(name, text) for name, text in remarks.items() if text]


def _described(mesh: Mesh, location: str, fields: Fields) -> Iterator[Node]:
    """Yield the components of the fields, each with its remarks as descriptors."""
    for name, value in fields.items():
        nodes, remarks = components(name, value), mesh.field_remarks.get((location, name), {})
        names = remarks.get(COMPONENT_NAMES, "").split("\n")
        for number, node in enumerate(nodes):
            own = {COMPONENT_NAMES: names[number]} if len(names) == len(nodes) else {}
            node[2] += descriptors(remarks | own)
            yield node


def _solutions(mesh: Mesh) -> Iterator[Node]:
    def solution(name: str, location: str, arrays: Iterator[Node], *where: Node) -> Node:
        return [name, None, [grid_location(location), *where, *arrays], "FlowSolution_t"]

    cells = mesh.cells
    if mesh.point_fields:
        yield solution("VertexFields", "Vertex", _described(mesh, "point", mesh.point_fields))
    for dimension in cells.spans:
        if dimension and (fields := _cell_fields(mesh, dimension)):
            location, span = location_of(dimension, cells.dimension), cells.spans[dimension]
            where = []
            if dimension != cells.dimension:
                where = [point_set(narrowed(np.arange(span.start, span.stop) + 1))]
            yield solution(f"{location}Fields", location, _described(mesh, "cell", fields), *where)
    if faces := mesh.internal_faces:
        # These faces are no elements, so CGNS allows no solution on them.
        arrays = _described(mesh, "face", faces.fields)
        yield [*solution("InternalFaceFields", "FaceCenter", arrays)[:3], "UserDefinedData_t"]
        yield index_array("FaceOwner", cells.numbers[faces.owner])
        yield index_array("FaceNeighbour", cells.numbers[faces.neighbour])


def _cell_fields(mesh: Mesh, dimension: int) -> Fields:
    cells = mesh.cells
    if dimension != cells.dimension and not mesh.fields_on_all_cells:
        return {}
    rows = cells.order[cells.spans[dimension]] if cells.moved else cells.spans[dimension]
    return {name: value[rows] for name, value in mesh.cell_fields.items()}


def _with_point_cells_as_sets(mesh: Mesh) -> Iterator[Region]:
    """Yield the mesh's regions, with cells that are single points as sets of points.

    pyplaid cannot read a zone's elements if one of them is a single point.
    """
    cells = mesh.cells
    if 0 not in cells.spans:
        yield from mesh.regions
        return
    points = cells.blocks[-1].values.ravel()
    for region in mesh.regions:
        rows = (
            None if region.of_points else cells.numbers[region.members] - 1 - cells.spans[0].start
        )
        if rows is not None and (rows >= 0).all():
            region = Region(region.name, points[rows], True, "BCGeneral", region.fields)
        yield region
    fields = _cell_fields(mesh, 0)
    if fields or not np.array_equal(points, np.arange(len(mesh.points))):
        yield Region("PointCells", points, True, "BCGeneral", fields)


def _regions(mesh: Mesh) -> Iterator[Node]:
    boundaries = []
    for region in _with_point_cells_as_sets(mesh):
        dimension, where = _location_nodes(region, mesh.cells)
        if region.boundary:
            below = [*where, *descriptors(region.remarks)]
            boundaries.append([region.name, as_characters(region.boundary), below, "BC_t"])
            where = [list(where[0]), text_node("BCRegionName", region.name)]
        if region.fields or not region.boundary:
            below = [*where, *_described(mesh, "cell", region.fields)]
            yield [region.name, np.array([dimension], np.int32), below, "ZoneSubRegion_t"]
    if boundaries:
        yield ["ZoneBC", None, boundaries, "ZoneBC_t"]


def _location_nodes(region: Region, cells: Cells) -> tuple[int, list[Node]]:
    """Return a region's dimension, and the nodes that give its location and members."""
    if region.of_points:
        return cells.dimension or 1, [
            grid_location("Vertex"),
            point_set(narrowed(region.members) + 1),
        ]
    numbers = cells.numbers[region.members]
    first = numbers.min(initial=len(cells.order))
    dimension = next(dimension for dimension, span in cells.spans.items() if first <= span.stop)
    return dimension, [grid_location(location_of(dimension, cells.dimension)), point_set(numbers)]
