"""Writes and reads the catalog's Parquet files, of which each shard has one."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

import pyarrow as pa
import pyarrow.parquet

from simshard.model.manifest import Shard
from simshard.store.base import Store
from simshard.store.catalog.merged import (
    MIN_SHARDS,
    delete_merged,
    read_merged,
    small_shards,
    write_merged,
)
from simshard.store.catalog.rows import Row
from simshard.store.local import LocalStore

# A file has these columns only if a row needs them, so an older one can be rebuilt byte for byte.
_OPTIONAL = ("recipe", "accepted")
_FEW_SAMPLES, _FEW_BYTES = 16, 1 << 15
_FEATURE = pa.struct(
    [
        *((name, pa.string()) for name in ("path", "kind", "dtype")),
        ("finite", pa.int64()),
        *((name, pa.float64()) for name in ("min", "max", "mean", "variance")),
        *((name, pa.int64()) for name in ("nan", "inf")),
    ]
)
_SOURCE = pa.struct(
    [
        ("fingerprint", pa.string()),
        ("nbytes", pa.int64()),
        *((name, pa.float64()) for name in ("modified", "marked")),
    ]
)
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("run", "split", "key", "origin")),
        ("source", _SOURCE),
        *((name, pa.string()) for name in ("checksum", "content")),
        *((name, pa.int64()) for name in ("nbytes", "steps")),
        *((name, pa.string()) for name in ("parameters", "contents")),
        ("features", pa.list_(pa.field("element", _FEATURE))),
        *((name, pa.string()) for name in _OPTIONAL),
    ]
)
_POSITION = pa.field("position", pa.int64())


def to_parquet(rows: Sequence[Row]) -> bytes:
    """Encode one shard's rows as a Parquet file."""
    sink = io.BytesIO()
    table = pa.Table.from_pylist(rows, _SCHEMA)
    unused = [name for name in _OPTIONAL if table[name].null_count == len(rows)]
    pyarrow.parquet.write_table(table.drop_columns(unused), sink, compression="zstd")
    # Otherwise Arrow keeps tens of MB for each thread that has come here.
    pa.default_memory_pool().release_unused()
    return sink.getvalue()


def read_catalog(
    store: Store, shards: Iterable[Shard], columns: list[str] | None = None
) -> pa.Table:
    """Read the rows of `shards` as one table, checked against their checksums.

    By default it has every stored column. `position` can be asked for too, but is not stored, since
    a removal would change it in every later shard. It is counted within each split, over the given
    shards.
    """
    names, shards = columns or _SCHEMA.names, list(shards)
    stored = [name for name in names if name != _POSITION.name]
    tables = list(_tables(store, shards, stored))
    table = pa.concat_tables(tables or [_SCHEMA.empty_table().select(stored)])
    if _POSITION.name in names:
        positions, counts = list[int](), Counter[str]()
        for split, own in groupby(shards, attrgetter("split")):
            count = sum(shard.num_samples for shard in own)
            positions += range(counts[split], counts[split] + count)
            counts[split] += count
        table = table.append_column(_POSITION, pa.array(positions, _POSITION.type))
    return table.select(names)


def _tables(store: Store, shards: list[Shard], columns: list[str]) -> Iterator[pa.Table]:
    """Yield the shards' rows in order, with those of the merged copy in few slices."""
    merged = read_merged(store, shards, columns)
    start = stop = 0
    for shard in shards:
        first = merged.first_rows.get(shard.catalog.xxh3)
        if first != stop:
            if start < stop:
                yield merged.rows[start:stop]
            start = stop = first or 0
        if first is None:
            yield _decoded(store, shard, columns)
        else:
            stop += shard.num_samples
    if start < stop:
        yield merged.rows[start:stop]


def _decoded(store: Store, shard: Shard, columns: list[str]) -> pa.Table:
    data = store.read(shard.catalog)
    if shard.num_samples <= _FEW_SAMPLES and len(data) <= _FEW_BYTES:
        return _parsed_whole(bytes(data)).select(columns)
    return _parsed(data, columns)


@lru_cache(128)
def _parsed_whole(data: bytes) -> pa.Table:
    """Parse a small catalog once. An ingest reads it many times, and opening it is all the cost."""
    return _parsed(data, _SCHEMA.names)


def _parsed(data: bytes, columns: list[str]) -> pa.Table:
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    absent = set(_OPTIONAL) - set(file.schema_arrow.names)
    table = file.read([name for name in columns if name not in absent], use_threads=False)
    for name in absent.intersection(columns):
        table = table.append_column(name, pa.nulls(file.metadata.num_rows, pa.string()))
    return table.select(columns)


def merge_catalogs(folder: LocalStore, shards: Iterable[Shard]) -> None:
    """Write the merged copy of the current version's catalogs anew, if it has fallen behind."""
    small = small_shards(shards)
    copied = read_merged(folder, small, []).first_rows.keys()
    if len(small) < MIN_SHARDS:
        delete_merged(folder)
    elif len(copied ^ {shard.catalog.xxh3 for shard in small}) >= MIN_SHARDS:
        write_merged(folder, small, read_catalog(folder, small))
