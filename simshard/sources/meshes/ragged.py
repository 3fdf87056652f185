"""Rows of unequal length, such as the points of polygons."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array


class Ragged(NamedTuple):
    values: Array
    offsets: Array  # row n is values[offsets[n] : offsets[n + 1]]

    @classmethod
    def of(cls, values: Array, sizes: Array) -> "Ragged":
        return cls(values, np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]))

    @classmethod
    def cut(cls, values: Array, starts: Array, sizes: Array) -> "Ragged":
        """The rows that begin at `starts`."""
        offsets = cls.of(values, sizes).offsets
        places = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], np.diff(offsets))
        return cls(values[places], offsets)

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        values = np.concatenate([part.values for part in parts])
        return cls.of(values, np.concatenate([part.sizes for part in parts]))

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def take(self, rows: Array) -> "Ragged":
        return self.cut(self.values, self.offsets[rows], self.sizes[rows])

    def table(self, rows: Array, width: int) -> Array:
        """The first `width` values of each of `rows`."""
        if len(rows) == len(self.offsets) - 1 and self.values.size == len(rows) * width:
            return self.values.reshape(-1, width)[rows]
        return self.values[self.offsets[rows][:, None] + np.arange(width)]

    def reversed(self, which: Array) -> "Ragged":
        """With the rows `which`, a mask, running backwards from the same first value."""
        sizes = np.repeat(self.sizes, self.sizes)
        starts = np.repeat(self.offsets[:-1], self.sizes)
        place = np.arange(self.values.size) - starts
        place = np.where(np.repeat(which, self.sizes), -place % sizes, place)
        return Ragged(self.values[starts + place], self.offsets)


def record_starts(stream: Array, length_at: Callable[[Sequence[int], int], int]) -> Array:
    """Where each record begins, in a stream whose records say how long they are."""
    values = np.ascontiguousarray(stream, np.int64).data
    starts, place, end = [], 0, len(values)
    while place < end:
        starts.append(place)
        try:
            length = length_at(values, place)
        except LookupError:
            length = 0
        if not 0 < length <= end - place:
            raise SampleError(f"its connectivity stops making sense at entry {place:,}")
        place += length
    return np.array(starts, np.int64)


def counted_rows(stream: Array) -> Ragged:
    """From a stream with each row's length before it."""
    starts = record_starts(stream, lambda values, place: values[place] + 1)
    return Ragged.of(np.delete(stream, starts), stream[starts])
