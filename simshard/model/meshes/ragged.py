"""Holds rows of unequal length, such as the points of polygons."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simshard.model.errors import SampleError
from simshard.model.tree import Array

_ROWS_AT_ONCE = 1 << 18


class Ragged(NamedTuple):
    """Rows of unequal length, as one flat array and the offsets of the rows in it."""

    values: Array
    offsets: Array  # row n is values[offsets[n] : offsets[n + 1]]

    @classmethod
    def of(cls, values: Array, sizes: Array) -> "Ragged":
        """Divide `values` into consecutive rows of these sizes."""
        return cls(values, np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]))

    @classmethod
    def cut(cls, values: Array, starts: Array, sizes: Array) -> "Ragged":
        """Copy out the rows of these sizes that begin at `starts`."""
        offsets = cls.of(values, sizes).offsets
        positions = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], np.diff(offsets))
        return cls(values[positions], offsets)

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """Return the rows of all `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        return cls.of(values, np.concatenate([part.sizes for part in parts]))

    @classmethod
    def of_table(cls, table: Array) -> "Ragged":
        """Return the rows of a 2-D array."""
        return cls(table.ravel(), np.arange(len(table) + 1) * table.shape[1])

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @property
    def common_size(self) -> int | None:
        """Return the size of the rows if all have the same, without listing them all."""
        starts = range(0, len(self.offsets) - 1, _ROWS_AT_ONCE)
        batches = (np.diff(self.offsets[start : start + _ROWS_AT_ONCE + 1]) for start in starts)
        extremes = {int(size) for sizes in batches for size in (sizes.min(), sizes.max())}
        return extremes.pop() if len(extremes) == 1 else None

    @property
    def following(self) -> Array:
        """Return the value after each value, where a row's last is followed by its first."""
        following = np.roll(self.values, -1)
        following[self.offsets[1:] - 1] = self.values[self.offsets[:-1]]
        return following

    def sums(self, values: Array) -> Array:
        """Add up, by row, an array that has an entry for each value. No row may be empty."""
        return np.add.reduceat(values, self.offsets[:-1])

    def take(self, rows: Array) -> "Ragged":
        """Return only these rows, in this order."""
        starts = self.offsets[rows]
        return self.cut(self.values, starts, self.offsets[1:][rows] - starts)

    def table(self, rows: Array, width: int) -> Array:
        """Return the first `width` values of each of `rows`, as a 2-D array that may be a view."""
        is_all = len(rows) == len(self.offsets) - 1 and (rows[1:] > rows[:-1]).all()
        if not len(rows) or (is_all and self.values.size == len(rows) * width):
            return self.values[: len(rows) * width].reshape(-1, width)
        return sliding_window_view(self.values, width)[self.offsets[rows]]

    def reversed(self, which: Array) -> "Ragged":
        """Reverse the rows that the mask `which` selects, keeping each one's first value first."""
        sizes = np.repeat(self.sizes, self.sizes)
        starts = np.repeat(self.offsets[:-1], self.sizes)
        position = np.arange(self.values.size) - starts
        position = np.where(np.repeat(which, self.sizes), -position % sizes, position)
        return Ragged(self.values[starts + position], self.offsets)


def record_starts(stream: Array, length_at: Callable[[Sequence[int], int], int]) -> Array:
    """Return where each record begins, in a stream whose records say how long they are."""
    values = np.ascontiguousarray(stream, np.int64).data
    starts, position, end = [], 0, len(values)
    while position < end:
        starts.append(position)
        try:
            length = length_at(values, position)
        except LookupError:
            length = 0
        if not 0 < length <= end - position:
            raise SampleError(f"its connectivity stops making sense at entry {position:,}")
        position += length
    return np.array(starts, np.int64)


def counted_rows(stream: Array) -> Ragged:
    """Return the rows of a stream that has each row's length before it."""
    starts = record_starts(stream, lambda values, position: values[position] + 1)
    return Ragged.of(np.delete(stream, starts), stream[starts])
