"""The catalog: one Parquet file of rows per shard, and the statistics merged from them."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from simshard.model.manifest import FeatureStats, Kind, Schema, Shard
from simshard.store.files import plain_json
from simshard.store.location import Location
from simshard.store.moments import Moments, merge
from simshard.store.rows import Row
from simshard.store.schema import merge_schemas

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
_MOST_UNMERGED = 256


def to_parquet(rows: list[Row]) -> bytes:
    # By way of JSON, because pyarrow imports pandas to convert Python objects.
    lines = list(map(plain_json, rows))
    table = pyarrow.json.read_json(
        io.BytesIO(b"\n".join(lines)),
        pyarrow.json.ReadOptions(use_threads=False, block_size=max(map(len, lines)) + (1 << 20)),
        pyarrow.json.ParseOptions(explicit_schema=_SCHEMA),
    )
    sink = io.BytesIO()
    pyarrow.parquet.write_table(table, sink, compression="zstd")
    return sink.getvalue()


def read_catalog(
    location: Location, shards: Iterable[Shard], columns: list[str] | None = None
) -> pa.Table:
    """The column `position` is not stored, since a removal would change it in every later shard.
    It is counted, within each split, over the given shards."""
    names = columns or _SCHEMA.names
    stored = [name for name in names if name != "position"]
    tables, counts = [], Counter[str]()
    for shard in shards:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(location.read(shard.catalog)))
        split = shard.index.path.split("/")[1]
        positions = np.arange(shard.num_samples, dtype=np.int64) + counts[split]
        counts[split] += shard.num_samples
        # From the buffer, because pyarrow imports pandas to convert an array.
        column = pa.Array.from_buffers(pa.int64(), positions.size, [None, pa.py_buffer(positions)])
        tables.append(file.read(stored, use_threads=False).append_column(_POSITION, column))
    return pa.concat_tables(tables or [_SCHEMA.append(_POSITION).empty_table()]).select(names)


def split_stats(location: Location, shards: Iterable[Shard]) -> dict[str, FeatureStats]:
    """Shard by shard, so that memory does not grow with the split, and through lists, since
    anything else would import pandas or pyarrow.compute at every commit."""
    counts = Counter[tuple[str, Kind, str | None]]()
    figures = defaultdict[str, list[Any]](list)
    for shard in shards:
        for chunk in read_catalog(location, [shard], ["features"])["features"].chunks:
            paths, kinds, dtypes, *columns = (
                chunk.values.field(name).to_pylist()
                for name in ("path", "kind", "dtype", *Moments._fields)
            )
            counts.update(zip(paths, kinds, dtypes, strict=True))
            for path, row in zip(paths, zip(*columns, strict=True), strict=True):
                if len(rows := figures[path]) == _MOST_UNMERGED:
                    rows[:] = [merge(rows)]
                rows.append(row)

    labels = defaultdict[str, list[tuple[Kind, str | None, int]]](list)
    for (path, kind, dtype), count in counts.items():
        labels[path].append((kind, dtype, count))
    stats = {}
    for path, own in labels.items():
        moments = merge(figures[path])
        stats[path] = FeatureStats(
            kind=own[0][0],
            dtypes=sorted({dtype for _, dtype, _ in own if dtype}),
            num_samples=sum(count for _, _, count in own),
            count=moments.finite,
            **moments.figures(),
        )
    return stats


def split_contents(location: Location, shards: Iterable[Shard]) -> Schema:
    columns = (read_catalog(location, [shard], ["contents"])["contents"] for shard in shards)
    distinct = dict.fromkeys(text for column in columns for text in column.to_pylist())
    return merge_schemas(map(Schema.model_validate_json, distinct))
