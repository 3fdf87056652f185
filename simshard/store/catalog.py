"""The catalog: one Parquet file of rows per shard, and the statistics merged from them."""

import io
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from simshard.model.manifest import FeatureStats, Schema, Shard
from simshard.store.files import to_json
from simshard.store.location import Location
from simshard.store.moments import Moments, merge_rows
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


def to_parquet(rows: list[Row]) -> bytes:
    # By way of JSON, because pyarrow imports pandas to convert Python objects.
    lines = [to_json(row) for row in rows]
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
    features = read_catalog(location, shards, ["features"])["features"].combine_chunks().flatten()
    if not len(features):
        return {}
    columns = [features.field(name).to_numpy(zero_copy_only=False) for name in Moments._fields]
    table = np.column_stack(columns)
    paths = features.field("path").dictionary_encode()
    path_of_row = paths.indices.to_numpy()
    order = np.argsort(path_of_row, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(path_of_row))[:-1])
    dtypes = features.field("dtype").to_numpy(zero_copy_only=False)

    stats = {}
    for path, rows in zip(paths.dictionary.to_pylist(), groups, strict=True):
        moments = merge_rows(table[rows])
        stats[path] = FeatureStats(
            kind=features.field("kind")[rows[0]].as_py(),
            dtypes=sorted(set(dtypes[rows]) - {None}),
            num_samples=len(rows),
            count=moments.finite,
            **moments.figures(),
        )
    return stats


def split_contents(location: Location, shards: Iterable[Shard]) -> Schema:
    distinct = read_catalog(location, shards, ["contents"])["contents"].unique().to_pylist()
    return merge_schemas(map(Schema.model_validate_json, distinct))
