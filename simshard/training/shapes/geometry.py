"""Reading the positions, edges and boundaries of a batch's items, when they are asked for."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from simshard.model.errors import SampleError, UsageError
from simshard.model.meshes.graphs import edges_of, node_types_of, positions_of
from simshard.model.meshes.shells import LOWER_LOCATIONS, LowerCells
from simshard.model.meshes.solver_numbers import is_numbering
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.reading.arrays.clouds import coordinates_of, zone_of
from simshard.reading.arrays.points import size_of
from simshard.reading.arrays.reader import unexpected_change
from simshard.reading.arrays.zones import Place
from simshard.training.items import Items
from simshard.training.shapes.collate import concatenated, padded
from simshard.training.shapes.specs import FeatureSpecs

INTERIOR = "interior"


class Geometry:
    """The meshes of a loader's items. What is worked out from one is kept for all that share it."""

    def __init__(self, items: Items, specs: FeatureSpecs, pads: bool) -> None:
        self._items, self.specs, self.pads = items, specs, pads
        self._moves: dict[str, bool] = {}

    @cached_property
    def boundaries(self) -> tuple[str, ...]:
        """The name of every boundary in the loader's datasets, in order."""
        paths = (path for path, label in self.specs.types.items() if label == "BC_t")
        return tuple(sorted({path.rpartition("/")[2] for path in paths}))

    def place_of(self, paths: Collection[str], zones: Collection[str]) -> Place:
        """Return the one place that the fields at these paths lie on, or raise `UsageError`.

        Without fields it is in `zones`, or else in that of the mesh arrays, or in the only one.
        """
        types = self.specs.types
        specs = self.specs.of(path for path in paths if zone_of(path, types))
        fields = {path: spec.place for path, spec in specs.items() if spec.kind == "field"}
        fields = {path: own for path, own in fields.items() if not is_numbering(path)} or fields
        places = {place for place in fields.values() if place}
        if fields and not places:
            raise UsageError(
                f"{listed(fields, 3)} lie on a part of their zone, and so have no points of their "
                "own. To train on a patch, make a dataset of it with the transform surface."
            )
        if not places:
            zones = zones or {zone_of(path, types) or "" for path in specs or types} - {""}
            sampled = {place for place in self.specs.sampled.values() if place.zone in zones}
            places = sampled or {Place(zone, POINTS) for zone in zones}
        if len(places) > 1:
            first = next((path for path, place in fields.items() if place), f"{min(places).zone}/x")
            node = "/".join(first.split("/")[1:-1])
            raise UsageError(
                f"The batch has values on {listed(sorted(places))}. Choose with features=, or as "
                f'in batch.part("{node}").'
            )
        if not places or not coordinates_of(min(places).zone, types):
            raise UsageError("The samples have no mesh, and so no points or edges.")
        return min(places)

    def positions(self, numbers: Sequence[int], place: Place) -> tuple[Array, bool, Array]:
        """Return the positions, whether they have a time axis, and their mask or offsets."""
        found = self._from_meshes(numbers, place, positions_of, moves=True)
        if place.zone not in self._moves:
            paths = coordinates_of(place.zone, self.specs.types)
            self._moves[place.zone] = bool(self._items.time_dependent(paths))
        is_timed = self._moves[place.zone]
        for number, steps in zip(numbers, found, strict=True):
            if not is_timed and _changes(steps):
                raise unexpected_change(self._items.run_of(number), f"the mesh of {place.zone}")
        found = found if is_timed else [steps[:1] for steps in found]
        values, extents = self._collated(found, np.empty((0, 3)), "batch.points")
        if is_timed:
            return values, True, extents
        return values[:, 0] if self.pads else values[0], False, extents

    def node_types(self, numbers: Sequence[int], place: Place) -> Array:
        """Return each node's boundary, as an index into `INTERIOR` and the `boundaries`."""
        found = self._constant(numbers, place, node_types_of, self.boundaries)
        return self.joined(found, "batch.node_types")

    def joined(self, found: list[list[Array]], name: str) -> Array:
        """Collate an array of integers for each item, as the batch's own arrays are."""
        values, _ = self._collated(found, np.empty(0, np.int64), name)
        return values[:, 0] if self.pads else values[0]

    def edges(self, numbers: Sequence[int], place: Place) -> tuple[list[Array], Array]:
        """Return each item's edges, counted from its own first node, and its number of nodes."""
        found = self._constant(numbers, place, edges_of)
        sizes = self._constant(numbers, place, _size)
        edges = [steps[0] if steps else np.empty((2, 0), np.int64) for steps in found]
        return edges, np.array([steps[0].item() if steps else 0 for steps in sizes])

    def grid_shape(self, numbers: Sequence[int], place: Place) -> tuple[int, ...] | None:
        """Return the shape of a VTK or XDMF grid, whose arrays are flat, if all items have one."""
        path = f"{place.zone}/GridShape"
        if not self.pads or self.specs.sampled or path not in self.specs.types:
            return None
        shapes = {tuple(self._items.first_array(number, path).tolist()) for number in numbers}
        if len(shapes) > 1:
            raise UsageError(
                f"The grids of the batch differ in their shapes: {listed(sorted(shapes))}. Use "
                "batch_size=1, or resample them with the transform grid."
            )
        sizes = [size - (place.location == CELLS) for size in shapes.pop() if size > 1]
        return tuple(sizes[::-1]) or None

    def _constant(
        self, numbers: Sequence[int], place: Place, work: Callable[..., Array], *more: Hashable
    ) -> list[list[Array]]:
        if self.specs.sampled:
            raise UsageError("With points=, a batch has no cells, and so no edges or node types.")
        found = self._from_meshes(numbers, place, work, *more, moves=False)
        if any(map(_changes, found)):
            raise SampleError("The cells of a sample change in time. Use window=1 for its graphs.")
        return [steps[:1] for steps in found]

    def _from_meshes(
        self,
        numbers: Sequence[int],
        place: Place,
        work: Callable[..., Array],
        *more: Hashable,
        moves: bool,
    ) -> list[list[Array]]:
        """Return the result for each step of each item. An item that lacks the zone has none."""
        (path, *_) = coordinates_of(place.zone, self.specs.types)
        given = place.location, work, *more
        return [self._items.from_mesh(n, path, _at_location, *given, moves=moves) for n in numbers]

    def _collated(self, found: list[list[Array]], like: Array, name: str) -> tuple[Array, Array]:
        try:
            return (padded if self.pads else concatenated)(found, max(1, *map(len, found)), like)
        except SampleError as error:
            raise SampleError(f"{name} {error}.") from None


def _at_location(zone: ZoneView, location: str, work: Callable[..., Array], *more: Any) -> Array:
    """Return `work(zone, location, *more)`, with shells or beams taken as the zone's cells."""
    if location in LOWER_LOCATIONS:
        zone, location = LowerCells(zone, LOWER_LOCATIONS[location]), CELLS
    return work(zone, location, *more)


def _changes(steps: list[Array]) -> bool:
    return any(step is not steps[0] and not np.array_equal(step, steps[0]) for step in steps)


def _size(zone: Any, location: str) -> Array:
    return np.array(size_of(zone, Place(zone.path, location)))
