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
from simshard.reading.view import Side
from simshard.remote.store import RemoteStore
from simshard.training.batcher import Batcher, BatchPlan

_AT_ONCE = 4


class _Need(NamedTuple):
    place: int  # in the rank's items, of the first that lies in the shard
    remote: RemoteStore
    tar: StoredFile


def prefetching(
    plans: Iterable[BatchPlan], batcher: Batcher, mine: Array, everyones: Array, mixed: int | None
) -> Iterator[BatchPlan]:
    """Each plan, once its shards are there. `mine` is the items of all the plans, `everyones` those
    of all ranks, and `mixed` how many shards are in use at a time."""
    needs = sorted(_needs(batcher, mine, everyones, mixed), key=lambda need: need.place)
    places = [need.place for need in needs]
    stop = threading.Event()
    room = threading.Semaphore(_AT_ONCE)
    fetches: list[Future[None]] = []

    def fetch(need: _Need, done: Future[None]) -> None:
        try:
            # Reading its samples meets the damage again, and names them.
            with room, suppress(DamageError):
                need.remote.prefetch(need.tar, stop)
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    place = ready = 0
    try:
        for plan in plans:
            place += len(plan.numbers)
            needed = bisect_left(places, place)
            for need in needs[len(fetches) : needed + (mixed or _AT_ONCE)]:
                fetches.append(Future())
                # An executor's threads would keep the program from ending.
                threading.Thread(target=fetch, args=(need, fetches[-1]), daemon=True).start()
            for each in fetches[ready:needed]:
                each.result()
            ready = needed
            yield plan
    finally:
        stop.set()


def _needs(batcher: Batcher, mine: Array, everyones: Array, mixed: int | None) -> Iterator[_Need]:
    """The shards of which the rest of the epoch reads more than half. Others are read by ranges."""
    for items, (start, stop) in zip(batcher.sources, pairwise(batcher.starts), strict=True):
        places = np.flatnonzero((start <= mine) & (mine < stop))
        own = items.samples_of(mine[places] - start)
        read = np.unique(
            items.samples_of(everyones[(start <= everyones) & (everyones < stop)] - start)
        )
        for side, paths in zip(items.view.sides, items.view.by_side(batcher.paths), strict=True):
            remote, shards = side.lookup.location, side.lookup.split.shards
            if not (isinstance(remote, RemoteStore) and _has_room(remote, side, mixed)):
                continue
            steps = items.share_of_steps if side is items.view.sides[0] else 1
            share = side.share_of(None if batcher.reads_all else paths, steps)
            counts = np.bincount(side.shard_numbers(read), minlength=len(shards))
            numbers, firsts = np.unique(side.shard_numbers(own), return_index=True)
            for number, first in zip(numbers, firsts, strict=True):
                if share * counts[number] > shards[number].num_samples / 2:
                    yield _Need(int(places[first]), remote, shards[number].tar)


def _has_room(remote: RemoteStore, side: Side, mixed: int | None) -> bool:
    """For the shards in use and those on their way. Otherwise they would evict one another."""
    sizes = sorted((shard.tar.size for shard in side.lookup.split.shards), reverse=True)
    return remote.cache is not None and remote.cache.takes(sum(sizes[: mixed and 2 * mixed]))
