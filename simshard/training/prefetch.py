"""Fetching remote shards into the cache, ahead of the batches that need them."""

import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from simshard.model.errors import DamageError
from simshard.model.tree import Array
from simshard.reading.ranks import Rank
from simshard.reading.view import Subset
from simshard.store.cache import Cache
from simshard.store.shards import ReadableShard
from simshard.training.batcher import Batcher, BatchPlan

_MAX_FETCHES = 4
# Eviction takes a tenth of the cache at once, and that must not reach the shards in use.
_HEADROOM = 1.25
# A shard that will not stay in the cache is fetched only by a rank that reads this much of it.
_MIN_OWN_SHARE = 5 / 6
_EVICTED = (
    "A shard left the cache while the loader still needed it, so its samples are fetched again. "
    "If other jobs share the cache, raise cache_size or SIMSHARD_CACHE_SIZE, or give each its own."
)


@dataclass
class _NeededShard:
    """A shard to fetch whole, and the indices of the first and last of the rank's items in it."""

    shard: ReadableShard
    cache: Cache
    first_use: int
    last_use: int
    fetched: Future[None] = field(default_factory=Future)
    was_cached: bool = False


class Prefetcher:
    """Keeps one rank's next shards in a cache that it shares with the other ranks of its node.

    `shards_in_use` is how many shards are mixed at a time, or None for all.
    """

    def __init__(
        self, batcher: Batcher, shards_in_use: int | None, rank: Rank, warn: Callable[[str], None]
    ) -> None:
        self._batcher, self._shards_in_use, self._rank = batcher, shards_in_use, rank
        self._warn = warn
        self._stop = threading.Event()
        self._slots = threading.Semaphore(_MAX_FETCHES)
        subsets = [subset for items in batcher.items.sources for subset in items.view.subsets]
        sizes = [_sizes(subset) for subset in subsets if subset.is_remote]
        self._total_bytes = sum(map(sum, sizes))
        # Each rank has the shards in use, and as many that are being fetched.
        at_once = sum(sum(own[: shards_in_use and 2 * shards_in_use]) for own in sizes)
        self._room = min(self._total_bytes, math.ceil(at_once * rank.on_this_node() * _HEADROOM))

    def ahead_of(
        self, plans: Iterable[BatchPlan], rank_items: Array, all_items: Array
    ) -> Iterator[BatchPlan]:
        """Yield each plan once its shards are in the cache, and fetch later shards meanwhile.

        `rank_items` are the items of all the plans, and `all_items` those of all ranks.
        """
        needs = sorted(self._needed_shards(rank_items, all_items), key=lambda need: need.first_use)
        if cramped := [need for need in needs if not need.cache.takes(self._room)]:
            needs = [need for need in needs if need.cache.takes(self._room)]
            # Without a cache, or with one that cannot be written, there is nothing to set.
            if any(need.cache.takes(0) for need in cramped):
                self._warn(self._advice())
        first_uses = [need.first_use for need in needs]
        held: list[_NeededShard] = []
        index = ready = started = 0
        try:
            for plan in plans:
                # With all shards mixed, they all fit, and there may be thousands.
                if self._shards_in_use:
                    held = [need for need in held if need.last_use >= index]
                    self._keep_cached(held)
                index += len(plan.numbers)
                needed = bisect_left(first_uses, index)
                ahead = needed + (self._shards_in_use or _MAX_FETCHES)
                for need in needs[started:ahead]:
                    held.append(need)
                    # An executor's threads would keep the program from ending.
                    threading.Thread(target=self._fetch, args=(need,), daemon=True).start()
                for need in needs[ready:needed]:
                    need.fetched.result()
                ready, started = needed, ahead
                yield plan
        finally:
            self._stop.set()

    def _fetch(self, need: _NeededShard) -> None:
        try:
            # Reading its samples meets the damage again, and names them.
            with self._slots, suppress(DamageError):
                need.shard.prefetch(self._stop)
                need.was_cached = need.shard.keep_cached()
        except Exception as error:
            need.fetched.set_exception(error)
        else:
            need.fetched.set_result(None)

    def _keep_cached(self, held: list[_NeededShard]) -> None:
        """Mark the shards as used, or those that wait would be evicted before the spent ones."""
        for need in held:
            if need.was_cached and not need.shard.keep_cached():
                self._warn(_EVICTED)

    def _advice(self) -> str:
        ranks, world_size = self._rank.on_this_node(), self._rank.find()[1]
        who = f"the {ranks} ranks that share it" if ranks > 1 else "this loader"
        advice = (
            f"The cache is too small for the shards of {who}, so samples are fetched one by one, "
            f"which is slower. Set cache_size or SIMSHARD_CACHE_SIZE to "
            f"{math.ceil(self._room / 1e9)}GB or more, or lower shuffle_shards."
        )
        if 1 < ranks == world_size:
            advice += " If the ranks are on several nodes, set LOCAL_WORLD_SIZE to those of one."
        return advice

    def _needed_shards(self, rank_items: Array, all_items: Array) -> Iterator[_NeededShard]:
        """Yield the shards that are worth fetching whole. The others are read by ranges."""
        batcher = self._batcher
        for items, (start, stop) in zip(
            batcher.items.sources, pairwise(batcher.items.starts), strict=True
        ):
            indices = np.flatnonzero((start <= rank_items) & (rank_items < stop))
            own = items.sample_indices(rank_items[indices] - start)
            read = items.sample_indices(
                all_items[(start <= all_items) & (all_items < stop)] - start
            )
            for subset, paths in zip(
                items.view.subsets, items.view.paths_by_subset(batcher.paths), strict=True
            ):
                steps = items.fraction_of_steps if subset is items.view.subsets[0] else 1
                share = subset.fraction_read(None if batcher.reads_all else paths, steps)
                is_whole = self._worth_fetching(
                    subset, share * batcher.fraction_of_points, own, read
                )
                cache, shards = subset.split.cache, subset.split.shards
                of_item = subset.shard_numbers(own)
                numbers, firsts = np.unique(of_item, return_index=True)
                _, from_end = np.unique(of_item[::-1], return_index=True)
                uses = zip(numbers, indices[firsts], indices[::-1][from_end], strict=True)
                for number, first, last in uses:
                    if is_whole[number]:
                        yield _NeededShard(shards[number], cache, int(first), int(last))

    def _worth_fetching(self, subset: Subset, share: float, own: Array, read: Array) -> Array:
        """Return for each shard whether to fetch it whole.

        `own` are the samples of this rank, `read` those of all ranks, and `share` is the part of a
        sample's bytes that is read.
        """
        shards = subset.split.shards
        own_counts, counts = (
            np.bincount(subset.shard_numbers(np.unique(samples)), minlength=len(shards))
            for samples in (own, read)
        )
        is_whole: Array = share * counts > np.array([shard.num_samples for shard in shards]) / 2
        if not subset.split.cache.takes(self._total_bytes):
            # Two ranks read a shard at opposite ends of the epoch, so each would fetch it.
            is_whole &= own_counts >= _MIN_OWN_SHARE * counts
        return is_whole


def _sizes(subset: Subset) -> list[int]:
    """Return the sizes of a subset's shards, largest first."""
    return sorted((shard.size for shard in subset.split.shards), reverse=True)
