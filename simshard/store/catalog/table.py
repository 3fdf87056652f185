"""The catalog: one Parquet file of rows per shard, and the statistics merged from them."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from simshard.model.manifest import FeatureStats, Kind, Schema, Shard
from simshard.model.tree import Array
from simshard.store.base import Location
from simshard.store.catalog.moments import Moments, merge
from simshard.store.catalog.schema import merge_schemas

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
_ROWS_AT_ONCE = 50_000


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
    location: Location, shards: Iterable[Shard], columns: list[str] | None = None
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


def split_stats(location: Location, shards: Iterable[Shard]) -> dict[str, FeatureStats]:
    counts = Counter[tuple[str, Kind, str | None]]()
    parts = defaultdict[str, list[Moments]](list)
    for features in _features(location, shards):
        # By hand, since pyarrow's ways would import pandas and pyarrow.compute at every commit.
        paths, kinds, dtypes = (features.field(n).to_pylist() for n in ("path", "kind", "dtype"))
        counts.update(zip(paths, kinds, dtypes, strict=True))
        numbers = {path: number for number, path in enumerate(dict.fromkeys(paths))}
        owners = np.fromiter(map(numbers.__getitem__, paths), np.int64)
        table = np.column_stack([_floats(features.field(name)) for name in Moments._fields])
        groups = np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum())
        for path, rows in zip(numbers, groups, strict=False):
            parts[path].append(merge(table[rows]))

    labels = defaultdict[str, list[tuple[Kind, str | None, int]]](list)
    for (path, kind, dtype), count in counts.items():
        labels[path].append((kind, dtype, count))
    stats = {}
    for path, own in labels.items():
        moments = merge(parts[path])
        stats[path] = FeatureStats(
            kind=own[0][0],
            dtypes=sorted({dtype for _, dtype, _ in own if dtype}),
            num_samples=sum(count for _, _, count in own),
            count=moments.finite,
            **moments.figures(),
        )
    return stats


def _features(location: Location, shards: Iterable[Shard]) -> Iterator[pa.StructArray]:
    """Of some shards at a time, so that memory does not grow with the split."""
    waiting: list[pa.StructArray] = []
    count = 0
    for shard in shards:
        for chunk in read_catalog(location, [shard], ["features"])["features"].chunks:
            waiting.append(chunk.values)
            count += len(chunk.values)
        if count >= _ROWS_AT_ONCE:
            yield pa.concat_arrays(waiting)
            waiting, count = [], 0
    if count:
        yield pa.concat_arrays(waiting)


def _floats(column: pa.Array) -> Array:
    """Of a new array of int64 or float64, with NaN for null."""
    valid, data = column.buffers()
    values = np.frombuffer(data, "f8" if column.type == pa.float64() else "i8", len(column))
    if not column.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(valid, np.uint8), count=len(column), bitorder="little")
    return np.where(is_valid, values, np.nan)


def split_contents(location: Location, shards: Iterable[Shard]) -> Schema:
    columns = (read_catalog(location, [shard], ["contents"])["contents"] for shard in shards)
    distinct = dict.fromkeys(text for column in columns for text in column.to_pylist())
    return merge_schemas(map(Schema.model_validate_json, distinct))
