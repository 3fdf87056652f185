"""Choosing some of a zone's points or cells, and reading the values there."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.checksums import MIN_CHUNKED_BYTES
from simshard.codec.outline import Feature, Steps
from simshard.model.errors import SampleError
from simshard.model.meshes.graphs import positions_of
from simshard.model.meshes.zone_view import CELLS, ZoneView
from simshard.model.times import format_time
from simshard.model.tree import Array, child
from simshard.reading.arrays.zones import MeshCache, Place, zone_at
from simshard.store.stored_sample import Allocate, StepArrays, StoredSample

READS_WHOLE = (
    "points= reads the whole of each array in this dataset. To read only the chosen points, make "
    "the dataset with the transform point_cloud, and without compression."
)


class Draw(NamedTuple):
    """What decides which points an item gets."""

    counts: Mapping[Place, int]
    key: tuple[int, ...]  # of the random numbers
    # Its index and their number, if the item is one of pieces that together have every point.
    piece: tuple[int, int] | None = None


class Rows(NamedTuple):
    """The points or cells that were chosen in one zone."""

    chosen: list[tuple[int, int]] | Array  # ranges if the zone is shuffled, or else the numbers
    size: int  # the number of points or cells that the zone has
    original_size: int  # and that it had before `point_cloud` subsampled it

    @property
    def numbers(self) -> Array:
        """Their indices in the zone's arrays, flattened."""
        if isinstance(self.chosen, list):
            return np.concatenate([np.arange(*ends) for ends in self.chosen])
        return self.chosen

    @property
    def num_chosen(self) -> int:
        if isinstance(self.chosen, list):
            return sum(stop - start for start, stop in self.chosen)
        return len(self.chosen)

    @property
    def weight(self) -> float:
        """How many of the run's points each chosen one stands for."""
        return self.original_size / self.num_chosen if self.num_chosen else 0.0


def size_of(zone: ZoneView, place: Place) -> int:
    """Return the number of points or cells at a place."""
    return math.prod(zone.shapes[place.location])


def choose_rows(zone: ZoneView, place: Place, draw: Draw) -> Rows:
    """Choose a zone's points or cells, each with the same chance.

    In a shuffled zone they are one range that starts anywhere and wraps at the end.
    """
    size = size_of(zone, place)
    start, stop = 0, min(draw.counts[place], size)
    if draw.piece:
        index, pieces = draw.piece
        # Rounded up, so that a zone with fewer points than pieces is in the first.
        start, stop = -(-index * size // pieces), -(-(index + 1) * size // pieces)
    # numpy promises the same raw bits in every release, but not the same choices.
    bits = np.random.PCG64(np.random.SeedSequence([*draw.key, *place.zone.encode()]))
    if original_size := zone.points_before_subsampling:
        shift = 0 if draw.piece or stop == size else int(bits.random_raw()) % size
        ranges = [(start + shift, min(stop + shift, size)), (0, max(stop + shift - size, 0))]
        return Rows(ranges, size, original_size)
    if start == stop:
        return Rows(np.arange(0), size, size)
    keys = bits.random_raw(size)
    numbers = np.argpartition(keys, [start, stop - 1])[start:stop]
    return Rows(numbers[np.argsort(keys[numbers])], size, size)


def reads_whole(sample: StoredSample, feature: Feature, rows: Rows) -> bool:
    """Return whether taking these rows reads much more of a feature than they are."""
    first = feature.specs[0]
    if not isinstance(rows.chosen, list):
        return True
    if sample.has_chunks(first):
        return False
    return math.prod(first.shape) * np.dtype(first.dtype).itemsize >= MIN_CHUNKED_BYTES


def read_rows(
    sample: StoredSample,
    feature: Feature,
    steps: Steps,
    place: Place,
    rows: Rows,
    allocate: Allocate,
    meshes: MeshCache,
) -> StepArrays:
    """Read the chosen rows of a feature at each step. For cells, a coordinate is their centres'."""
    indices = sample.outline.indices(feature, steps)
    is_centre = feature.kind == "mesh" and place.location == CELLS
    lengths = {feature.specs[index].shape[:1] for index in indices if index is not None}
    if isinstance(rows.chosen, list) and lengths == {(rows.size,)} and not is_centre:
        return sample.read(feature, steps, rows.chosen, allocate)
    # A cell's centre moves along one axis also when its corners move along another.
    keys = range(len(indices)) if is_centre else indices
    read: dict[Any, Array] = {}
    for key, index, step in zip(keys, indices, steps, strict=True):
        if index is not None and key not in read:
            values: Array | None
            if is_centre:
                centres = meshes.get(sample, place.zone, step, positions_of, CELLS, moves=True)
                values = centres.reshape(-1, centres.shape[-1])[:, "XYZ".index(feature.path[-1])]
            else:
                values = _rows_of_whole(sample, feature, step, place)
            if values is None or len(values) != rows.size:
                times = sample.outline.time_values
                raise SampleError(
                    f"Run {sample.run}: at t={format_time(times[step or 0], times)}, "
                    f'"{feature.path}" does not have a value for each of {place}, of which there '
                    f"are {rows.size:,} at the first time that is read. Leave it out with "
                    "features=, or read one step at a time."
                )
            read[key] = values[rows.numbers]
    return [read.get(key) for key in keys]


def _rows_of_whole(
    sample: StoredSample, feature: Feature, step: int | None, place: Place
) -> Array | None:
    """Read an array with a row for each point or cell, or return None if it does not fit."""
    zone = zone_at(sample.outline, place.zone, step or 0)
    if not zone or not (holder := child(zone.node, feature.names[2])):
        return None
    values = zone.rows(np.asarray(sample.read(feature, [step])[0]), holder, place.location)
    return None if values is None else zone.shaped(values, place.location).reshape(values.shape)
