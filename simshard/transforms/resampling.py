"""The transform `grid`, which resamples the fields on a regular grid."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from simshard.config.transforms import GridOptions
from simshard.model.errors import AmbiguousError, Choice, SampleError
from simshard.model.feature_names import names_of
from simshard.model.meshes.editing import copy_of
from simshard.model.meshes.faces import extent_of, flat_axes, flat_axis
from simshard.model.meshes.shape_functions import is_quadratic
from simshard.model.meshes.shells import holders_of_shells
from simshard.model.meshes.zone_view import CELLS, POINTS, FieldNodes, ZoneView, in_chunks
from simshard.model.naming import cgns_name
from simshard.model.tree import Array, Node, data_array, text_node, text_of
from simshard.model.units import same_units
from simshard.model.wording import listed
from simshard.transforms.averaging import can_be_averaged
from simshard.transforms.base import (
    BuiltIn,
    add_fields,
    replace_zones,
    with_values,
    without_measures,
)
from simshard.transforms.locating import Located, locate
from simshard.transforms.locating_quadratic import LocatedInQuadratic, locate_in_quadratic

_Found = Located | LocatedInQuadratic


class _Resampler(NamedTuple):
    node: Node  # the grid's zone, with only its mask
    found: list[list[_Found]]  # by zone


class Resample(BuiltIn):
    """Replaces the zones of the highest dimension by one structured zone. The others stay."""

    def __init__(self, options: GridOptions, notes: list[str]) -> None:
        super().__init__(notes)
        self._options = options
        # The coordinates along x, y and z. The first step decides, so that the grid stands still.
        self._lines: list[Array] = []
        self._cut: int | None = None  # the axis that a grid of two lacks in a 3-D mesh

    def change(self, tree: Node, time: float, zones: list[ZoneView]) -> None:
        highest = max(zone.dimension for zone in zones)
        zones = [zone for zone in zones if zone.dimension == highest]
        if not highest:
            raise SampleError("it has no cells to resample")
        node, found = self.once("", zones, partial(self._resampler, zones))
        view = ZoneView("", copy_of(node))
        add_fields(view, POINTS, self._fields(zones, found, view.num_points))
        for zone in zones:
            shells = holders_of_shells(zone)
            self.note_lost_fields("grid", zone, shells)
            if shells:
                self.note(
                    "grid leaves out the shells and beams beside cells of a higher dimension."
                )
        replace_zones(tree, time, zones, [(view.dimension, view.space, view.node)])

    def _resampler(self, zones: list[ZoneView]) -> _Resampler:
        axes, extent = self._axes_of_cells(zones), extent_of(zones)
        if not self._lines:
            self._lines = [np.array([ends.mean()]) for ends in extent]
            for name, position in self._options.slice.items():
                if position != "middle":
                    self._lines["xyz".index(name)] = np.array([position])
            along = [axis for axis in axes if axis != self._cut]
            bounds = np.reshape(self._options.bounds or extent[along], (-1, 2))
            for axis, (low, high), size in zip(along, bounds, self._options.shape, strict=True):
                self._lines[axis] = np.linspace(low, high, size)
        found = [_located(zone, {axis: self._lines[axis] for axis in axes}) for zone in zones]
        if not any(found):
            ranges = listed(f"{low:g} to {high:g}" for low, high in extent[axes])
            raise SampleError(f"no point of the grid lies in the mesh, which goes from {ranges}")
        view = ZoneView("", self._zone(zones))
        mask = np.zeros(view.num_points, bool)
        mask[np.concatenate([located.rows for own in found for located in own])] = True
        add_fields(view, POINTS, [data_array("mask", mask)])
        return _Resampler(view.node, found)

    def _axes_of_cells(self, zones: list[ZoneView]) -> list[int]:
        """Return the axes along which the cells extend, or raise if the grid's do not fit them."""
        dimension, rank, flat = zones[0].dimension, len(self._options.shape), flat_axis(zones)
        if self._options.slice and dimension != 3:
            raise SampleError(f"its mesh is {dimension}-D, and slice is for one that is 3-D")
        if dimension == rank == 2 and flat is not None:
            return [axis for axis in range(3) if axis != flat]
        if dimension == rank == 1 and len(across := flat_axes(np.ptp(extent_of(zones), 1))) == 2:
            return [axis for axis in range(3) if axis not in across]
        if dimension == 3 and rank == 2:
            self._cut = self._axis_to_cut(zones) if self._cut is None else self._cut
        elif not dimension == rank == zones[0].space:
            kind = "a curved surface" if dimension == 2 and flat is None else f"{dimension}-D"
            kind = "lines that do not lie along one axis" if dimension == rank == 1 else kind
            raise SampleError(f"its mesh is {kind}, which a grid of {rank} axes cannot resample")
        return list(range(dimension))

    def _axis_to_cut(self, zones: list[ZoneView]) -> int:
        """Return the axis that `slice` names, or else the one along which there is one layer."""
        if self._options.slice:
            return "xyz".index(next(iter(self._options.slice)))
        extent = extent_of(zones)
        for axis in (2, 1, 0):
            if all(_cuts_every_cell(zone, axis, extent[axis].mean()) for zone in zones):
                return axis
        raise AmbiguousError(
            "the mesh is 3-D and several cells thick, so a grid of two axes is a slice of it.",
            [
                Choice(f"or any {name} from {low:g} to {high:g}", {"slice": {name: "middle"}})
                for name, (low, high) in zip("zyx", extent[::-1], strict=True)
            ],
        )

    def _zone(self, zones: list[ZoneView]) -> Node:
        """Return the grid's zone. It has all the mesh's coordinates, also a constant one."""
        dtype, shape = np.result_type(*(zone.float_dtype for zone in zones)), self._options.shape
        full = np.meshgrid(*(line.astype(dtype) for line in self._lines), indexing="ij")
        named = zip(zones[0].coordinates, full, strict=False)
        arrays = [data_array(f"Coordinate{axis}", values.reshape(shape)) for axis, values in named]
        names = [name for name, line in zip("xyz", self._lines, strict=True) if len(line) > 1]
        below = [
            text_node("ZoneType", "Structured", "ZoneType_t"),
            text_node("AxisNames", "\n".join(names)),
            ["GridCoordinates", None, arrays, "GridCoordinates_t"],
        ]
        return ["Zone", np.array([[size, size - 1, 0] for size in shape]), below, "Zone_t"]

    def _fields(
        self, zones: list[ZoneView], found: list[list[_Found]], count: int
    ) -> Iterator[Node]:
        pairs = zip(zones, found, strict=True)
        parts = [(_resampled(zone, at), at.rows) for zone, own in pairs for at in own]
        names = dict.fromkeys(name for fields, _ in parts for name in fields)
        owners, masks = names_of(names.keys()).owners, dict[str, Array]()
        for name in names:
            having = [(fields[name], rows) for fields, rows in parts if name in fields]
            first, _ = having[0]
            _check_same_units(name, [node for node, _ in having])
            dtype = np.result_type(*(node[1] for node, _ in having))
            values = np.zeros((count, *first[1].shape[1:]), dtype)
            for node, rows in having:
                values[rows] = node[1]
            if len(having) < len(parts):
                mask = masks[owners[name].path if name in owners else name] = np.zeros(count, bool)
                mask[np.concatenate([rows for _, rows in having])] = True
            yield with_values(first, values)
        yield from (data_array(cgns_name(f"mask_{name}"), mask) for name, mask in masks.items())


