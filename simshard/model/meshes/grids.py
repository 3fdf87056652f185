"""Turns fields on regular grids into structured zones, whose arrays keep their axes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.lazy_array import lazily
from simshard.model.meshes.cells import index_array
from simshard.model.meshes.mesh import AXIS_NAMES, Remarks
from simshard.model.meshes.zones import descriptors, grid_location
from simshard.model.tree import Array, Node, as_characters, data_array, text_node

# The axes that are known by name, in the order of CoordinateX, CoordinateY and CoordinateZ.
_DIRECTIONS = {"x": 0, "lon": 0, "longitude": 0, "y": 1, "lat": 1, "latitude": 1, "z": 2}


class GridVariable(NamedTuple):
    """An array of one sample. Its axes are time if it is `timed`, the grid's, and components."""

    values: Array
    timed: bool
    remarks: Remarks = {}

    def at(self, step: int) -> Array:
        """Return the values of one time step."""
        return self.values[step, ...] if self.timed else self.values


class Boundary(NamedTuple):
    """A boundary condition of a grid."""

    name: str
    kind: str  # its CGNS BCType
    mask: GridVariable  # true on the boundary, in a shape that broadcasts to the grid's
    values: GridVariable | None
    remarks: Remarks


@dataclass
class Grid:
    """The coordinates along each axis, in the order of the arrays' axes, and what lies on them."""

    axes: dict[str, Array]
    fields: dict[str, GridVariable] = field(default_factory=dict)
    boundaries: list[Boundary] = field(default_factory=list)
    name: str = "Zone"
    # 0, 1 or 2 for the axes that the file marks as X, Y or Z.
    directions: dict[str, int] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def zone(self, step: int) -> Node:
        """Return the structured zone at one time step."""
        fields = [
            node
            for name, variable in self.fields.items()
            for node in self._steady.get(name) or self._components(name, variable, step)
        ]
        below = [
            text_node("ZoneType", "Structured", "ZoneType_t"),
            text_node(AXIS_NAMES, "\n".join(self.axes)),
            self._coordinates,
            ["VertexFields", None, [grid_location("Vertex"), *fields], "FlowSolution_t"],
        ]
        if self.boundaries:
            conditions = [self._condition(boundary, step) for boundary in self.boundaries]
            below.append(["ZoneBC", None, conditions, "ZoneBC_t"])
        sizes = np.array([[size, size - 1, 0] for size in self.shape], np.int64)
        return [self.name, sizes, below, "Zone_t"]

    @cached_property
    def _coordinates(self) -> Node:
        lines = [
            axis if axis.dtype.kind == "f" else axis.astype(float) for axis in self.axes.values()
        ]
        full = dict(zip(self.axes, np.meshgrid(*lines, indexing="ij"), strict=True))
        nodes = [
            [f"Coordinate{letter}", full[name], [text_node("AxisName", name)], "DataArray_t"]
            for letter, name in zip("XYZ", self._axes_by_direction(), strict=False)
        ]
        return ["GridCoordinates", None, nodes, "GridCoordinates_t"]

    def _axes_by_direction(self) -> list[str]:
        """Return the axes in the order of CoordinateX, CoordinateY and CoordinateZ."""
        order: dict[str, float] = {
            name: self.directions.get(name, _DIRECTIONS.get(name.lower(), 3)) for name in self.axes
        }
        if self.directions.keys() & self.axes.keys():
            # The others take the places that are left. By the CF conventions X is the last axis.
            free = [place for place in range(3) if place not in order.values()]
            unknown = [name for name in reversed(self.axes) if order[name] == 3]
            order |= zip(unknown, free if len(order) == 3 else [1.5], strict=False)
        return sorted(self.axes, key=order.__getitem__)

    @cached_property
    def _steady(self) -> dict[str, list[Node]]:
        """Return the fields that do not change in time, whose arrays all steps share."""
        steady = {name: var for name, var in self.fields.items() if not var.timed}
        return {name: list(self._components(name, var, 0)) for name, var in steady.items()}

    def _components(self, name: str, variable: GridVariable, step: int) -> Iterator[Node]:
        values, rank = variable.at(step), len(self.axes)
        if values.shape[:rank] != self.shape:
            raise SampleError(f'"{name}" has shape {values.shape}, and its grid has {self.shape}')
        for index in np.ndindex(values.shape[rank:]):
            own = lazily(np.ascontiguousarray, values[..., *index])
            yield [
                "_".join([name, *map(str, index)]),
                own,
                descriptors(variable.remarks),
                "DataArray_t",
            ]

    def _condition(self, boundary: Boundary, step: int) -> Node:
        members = np.nonzero(np.broadcast_to(boundary.mask.at(step), self.shape))
        below = [
            grid_location("Vertex"),
            index_array("PointList", np.array(members, np.int32) + 1),
            *descriptors(boundary.remarks),
        ]
        if boundary.values:
            values = data_array("values", np.atleast_1d(boundary.values.at(step)))
            below.append(["Data", None, [values], "UserDefinedData_t"])
        return [boundary.name, as_characters(boundary.kind), below, "BC_t"]
