"""Finds a regular grid's points in quadratic cells, by Newton's method on the shape functions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from simshard.model.meshes.cells import CellBlock
from simshard.model.meshes.shape_functions import ReferenceCell, reference_cell
from simshard.model.meshes.zone_view import ZoneView, in_chunks
from simshard.model.schema import UNDEFINED
from simshard.model.tree import Array, Node, child
from simshard.transforms.locating import TOLERANCE, deepest, grid_pairs, grid_ranges

_STEPS = 20
_PAIRS_AT_ONCE = 1 << 13
# No point of a cell is farther from its linear image than this many times its farthest node.
_OVERSHOOT = 3
# Nor is one farther than this from the hull of the cell's points at every quarter of each axis.
_BETWEEN_QUARTERS = 0.35


class LocatedInQuadratic(NamedTuple):
    """Where some of a grid's points lie in a zone's quadratic cells of one type."""

    rows: Array  # those points, counted with the first axis fastest
    cells: Array  # for each, the cell that holds it
    weights: Any  # a sparse matrix, by those points and the zone's
    nearest_points: Array
    block: CellBlock  # with its points counted from 1

    def interpolated(self, field: Node) -> Array:
        """Return a point field at the grid's points."""
        values = self._with_middles(field) if np.isnan(field[1]).any() else field[1]
        rows = self.weights @ values.reshape(len(values), -1)
        return np.asarray(rows).reshape(-1, *values.shape[1:])

    def nearest(self, values: Array) -> Array:
        """Return a point field's value at a node of the cell that is near each grid point."""
        return np.asarray(values[self.nearest_points])

    def _with_middles(self, field: Node) -> Array:
        """Give undefined nodes the mean of their corners. Ansys has stresses only at those."""
        values, nodes = np.array(field[1]), self.block.values - 1
        cell = reference_cell(self.block.element)
        middles = nodes[:, [len(parents) > 1 for parents in cell.parents]]
        if not (child(field, UNDEFINED) or np.isnan(values[middles]).all()):
            return values
        for own, parents in zip(nodes.T, cell.parents, strict=True):
            if len(parents) > 1:
                means = values[nodes[:, parents]].mean(axis=1)
                values[own] = np.where(np.isnan(values[own]), means, values[own])
        return values