def _located(zone: ZoneView, lines: dict[int, Array]) -> list[_Found]:
    """Return where a grid's points lie in a zone's linear cells, and in each other type."""
    linear = locate(zone, [block for block in zone.cells if not is_quadratic(block)], lines)
    others = (locate_in_quadratic(zone, block, lines) for block in filter(is_quadratic, zone.cells))
    return [located for located in (linear, *others) if located]


def _check_same_units(name: str, nodes: list[Node]) -> None:
    for key in ("Units", "Dimensions"):
        stated = list(dict.fromkeys(filter(None, (text_of(node, key) for node in nodes))))
        if not all(same_units(stated[0], other) for other in stated[1:]):
            raise SampleError(
                f'its zones have "{name}" in different units, which one field cannot hold: '
                f"{listed(stated)}. Leave it out with fields.exclude"
            )


def _cuts_every_cell(zone: ZoneView, axis: int, position: float) -> bool:
    """Return whether a plane goes through all cells, as in a 2-D case or a wedge of OpenFOAM."""
    sides = np.sign(zone.points[:, axis] - position)
    for chunk in in_chunks(zone.cells):
        corners = zone.points_of_cells(chunk)
        own, starts = sides[corners.values], corners.offsets[:-1]
        if (np.maximum.reduceat(own, starts) - np.minimum.reduceat(own, starts) < 2).any():
            return False
    return True


def _resampled(zone: ZoneView, located: _Found) -> FieldNodes:
    """Return each field at the grid's points in a zone. A point field goes before a cell field."""
    fields = {
        name: with_values(node, node[1][located.cells])
        for name, node in without_measures(zone.fields(CELLS)).items()
    }
    for name, node in without_measures(zone.fields(POINTS)).items():
        values = located.interpolated(node) if can_be_averaged(node) else located.nearest(node[1])
        fields[name] = with_values(node, values.astype(node[1].dtype))
    return fields
