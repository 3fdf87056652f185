"""The transform `point_cloud`, which keeps shuffled points or cell centres, and no cells."""

from functools import partial
from typing import NamedTuple

import numpy as np

from simshard.config.transforms import PointCloudOptions
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.editing import copy_of
from simshard.model.meshes.measures import measures_of, scrambled
from simshard.model.meshes.mesh import Mesh
from simshard.model.meshes.shells import by_dimension, holders_of_shells
from simshard.model.meshes.zone_view import CELLS, POINTS, FieldNodes, ZoneView
from simshard.model.meshes.zones import zone_of
from simshard.model.tree import SHUFFLED, Array, Node
from simshard.model.wording import listed
from simshard.transforms.averaging import Averager, can_be_averaged, cell_fields, on_points
from simshard.transforms.base import (
    CENTRE,
    BuiltIn,
    add_fields,
    measure_of,
    replace_zones,
    with_values,
)


class _Cloud(NamedTuple):
    rows: Array  # of the zone's points or cells, in the cloud's order
    node: Node  # the cloud's zone, without fields


class PointCloud(BuiltIn):
    """Replaces each zone by a cloud, with one permutation for all its arrays and steps."""

    def __init__(self, options: PointCloudOptions, notes: list[str]) -> None:
        super().__init__(notes)
        self._options = options

    def change(self, tree: Node, time: float, zones: list[ZoneView]) -> None:
        new = []
        for zone in zones:
            location = self.location_for(zone, self._options.at)
            rows, node = self.once(zone.path, [zone], partial(self._cloud, zone, location))
            view, fields = ZoneView(zone.base, copy_of(node)), self._fields(zone, location)
            shuffled = (with_values(node, node[1].take(rows, axis=0)) for node in fields.values())
            add_fields(view, POINTS, shuffled)
            new.append((zone.space, zone.space, view.node))
            self.note_lost_fields("point_cloud", zone, holders_of_shells(zone))
        replace_zones(tree, time, zones, new)

    def _cloud(self, zone: ZoneView, location: str) -> _Cloud:
        if location == CELLS:
            centres = [measures_of(view).centres.T for view in by_dimension(zone)]
            axes = list(np.concatenate(centres, axis=1)[: zone.space])
        else:
            axes = list(zone.coordinates.values())
        count = len(axes[0])
        kept = max(round(count * self._options.keep), 1)
        rows = _permutation(count, self._options.seed)[:kept]
        mesh = Mesh(np.stack([axis.take(rows) for axis in axes]).T, Cells([]), name=zone.name)
        mesh.remarks[SHUFFLED] = f"{len(rows)} of {zone.points_before_subsampling or count}"
        return _Cloud(rows, zone_of(mesh))

    def _fields(self, zone: ZoneView, location: str) -> FieldNodes:
        """Return the fields at `location`, with those of the other location averaged onto it."""
        found = {POINTS: zone.fields(POINTS), CELLS: cell_fields(zone)}
        own, others = (
            {name: node for name, node in found[at].items() if measure_of(node) != CENTRE}
            for at in (location, POINTS if location == CELLS else CELLS)
        )
        if not (others := {name: node for name, node in others.items() if name not in own}):
            return own
        averager = self.once(f"{zone.path}/averager", [zone], partial(Averager, zone))
        if location == POINTS:
            moved = on_points(zone, averager, others)
        else:
            usable = (node for node in others.values() if can_be_averaged(node))
            moved = {node[0]: averager.to_cells(node) for node in usable if not measure_of(node)}
        where = "cells" if location == CELLS else "points"
        if moved and not self._options.at:
            self.note(
                f"point_cloud takes the {where}, and averages {listed(moved)} onto them. "
                "To choose, set its key `at`."
            )
        if lost := [name for name in others if name not in moved]:
            self.note(f"point_cloud leaves out {listed(lost)}, which are not on the {where}.")
        return own | moved


def _permutation(count: int, seed: int) -> Array:
    """Return the numbers below `count` in the order of their hashes.

    Unlike numpy's shuffles, that is the same with every release, which a repair relies on.
    """
    numbers, low_bits = np.arange(count, dtype=np.uint64), np.uint64(2 ** count.bit_length() - 1)
    # Each number goes into the low bits of its hash, since sorting is quicker than `argsort`.
    keys = scrambled(numbers + scrambled(np.array([seed])))
    keys &= ~low_bits
    keys |= numbers
    keys.sort()
    keys &= low_bits
    return keys.view(np.int64)
