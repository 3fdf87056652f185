"""Reads the elements of an `Elements_t` node, in any of the forms that CGNS allows."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.lazy_array import chunks_of, take, take_in_order
from simshard.model.meshes.cells import POLYGONS, POLYHEDRA, CellBlock
from simshard.model.meshes.elements import dimension_of
from simshard.model.meshes.ragged import Ragged, record_starts
from simshard.model.meshes.zone_arrays import Misfit, wrong_size
from simshard.model.tree import ELEMENT_TYPES, Array, Node, nodes_per_element

_WIDTHS = {code: n for code, name in enumerate(ELEMENT_TYPES) if (n := nodes_per_element(name))}
_DIMENSIONS = np.array(list(map(dimension_of, ELEMENT_TYPES)), np.int8)
_MIXED = "MIXED"


class ElementSection:
    """An `Elements_t` node. Its connectivity is read only when, and as far as, it is needed."""

    def __init__(self, node: Node) -> None:
        self.name, code = node[0], int(np.ravel(node[1])[0])
        if not 0 <= code < len(ELEMENT_TYPES):
            raise self._unknown(code)
        self.element, self._width = ELEMENT_TYPES[code], _WIDTHS.get(code)
        values = {name: value for name, value, _, _ in node[2] if value is not None}
        self._connectivity = values.get("ElementConnectivity", np.empty(0, int))
        self._offsets = values.get("ElementStartOffset")
        self._has_range = "ElementRange" in values
        self._has_numbers = "ElementConnectivity" in values
        first, last = map(int, np.ravel(values.get("ElementRange", (1, 0)))[:2])
        self.ids = range(first - 1, last)
        # A mixed element has its type before its points. Before CGNS 4, a polygon had its size.
        self._sizes_vary = self.element in (_MIXED, POLYGONS, POLYHEDRA)
        self._has_prefixes = self.element == _MIXED or (self._sizes_vary and self._offsets is None)

    @property
    def identity(self) -> tuple[object, ...]:
        """A key that is equal for the steps of a sample that share the section's arrays."""
        return self.name, self.element, self.ids, id(self._connectivity), id(self._offsets)

    def blocks(self) -> Iterator[CellBlock]:
        """Yield the elements by type. Their ids count from 0, and their points from 1."""
        self._check_has_range()
        if not self._width and not self._sizes_vary:
            raise self._unknown(ELEMENT_TYPES.index(self.element))
        if not self.ids:
            return
        if self._size_misfit(""):
            raise self._broken()
        ids, stream = np.arange(self.ids.start, self.ids.stop), self._stream
        if self._width:
            yield CellBlock(self.element, ids, stream.reshape(-1, self._width))
        elif self.element == _MIXED:
            codes = stream[self._starts]
            for code in np.unique(codes):
                if code not in _WIDTHS:
                    raise self._unknown(code)
                own = codes == code
                nodes = stream[self._starts[own][:, None] + np.arange(1, _WIDTHS[code] + 1)]
                yield CellBlock(ELEMENT_TYPES[code], ids[own], nodes)
        elif self._has_prefixes:
            yield CellBlock(self.element, ids, Ragged.of(self._numbers, stream[self._starts]))
        else:
            yield CellBlock(self.element, ids, Ragged(stream, np.asarray(self._offsets)))

    @cached_property
    def dimension_runs(self) -> list[list[int]]:
        """Return the first id, the count and the dimension of each run of like elements."""
        self._check_has_range()
        if not self.ids:
            return []
        if self.element != _MIXED:
            return [[self.ids.start, len(self.ids), dimension_of(self.element)]]
        runs, first, size = [], self.ids.start, self._connectivity.size
        offsets = chunks_of(self._starts if self._offsets is None else self._offsets)
        for codes in take_in_order(self._connectivity, (at[at < size] for at in offsets)):
            dimensions = _DIMENSIONS.take(codes, mode="clip")
            starts = np.flatnonzero(np.diff(dimensions, prepend=np.int8(-1)))
            counts = np.diff(starts, append=len(codes))
            runs += np.column_stack([first + starts, counts, dimensions[starts]]).tolist()
            first += len(codes)
        return runs

    def first_numbers(self, ids: Array) -> Array:
        """Read only the first point of these elements, or the first face of polyhedra."""
        rows = ids - self.ids.start
        if self._width:
            positions = rows * self._width
        else:
            starts = self._starts if self._offsets is None else self._offsets
            positions = take(starts, (rows.clip(0, len(starts) - 1),)) + self._has_prefixes
        if not 0 <= positions.min() <= positions.max() < self._connectivity.size:
            raise self._broken()
        return abs(take(self._connectivity, np.unravel_index(positions, self._connectivity.shape)))

    def misfits(self, zone: str, num_points: int, num_elements: int) -> Iterator[Misfit]:
        """Yield what is wrong with the connectivity's length, and with the numbers in it."""
        path = f"{zone}/{self.name}/ElementConnectivity"
        if self._has_range and self._has_numbers and (misfit := self._size_misfit(path)):
            yield misfit
        if (numbers := self._numbers).size:
            unit, limit = "points", num_points
            if self.element == POLYHEDRA:  # The sign of a face is its orientation.
                unit, limit, numbers = "faces", num_elements, abs(numbers)
            low, high = int(numbers.min()), int(numbers.max())
            if low < 1 or high > limit:
                detail = f": it names {unit} {low:,} to {high:,}, but they go from 1 to {limit:,}"
                yield Misfit(path, f'connectivity "{path}" is out of range', detail, is_size=False)

    def _size_misfit(self, path: str) -> Misfit | None:
        size, count = self._connectivity.size, len(self.ids)
        if self._width and size != count * self._width:
            return wrong_size(
                path, size, f"the mesh has {count:,} elements of {self._width} points"
            )
        if self._offsets is not None and size not in np.ravel(self._offsets)[-1:]:
            return wrong_size(path, size, "its ElementStartOffset does not end there")
        if self._sizes_vary and len(self._starts) != count:
            return wrong_size(
                path, size, f"they are not the {count:,} elements of its ElementRange"
            )
        return None

    @cached_property
    def _stream(self) -> Array:
        return np.ravel(self._connectivity)

    @cached_property
    def _starts(self) -> Array:
        """Return where each element begins in the connectivity, if their sizes vary."""
        if self._offsets is not None:
            return np.asarray(self._offsets)[:-1]
        if self.element == _MIXED:
            return record_starts(self._stream, lambda values, at: _WIDTHS[values[at]] + 1)
        return record_starts(self._stream, lambda values, at: values[at] + 1)

    @property
    def _numbers(self) -> Array:
        """Return the points or faces that the elements name."""
        if not self._has_prefixes:
            return self._stream
        return np.delete(self._stream, self._starts[self._starts < self._stream.size])

    def _check_has_range(self) -> None:
        if not self._has_range:
            raise SampleError(f'section "{self.name}" has no ElementRange')

    def _unknown(self, code: int) -> SampleError:
        return SampleError(f'section "{self.name}" has the unknown element type {code}')

    def _broken(self) -> SampleError:
        return SampleError(
            f'section "{self.name}" should have {len(self.ids):,} {self.element} elements, '
            f"which its {self._connectivity.size:,} numbers are not"
        )
