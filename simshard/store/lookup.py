"""From a position in a split to its sample's bytes, through the shards' indexes."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any, TypeVar

from simshard.model.errors import DamageError
from simshard.model.manifest import SplitManifest
from simshard.store.location import Location
from simshard.store.names import sample_key
from simshard.store.shard_reader import StoredSample, naming_damage
from simshard.store.shard_writer import IndexEntry

T = TypeVar("T")

# Indexes stay in memory for about this many samples, at under 1 kB each.
INDEXED_SAMPLES = 200_000


class Lookup:
    """It keeps no file open between reads, so it can be pickled, forked and shared."""

    def __init__(self, location: Location, split: SplitManifest) -> None:
        self.location = location
        self.split = split
        sizes = [shard.num_samples for shard in split.shards]
        self._starts = [0, *accumulate(sizes)]
        self._index = lru_cache(INDEXED_SAMPLES // max([1, *sizes]) + 1)(location.index)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self.location, self.split)

    def each(self, positions: Iterable[int], load: Callable[[StoredSample], T]) -> Iterator[T]:
        """`load` each sample, opening a shard once for neighbours in it."""
        for number, group in groupby(positions, lambda p: bisect_right(self._starts, p) - 1):
            tar = self.split.shards[number].tar
            entries = [self._entry(number, position) for position in group]
            with naming_damage(tar.path, entries[0]):
                file = self.location.open(tar)
            with file:
                for entry in entries:
                    with naming_damage(tar.path, entry):
                        loaded = load(StoredSample(file, entry))
                    yield loaded

    def _entry(self, number: int, position: int) -> IndexEntry:
        shard = self.split.shards[number]
        try:
            return self._index(shard)[position - self._starts[number]]
        except DamageError as error:
            raise DamageError(f"{shard.tar.path}: {sample_key(position)}: {error}") from None
