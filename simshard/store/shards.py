"""The interface of a shard that can be read, and the shards that a manifest lists."""

import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import repeat
from threading import Event
from typing import Any

from simshard.model.errors import DamageError
from simshard.model.manifest import Shard, StoredFile
from simshard.store.base import Store
from simshard.store.shard_bytes import HeldRanges, MappedBytes, ShardBytes
from simshard.store.shard_writer import IndexEntry
from simshard.store.stored_sample import StoredSample


class ReadableShard(ABC):
    """A tar of samples in a store, whoever wrote it. It keeps nothing open."""

    def __init__(self, store: Store, file: StoredFile, name: str, num_samples: int) -> None:
        self.store, self.file, self.num_samples = store, file, num_samples
        self.name = name  # for messages, so without credentials
        self.size = file.size  # once it is unpacked
        self.checksum = file.xxh3  # it tells this shard from others, and is the same for a copy
        # Whether it is read through the cache, with so much waiting that reads should overlap.
        self.is_remote = store.is_remote

    @abstractmethod
    def entries(self) -> Sequence[IndexEntry]:
        """Return where each sample lies."""

    @abstractmethod
    def rows(self, columns: list[str]) -> list[dict[str, Any]]:
        """Return at least these columns of each sample's row in the catalog."""

    def open(self) -> ShardBytes:
        """Open the shard for reads of any range. It is closed once nothing refers to it."""
        return ShardBytes(self.store.open(self.file), closes=True)

    def sample(self, data: ShardBytes, entry: IndexEntry) -> StoredSample:
        """Return a sample of the open shard."""
        return StoredSample(data, entry)

    def fetch(
        self, wanted: list[IndexEntry], entries: Sequence[IndexEntry], share: float
    ) -> Iterator[HeldRanges | DamageError]:
        """Yield for each wanted sample the ranges that are best fetched before it is read.

        `share` is about how much of the wanted samples' bytes is read, and 1 only if all are.
        """
        return repeat({}, len(wanted))

    def prefetch(self, stop: Event | None = None) -> None:
        """Put the whole shard in the cache, if it is remote and fits."""
        self.store.prefetch(self.file, stop)

    def keep_cached(self) -> bool:
        """Put off the shard's eviction, and return whether it is in the cache."""
        return self.store.is_cached(self.file)

    def drop_cached(self, data: ShardBytes) -> None:
        """Drop from the cache whatever `data` has read, since some of it was wrong."""
        self.store.drop_cached(self.file, data.file)


class IndexedShard(ReadableShard):
    """A shard that simshard wrote, with its index, catalog and checksums."""

    def __init__(self, store: Store, listed: Shard) -> None:
        super().__init__(store, listed.tar, listed.tar.path, listed.num_samples)
        self._listed = listed

    def entries(self) -> list[IndexEntry]:
        return self.store.index(self._listed)

    def rows(self, columns: list[str]) -> list[dict[str, Any]]:
        from simshard.store.catalog.table import read_catalog

        return list(read_catalog(self.store, [self._listed], columns).to_pylist())


class MappedShard(IndexedShard):
    """A local shard that is mapped into memory, and gives unchecked views of that."""

    def open(self) -> ShardBytes:
        with self.store.open(self.file) as file:
            is_empty = not os.fstat(file.fileno()).st_size
            mapped = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return MappedBytes(mapped)

    def sample(self, data: ShardBytes, entry: IndexEntry) -> StoredSample:
        return StoredSample(data, entry, verify=False)
