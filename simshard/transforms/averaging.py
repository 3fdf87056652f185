"""The transform `cells_to_points`, and the averaging between a zone's cells and its points."""

from functools import partial

import numpy as np

from simshard.model.meshes.patches import patches_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.zone_view import CELLS, POINTS, FieldNodes, ZoneView, in_chunks
from simshard.model.tree import Array, Node
from simshard.model.wording import counted, listed
from simshard.transforms.base import (
    CENTRE,
    NORMAL,
    SIZE,
    BuiltIn,
    add_fields,
    measure_of,
    remove_fields,
    with_values,
)
from simshard.transforms.measuring import unit_vectors


class Averager:
    """Knows the points of each of a zone's cells, and moves values from the one to the other."""

    def __init__(self, zone: ZoneView) -> None:
        chunks = list(in_chunks(zone.cells))
        order = np.argsort(np.concatenate([chunk.ids for chunk in chunks]), kind="stable")
        self._points = Ragged.joined(list(map(zone.points_of_cells, chunks))).take(order)
        self.cells_at_points = np.bincount(self._points.values, minlength=zone.num_points)

    def to_cells(self, values: Array) -> Array:
        """Return the mean over each cell's points."""
        sums = self._points.sums(values[self._points.values].astype(_wide(values)))
        return (sums.T / self._points.sizes).T.astype(values.dtype)

    def to_points(self, values: Array) -> Array:
        """Return the mean over the cells at each point, which is NaN for a point in no cell."""
        with np.errstate(invalid="ignore"):
            return (self._sums(values).T / self.cells_at_points).T.astype(values.dtype)

    def shared_out(self, values: Array) -> Array:
        """Give each point an equal share of each of its cells' values, which keeps their sum."""
        return self._sums((values.T / self._points.sizes).T).astype(values.dtype)

    def _sums(self, values: Array) -> Array:
        sums = np.zeros((len(self.cells_at_points), *values.shape[1:]), _wide(values))
        repeated = np.repeat(values.astype(sums.dtype), self._points.sizes, axis=0)
        np.add.at(sums, self._points.values, repeated)
        return sums


def _wide(values: Array) -> np.dtype[np.inexact]:
    return np.promote_types(values.dtype, np.float64)


def can_be_averaged(node: Node) -> bool:
    """Return whether a mean of a field's values means something. Of a label, it does not."""
    return bool(node[1].dtype.kind in "fc")


def on_points(averager: Averager, fields: FieldNodes) -> FieldNodes:
    """Return cell fields as point fields. Areas are shared out, and normals stay of length 1."""
    moved = {}
    for name, node in fields.items():
        if measure_of(node) == SIZE:
            moved[name] = with_values(node, averager.shared_out(node[1]))
        elif not measure_of(node) and can_be_averaged(node):
            moved[name] = with_values(node, averager.to_points(node[1]))
    if normals := [node for node in fields.values() if measure_of(node) == NORMAL]:
        areas = next((node[1] for node in fields.values() if measure_of(node) == SIZE), 1)
        weighted = np.column_stack([node[1] * areas for node in normals])
        for node, values in zip(
            normals, unit_vectors(averager.shared_out(weighted)).T, strict=True
        ):
            moved[node[0]] = with_values(node, np.ascontiguousarray(values))
    return moved


class CellsToPoints(BuiltIn):
    """Moves the cell fields to the points. Integer fields are labels, and stay on the cells."""

    def change(self, tree: Node, time: float, zones: list[ZoneView]) -> None:
        for zone in zones:
            if not (fields := zone.fields(CELLS)):
                continue
            averager = self.once(zone.path, [zone], partial(Averager, zone))
            moved, own = on_points(averager, fields), zone.fields(POINTS)
            gone = [
                node for node in fields.values() if node[0] in moved or measure_of(node) == CENTRE
            ]
            remove_fields(zone, CELLS, gone)
            add_fields(zone, POINTS, (node for name, node in moved.items() if name not in own))
            if both := [name for name in moved if name in own]:
                self.note(
                    f"cells_to_points keeps the values of {listed(both)} that the points had."
                )
            if patches := [patch.name for patch in patches_of(zone) if patch.fields.keys() & moved]:
                self.note(
                    f"cells_to_points does not use the values on {listed(patches)}. For those of a "
                    "wall, put surface before it."
                )
            if unused := int((averager.cells_at_points == 0).sum()):
                self.note(f"cells_to_points gives NaN at {counted(unused, 'point')} in no cell.")
