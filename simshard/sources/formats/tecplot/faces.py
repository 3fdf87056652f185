"""Makes cells of a zone's faces, each of which names the cell on its left and on its right."""

import numpy as np

from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells, polygon_blocks
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import narrowed
from simshard.model.tree import Array


def polyhedra_of(connectivity: Array, faces: int, count: int) -> Cells | None:
    """Return the cells, or None if the faces make none. Each face has its size and its points."""
    sizes, nodes, sides = np.split(connectivity, [faces, len(connectivity) - 2 * faces])
    signed = np.concatenate([np.arange(1, faces + 1), -np.arange(1, faces + 1)])[sides > 0]
    owners = sides[sides > 0] - 1
    if sizes.sum() != nodes.size or not owners.max(initial=-1) + 1 == count <= faces:
        return None
    rows = Ragged.of(narrowed(signed[np.argsort(owners, kind="stable")]), np.bincount(owners))
    return Cells([CellBlock(POLYHEDRA, np.arange(count), rows)], Ragged.of(nodes - 1, sizes))


def polygons_of(connectivity: Array, faces: int, count: int) -> Cells | None:
    """Return the cells, or None unless the edges of each make one ring."""
    edges, sides = np.split(connectivity.astype(np.int64) - 1, 2)
    edges, owners = edges.reshape(faces, 2), sides[sides >= 0]
    edges = np.concatenate([edges, edges[:, ::-1]])[sides >= 0]
    if not 0 < count <= faces or len(sizes := np.unique(owners, return_counts=True)[1]) != count:
        return None
    # A corner has two neighbours, so their sum less the one gives the other, however edges point.
    scale = edges.max() + 1
    corners = (owners[:, None] * scale + edges).ravel()
    order = np.argsort(corners)
    keys, sums = corners[order][::2], edges[:, ::-1].ravel()[order].reshape(-1, 2).sum(axis=1)
    if owners.max() >= count or not np.array_equal(keys, corners[order][1::2]):
        return None
    rows = Ragged.of(np.empty(len(edges), np.int64), sizes)
    cells, (now, following) = np.arange(count), edges[np.unique(owners, return_index=True)[1]].T
    for step in range(sizes.max()):
        rows.values[rows.offsets[cells] + step] = now
        now, following = following, sums[np.searchsorted(keys, cells * scale + following)] - now
        cells, now, following = (own[sizes[cells] > step + 1] for own in (cells, now, following))
    if len(np.unique(np.repeat(np.arange(count), sizes) * scale + rows.values)) != len(keys):
        return None
    return Cells(
        list(polygon_blocks(np.arange(count), Ragged(narrowed(rows.values), rows.offsets)))
    )
