"""Finds the sample at a position of a split, through the shards' indexes."""

import mmap
import os
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from io import RawIOBase
from itertools import accumulate, groupby
from typing import Any, TypeVar

import numpy as np

from simshard.model.errors import DamageError
from simshard.model.manifest import Shard, SplitManifest, StoredFile
from simshard.model.tree import Array
from simshard.store.base import Store
from simshard.store.local import LocalStore
from simshard.store.shard_reader import InMemory, StoredSample, sample_label
from simshard.store.shard_writer import IndexEntry

T = TypeVar("T")
Load = Callable[[StoredSample], T]

# Indexes stay in memory for about this many samples, at under 1 kB each.
INDEXED_SAMPLES = 200_000
# Each mapped shard holds a file descriptor, and so does an evicted one while an array of it lives.
_MAX_MAPPED = 64
# Twice as many as a loader mixes by default.
_MAX_OPEN = 8


class Lookup:
    """Reads a split's samples by position.

    It keeps no file open between reads, so it can be pickled, forked and shared.
    """

    sample_type: Callable[..., StoredSample] = StoredSample

    def __init__(self, store: Store, split: SplitManifest) -> None:
        self.store = store
        self.split = split
        sizes = [shard.num_samples for shard in split.shards]
        self.starts = [0, *accumulate(sizes)]
        self._index = lru_cache(INDEXED_SAMPLES // max([1, *sizes]) + 1)(store.index)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.split)

    def each(self, positions: Iterable[int], load: Load[T]) -> Iterator[T]:
        """Yield `load(sample)` for each position, opening a shard once for neighbours in it."""
        return raising(self.attempts(positions, load))

    def attempts(
        self, positions: Iterable[int], load: Load[T], share: float = 0
    ) -> Iterator[T | DamageError]:
        """Yield what `each` does, but with an error in the place of each damaged sample.

        `share` is about how much of a sample `load` reads, and 1 only if it reads all.
        """
        for group in self._groups(positions):
            if isinstance(group, DamageError):
                yield group
                continue
            shard, entries = group
            try:
                file = self._open(shard.tar)
            except DamageError as error:
                yield from (damage_to(shard, entry, error) for entry in entries)
                continue
            with file:
                for entry in entries:
                    yield self._attempt(shard, entry, file, load, share == 1)

    def attempt(self, position: int, load: Load[T], share: float = 0) -> T | DamageError:
        """Return what `attempts` gives for one position."""
        (result,) = self.attempts([position], load, share)
        return result

    def _attempt(
        self,
        shard: Shard,
        entry: IndexEntry,
        file: RawIOBase,
        load: Load[T],
        all_is_wanted: bool = False,
    ) -> T | DamageError:
        """Load one sample from an open shard, or return the error that names its damage."""
        try:
            return load(self.sample_type(file, entry, all_is_wanted))
        except DamageError as error:
            return damage_to(shard, entry, error)

    def rows(self, shard: Shard, columns: list[str]) -> list[dict[str, Any]]:
        """Return these columns of a shard's catalog."""
        from simshard.store.catalog.table import read_catalog

        rows: list[dict[str, Any]] = read_catalog(self.store, [shard], columns).to_pylist()
        return rows

    def _open(self, tar: StoredFile) -> RawIOBase:
        return self.store.open(tar)

    def _groups(
        self, positions: Iterable[int]
    ) -> Iterator[tuple[Shard, list[IndexEntry]] | DamageError]:
        """Yield each shard with the entries of neighbouring positions in it.

        If its index is damaged, yield an error for each of those positions instead.
        """
        for number, group in groupby(positions, lambda p: bisect_right(self.starts, p) - 1):
            yield from self._group(self.split.shards[number], self.starts[number], group)

    def _group(
        self, shard: Shard, first: int, positions: Iterable[int]
    ) -> Iterable[tuple[Shard, list[IndexEntry]] | DamageError]:
        try:
            index = self._index(shard)
        except DamageError as error:
            problem = str(error)
            return (DamageError(f"{shard.tar.path}: position {p}: {problem}") for p in positions)
        return [(shard, [index[position - first] for position in positions])]


def damage_to(shard: Shard, entry: IndexEntry, error: DamageError) -> DamageError:
    """Return the same error, with the shard and the sample named in it."""
    return DamageError(f"{shard.tar.path}: {sample_label(entry)}: {error}")


def raising(attempts: Iterable[T | DamageError]) -> Iterator[T]:
    """Yield the results of `Lookup.attempts`, and raise the first error among them."""
    for each in attempts:
        if isinstance(each, DamageError):
            raise each
        yield each


class _OpenShard:
    """An open tar with its index. It is closed once nobody refers to it."""

    def __init__(self, file: RawIOBase, index: list[IndexEntry]) -> None:
        self.file, self.index = file, index
        weakref.finalize(self, file.close)


class OpenLookup(Lookup):
    """A lookup for many small reads from a folder, which keeps the latest shards open."""

    def __init__(self, store: Store, split: SplitManifest) -> None:
        super().__init__(store, split)
        self._shard = lru_cache(_MAX_OPEN)(partial(_open_shard, store, split.shards, self._index))

    def attempt(self, position: int, load: Load[T], share: float = 0) -> T | DamageError:
        number = bisect_right(self.starts, position) - 1
        try:
            opened = self._shard(number)
        except DamageError:
            return super().attempt(position, load, share)  # which names the sample
        entry = opened.index[position - self.starts[number]]
        return self._attempt(self.split.shards[number], entry, opened.file, load, share == 1)


def _open_shard(
    store: Store, shards: list[Shard], index: Callable[[Shard], list[IndexEntry]], number: int
) -> _OpenShard:
    entries = index(shards[number])
    return _OpenShard(store.open(shards[number].tar), entries)


class MappedLookup(Lookup):
    """A lookup that maps its shards into memory, and gives views of them without a copy."""

    def __init__(self, store: LocalStore, split: SplitManifest) -> None:
        super().__init__(store, split)
        self._mapped = lru_cache(_MAX_MAPPED)(partial(_map, store))

    def _open(self, tar: StoredFile) -> RawIOBase:
        return InMemory(self._mapped(tar))


def _map(folder: LocalStore, tar: StoredFile) -> Array:
    with folder.open(tar) as file:
        is_empty = not os.fstat(file.fileno()).st_size
        mapped = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(mapped, np.uint8)
