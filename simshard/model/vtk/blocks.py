"""Turns one time step into VTK's blocks: one for each zone, and one for each of its patches."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from simshard.model.components import stated_components, vtk_order
from simshard.model.errors import SampleError
from simshard.model.feature_names import names_of
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, index_array, joined_ids, with_ids
from simshard.model.meshes.elements import dimension_of
from simshard.model.meshes.faces import find, outer_faces
from simshard.model.meshes.patches import INTERFACE, Patch, patches_of
from simshard.model.meshes.shells import by_dimension, holders_of_shells, shells_and_beams
from simshard.model.meshes.zone_view import CELLS, POINTS, FieldNodes, ZoneView, zones_in
from simshard.model.tree import GLOBAL, Array, Node, child, children, holds_fields, walk
from simshard.model.vtk.grids import unstructured_grid, vtk_array, vtk_class, vtk_points

_OTHER_ELEMENTS = "OtherElements"


def multi_block(tree: Node, first: Node | None = None) -> Any:
    """Return a step as a `vtkMultiBlockDataSet`. A `first` step adds the run's parameters."""
    zones = zones_in(tree)
    names = [zone.name for zone in zones]
    blocks = {}
    for zone in (_AllElements(own) if shells_and_beams(own) else own for own in zones):
        name = zone.name if names.count(zone.name) == 1 else zone.path
        blocks[name] = _zone_block(zone)
        for patch, block in _patch_blocks(zone):
            own = patch if len(zones) == 1 else f"{name}/{patch}"
            while own in blocks:
                own += "_"
            blocks[own] = block
    blocks = blocks or {GLOBAL: vtk_class("vtkCommonDataModel", "vtkUnstructuredGrid")()}
    # A keyed sample has its arrays at the root.
    holders = [tree, *filter(None, (child(step, GLOBAL) for step in (first or tree, tree)))]
    values = {node[0]: node for holder in holders for node in children(holder, "DataArray_t")}
    _add_fields(next(iter(blocks.values())).GetFieldData(), values)

    made = vtk_class("vtkCommonDataModel", "vtkMultiBlockDataSet")()
    for number, (name, block) in enumerate(blocks.items()):
        made.SetBlock(number, block)
        made.GetMetaData(number).Set(made.NAME(), name)
    return made


class _AllElements(ZoneView):
    """A view of a structure in which its solids, shells and beams are all cells."""

    def __init__(self, zone: ZoneView) -> None:
        self._views = by_dimension(zone)
        holders = holders_of_shells(zone)
        below = [node for node in zone.node[2] if node[0] not in holders]
        super().__init__(zone.base, [*zone.node[:2], below, zone.node[3]])
        self.cell_ids = np.sort(joined_ids(view.cell_ids for view in self._views))
        self.cells = [block for block in zone.elements if dimension_of(block.element)]

    def fields(self, location: str) -> FieldNodes:
        """Read the fields. Cells that lack one have NaN, or 0 if it is of integers."""
        if location != CELLS:
            return super().fields(location)
        joined: FieldNodes = {}
        for view in self._views:
            rows = np.searchsorted(self.cell_ids, view.cell_ids)
            for name, (_, values, *rest) in view.fields(CELLS).items():
                if name not in joined:
                    blank = np.nan if values.dtype.kind in "fc" else 0
                    shape = (len(self.cell_ids), *values.shape[1:])
                    joined[name] = [name, np.full(shape, blank, values.dtype), *rest]
                joined[name][1][rows] = values
        return joined


def _zone_block(zone: ZoneView) -> Any:
    if zone.is_structured:
        if (rank := len(zone.shapes[POINTS])) > 3:
            raise SampleError(f'the grid "{zone.path}" has {rank} axes, and VTK takes at most 3')
        block = vtk_class("vtkCommonDataModel", "vtkStructuredGrid")()
        block.SetDimensions([*zone.shapes[POINTS], 1, 1][:3])
        block.SetPoints(vtk_points(zone.points))
    else:
        cells = zone.cells or [_as_cells(np.arange(zone.num_points))]
        block = unstructured_grid(zone, cells, None)
    _add_fields(block.GetPointData(), zone.fields(POINTS))
    _add_fields(block.GetCellData(), zone.fields(CELLS))
    _add_fields(block.GetFieldData(), _unplaced(zone))
    return block


def _unplaced(zone: ZoneView) -> FieldNodes:
    """Return the fields that lie on no points or elements, such as fluxes through inner faces."""
    placed = {array.path for patch in patches_of(zone) for array in patch.arrays}
    for location in (POINTS, CELLS):
        for holder in zone.solutions(location):
            placed.update(array.path for array in zone.arrays(holder, location) if array.fits)
    return {
        f"{path}/{node[0]}": node
        for path, holder in walk(zone.node)
        if holds_fields(holder)
        for node in children(holder, "DataArray_t")
        if f"{zone.path}/{path}/{node[0]}" not in placed
    }


