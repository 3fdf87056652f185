"""Reading a sample with PLAID's `indexers` argument."""

from collections.abc import Mapping
from typing import Any, SupportsIndex

import numpy as np

from simshard.model.sample import Sample
from simshard.model.tree import walk
from simshard.reading.split import Split

Indexers = Mapping[str, Any]


def read_indexed(
    split: Split, position: SupportsIndex, paths: set[str] | None, indexers: Indexers | None
) -> Sample:
    """Read a sample, and index the last axis of each feature in `indexers`, at every time."""
    indexers = indexers or {}
    if unknown := indexers.keys() - (split.node_types.keys() if paths is None else paths):
        raise KeyError(f"indexers names features that are not read: {sorted(unknown)}")
    (sample,) = split.as_stored([split.checked(position)], paths)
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
