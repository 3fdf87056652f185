"""Tells from an HDF5 dataset's storage whether a part of it was ever written.

HDF5 gives a dataset, or a chunk of one, a place in the file at the first write to it. Where there
is none it hands out zeros.
"""

import math
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5f, h5s

from simshard.model.tree import Array

# The indices that are read along each axis.
Selection = tuple[range, ...]
_InSource = Callable[[tuple[int, ...]], Selection]  # takes the source's shape
_UNLIMITED = 1 << 62
# A small file may claim this much, as a preallocated or sparse one does.
MAX_FILLED_BYTES = 256 << 20


def selection_of(where: Any, shape: tuple[int, ...]) -> Selection:
    """Return what an index of integers, slices and an ellipsis selects."""
    parts = list(where) if isinstance(where, tuple) else [where]
    gap = parts.index(...) if ... in parts else len(parts)
    given = len(parts) - parts.count(...)
    parts[gap : gap + 1] = [slice(None)] * (len(shape) - given)
    picked = (range(size)[part] for size, part in zip(shape, parts, strict=True))
    return tuple(own if isinstance(own, range) else range(own, own + 1) for own in picked)


def file_of(dataset: h5py.Dataset) -> Path:
    """Return the file that holds a dataset."""
    return Path(os.fsdecode(h5f.get_name(dataset.id)))


def states_fill_value(dataset: h5py.Dataset) -> bool:
    """Return whether a dataset's writer has said which value its unwritten parts have."""
    layout = dataset.id.get_create_plist()
    is_stated = layout.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED
    return bool(is_stated and layout.get_fill_time() != h5d.FILL_TIME_NEVER)


def is_stored(dataset: h5py.Dataset, selection: Selection) -> bool:
    """Return whether a selection, which is not empty, has its place in a dataset's own storage."""
    if dataset.external:
        last = np.ravel_multi_index([own[-1] for own in selection], dataset.shape)
        return bool((last + 1) * dataset.dtype.itemsize <= _external_bytes(dataset))
    if not (chunks := dataset.chunks):
        return bool(dataset.id.get_storage_size())
    if (stored := stored_chunks(dataset)) is None:
        return True
    wanted, rows = 1, selection[0]
    stored = stored[slice(*stored[:, 0].searchsorted([rows[0] - chunks[0] + 1, rows[-1] + 1]))]
    for axis, (own, size) in enumerate(zip(selection, chunks, strict=True)):
        if own.step > size:
            touched = len(own)
            is_inside = (own.start - stored[:, axis]) % own.step < size
            stored = stored[is_inside]
        else:
            touched = own[-1] // size - own[0] // size + 1
        stored = stored[(stored[:, axis] + size > own[0]) & (stored[:, axis] <= own[-1])]
        wanted *= touched
    return len(stored) == wanted


def taken_from(source: Any, selection: Selection) -> tuple[int, _InSource]:
    """Count the values that a virtual dataset's source gives to a selection, and place them in it.

    Where the source is strided, they are taken to be all that it gives to the dataset.
    """
    part = source.vspace.copy()
    if selection:
        start, count, step = zip(*((r.start, len(r), r.step) for r in selection), strict=True)
        part.select_hyperslab(start, count, step, op=h5s.SELECT_AND)

    def in_source(shape: tuple[int, ...]) -> Selection:
        whole = selection_of((), shape)
        is_part = source.src_space.get_select_type() == h5s.SEL_HYPERSLABS
        given = (_box(source.src_space) if is_part else ()) or whole
        mapped = _box(source.vspace)
        lengths = [[len(own) for own in box if len(own) > 1] for box in (given, mapped)]
        if lengths[0] != lengths[1] or len(given) != len(shape):
            return given if len(given) == len(shape) else whole
        cuts = iter(
            slice(own.start - outer.start, own.stop - outer.start)
            for own, outer in zip(_box(part), mapped, strict=True)
            if len(outer) > 1
        )
        return tuple(own[next(cuts)] if len(own) > 1 else own for own in given)

    return part.get_select_npoints(), in_source


def _box(space: Any) -> Selection:
    """Return the bounds of what a dataspace selects, or nothing if it does not have any."""
    first, last = space.get_select_bounds() or ((), ())
    has_end = all(0 <= end < _UNLIMITED for end in last)
    return tuple(map(range, first, (end + 1 for end in last))) if has_end else ()


def _external_bytes(dataset: h5py.Dataset) -> int:
    """Count the bytes that a dataset's external files have, up to the first that is too short."""
    folder, total = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix()), 0
    for name, offset, size in dataset.external:
        path = Path(folder, name)
        # HDF5 itself reports a file that is not there.
        there = max(path.stat().st_size - offset, 0) if path.is_file() else size
        total += min(there, size)
        if there < size:
            break
    return total


def stored_chunks(dataset: h5py.Dataset) -> Array | None:
    """Return the first index of each chunk of a dataset in order, or None if it has them all.

    HDF5 goes through all chunks to answer even for one, so the answer is kept for the next sample.
    """
    path = file_of(dataset)
    status = path.stat()
    known = _chunks_by_dataset(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    if (name := dataset.name) not in known:
        sizes = zip(dataset.shape, dataset.chunks, strict=True)
        if dataset.id.get_num_chunks() >= math.prod(-(-size // chunk) for size, chunk in sizes):
            known[name] = None
        else:
            starts: list[tuple[int, ...]] = []
            dataset.id.chunk_iter(lambda chunk: starts.append(chunk.chunk_offset))
            known[name] = np.asfortranarray(
                np.reshape(sorted(starts), (-1, dataset.ndim)), np.int64
            )
    return known[name]


@lru_cache(16)
def _chunks_by_dataset(_path: Path, _state: object) -> dict[str, Array | None]:
    return {}
