"""Keeps a copy of the small shards' catalogs in one file, since each takes long to decode.

Its rows go by the checksum of the catalog that they are from, so the copy cannot be out of date.
It only saves time: if it is missing or damaged, the catalogs are read, and a commit writes it anew.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet

from simshard.codec.checksums import checksum
from simshard.model.manifest import Shard
from simshard.store.base import Store
from simshard.store.local import LocalStore

# A larger shard's catalog is quick to read for the rows that it has.
_MAX_SAMPLES = 256
# The copy is always read whole, so it must not grow with the dataset.
_MAX_ROWS = 8000
# Fewer small shards than this are not worth reading the copy for, or writing it again.
MIN_SHARDS = 16
_CATALOG = "catalog"
_CHECKSUM_BYTES = 32


class MergedCatalog(NamedTuple):
    """The rows of many shards."""

    rows: pa.Table
    first_rows: dict[str, int]  # by a catalog's checksum


_EMPTY = MergedCatalog(None, {})


def small_shards(shards: Iterable[Shard]) -> list[Shard]:
    """Return the shards whose rows belong in the copy, smallest first."""
    size = attrgetter("num_samples")
    small = sorted((shard for shard in shards if size(shard) <= _MAX_SAMPLES), key=size)
    return small[: sum(total <= _MAX_ROWS for total in accumulate(map(size, small)))]


def read_merged(store: Store, shards: Sequence[Shard], columns: list[str]) -> MergedCatalog:
    """Read columns of the copy. It is empty if it is of no use for these shards.

    The catalogs that it stands in for are still checked, so that it hides no damage.
    """
    if not isinstance(store, LocalStore) or len(small_shards(shards)) < MIN_SHARDS:
        return _EMPTY
    try:
        data = _path(store).read_bytes()
    except OSError:
        return _EMPTY
    body = data[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != checksum(body).encode():
        return _EMPTY
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(body))
    table = file.read([_CATALOG, *columns], use_threads=False)
    catalogs = table[_CATALOG].to_pylist()
    first_rows = dict(zip(reversed(catalogs), reversed(range(len(catalogs))), strict=True))
    store.check(shard.catalog for shard in shards if shard.catalog.xxh3 in first_rows)
    return MergedCatalog(table.select(columns), first_rows)


def write_merged(folder: LocalStore, shards: Sequence[Shard], rows: pa.Table) -> None:
    """Replace the copy by the rows of these shards."""
    catalogs = [shard.catalog.xxh3 for shard in shards for _ in range(shard.num_samples)]
    table, sink = rows.append_column(_CATALOG, pa.array(catalogs)), pa.BufferOutputStream()
    pyarrow.parquet.write_table(table.combine_chunks(), sink, compression="zstd")
    body = sink.getvalue().to_pybytes()
    folder.write(_path(folder), checksum(body).encode() + body)


def delete_merged(folder: LocalStore) -> None:
    """Delete the copy, if there is one."""
    folder.delete(_path(folder))


def _path(folder: LocalStore) -> Path:
    return folder.private / "merged-catalog"
