"""The transform `cells_to_points`, and the averaging between a zone's cells and its points."""

from collections.abc import Callable
from functools import partial

import numpy as np

from simshard.model.meshes.patches import patches_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shells import by_dimension, is_structure
from simshard.model.meshes.zone_view import CELLS, POINTS, FieldNodes, ZoneView, in_chunks
from simshard.model.schema import UNDEFINED
from simshard.model.tree import Array, Node, child, text_node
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
    """Knows the points of each of a zone's cells, and moves values from the one to the other.

    Its shells and beams follow its cells, as in `cell_fields`.
    """

    def __init__(self, zone: ZoneView) -> None:
        self._points = Ragged.joined(list(map(_points_of_cells, by_dimension(zone))))
        self.cells_at_points = np.bincount(self._points.values, minlength=zone.num_points)

    def to_cells(self, field: Node) -> Node:
        """Return the mean over each cell's points."""
        return _means(field, self._sums_at_cells, self._points.sizes)

    def to_points(self, field: Node) -> Node:
        """Return the mean over the cells at each point, which is NaN for a point in no cell."""
        return _means(field, self._sums, self.cells_at_points)

    def shared_out(self, values: Array) -> Array:
        """Give each point an equal share of each of its cells' values, which keeps their sum."""
        return self._sums((values.T / self._points.sizes).T).astype(values.dtype)

    def _sums_at_cells(self, values: Array) -> Array:
        return self._points.sums(values[self._points.values].astype(_wide(values)))

    def _sums(self, values: Array) -> Array:
        sums = np.zeros((len(self.cells_at_points), *values.shape[1:]), _wide(values))
        repeated = np.repeat(values.astype(sums.dtype), self._points.sizes, axis=0)
        np.add.at(sums, self._points.values, repeated)
        return sums


def _points_of_cells(zone: ZoneView) -> Ragged:
    """Return the points of each cell. One that has collapsed has each of them once."""
    chunks = list(in_chunks(zone.cells))
    order = np.argsort(np.concatenate([chunk.ids for chunk in chunks]), kind="stable")
    parts = []
    for chunk in chunks:
        if isinstance(chunk.nodes, Ragged) or np.diff(nodes := np.sort(chunk.nodes)).all():
            parts.append(zone.points_of_cells(chunk))
        else:
            is_new = np.diff(nodes, prepend=-1) != 0
            parts.append(Ragged.of(nodes[is_new], is_new.sum(axis=1)))
    return Ragged.joined(parts).take(order)


@np.errstate(invalid="ignore")
def _means(field: Node, sums: Callable[[Array], Array], counts: Array) -> Node:
    """Return a field of means. They leave out NaN if the field says that it is undefined."""
    values = field[1]
    if child(field, UNDEFINED):
        is_defined = ~np.isnan(values)
        values, counts = np.where(is_defined, values, 0), sums(is_defined).T
    return with_values(field, (sums(values).T / counts).T.astype(values.dtype))


def _marked(field: Node) -> Node:
    """Return a field that says that its NaNs are undefined values."""
    mark = (
        [] if child(field, UNDEFINED) else [text_node(UNDEFINED, "NaN where no cell has a value")]
    )
    return [*field[:2], [*field[2], *mark], field[3]]


def cell_fields(zone: ZoneView) -> FieldNodes:
    """Return the fields of a zone's cells, each followed by its values on the shells and beams.

    Where those lack one it is NaN, but a label or a measure, such as a shell's volume, is 0.
    """
    views, joined = by_dimension(zone), {}
    found = [view.fields(CELLS) for view in views]
    if len(found) == 1:
        return found[0]
    for name, node in {name: node for fields in found for name, node in fields.items()}.items():
        is_number = can_be_averaged(node) and not measure_of(node)
        gap = np.full_like(node[1][:1], np.nan if is_number else 0)
        parts = [
            fields[name][1] if name in fields else gap.repeat(view.num_cells, axis=0)
            for view, fields in zip(views, found, strict=True)
        ]
        joined[name] = with_values(node, np.concatenate(parts))
        if is_number and any(name not in own or child(own[name], UNDEFINED) for own in found):
            joined[name] = _marked(joined[name])
    return joined


def _wide(values: Array) -> np.dtype[np.inexact]:
    return np.promote_types(values.dtype, np.float64)


def can_be_averaged(node: Node) -> bool:
    """Return whether a mean of a field's values means something. Of a label, it does not."""
    return bool(node[1].dtype.kind in "fc")


def on_points(zone: ZoneView, averager: Averager, fields: FieldNodes) -> FieldNodes:
    """Return cell fields as point fields. Areas are shared out, and normals stay of length 1."""
    # A structure has nodes in no element, such as those that orient its beams.
    moved, has_gaps = {}, is_structure(zone) and not averager.cells_at_points.all()
    for name, node in fields.items():
        if measure_of(node) == SIZE:
            moved[name] = with_values(node, averager.shared_out(node[1]))
        elif not measure_of(node) and can_be_averaged(node):
            moved[name] = averager.to_points(node)
            if has_gaps and not np.isnan(node[1]).any():
                moved[name] = _marked(moved[name])
    if normals := [node for node in fields.values() if measure_of(node) == NORMAL]:
        sizes = {name: node[1] for name, node in fields.items() if measure_of(node) == SIZE}
        areas = sizes.get("area", next(iter(sizes.values()), 1))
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
            if not (fields := cell_fields(zone)):
                continue
            averager = self.once(zone.path, [zone], partial(Averager, zone))
            moved, own = on_points(zone, averager, fields), zone.fields(POINTS)
            for view in by_dimension(zone):
                nodes = view.fields(CELLS).values()
                gone = [node for node in nodes if node[0] in moved or measure_of(node) == CENTRE]
                remove_fields(view, CELLS, gone)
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
