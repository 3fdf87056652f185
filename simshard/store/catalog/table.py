"""Writes and reads the catalog's Parquet files, of which each shard has one."""

import io
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from simshard.model.manifest import Shard
from simshard.store.base import Store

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
    ]
)
_POSITION = pa.field("position", pa.int64())


def to_parquet(rows: bytes) -> bytes:
    """From a line of JSON for each `Row`. pyarrow would import pandas to convert Python objects."""
    longest = max(map(len, io.BytesIO(rows)))
    table = pyarrow.json.read_json(
        pa.BufferReader(rows),
        pyarrow.json.ReadOptions(use_threads=False, block_size=longest + (1 << 20)),
        pyarrow.json.ParseOptions(explicit_schema=_SCHEMA),
    )
    sink = io.BytesIO()
    pyarrow.parquet.write_table(table, sink, compression="zstd")
    del table
    # Else it keeps tens of MB for each thread that has come here.
    pa.default_memory_pool().release_unused()
    return sink.getvalue()


def read_catalog(
    location: Store, shards: Iterable[Shard], columns: list[str] | None = None
) -> pa.Table:
    """The column `position` is not stored, since a removal would change it in every later shard.
    It is counted, within each split, over the given shards."""
    names = columns or _SCHEMA.names
    stored = [name for name in names if name != "position"]
    tables, counts = [], Counter[str]()
    for shard in shards:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(location.read(shard.catalog)))
        positions = np.arange(shard.num_samples, dtype=np.int64) + counts[shard.split]
        counts[shard.split] += shard.num_samples
        # From the buffer, because pyarrow imports pandas to convert an array.
        column = pa.Array.from_buffers(pa.int64(), positions.size, [None, pa.py_buffer(positions)])
        tables.append(file.read(stored, use_threads=False).append_column(_POSITION, column))
    return pa.concat_tables(tables or [_SCHEMA.append(_POSITION).empty_table()]).select(names)
