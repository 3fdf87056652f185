"""Recognises Zarr stores, lists their arrays, and decides what their absent chunks mean."""

import math
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.sources.formats.cf.chunks import StoredChunks, check_unwritten_size
from simshard.sources.formats.cf.coordinates import TIME_NAMES
from simshard.sources.formats.cf.values import with_nan
from simshard.sources.formats.extras import import_extra
from simshard.sources.formats.lazy_sample import Advice
from simshard.sources.formats.nested_arrays import ArrayFile, ArrayInFile, Index
from simshard.sources.formats.references import check_links_below

_CHUNK_KEY = re.compile(r"(?:c[./])?(\d+(?:[./]\d+)*)")
_DIMENSIONS = "_ARRAY_DIMENSIONS"
_REMEDY = "write the store with write_empty_chunks=True"


def is_zarr(folder: Path) -> bool:
    """Return whether a folder is a Zarr group or array."""
    return any((folder / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


class ZarrStore:
    """A store's arrays and groups, by path.

    It is refused if reading one of its arrays would run code, or take bytes from elsewhere.
    """

    def __init__(self, path: Path) -> None:
        zarr = import_extra("zarr", "zarr", path)
        check_links_below(path, is_zarr)
        root = zarr.open(path.absolute(), mode="r", use_consolidated=False)
        items = {"array": root} if isinstance(root, zarr.Array) else {"": root}
        if isinstance(root, zarr.Group):
            items |= dict(sorted(root.members(max_depth=None)))
        self.path = path
        self._stored: dict[str, StoredChunks] = {}
        self._zeros: list[str] = []  # the arrays whose absent chunks are zeros
        self._samples: dict[str | int, tuple[Array, list[str]]] = {}
        self.groups = {name: item for name, item in items.items() if isinstance(item, zarr.Group)}
        self.arrays = {name: item for name, item in items.items() if name not in self.groups}
        for name, array in self.arrays.items():
            codecs = [getattr(array.metadata, k, None) for k in ("filters", "compressor", "codecs")]
            if "pickle" in str(codecs).lower():
                raise SampleError(
                    f'"{name}" in {path.name} is pickled, and such data is never loaded'
                )

    def unlabelled(self) -> list[str]:
        """Return the arrays that do not name their dimensions, which xarray cannot open."""
        return [
            name
            for name, own in self.arrays.items()
            if not all(_dimensions(own) or [None])
            if own.shape or (own.metadata.zarr_format == 2 and _DIMENSIONS not in own.attrs)
        ]

    def unwritten(self) -> tuple[dict[str, StoredChunks], list[str]]:
        """Return the arrays whose absent chunks are missing values, and advice about the others.

        Writers omit a chunk that holds only the fill value. If that is 0, an absent chunk is
        therefore zeros, unless the array shows that its writer omits nothing.
        """
        files = {name: self._chunk_files(own) for name, own in self.arrays.items() if own.shape}
        stored = {name: _stored(self.arrays[name], own) for name, own in files.items()}
        counts = {name: own.count_missing(own.shape) for name, own in stored.items()}
        claims = {name: (count, self.arrays[name].dtype.itemsize) for name, count in counts.items()}
        check_unwritten_size(self.path, claims, sum(sum(own.values()) for own in files.values()))
        gaps = [n for n, count in counts.items() if count and self.arrays[n].dtype.kind in "biufc"]
        zeros = [name for name in gaps if _omits_zeros(self.arrays[name], files[name])]
        self._stored, self._zeros = stored, zeros
        self._check_steps()
        advice: list[str] = []
        # Counts and masks are often all zeros, and have no other fill value to turn to.
        reals = [name for name in zeros if self.arrays[name].dtype.kind in "fc"]
        if shown := [name for name in reals if math.prod(stored[name].shape) > 1]:
            advice.append(
                Advice(
                    f"Absent chunks of {listed(shown)} are read as zeros, since writers omit "
                    f"chunks of zeros. To tell those from lost chunks, {_REMEDY} and a fill value "
                    "of NaN."
                )
            )
        return {name: stored[name] for name in gaps if name not in zeros}, advice

    def _chunk_files(self, array: Any) -> dict[tuple[int, ...], int]:
        """Return the size of each file of an array, by its number along each axis."""
        folder, files = self.path / array.path, {}
        for parent, _, names in os.walk(folder, followlinks=True):
            prefix = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
            for name in names:
                if key := _CHUNK_KEY.fullmatch(prefix + name):
                    index = tuple(map(int, re.split("[./]", key[1])))
                    files[index] = Path(parent, name).stat().st_size
        counts = [-(-size // step) for size, step in zip(array.shape, _chunk(array), strict=True)]
        return {
            index: size
            for index, size in files.items()
            if len(index) == len(counts) and all(map(int.__lt__, index, counts))
        }

    def check_sample(self, axis: str | int, index: int) -> None:
        """Raise `SampleError` if no field has a chunk at one sample's index of an axis."""
        if axis not in self._samples:
            axes = {name: _position(self.arrays[name], axis) for name in self._stored}
            self._samples[axis] = self._reached(axes)
        reached, cut = self._samples[axis]
        if cut and not reached[index]:
            raise self._never_written(f"sample {index}", cut)

    def _check_steps(self) -> None:
        """Refuse a step without a chunk after one that has some, since only a start is at rest."""
        lists = {o.shape for name, o in self._stored.items() if name.split("/")[-1] in TIME_NAMES}
        by_length: dict[int, dict[str, int | None]] = {}
        for name, own in self._stored.items():
            names = _dimensions(self.arrays[name]) or ["time" if own.shape[:1] in lists else ""]
            if times := [axis for axis, key in enumerate(names) if str(key).lower() in TIME_NAMES]:
                by_length.setdefault(own.shape[times[0]], {})[name] = times[0]
        for reached, cut in map(self._reached, by_length.values()):
            if cut and (gaps := reached < np.logical_or.accumulate(reached)).any():
                raise self._never_written(f"step {gaps.argmax()}", cut)

    def _reached(self, axes: Mapping[str, int | None]) -> tuple[Array, list[str]]:
        """Return where along their axes any field has a chunk, and those that are zeros elsewhere.

        A solver that dies leaves such a gap in a store whose whole shape was given at the start.
        """
        fields = {n: at for n, at in axes.items() if at is not None and self.arrays[n].ndim > 1}
        if not (cut := [n for n in self._zeros if n in fields and len(self._stored[n].indices)]):
            return np.zeros(0, bool), []
        lengths = (self.arrays[name].shape[at] for name, at in axes.items() if at is not None)
        reached = np.zeros(max(lengths), bool)
        for name, axis in fields.items():
            _, chunk, indices = self._stored[name]
            for first in np.unique(indices[:, axis]) * chunk[axis]:
                reached[first : first + chunk[axis]] = True
        return reached, cut

    def _never_written(self, what: str, names: list[str]) -> SampleError:
        return SampleError(
            f"{self.path.name} is cut short: {what} of {listed(names)} was never written. If it "
            f"is all zeros, {_REMEDY}"
        )


def unlabelled_arrays(path: Path) -> ArrayFile | None:
    """List a store's arrays, or return None if most name their dimensions, as xarray needs."""
    store = ZarrStore(path)
    odd = store.unlabelled()
    named = sum(bool(own.shape) for name, own in store.arrays.items() if name not in odd)
    if store.groups and (not odd or named > sum(bool(store.arrays[name].shape) for name in odd)):
        return None
    unwritten, advice = store.unwritten()
    found = ArrayFile(path.name, {}, {}, tuple(advice))
    for name, group in store.groups.items():
        names = tuple(filter(None, name.split("/")))
        found.attributes.update({(*names, key): value for key, value in group.attrs.items()})
    for name, array in store.arrays.items():
        read = partial(_read, store, name, unwritten.get(name))
        found.arrays[tuple(name.split("/"))] = ArrayInFile(array.shape, read)
    return found


def _read(store: ZarrStore, name: str, stored: StoredChunks | None, index: Index) -> Any:
    array = store.arrays[name]
    if index and isinstance(position := index[-1], int):
        store.check_sample(len(index) - 1, position)
    values = array[index]
    if stored is None:
        return values
    keys = [*index, *[slice(None)] * (array.ndim - len(index))]
    missing = stored.missing([np.arange(n)[key] for n, key in zip(array.shape, keys, strict=True)])
    if missing.any() and (values := with_nan(np.asarray(values), missing)).dtype.kind in "iu":
        raise SampleError(f'"{name}" lacks chunks, and its integers are too large to hold NaN')
    return values


def _dimensions(array: Any) -> list[str]:
    names = getattr(array.metadata, "dimension_names", None)
    return list(names or array.attrs.get(_DIMENSIONS) or ())


def _position(array: Any, axis: str | int) -> int | None:
    """Return which of an array's axes has a name or a number, if any."""
    axes: list[Any] = _dimensions(array) if isinstance(axis, str) else list(range(array.ndim))
    return axes.index(axis) if axis in axes else None


def _chunk(array: Any) -> tuple[int, ...]:
    """Return the shape of the values in one of an array's files."""
    return tuple(max(size, 1) for size in array.shards or array.chunks)


def _stored(array: Any, files: Mapping[tuple[int, ...], int]) -> StoredChunks:
    indices = np.array(list(files), np.int64).reshape(-1, array.ndim)
    return StoredChunks(array.shape, _chunk(array), indices)


def _omits_zeros(array: Any, files: Mapping[tuple[int, ...], int]) -> bool:
    """Return whether an array's fill value is 0, and its smallest chunk is not all zeros."""
    if array.fill_value or not files:
        return not array.fill_value
    smallest = zip(min(files, key=files.__getitem__), _chunk(array), strict=True)
    values = np.asarray(array[tuple(slice(n * size, (n + 1) * size) for n, size in smallest)])
    return any(values.tobytes())  # -0.0 is not omitted
