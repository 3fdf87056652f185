"""PLAID's `features=` and `indexers=`."""

from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex

import numpy as np

from simshard.model.sample import Sample
from simshard.model.tree import walk
from simshard.reading.selection import select_paths
from simshard.reading.split import Split

_MESH_TYPES = ("GridCoordinates_t", "Elements_t", "ZoneBC_t")

Indexers = Mapping[str, Any]


def paths_with_meshes(features: Iterable[str] | None, types: Mapping[str, str]) -> set[str] | None:
    """As in PLAID, a feature of a zone brings the zone's mesh. None means everything."""
    names = [features] if isinstance(features, str) else list(features or ())
    if not names:
        return None
    # PLAID's lists of features have `<path>_times` beside each path.
    paths = select_paths([n if n in types else n.removesuffix("_times") for n in names], types)
    zones = {_start(path, 2) for path in paths}
    return paths | {
        path for path in types if _start(path, 2) in zones and types[_start(path, 3)] in _MESH_TYPES
    }


def _start(path: str, depth: int) -> str:
    return "/".join(path.split("/")[:depth])


def read_indexed(
    split: Split, position: SupportsIndex, paths: set[str] | None, indexers: Indexers | None
) -> Sample:
    """An indexer picks along its feature's last axis, at each time."""
    indexers = indexers or {}
    if unknown := indexers.keys() - (split.node_types.keys() if paths is None else paths):
        raise KeyError(f"indexers names features that are not read: {sorted(unknown)}")
    (sample,) = split.scan([split.checked(position)], paths)
    for tree in sample.data.values() if indexers else ():
        for path, node in walk(tree):
            if node[1] is not None and (indexer := indexers.get(path)) is not None:
                node[1] = _picked(node[1], indexer, path)
    return sample


def _picked(array: Any, indexer: Any, path: str) -> Any:
    if not isinstance(indexer, slice):
        indexer = np.asarray(indexer)
        if indexer.ndim != 1 or (indexer.size and indexer.dtype.kind not in "iu"):
            raise ValueError(f'the indexer of "{path}" must be a slice or a list of integers')
        indexer = indexer.astype(np.int64)
    try:
        return array[..., indexer]
    except IndexError as error:
        raise IndexError(f'the indexer of "{path}": {error}') from None
