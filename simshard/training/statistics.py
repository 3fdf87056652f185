"""Statistics that the catalog does not have: of each channel, and of differences between steps.

They take a pass over the samples, whose result is kept in the cache folder.
"""

import json
import logging
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial

import numpy as np

from simshard.codec.checksums import checksum_of_json, to_json
from simshard.codec.outline import Feature
from simshard.model.errors import DamageError, SampleError
from simshard.model.tree import Array
from simshard.model.wording import counted, listed
from simshard.reading.view import Subset
from simshard.store.catalog.moments import merge, moments_of
from simshard.store.stored_sample import StoredSample
from simshard.training.options import LoaderOptions

# By path, the axes of a feature's arrays that are channels.
Axes = Mapping[str, tuple[int, ...]]
# By path, a list of tables with a row of `Moments` for each channel.
Tables = dict[str, list[Array]]

log = logging.getLogger("simshard")


def identity(subset: Subset) -> str:
    """Return a checksum that is equal for the same samples, however often they were opened."""
    tars = [shard.checksum for shard in subset.split.shards]
    return checksum_of_json([tars, subset.checksum_of_positions()])


def merged(tables: list[Array]) -> list[Array]:
    """Merge tables into one for each number of channels that occurs among them."""
    groups = ([t for t in tables if len(t) == size] for size in sorted(set(map(len, tables))))
    return [np.array(list(map(merge, np.stack(group, 1))), float) for group in groups]


def measure(subset: Subset, axes: Axes, may_skip: bool, steps: LoaderOptions | None) -> Tables:
    """Return the statistics of each channel of the values, over all times.

    With `steps`, they are those of the differences between the steps of such a loader's windows.
    """
    chosen = steps and [repr(steps.times), steps.time_range, steps.gap]
    skipped = []

    def make() -> bytes:
        samples = counted(len(subset), "sample")
        log.info("Reading %s for the statistics of %s.", samples, listed(axes))
        tables: Tables = {path: [] for path in axes}
        for found in subset.attempts(range(len(subset)), partial(_of_sample, axes, steps), 0):
            if not isinstance(found, DamageError):
                tables = {path: merged(own + found[path]) for path, own in tables.items()}
            elif may_skip:
                skipped.append(found)
            else:
                raise found
        return to_json({path: [table.tolist() for table in own] for path, own in tables.items()})

    key = ["statistics", identity(subset), sorted(axes.items()), chosen]
    text = subset.split.cache.remember(key, make, keep=lambda _: not skipped)
    return {path: list(map(np.array, own)) for path, own in json.loads(text).items()}


def _of_sample(axes: Axes, steps: LoaderOptions | None, sample: StoredSample) -> Tables:
    tables: Tables = {path: [] for path in axes}
    for path, own in axes.items():
        if feature := sample.outline.find(path):
            arrays = _differences(sample, feature, steps) if steps else _values(sample, feature)
            tables[path] = merged([_table(array, own) for array in arrays])
    return tables


def _array(sample: StoredSample, feature: Feature, index: int) -> Array:
    return np.atleast_1d(sample.arrays([feature.specs[index]])[0])


def _values(sample: StoredSample, feature: Feature) -> Iterator[Array]:
    return (_array(sample, feature, index) for index in feature.at if index is not None)


def _differences(sample: StoredSample, feature: Feature, options: LoaderOptions) -> Iterator[Array]:
    indices = sample.outline.indices(feature, options.steps_of(sample.outline))
    read = lru_cache(2)(partial(_array, sample, feature))
    for earlier, later in zip(indices, indices[options.gap :], strict=False):
        if earlier is not None and later is not None:
            before, after = read(earlier), read(later)
            if before.shape != after.shape:
                raise SampleError(
                    f'Run {sample.run}: "{feature.path}" changes its size in time, so its steps '
                    "have no difference."
                )
            yield after.astype(np.promote_types(after.dtype, np.float64)) - before


def _table(array: Array, axes: tuple[int, ...]) -> Array:
    axes = axes if all(-axis <= array.ndim for axis in axes) else ()
    moved = np.moveaxis(array, axes, range(len(axes)))
    return np.array(
        [moments_of(moved[(*n, ...)]) for n in np.ndindex(moved.shape[: len(axes)])], float
    )
