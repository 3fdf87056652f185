"""Writes and reads the catalog's Parquet files, of which each shard has one."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from simshard.model.manifest import Shard
from simshard.store.base import Store
from simshard.store.catalog.rows import Row

# A file has these columns only if a row needs them, so an older one can be rebuilt byte for byte.
_OPTIONAL = ("recipe", "accepted")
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
    names = columns or _SCHEMA.names
    stored = [name for name in names if name != _POSITION.name]
    tables, counts = [], Counter[str]()
    for shard in shards:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(store.read(shard.catalog)))
        absent = set(_OPTIONAL) - set(file.schema_arrow.names)
        table = file.read([name for name in stored if name not in absent], use_threads=False)
        for name in absent.intersection(stored):
            table = table.append_column(name, pa.nulls(shard.num_samples, pa.string()))
        if _POSITION.name in names:
            positions = np.arange(shard.num_samples, dtype=np.int64) + counts[shard.split]
            table = table.append_column(_POSITION, pa.array(positions))
        counts[shard.split] += shard.num_samples
        tables.append(table.select(names))
    return pa.concat_tables(tables or [_SCHEMA.append(_POSITION).empty_table()]).select(names)
