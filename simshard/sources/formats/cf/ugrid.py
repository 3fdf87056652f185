"""Reads the unstructured meshes that a dataset describes by the UGRID conventions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock, Cells, polygon_blocks
from simshard.model.meshes.grids import GridVariable
from simshard.model.meshes.mesh import Mesh, Region
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import narrowed, right_handed
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.sources.formats.cf.coordinates import direction_of, text_of
from simshard.sources.formats.cf.dimensions import time_dimensions
from simshard.sources.formats.lazy_sample import NameNote

NODE = "node"
# By their dimension.
_LOCATIONS = (NODE, "edge", "face", "volume")
_SOLIDS = {4: "TETRA_4", 5: "PYRA_5", 6: "PENTA_6", 8: "HEXA_8"}


@dataclass
class Topology:
    """One mesh of a file, and the variables that lie on it."""

    name: str
    coordinates: list[str]  # the variables of its nodes' X, Y and Z
    locations: dict[str, str]  # by dimension
    nodes: dict[str, Ragged]  # of each edge, face or volume, by location from the lowest
    # Each with its location.
    fields: dict[str, tuple[str, GridVariable]] = field(default_factory=dict)

    def mesh(self, step: int) -> Mesh:
        """Return the mesh at one step. Edges and faces that bound its cells are regions."""
        cells, members = self._cells
        regions = {own: Region(f"{own}s", ids) for own, ids in list(members.items())[1:]}
        mesh = Mesh(self._points(step), cells, fields_on_all_cells=False, name=self.name)
        mesh.regions = list(regions.values())
        for name, (location, variable) in self.fields.items():
            if name not in self.coordinates:
                fields = mesh.point_fields if location == NODE else mesh.cell_fields
                (regions[location].fields if location in regions else fields)[name] = variable.at(
                    step
                )
                mesh.field_remarks["point" if location == NODE else "cell", name] = variable.remarks
        return mesh

    def _points(self, step: int) -> Array:
        is_moving = any(self.fields[name][1].timed for name in self.coordinates)
        return self._points_at(step) if is_moving else self._first_points

    @cached_property
    def _first_points(self) -> Array:
        return self._points_at(0)

    def _points_at(self, step: int) -> Array:
        columns = np.array([self.fields[name][1].at(step) for name in self.coordinates])
        if columns.ndim != 2:
            raise SampleError(f"{listed(self.coordinates)} must have one value for each node")
        return (columns if columns.dtype.kind == "f" else columns.astype(float)).T

    @cached_property
    def _cells(self) -> tuple[Cells, dict[str, Array]]:
        """Return the cells, and their indices by location, from the highest."""
        blocks, members, first = list[CellBlock](), dict[str, Array](), 0
        used = {location for location, _ in self.fields.values()}
        for location, rows in reversed(self.nodes.items()):
            if location in used or not members:
                members[location] = ids = first + np.arange(len(rows.sizes))
                blocks += _blocks(location, ids, rows, self._first_points)
                first += len(ids)
        return Cells(blocks), members


def topologies_in(dataset: Any) -> list[str]:
    """Return the names of the variables that describe a mesh."""
    return [n for n, own in dataset.variables.items() if text_of(own, "cf_role") == "mesh_topology"]


def take_topologies(dataset: Any, notes: list[str]) -> tuple[Any, list[Topology]]:
    """Return a dataset without the variables that make up its meshes, and those meshes."""
    names, found, used, derived = topologies_in(dataset), [], set[str](), set[str]()
    for name in names:
        described = dataset.variables[name]
        tables = {
            location: text_of(described, key)
            for location in _LOCATIONS[1:]
            if (key := f"{location}_node_connectivity") in described.attrs
        }
        coordinates = text_of(described, "node_coordinates").split() or ["node_coordinates"]
        needed = [*coordinates, *list(tables.values())[-1:]]
        if lacking := [own for own in needed if own not in dataset.variables]:
            notes.append(
                NameNote(
                    f'The mesh "{name}" is left out, since the file lacks its {listed(lacking)}. '
                    "Its variables lie along their indices."
                )
            )
            continue
        tables = {location: own for location, own in tables.items() if own in dataset.variables}
        found.append(_topology(dataset, name, coordinates, tables))
        used |= set(tables.values())
        for key in described.attrs:
            own = [n for n in text_of(described, key).split() if n in dataset.variables]
            if key.endswith(("_connectivity", "_shape_type")):
                derived |= set(own)
            elif key.endswith("_coordinates"):
                derived |= {text_of(dataset.variables[n], "bounds") for n in own}
    if lost := sorted(derived - used & dataset.variables.keys()):
        notes.append(NameNote(f"Not carried, since they follow from the mesh: {listed(lost)}."))
    if len(found) == 1:
        found[0].name = "Zone"
    return dataset.drop_vars([*names, *used, *lost]) if names else dataset, found


def _topology(dataset: Any, name: str, coordinates: list[str], tables: dict[str, str]) -> Topology:
    variables = dataset.variables
    along_nodes = {variables[own].dims[-1:] for own in coordinates}
    if len(along_nodes) > 1 or () in along_nodes:
        raise SampleError(f"{listed(coordinates)} must have one value for each node")
    times = time_dimensions(dataset)
    # Some writers give the data a dimension of its own, beside that of the connectivity.
    stated = {
        location: [
            dimension
            for own in variables.values()
            if (text_of(own, "mesh"), text_of(own, "location")) == (name, location)
            for dimension in own.dims
            if dimension not in times
        ]
        for location in _LOCATIONS
    }
    dimensions, nodes = {NODE: variables[coordinates[0]].dims[-1]}, {}
    for location, key in tables.items():
        table = variables[key]
        if table.ndim != 2 or table.dtype.kind not in "iuf":
            raise SampleError(
                f'"{key}" has shape {table.shape}; expected a row for each {location}'
            )
        likely = [text_of(variables[name], f"{location}_dimension"), *stated[location], *table.dims]
        dimensions[location] = along = next(own for own in likely if own in table.dims)
        nodes[location] = _rows(key, table.transpose(along, ...), dataset.sizes[dimensions[NODE]])
    locations = {dimension: location for location, dimension in dimensions.items()}
    for location, along in dimensions.items():
        alike = [own for own in stated[location] if dataset.sizes[own] == dataset.sizes[along]]
        if along not in stated[location] and len(set(alike)) == 1:
            locations.setdefault(alike[0], location)
    return Topology(name, _in_order(variables, coordinates), locations, nodes)


def _in_order(variables: Any, names: list[str]) -> list[str]:
    """Return the nodes' coordinates as X, Y and Z. Any others stay fields."""
    marked = {direction_of(variables[name]): name for name in reversed(names)}
    if not {0, 1} <= marked.keys():
        return names[:3]
    if len(names) == 3 and names[2] not in (marked[0], marked[1]):
        marked[2] = names[2]
    return [marked[direction] for direction in range(3) if direction in marked]