def locate_in_quadratic(
    zone: ZoneView, block: CellBlock, lines: dict[int, Array]
) -> LocatedInQuadratic | None:
    """Locate a grid, which has the coordinates `lines` along as many axes as the cells have."""
    from scipy.sparse import csr_array

    points = np.ascontiguousarray(zone.points[:, list(lines)].T, np.float64)
    cell, numbered = reference_cell(block.element), block._replace(ids=np.arange(len(block.ids)))
    hits = [hit for chunk in in_chunks([numbered]) for hit in _hits(cell, chunk, points, lines)]
    if not hits:
        return None
    rows, numbers, at = (np.concatenate(own, axis=-1) for own in zip(*hits, strict=True))
    best = deepest(rows, cell.depths(at))
    nodes, weights = block.values[numbers[best]] - 1, np.empty((len(best), len(cell.parents)))
    for start in range(0, len(best), _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        weights[some] = cell.weights(cell.clamped(at[:, best[some]])).T
    starts = np.arange(len(best) + 1) * nodes.shape[1]
    matrix = csr_array((weights.ravel(), nodes.ravel(), starts), (len(best), zone.num_points))
    nearest = nodes[np.arange(len(best)), weights.argmax(axis=1)]
    return LocatedInQuadratic(rows[best], block.ids[numbers[best]], matrix, nearest, block)


def _hits(
    cell: ReferenceCell, chunk: CellBlock, points: Array, lines: dict[int, Array]
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield grid points that lie in these cells, with their cells and their positions in those."""
    nodes = points.take(chunk.values.T, axis=1)  # by axis, node and cell
    reach = _OVERSHOOT * _bulges(cell, nodes)
    _, sizes = grid_ranges((nodes.min(axis=1) - reach).T, (nodes.max(axis=1) + reach).T, lines)
    if not (crossed := np.flatnonzero(sizes.all(axis=1))).size:
        return
    nodes, ids = nodes.take(crossed, axis=2), chunk.ids[crossed]
    # From the cell's middle, so that a small cell far from the origin keeps its digits.
    middles = cell.weights(cell.middle)[:, 0] @ nodes
    nodes -= middles[:, None]
    low, high = middles + _least(cell, nodes), middles - _least(cell, -nodes)
    firsts, sizes = grid_ranges(low.T, high.T, lines)
    # The linear map at the middle rules out most points, and is the first guess for the others.
    inverses = _inverses(np.einsum("in,anc->aic", cell.slopes(cell.middle)[..., 0], nodes))
    sizes[~inverses.any(axis=(0, 1))] = 0
    inwards = cell.sides[:, 1:]
    limits = _least(cell, np.tensordot(inwards, np.einsum("iac,anc->inc", inverses, nodes), 1))
    shape = [len(line) for line in lines.values()]
    for which, indices in grid_pairs(firsts, sizes, _PAIRS_AT_ONCE):
        targets = np.array([line[n] for line, n in zip(lines.values(), indices, strict=True)])
        targets -= middles.take(which, axis=1)
        at = np.einsum("iac,ac->ic", inverses.take(which, axis=2), targets)
        near = np.flatnonzero((inwards @ at >= limits.take(which, axis=1) - TOLERANCE).all(axis=0))
        targets, at = targets.take(near, axis=1), cell.middle + at.take(near, axis=1)
        found, at = _solved(cell, nodes.take(which[near], axis=2), targets, at)
        if (near := near[found]).size:
            rows = np.ravel_multi_index([index[near] for index in indices], shape, order="F")
            yield rows, ids[which[near]], at


def _bulges(cell: ReferenceCell, values: Array) -> Array:
    """Return how far any node's value is from its corners' mean, by row and cell."""
    means = np.stack([values[:, own].mean(axis=1) for own in cell.parents], axis=1)
    return np.asarray(abs(values - means).max(axis=1))


def _least(cell: ReferenceCell, values: Array) -> Array:
    """Return a bound below the values anywhere in each cell. They are by row, node and cell."""
    quarters = np.indices([5] * len(cell.nodes)).reshape(len(cell.nodes), -1) / 4
    weights = cell.weights(quarters[:, cell.depths(quarters) >= 0]).T
    least = np.array([(weights @ row).min(axis=0) for row in values])
    return np.asarray(least - _BETWEEN_QUARTERS * _bulges(cell, values))


def _solved(cell: ReferenceCell, nodes: Array, targets: Array, at: Array) -> tuple[Array, Array]:
    """Return which targets lie in their cells, and where, starting from the positions `at`."""
    left, precision = np.arange(at.shape[1]), 1e-11 * abs(nodes).max(axis=(0, 1))
    is_solved, positions = np.zeros(len(left), bool), at.copy()
    # Outside its cell a map may fold over, so each step starts from within.
    for _ in range(_STEPS):
        start = cell.clamped(at)
        misses = targets - np.einsum("nc,anc->ac", cell.weights(start), nodes)
        is_exact = abs(misses).max(axis=0) <= precision[left]
        positions[:, left[is_exact]], is_solved[left[is_exact]] = start[:, is_exact], True
        if is_exact.all():
            break
        # Not quite on the boundary, where a collapsed cell has no inverse.
        slopes = cell.slopes(start + 1e-6 * (cell.middle - start))
        inverses = _inverses(np.einsum("inc,anc->aic", slopes, nodes))
        before, at = at, start + np.einsum("iac,ac->ic", inverses, misses)
        # A point outside keeps being sent to the same place.
        is_still = abs(at - before).max(axis=0) < -0.1 * cell.depths(at)
        is_close = is_still & ~is_exact & (cell.depths(at) >= -TOLERANCE)
        positions[:, left[is_close]], is_solved[left[is_close]] = at[:, is_close], True
        goes_on = np.flatnonzero(~(is_exact | is_still))
        left, nodes, targets, at = (own.take(goes_on, -1) for own in (left, nodes, targets, at))
    return np.flatnonzero(is_solved), positions[:, is_solved]


def _inverses(matrices: Array) -> Array:
    """Invert matrices of up to three rows, by row, column and matrix. A singular one gives 0."""
    if len(matrices) == 3:
        x, y, z = matrices.swapaxes(0, 1)
        adjugates = np.stack([np.cross(*pair, axis=0) for pair in ((y, z), (z, x), (x, y))])
    elif len(matrices) == 2:
        (a, b), (c, d) = matrices
        adjugates = np.array([[d, -b], [-c, a]])
    else:
        adjugates = np.ones_like(matrices)
    determinants = (adjugates[0] * matrices[:, 0]).sum(axis=0)
    return np.asarray(adjugates / np.where(determinants, determinants, np.inf))
