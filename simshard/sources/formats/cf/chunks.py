"""Finds the chunks of an array that a netCDF-4 file or a Zarr store does not hold."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from simshard.model.tree import Array
from simshard.sources.formats.damage import DEFLATE_RATIO, check_claimed_size
from simshard.sources.formats.hdf5 import objects_below, open_hdf5
from simshard.sources.formats.hdf5_storage import (
    MAX_FILLED_BYTES,
    is_stored,
    selection_of,
    stored_chunks,
)


class StoredChunks(NamedTuple):
    """The chunks that are there, of an array that may lack others."""

    shape: tuple[int, ...]  # in netCDF-4, an unlimited dimension may be longer
    chunk: tuple[int, ...]
    indices: Array  # a row for each chunk, with its number along each axis

    def count_missing(self, shape: Sequence[int]) -> int:
        """Return how many values of an array of `shape` are in no chunk."""
        sizes = np.clip(np.subtract(self.shape, self.indices * self.chunk), 0, self.chunk)
        return math.prod(shape) - int(sizes.prod(axis=1).sum())

    def missing(self, positions: Sequence[Any]) -> Array:
        """Return which values are in no chunk, at one position or a list of them on each axis."""
        counts = [-(-size // step) for size, step in zip(self.shape, self.chunk, strict=True)]
        # The last entry of each axis stands for all that lies beyond the array's end.
        absent = np.ones([count + 1 for count in counts], bool)
        if len(self.indices):
            absent[*self.indices.T] = False
        for axis in sorted(range(len(counts)), key=lambda axis: np.size(positions[axis])):
            at = np.atleast_1d(positions[axis])
            absent = absent.take(np.where(at < self.shape[axis], at // self.chunk[axis], -1), axis)
        return absent.reshape([len(at) for at in positions if np.ndim(at)])


def stored_in_hdf5(path: Path) -> dict[str, StoredChunks]:
    """Return, by path, the chunks of each variable that a netCDF-4 file may not hold whole."""
    found, claims = {}, {}
    with open_hdf5(path) as file:
        for names, item in objects_below({(): file}, path):
            if not isinstance(item, h5py.Dataset) or (stored := _stored(item)) is None:
                continue
            if "not a netCDF variable" not in str(item.attrs.get("NAME")):  # but only a dimension
                name = "/".join(names).replace("_nc4_non_coord_", "")
                found[name] = stored
                claims[name] = stored.count_missing(item.shape), item.dtype.itemsize
    check_unwritten_size(path, claims)
    return found


def check_unwritten_size(
    path: Path, claims: Mapping[str, tuple[int, int]], stored_bytes: int | None = None
) -> None:
    """Refuse a small file with huge variables, given the count and size of what each one lacks."""
    sizes = {name: count * size for name, (count, size) in claims.items()}
    if (total := sum(sizes.values())) > MAX_FILLED_BYTES:
        count = sum(count for count, _ in claims.values())
        what = f'values that were never written, above all in "{max(sizes, key=sizes.__getitem__)}"'
        check_claimed_size(path, count, what, total / count / DEFLATE_RATIO, size=stored_bytes)


def _stored(dataset: h5py.Dataset) -> StoredChunks | None:
    if not (shape := dataset.shape) or dataset.is_virtual:
        return None
    if dataset.chunks and (corners := stored_chunks(dataset)) is not None:
        return StoredChunks(shape, dataset.chunks, corners // dataset.chunks)
    is_whole = not dataset.size or is_stored(dataset, selection_of((), shape))
    if is_whole and None not in dataset.maxshape:
        return None
    # As one chunk, which is there or not.
    chunk = tuple(max(size, 1) for size in shape)
    return StoredChunks(
        shape, chunk, np.zeros((int(is_whole and dataset.size > 0), len(shape)), int)
    )