def _rows(name: str, table: Any, count: int) -> Ragged:
    """Return each cell's nodes from 0, without the fill that follows those of a smaller cell."""
    values, start = table.values, int(float(np.ravel(table.attrs.get("start_index", 0))[0]))
    present = values >= 0  # which NaN is not
    if (present[:, 1:] > present[:, :-1]).any():
        raise SampleError(f'"{name}" has a missing node before a cell\'s last')
    nodes = values[present]
    if nodes.size and not start <= nodes.min() <= nodes.max() < count + start:
        raise SampleError(
            f'"{name}" names nodes {nodes.min():,.0f} to {nodes.max():,.0f}, but they go from '
            f"{start} to {count + start - 1:,}. Check its start_index and _FillValue"
        )
    return Ragged.of(narrowed(nodes.astype(np.int64) - start), present.sum(axis=1))


def _blocks(location: str, ids: Array, rows: Ragged, points: Array) -> Iterator[CellBlock]:
    sizes = rows.sizes
    if location == "face" and (sizes >= 3).all():
        yield from polygon_blocks(ids, rows)
        return
    elements = {"edge": {2: "BAR_2"}, "volume": _SOLIDS}.get(location, {})
    for size in np.unique(sizes).tolist():
        if size not in elements:
            raise SampleError(
                f"its mesh has {location}s of {size} nodes, which UGRID does not allow"
            )
        own = np.flatnonzero(sizes == size)
        yield right_handed(CellBlock(elements[size], ids[own], rows.table(own, size)), points)