def _as_cells(points: Array) -> CellBlock:
    return CellBlock("NODE", np.arange(len(points)), points[:, None] + 1)


def _patch_blocks(zone: ZoneView) -> Iterator[tuple[str, Any]]:
    patches = [patch for patch in patches_of(zone) if patch.kind != INTERFACE]
    for patch in [*patches, *_other_elements(zone, patches)]:
        cells, rows = _cells_of(zone, patch)
        if not cells:
            continue
        used = patch.members if patch.of_points else zone.points_of(cells)
        points, first = np.unique(used, return_index=True)
        block = unstructured_grid(zone, cells, points)
        _add_fields(block.GetPointData(), zone.fields(POINTS), points)
        if rows is None:
            _add_fields(block.GetPointData(), patch.fields, first)
        else:
            if not patch.of_points and (own := find(zone.cell_ids, patch.members[rows])).min() >= 0:
                _add_fields(block.GetCellData(), zone.fields(CELLS), own)
            _add_fields(block.GetCellData(), patch.fields, rows)
        yield patch.name, block


def _cells_of(zone: ZoneView, patch: Patch) -> tuple[list[CellBlock], Array | None]:
    """Return a patch's elements, and the row of its fields for each, unless those are on points."""
    if patch.faces is not None:
        element, rows = "QUAD_4" if zone.dimension == 3 else "BAR_2", np.arange(len(patch.faces))
        return [CellBlock(element, rows, patch.faces + 1)], rows
    if patch.of_points:
        among = zone.point_mask(patch.members)
        faces = outer_faces(zone, among) if patch.kind and zone.dimension > 1 else []
        faces = [
            block.with_values(block.values + 1) for block in faces if among[block.values].all()
        ]
        return faces or [_as_cells(np.unique(patch.members))], None
    ids, rows = np.unique(patch.members, return_index=True)
    blocks = with_ids(zone.elements, ids)
    known = np.isin(ids, joined_ids(block.ids for block in blocks))
    return blocks, rows[known]


def _other_elements(zone: ZoneView, patches: list[Patch]) -> list[Patch]:
    """Return as a patch any elements that are no cell, no polyhedron's face and in no patch."""
    if zone.is_structured or not zone.elements:
        return []
    shown = [zone.cell_ids, *(patch.members for patch in patches if not patch.of_points)]
    shown += [abs(block.values) - 1 for block in zone.elements if block.element == POLYHEDRA]
    ids = np.concatenate([block.ids for block in zone.elements])
    others = ids[~np.isin(ids, np.concatenate(shown))]
    node = [_OTHER_ELEMENTS, None, [index_array("ElementList", others + 1)], "ZoneSubRegion_t"]
    return [Patch(zone, node, "", {})] if others.size else []


def _add_fields(data: Any, fields: FieldNodes, rows: Array | slice = slice(None)) -> None:
    """Add these rows of the fields to VTK's point, cell or field data, with vectors whole."""
    is_on_mesh = data.IsA("vtkDataSetAttributes")
    parts = {name: [node] for name, node in fields.items() if node[1] is not None}
    for vector in dict.fromkeys(names_of(parts.keys()).owners.values()):
        if len({np.shape(fields[name][1]) for name in vector.arrays}) == 1:
            parts[vector.path] = [fields[name] for name in vector.arrays]
            # Lettered components are the solver's own names, so they stay beside their vector.
            for name in () if vector.is_lettered else vector.arrays:
                del parts[name]
    for name, nodes in parts.items():
        columns = [np.atleast_1d(node[1])[rows] for node in nodes]
        values = np.stack(columns, axis=-1) if len(nodes) > 1 else columns[0]
        if not is_on_mesh and values.size > 1 and stated_components(nodes, values.size):
            values = values.reshape(1, -1)  # one vector or tensor, and not a list of numbers
        count, labels = math.prod(values.shape[1:]), []
        if count > 1 and (components := stated_components(nodes, count)):
            order = vtk_order(components)
            values = values.reshape(len(values), count)[:, order]
            labels = [components[position] for position in order]
        for array in _arrays(name, values, is_on_mesh):
            for number, label in enumerate(labels):
                array.SetComponentName(number, label)
            data.AddArray(array)


def _arrays(name: str, values: Array, is_on_mesh: bool) -> Iterator[Any]:
    if values.dtype.kind == "c":
        yield vtk_array(values.real, f"{name}_real")
        yield vtk_array(values.imag, f"{name}_imag")
    elif values.dtype.kind in "biuf" and values.size:
        yield vtk_array(values, name)
    elif values.size:
        is_text = values.dtype == "S1" and not is_on_mesh
        array = vtk_class("vtkCommonCore", "vtkStringArray")()
        array.SetName(name)
        array.SetNumberOfComponents(1 if is_text else values[0].size)
        for value in [values.tobytes()] if is_text else values.ravel():
            text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            array.InsertNextValue(text)
        yield array
