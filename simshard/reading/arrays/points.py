"""Choosing some of a zone's points or cells, and reading the values there."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.checksums import MIN_CHUNKED_BYTES
from simshard.model.errors import SampleError
from simshard.model.meshes.graphs import positions_of
from simshard.model.meshes.zone_view import CELLS, ZoneView
from simshard.model.tree import Array
from simshard.reading.arrays.layout import Place, Track
from simshard.reading.arrays.opened import Allocate, OpenSample, Steps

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
    original_size: int  # and that it had before `point_cloud` thinned it

    @property
    def numbers(self) -> Array:
        """Their indices in the zone's arrays, flattened."""
        if isinstance(self.chosen, list):
            return np.concatenate([np.arange(*each) for each in self.chosen])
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
    if original_size := zone.points_before_thinning:
        shift = 0 if draw.piece or stop == size else int(bits.random_raw()) % size
        ranges = [(start + shift, min(stop + shift, size)), (0, max(stop + shift - size, 0))]
        return Rows(ranges, size, original_size)
    if start == stop:
        return Rows(np.arange(0), size, size)
    keys = bits.random_raw(size)
    numbers = np.argpartition(keys, [start, stop - 1])[start:stop]
    return Rows(numbers[np.argsort(keys[numbers])], size, size)


def read_rows(
    sample: OpenSample,
    track: Track,
    indices: list[Any],
    steps: Sequence[int],
    place: Place,
    rows: Rows,
    allocate: Allocate,
    notes: set[str],
) -> Steps:
    """Read the chosen rows of a feature's arrays at these indices, of which any may be None."""
    ranges = rows.chosen if isinstance(rows.chosen, list) else None
    infos = [track.info["arrays"][index] for index in set(indices) - {None}]
    shapes: set[tuple[Any, ...]] = {(sample.chunked_dtype(info), *info["shape"]) for info in infos}
    dtype, *shape = shapes.pop() if len(shapes) == 1 else [None]
    if ranges and dtype and shape[:1] == [rows.size]:
        values = allocate((len(indices), rows.num_chosen, *shape[1:]), np.dtype(dtype))
        for step, index in enumerate(indices):
            if step and index == indices[step - 1]:
                values[step] = values[step - 1]
            elif index is not None:
                sample.rows(track.info, index, ranges, values[step])
        if None in indices:
            return [None if index is None else values[step] for step, index in enumerate(indices)]
        return values
    first = track.info["arrays"][0]
    if (
        not ranges
        or math.prod(first["shape"]) * np.dtype(first["dtype"]).itemsize >= MIN_CHUNKED_BYTES
    ):
        notes.add(READS_WHOLE)
    # A cell's centre moves along one axis also when its corners move along another.
    keys = (
        range(len(indices)) if track.info["kind"] == "mesh" and place.location == CELLS else indices
    )
    read: dict[Any, Array] = {}
    for key, index, step in zip(keys, indices, steps, strict=False):
        if index is not None and key not in read:
            read[key] = _of_whole(sample, track, index, step, place, rows)
    return [read.get(key) for key in keys]


def _of_whole(
    sample: OpenSample, track: Track, index: int, step: int, place: Place, rows: Rows
) -> Array:
    """Read an array whole, and take the rows. For cells, a coordinate is that of their centres."""
    path = track.info["path"]
    zone = sample.layout.zone(place.zone, step)
    values: Any = None
    if track.info["kind"] == "mesh" and place.location == CELLS:
        centres = sample.from_mesh(place.zone, step, positions_of, CELLS, moves=True)
        values = centres.reshape(-1, centres.shape[-1])[:, "XYZ".index(path[-1])]
    elif zone and (holder := sample.layout.holders.get(path.rpartition("/")[0])):
        whole: Any = sample.steps(track, [index])[0]
        if (values := zone.rows(whole, holder[1], place.location)) is not None:
            values = zone.shaped(values, place.location).reshape(values.shape)
    if values is None or len(values) != rows.size:
        raise SampleError(
            f'Run {sample.stored.description["run"]}: at t={sample.layout.times[step]:g}, "{path}" '
            f"does not have a value for each of {place}, of which there are {rows.size:,} at the "
            "first time that is read. Leave it out with features=, or read one step at a time."
        )
    return np.asarray(values[rows.numbers])
