"""Fetching remote shards into the cache, ahead of the batches that need them."""

import threading
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simshard.model.errors import DamageError
from simshard.model.manifest import StoredFile
from simshard.model.tree import Array
from simshard.reading.view import Subset
from simshard.store.base import Store
from simshard.training.batcher import Batcher, BatchPlan

_MAX_FETCHES = 4


class _NeededShard(NamedTuple):
    first_use: int  # the index, among the rank's items, of the first one in the shard
    remote: Store
    tar: StoredFile


def prefetching(
    plans: Iterable[BatchPlan],
    batcher: Batcher,
    rank_items: Array,
    all_items: Array,
    shards_in_use: int | None,
) -> Iterator[BatchPlan]:
    """Yield each plan once its shards are in the cache, and fetch later shards meanwhile.

    `rank_items` are the items of all the plans, and `all_items` those of all ranks. `shards_in_use`
    is how many shards are mixed at a time, or None for all.
    """
    needs = sorted(
        _needed_shards(batcher, rank_items, all_items, shards_in_use),
        key=lambda need: need.first_use,
    )
    indices = [need.first_use for need in needs]
    stop = threading.Event()
    slots = threading.Semaphore(_MAX_FETCHES)
    fetches: list[Future[None]] = []

    def fetch(need: _NeededShard, done: Future[None]) -> None:
        try:
            # Reading its samples meets the damage again, and names them.
            with slots, suppress(DamageError):
                need.remote.prefetch(need.tar, stop)
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    index = ready = 0
    try:
        for plan in plans:
            index += len(plan.numbers)
            needed = bisect_left(indices, index)
            for need in needs[len(fetches) : needed + (shards_in_use or _MAX_FETCHES)]:
                fetches.append(Future())
                # An executor's threads would keep the program from ending.
                threading.Thread(target=fetch, args=(need, fetches[-1]), daemon=True).start()
            for each in fetches[ready:needed]:
                each.result()
            ready = needed
            yield plan
    finally:
        stop.set()


def _needed_shards(
    batcher: Batcher, rank_items: Array, all_items: Array, shards_in_use: int | None
) -> Iterator[_NeededShard]:
    """Yield the shards of which the rest of the epoch reads more than half.

    The others are read by ranges.
    """
    for items, (start, stop) in zip(
        batcher.items.sources, pairwise(batcher.items.starts), strict=True
    ):
        indices = np.flatnonzero((start <= rank_items) & (rank_items < stop))
        own = items.sample_indices(rank_items[indices] - start)
        read = np.unique(
            items.sample_indices(all_items[(start <= all_items) & (all_items < stop)] - start)
        )
        for subset, paths in zip(
            items.view.subsets, items.view.paths_by_subset(batcher.paths), strict=True
        ):
            remote, shards = subset.lookup.store, subset.lookup.split.shards
            if not _has_room(remote, subset, shards_in_use):
                continue
            steps = items.fraction_of_steps if subset is items.view.subsets[0] else 1
            share = subset.fraction_read(None if batcher.reads_all else paths, steps)
            share *= batcher.fraction_of_points
            counts = np.bincount(subset.shard_numbers(read), minlength=len(shards))
            numbers, firsts = np.unique(subset.shard_numbers(own), return_index=True)
            for number, first in zip(numbers, firsts, strict=True):
                if share * counts[number] > shards[number].num_samples / 2:
                    yield _NeededShard(int(indices[first]), remote, shards[number].tar)


def _has_room(remote: Store, subset: Subset, shards_in_use: int | None) -> bool:
    """Return whether the cache holds both the shards in use and those being fetched.

    Otherwise they would evict one another.
    """
    sizes = sorted((shard.tar.size for shard in subset.lookup.split.shards), reverse=True)
    return remote.can_cache(sum(sizes[: shards_in_use and 2 * shards_in_use]))
