"""Presents scanned shards as a stored split, so that indexing and the loader work on them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from io import BufferedReader, RawIOBase
from threading import Event
from typing import IO, Any

import numpy as np

from simshard.codec.checksums import CHUNK, checksum_of_json
from simshard.codec.compression import GZIP_ERRORS
from simshard.model.errors import DamageError
from simshard.model.manifest import (
    FeatureStats,
    Manifest,
    Metadata,
    NodeType,
    Schema,
    Shard,
    SplitManifest,
    StoredFile,
)
from simshard.model.tree import dtype_label
from simshard.reading.tars.files import ShardFile
from simshard.reading.tars.sample import CHANGED, ScannedSample, entry_of
from simshard.reading.tars.scan import FeatureCount, Scan
from simshard.reading.view import Subset, View
from simshard.remote.cache import Cache
from simshard.store.base import Store
from simshard.store.lookup import Lookup
from simshard.store.shard_writer import IndexEntry
from simshard.store.tars import unpacked

Scanned = tuple[ShardFile, Scan]


class ScannedStore(Store):
    """Shards whose scans stand in for their indexes.

    One that cannot be read at any offset, such as a gzipped one, is unpacked into the cache.
    """

    has_statistics = False

    def __init__(self, shards: dict[StoredFile, Scanned], cache: Cache | None) -> None:
        self._shards, self._cache = shards, cache
        self.is_remote = any(file.is_remote or scan.is_gzipped for file, scan in shards.values())

    def index(self, shard: Shard) -> list[IndexEntry]:
        _, scan = self._shards[shard.tar]
        return list(map(entry_of, scan.samples()))

    def can_cache(self, size: int) -> bool:
        return self._cache is not None and self._cache.takes(size)

    def open(self, file: StoredFile) -> RawIOBase:
        shard, scan = self._shards[file]
        if shard.identity() != scan.identity:
            raise DamageError(CHANGED)
        if ranges := _open_ranges(shard, scan):
            return ranges
        self.prefetch(file)
        if copy := self._open_copy(scan):
            return copy
        return _Unpacking(shard.stream())

    def prefetch(self, file: StoredFile, stop: Event | None = None) -> None:
        shard, scan = self._shards[file]
        if ranges := _open_ranges(shard, scan):
            ranges.close()
            shard.prefetch(stop)
        elif self._cache and self._cache.takes(scan.size) and not self._has_copy(scan):
            with self._cache.fetch_lock(_copy_key(scan)):
                # Another process may have unpacked it meanwhile.
                if not self._has_copy(scan):
                    _unpack(shard, scan, self._cache, stop or Event())

    def keep_cached(self, file: StoredFile) -> bool:
        shard, scan = self._shards[file]
        return self._has_copy(scan) or shard.keep_cached()

    def drop_cached(self, file: StoredFile) -> None:
        """Drop a shard's copies from the cache, since something in it was wrong."""
        shard, scan = self._shards[file]
        shard.drop_cached()
        if self._cache:
            self._cache.drop(_copy_key(scan))

    def _open_copy(self, scan: Scan) -> RawIOBase | None:
        opened: Any = self._cache and self._cache.open(_copy_key(scan))
        return opened.detach() if opened else None

    def _has_copy(self, scan: Scan) -> bool:
        if not (copy := self._open_copy(scan)):
            return False
        with copy:
            return os.fstat(copy.fileno()).st_size == scan.size


def _open_ranges(shard: ShardFile, scan: Scan) -> RawIOBase | None:
    return None if scan.is_gzipped else shard.open_ranges()


def _copy_key(scan: Scan) -> str:
    return checksum_of_json(["unpacked", scan.identity])


def _unpack(shard: ShardFile, scan: Scan, cache: Cache, stop: Event) -> None:
    """Copy as much of the plain tar into the cache as the scan found whole."""
    with shard.stream() as file, cache.adding(_copy_key(scan), scan.size) as entry:
        plain, left = unpacked(file), scan.size
        try:
            while left and not stop.is_set() and (piece := plain.read(min(left, CHUNK))):
                entry.write(piece)
                left -= len(piece)
        except GZIP_ERRORS:
            raise DamageError(CHANGED) from None
        if not left:
            entry.keep()


class _Unpacking(RawIOBase):
    """A shard that is read from its start up to each offset, where the cache has no room for it."""

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        self._plain: IO[bytes] = unpacked(file)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._plain.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._plain.read(min(len(buffer), CHUNK))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()


class ScannedLookup(Lookup):
    """Reads the samples of scanned shards by position."""

    store: ScannedStore
    sample_type = ScannedSample

    def _attempt(self, shard: Shard, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(result := super()._attempt(shard, *arguments, **keywords), DamageError):
            self.store.drop_cached(shard.tar)
        return result

    def rows(self, shard: Shard, columns: list[str]) -> list[dict[str, Any]]:
        same = {"split": shard.split, "steps": 1, "parameters": "{}"}
        if same.keys() >= set(columns):
            return [dict(same) for _ in range(shard.num_samples)]
        entries: Any = self._index(shard)
        return [
            {**same, "run": each["run"], "nbytes": sum(m.size for m in each["scanned"].members)}
            for each in entries
        ]


def scanned_view(name: str, scanned: Sequence[Scanned], cache: Cache | None) -> View:
    """Return the view of all samples in the shards of the split `name`."""
    shards, files = [], {}
    for number, (file, scan) in enumerate(each for each in scanned if each[1].num_samples):
        tar = StoredFile.model_construct(path=file.name, size=scan.size, xxh3=scan.checksum)
        # It is never opened, but a shard's hash and split come from its index's path.
        index = StoredFile(path=f"index/{name}/{number}", size=0, xxh3="")
        shards.append(Shard(num_samples=scan.num_samples, tar=tar, index=index, catalog=index))
        files[tar] = file, scan
    by_path = defaultdict(list)
    for feature in (feature for _, scan in scanned for feature in scan.features):
        by_path[feature.path].append(feature)
    nodes = {
        path: NodeType("DataArray_t", own[0].dtype, own[0].ndim) for path, own in by_path.items()
    }
    split = SplitManifest(
        num_samples=sum(shard.num_samples for shard in shards),
        shards=shards,
        stats={path: _without_statistics(own) for path, own in by_path.items()},
        contents=Schema(nodes=nodes),
    )
    manifest = Manifest(
        version=0,
        oldest_version=0,
        created="",
        layout="sharded",
        metadata=Metadata(),
        splits={name: split},
    )
    lookup = ScannedLookup(ScannedStore(files, cache), split)
    return View((Subset(manifest, name, lookup, verify=False),))


def _without_statistics(counts: list[FeatureCount]) -> FeatureStats:
    """Return what the loader needs of a feature's statistics: its dtypes and its size."""
    return FeatureStats(
        kind="field",
        dtypes=sorted({dtype_label(np.dtype(each.dtype)) for each in counts}),
        num_samples=sum(each.num_samples for each in counts),
        count=sum(each.num_values for each in counts),
        min=None,
        max=None,
        mean=None,
        variance=None,
    )
