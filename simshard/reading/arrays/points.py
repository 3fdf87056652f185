"""Choosing some of a zone's points or cells, and reading the values there."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.checksums import MIN_CHUNKED_BYTES
from simshard.model.errors import SampleError
from simshard.model.meshes.graphs import positions_of
from simshard.model.meshes.zone_view import CELLS, ZoneView
from simshard.model.tree import SHUFFLED, Array, text_of
from simshard.reading.arrays.layout import Place, Track
from simshard.reading.arrays.opened import OpenSample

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

    numbers: Array  # in the zone's arrays, flattened
    ranges: list[range] | None  # the same numbers, if the zone is shuffled
    size: int  # the number of points or cells that the zone has
    original_size: int  # and that it had before `point_cloud` thinned it

    @property
    def weight(self) -> float:
        """How many of the run's points each chosen one stands for."""
        return self.original_size / len(self.numbers) if len(self.numbers) else 0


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
    if shuffled := re.fullmatch(r"(\d+) of (\d+)", text_of(zone.node, SHUFFLED)):
        shift = 0 if draw.piece or stop == size else int(bits.random_raw()) % size
        ranges = [range(start + shift, min(stop + shift, size)), range(stop + shift - size)]
        ranges = ranges if ranges[1] else ranges[:1]
        numbers = np.concatenate([np.arange(each.start, each.stop) for each in ranges])
        return Rows(numbers, ranges, size, int(shuffled[2]) if int(shuffled[1]) == size else size)
    if start == stop:
        return Rows(np.arange(0), None, size, size)
    keys = bits.random_raw(size)
    numbers = np.argpartition(keys, [start, stop - 1])[start:stop]
    return Rows(numbers[np.argsort(keys[numbers])], None, size, size)


def read_rows(
    sample: OpenSample,
    track: Track,
    index: int,
    step: int,
    place: Place,
    rows: Rows,
    notes: set[str],
) -> Array:
    """Read the chosen rows of one array. For cells, a coordinate is that of their centres."""
    path, info = track.info["path"], track.info["arrays"][index]
    is_direct = info["shape"][:1] == [rows.size] and sample.has_chunks(track.info, index)
    if rows.ranges and is_direct:
        return sample.rows(track.info, index, rows.ranges)
    nbytes = math.prod(info["shape"]) * np.dtype(info["dtype"]).itemsize
    if not rows.ranges or nbytes >= MIN_CHUNKED_BYTES:
        notes.add(READS_WHOLE)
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
