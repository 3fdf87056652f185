"""Interpolates and integrates over quadratic cells, with the shape functions of finite elements."""

from functools import cache
from itertools import product

import numpy as np

from simshard.model.meshes.cells import CellBlock
from simshard.model.meshes.elements import CORNERS, nodes_of, shape_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.tree import Array

# The corners of each reference cell. The pyramid stands on its tip.
_CORNERS = {
    "BAR": "0 1",
    "TRI": "00 10 01",
    "QUAD": "00 10 11 01",
    "TETRA": "000 100 010 001",
    "PYRA": "001 011 111 101 000",
    "PENTA": "000 100 010 001 101 011",
    "HEXA": "000 100 110 010 001 101 111 011",
}
# Each lies in the unit cube, and where these sums of 1, x, y and z are not negative.
_SLANTED_SIDES = {
    "TRI": [[1, -1, -1]],
    "TETRA": [[1, -1, -1, -1]],
    "PYRA": [[0, -1, 0, 1], [0, 0, -1, 1]],
    "PENTA": [[1, -1, -1, 0]],
}
# The powers of x, y and z that a cell has beyond the second degree. Fewer nodes take the start.
_HIGHER_POWERS: dict[str, list[tuple[int, ...]]] = {
    "QUAD": [(2, 1), (1, 2), (2, 2)],
    "PYRA": [(1, 1, -1), (2, 1, -1), (1, 2, -1), (2, 2, -2)],
    "PENTA": [
        (0, 1, 2),
        (0, 2, 1),
        (1, 0, 2),
        (1, 1, 1),
        (2, 0, 1),
        (0, 2, 2),
        (1, 1, 2),
        (2, 0, 2),
    ],
    "HEXA": sorted(
        (p for p in product(range(3), repeat=3) if sum(p) > 2), key=lambda p: p.count(2)
    ),
}


def is_quadratic(block: CellBlock) -> bool:
    """Return whether a block's cells have nodes between their corners."""
    if isinstance(block.nodes, Ragged):
        return False
    return bool(block.nodes.shape[1] > CORNERS[shape_of(block.element)])


class ReferenceCell:
    """The cell of which every quadratic element of one type is an image.

    Positions in it have a row for each axis, and a column for each point.
    """

    def __init__(self, element: str) -> None:
        self._shape, size = shape_of(element), int(element.partition("_")[2])
        corners = np.array([list(map(float, corner)) for corner in _CORNERS[self._shape].split()])
        rank = corners.shape[1]
        # For each node, the corners that it lies between.
        self.parents = [sorted(map(int, node)) for node in nodes_of(self._shape)[:size]]
        self.nodes = np.array([corners[own].mean(axis=0) for own in self.parents]).T
        self.middle = corners.mean(axis=0)[:, None]
        self._slanted = np.array(_SLANTED_SIDES.get(self._shape, [])).reshape(-1, rank + 1)
        # For each side, the factors of 1, x, y and z whose sum is positive inside.
        cube = np.block([[np.zeros((rank, 1)), np.eye(rank)], [np.ones((rank, 1)), -np.eye(rank)]])
        self.sides = np.concatenate([cube, self._slanted])
        powers = [own for own in product(range(3), repeat=rank) if sum(own) <= 2]
        self._powers = np.array([*powers, *_HIGHER_POWERS.get(self._shape, [])][:size])
        self._coefficients = np.linalg.inv(_monomials(self.nodes, self._powers))

    def weights(self, at: Array) -> Array:
        """Return the weight of each node, by node and position."""
        return np.asarray(self._coefficients @ _monomials(at, self._powers))

    def slopes(self, at: Array) -> Array:
        """Return the derivatives of the weights, by axis, node and position."""
        steps = np.eye(len(at), dtype=int)
        return np.stack(
            [
                (self._coefficients * own) @ _monomials(at, self._powers - np.outer(own != 0, step))
                for own, step in zip(self._powers.T, steps, strict=True)
            ]
        )

    def depths(self, at: Array) -> Array:
        """Return how far inside each position is, which is negative outside."""
        return np.asarray((self.sides[:, :1] + self.sides[:, 1:] @ at).min(axis=0))

    def clamped(self, at: Array) -> Array:
        """Return the positions, with those that are just outside moved onto the boundary."""
        at = at.clip(0, 1)
        if self._shape == "PYRA":
            return np.asarray(np.minimum(at, at[2]))
        for is_summed in self._slanted[:, 1:] != 0:
            at[is_summed] /= np.maximum(at[is_summed].sum(axis=0), 1)
        return at

    def quadrature(self) -> tuple[Array, Array]:
        """Return Gauss's positions and weights, of a cube that is collapsed onto the cell."""
        line, factors = np.polynomial.legendre.leggauss(3)
        indices = np.indices([3] * len(self.nodes)).reshape(len(self.nodes), -1)
        at, weights = (line[indices] + 1) / 2, (factors[indices] / 2).prod(axis=0)
        if self._shape == "PYRA":
            at[:2] *= at[2]
            return at, weights * at[2] ** 2
        for axis in range(1, np.count_nonzero(self._slanted[:, 1:])):
            room = 1 - at[:axis].sum(axis=0)
            at[axis] *= room
            weights *= room
        return at, weights


@cache
def reference_cell(element: str) -> ReferenceCell:
    """Return the reference cell of a quadratic element, such as `TETRA_10`."""
    return ReferenceCell(element)


def _monomials(at: Array, powers: Array) -> Array:
    """Return the products of powers of the coordinates. At a pyramid's tip, 0 / 0 counts as 0."""
    values = np.ones((len(powers), at.shape[1]))
    for coordinate, own in zip(at, powers.T, strict=True):
        for power in np.unique(own[own != 0]).tolist():
            base = coordinate if power > 0 else 1 / np.where(coordinate, coordinate, np.inf)
            factor = base ** abs(power)
            for row in np.flatnonzero(own == power):
                values[row] *= factor
    return values
