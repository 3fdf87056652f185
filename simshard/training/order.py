"""Which items a rank gets in an epoch, and in what order. No data is read here.

An epoch has one order, whatever the numbers of ranks and workers. Each rank takes one range of what
remains of it, and all ranks advance in step, so any one of them knows what remains overall.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simshard.model.tree import Array
from simshard.reading.ranks import even_ranges

# Half-open ranges of indices into an epoch's order, increasing.
Spans = list[tuple[int, int]]


@dataclass(frozen=True)
class Shuffle:
    """The settings that a shuffled order depends on."""

    seed: int
    # How many shards have their items mixed at a time. None is all of them.
    shards: int | None


def epoch_order(
    sources: Sequence[Sequence[int]], counts: Sequence[int], shuffle: Shuffle | None, epoch: int
) -> Array:
    """Return an epoch's item numbers: `counts[s]` from each source `s`, evenly interleaved.

    A source is given as the number of items in each of its shards, and items are numbered through
    all sources. A source gives all its items before it gives any again, going on from epoch to
    epoch.
    """
    items, sort_keys = [], []
    first = 0
    for number, (shards, count) in enumerate(zip(sources, counts, strict=True)):
        size = sum(shards)
        if count:
            start, stop = epoch * count, (epoch + 1) * count
            cycles = range(start // size, -(-stop // size))
            stream = np.concatenate(
                [_cycle_order(shards, shuffle, number, cycle) for cycle in cycles]
            )
            items.append(first + stream[start % size :][:count])
            jitter = _random(count, shuffle.seed, number, epoch, 0) / 2.0**64 if shuffle else 0.5
            sort_keys.append((np.arange(count) + jitter) / count)
        first += size
    if len(items) < 2:
        return items[0] if items else np.arange(0)
    return np.concatenate(items)[np.argsort(np.concatenate(sort_keys), kind="stable")]


def _cycle_order(shards: Sequence[int], shuffle: Shuffle | None, source: int, cycle: int) -> Array:
    """Return each item of a source once: shards in random order, and a few at a time mixed."""
    if shuffle is None:
        return np.arange(sum(shards))
    key = shuffle.seed, source, cycle
    groups = -(-len(shards) // (shuffle.shards or len(shards)))
    shard_order = np.argsort(_random(len(shards), *key, 1), kind="stable")
    group_of_item = np.repeat(shard_order * groups // len(shards), shards)
    return np.lexsort((_random(sum(shards), *key, 2), group_of_item))


def _random(count: int, *key: int) -> Array:
    # numpy promises the same raw bits in every release, but not the same permutation.
    return np.asarray(np.random.PCG64(np.random.SeedSequence(key)).random_raw(count))


def apportioned(total: int, weights: Sequence[float]) -> list[int]:
    """Return whole numbers that add up to `total`, in the proportions of `weights`."""
    exact = np.array(weights, np.float64) / sum(weights) * total
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return list(map(int, counts))


def total_length(spans: Spans) -> int:
    """Return the number of indices in the spans."""
    return sum(stop - start for start, stop in spans)


def indices_in(spans: Spans) -> Array:
    """Return every index in the spans, in order."""
    return np.concatenate([np.arange(0), *(np.arange(*span) for span in spans)])


@dataclass(frozen=True)
class RankPartition:
    """Divides what remains of an epoch among the ranks, and into batches."""

    ranks: int
    batch_size: int
    drop_last: bool

    def steps(self, count: int) -> int:
        """Return the number of batches that every rank gets from `count` items."""
        at_once = self.ranks * self.batch_size
        return count // at_once if self.drop_last else -(-count // at_once)

    def indices_for_rank(self, remaining: Spans, rank: int) -> tuple[Array, int]:
        """Return a rank's indices into the epoch's order, and how many of them are its own.

        A rank that is one short gets one more index as padding.
        """
        count = total_length(remaining)
        start, stop = even_ranges(count, self.ranks)[rank]
        own = indices_in(_between(remaining, start, stop))
        if self.drop_last:
            own = own[: self.steps(count) * self.batch_size]
        elif len(own) * self.ranks < count:
            return np.append(own, indices_in(_between(remaining, stop - 1, stop))), len(own)
        return own, len(own)

    def after(self, remaining: Spans, steps: int) -> Spans:
        """Return what remains once every rank has had `steps` batches."""
        return [
            span
            for start, stop in even_ranges(total_length(remaining), self.ranks)
            for span in _between(remaining, start + steps * self.batch_size, stop)
        ]


def _between(spans: Spans, first: int, last: int) -> Spans:
    """Return the spans of `indices_in(spans)[first:last]`, without making that array."""
    found = []
    for start, stop in spans:
        low, high = start + max(first, 0), min(start + last, stop)
        if low < high:
            found.append((low, high))
        first, last = first - (stop - start), last - (stop - start)
    return found
