"""Decides how an array's values lie on a zone's points or cells, or on a patch's members."""

import math
from typing import NamedTuple

import numpy as np

from simshard.model.lazy_array import take
from simshard.model.tree import Array, Node, children, value_of
from simshard.model.wording import counted


class Misfit(NamedTuple):
    """An array that contradicts its zone. `problem` and `detail` make one sentence."""

    path: str
    problem: str
    detail: str
    is_size: bool = True  # or else it names a point or a face that is not there


def wrong_size(path: str, size: int, expected: str) -> Misfit:
    """Return the misfit of an array that has `size` values."""
    return Misfit(path, f'"{path}" has {counted(size, "value")}', f", but {expected}")


class ZoneArray:
    """A field or a coordinate, unread, that should have a row for each place in `shape`.

    It may have that shape or be flat, and may have components on further axes. It may have the
    ghost layers that its holder's `rind` counts.
    """

    def __init__(
        self, path: str, node: Node, location: str, shape: tuple[int, ...], rind: Array | None
    ) -> None:
        self.path, self.node, self.location, self.shape = path, node, location, shape
        self.name, self.value = node[:2]
        self._stored_shape, self._ghosts = shape, [0] * len(shape)
        # The shape of one row, or None if the array does not fit.
        self.components = _components(np.shape(self.value), shape)
        if rind is not None and self.components is None:
            layers = np.pad(rind.ravel().clip(0), (0, 2 * len(shape)))[: 2 * len(shape)]
            self._ghosts = layers[::2].tolist()
            self._stored_shape = tuple((shape + layers[::2] + layers[1::2]).tolist())
            self.components = _components(np.shape(self.value), self._stored_shape)

    @property
    def fits(self) -> bool:
        """Whether it has a row for each place, and there is at least one."""
        return self.components is not None and 0 not in self.shape

    @property
    def is_scalar(self) -> bool:
        """Whether it fits, with one value in each row."""
        return self.fits and math.prod(self.components or ()) == 1

    def misfit(self, places: str) -> Misfit:
        """Return the misfit of an array that does not fit its `places`, such as "points"."""
        count = math.prod(self._stored_shape)
        return wrong_size(self.path, np.size(self.value), f"the mesh has {count:,} {places}")

    def rows(self) -> Array:
        """Read all the rows, with the first axis of `shape` fastest and without ghost layers."""
        components = self.components or ()
        grid = np.asarray(self.value).reshape(*self._stored_shape, *components, order="F")
        if self._stored_shape != self.shape:
            grid = grid[tuple(map(slice, self._ghosts, np.add(self._ghosts, self.shape)))]
        return grid.reshape(math.prod(self.shape), *components, order="F")

    def at(self, rows: Array) -> Array:
        """Read only these rows, of an array that `is_scalar`."""
        if self._stored_shape != self.shape:
            indices = map(np.add, np.unravel_index(rows, self.shape, "F"), self._ghosts)
            rows = np.ravel_multi_index(tuple(indices), self._stored_shape, order="F")
        return take(self.value, np.unravel_index(rows, self.value.shape, "F"))


def arrays_in(path: str, holder: Node, location: str, shape: tuple[int, ...]) -> list[ZoneArray]:
    """Return the arrays in the holder at `path`, each to be laid on the places in `shape`."""
    nodes, rind = children(holder, "DataArray_t"), value_of(holder, "Rind")
    present = (node for node in nodes if node[1] is not None)
    return [ZoneArray(f"{path}/{node[0]}", node, location, shape, rind) for node in present]


def _components(given: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Return the axes of an array that follow those of `shape`, or None if it has not those."""
    if given[: len(shape)] == shape:
        return given[len(shape) :]
    if math.prod(given) == math.prod(shape):
        return ()
    return given[1:] if given[:1] == (math.prod(shape),) else None
