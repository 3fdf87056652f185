"""Which items a rank gets in an epoch, and in what order. It is all arithmetic on numbers.

An epoch has one order, whatever the numbers of ranks and workers. Each rank takes one stretch of
what remains of it, and all ranks advance in step, so any one of them knows what remains overall.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simshard.model.tree import Array
from simshard.reading.ranks import stretches

# Half-open ranges of places in an epoch's order, increasing.
Spans = list[tuple[int, int]]


@dataclass(frozen=True)
class Shuffle:
    seed: int
    # How many shards have their items mixed at a time. None is all of them.
    shards: int | None


def epoch_order(
    sources: Sequence[Sequence[int]], counts: Sequence[int], shuffle: Shuffle | None, epoch: int
) -> Array:
    """`counts[s]` items of each source, evenly interleaved. A source is the numbers of items in
    its shards, and items are numbered through all sources.

    A source gives all its items before it gives any again, going on from epoch to epoch.
    """
    items, moments = [], []
    first = 0
    for number, (shards, count) in enumerate(zip(sources, counts, strict=True)):
        size = sum(shards)
        if count:
            start, stop = epoch * count, (epoch + 1) * count
            turns = range(start // size, -(-stop // size))
            stream = np.concatenate([_turn(shards, shuffle, number, turn) for turn in turns])
            items.append(first + stream[start % size :][:count])
            jitter = _random(count, shuffle.seed, number, epoch, 0) / 2.0**64 if shuffle else 0.5
            moments.append((np.arange(count) + jitter) / count)
        first += size
    if len(items) < 2:
        return items[0] if items else np.arange(0)
    return np.concatenate(items)[np.argsort(np.concatenate(moments), kind="stable")]


def _turn(shards: Sequence[int], shuffle: Shuffle | None, source: int, turn: int) -> Array:
    """Every item once: the shards in a random order, and the items of a few at a time mixed."""
    if shuffle is None:
        return np.arange(sum(shards))
    key = shuffle.seed, source, turn
    groups = -(-len(shards) // (shuffle.shards or len(shards)))
    places = np.argsort(_random(len(shards), *key, 1), kind="stable")
    group_of_item = np.repeat(places * groups // len(shards), shards)
    return np.lexsort((_random(sum(shards), *key, 2), group_of_item))


def _random(count: int, *key: int) -> Array:
    # numpy promises the same raw bits in every release, but not the same permutation.
    return np.asarray(np.random.PCG64(np.random.SeedSequence(key)).random_raw(count))


def apportioned(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers that add up to `total`, in the proportions of `weights`."""
    exact = np.array(weights, np.float64) / sum(weights) * total
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return list(map(int, counts))


def size_of(spans: Spans) -> int:
    return sum(stop - start for start, stop in spans)


def places_in(spans: Spans) -> Array:
    return np.concatenate([np.arange(0), *(np.arange(*span) for span in spans)])


@dataclass(frozen=True)
class RankPartition:
    """How what remains of an epoch is cut into batches."""

    ranks: int
    batch_size: int
    drop_last: bool

    def steps(self, count: int) -> int:
        """The number of batches that every rank gets."""
        at_once = self.ranks * self.batch_size
        return count // at_once if self.drop_last else -(-count // at_once)

    def indices_for_rank(self, remaining: Spans, rank: int) -> tuple[Array, int]:
        """A rank's places in order, and how many of them are its own. One more may be padding."""
        count = size_of(remaining)
        start, stop = stretches(count, self.ranks)[rank]
        own = places_in(_between(remaining, start, stop))
        if self.drop_last:
            own = own[: self.steps(count) * self.batch_size]
        elif len(own) * self.ranks < count:
            return np.append(own, places_in(_between(remaining, stop - 1, stop))), len(own)
        return own, len(own)

    def after(self, remaining: Spans, steps: int) -> Spans:
        """What remains once every rank has had so many batches."""
        return [
            span
            for start, stop in stretches(size_of(remaining), self.ranks)
            for span in _between(remaining, start + steps * self.batch_size, stop)
        ]


def _between(spans: Spans, first: int, last: int) -> Spans:
    """From the `first` place in the spans up to the `last`, counting through them."""
    found = []
    for start, stop in spans:
        low, high = start + max(first, 0), min(start + last, stop)
        if low < high:
            found.append((low, high))
        first, last = first - (stop - start), last - (stop - start)
    return found
