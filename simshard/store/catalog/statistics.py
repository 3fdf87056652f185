"""A split's statistics and schema, merged from the catalogs of its shards."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from simshard.model.manifest import Contents, FeatureStats, Kind, Shard
from simshard.store.base import Store
from simshard.store.catalog.contents import merge_contents
from simshard.store.catalog.moments import Moments, merge
from simshard.store.catalog.table import read_catalog

_ROWS_AT_ONCE = 50_000
_SAMPLES_AT_ONCE = 4000


def split_stats(store: Store, shards: Iterable[Shard]) -> dict[str, FeatureStats]:
    """Merge the statistics of each feature over all samples of `shards`."""
    counts = Counter[tuple[str, Kind, str | None]]()
    parts = defaultdict[str, list[Moments]](list)
    for features in _features(store, shards):
        paths, kinds, dtypes = (features.field(n).to_pylist() for n in ("path", "kind", "dtype"))
        counts.update(zip(paths, kinds, dtypes, strict=True))
        numbers = {path: number for number, path in enumerate(dict.fromkeys(paths))}
        owners = np.fromiter(map(numbers.__getitem__, paths), np.int64)
        # A null becomes NaN.
        columns = [features.field(n).to_numpy(zero_copy_only=False) for n in Moments._fields]
        table = np.column_stack(columns)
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
            **moments.statistics(),
        )
    return stats


def _features(store: Store, shards: Iterable[Shard]) -> Iterator[pa.StructArray]:
    """Yield the feature rows of a few shards at a time, so that memory stays bounded."""
    waiting: list[pa.StructArray] = []
    count = 0
    for group in _groups(shards):
        for chunk in read_catalog(store, group, ["features"])["features"].chunks:
            # A chunk may be a slice, whose `values` are still those of the whole.
            start, stop = chunk.offsets[0].as_py(), chunk.offsets[-1].as_py()
            waiting.append(chunk.values[start:stop])
            count += stop - start
        if count >= _ROWS_AT_ONCE:
            yield pa.concat_arrays(waiting)
            waiting, count = [], 0
    if count:
        yield pa.concat_arrays(waiting)


def _groups(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    """Yield neighbouring shards that are small together, since those are read faster at once."""
    group: list[Shard] = []
    count = 0
    for shard in shards:
        if group and count + shard.num_samples > _SAMPLES_AT_ONCE:
            yield group
            group, count = [], 0
        group.append(shard)
        count += shard.num_samples
    yield group


def split_contents(store: Store, shards: Iterable[Shard]) -> Contents:
    """Merge the contents of all samples of `shards`."""
    columns = (read_catalog(store, group, ["contents"])["contents"] for group in _groups(shards))
    distinct = dict.fromkeys(text for column in columns for text in column.to_pylist())
    return merge_contents(map(Contents.model_validate_json, distinct))


def split_recipes(store: Store, shards: Iterable[Shard]) -> dict[str, int]:
    """Count the samples of `shards` that each recipe made."""
    recipes = read_catalog(store, shards, ["recipe"])["recipe"]
    return dict(Counter(recipes.drop_null().to_pylist()))
