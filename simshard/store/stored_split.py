"""The shards of one split, and the way from a position to the stored sample there."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from itertools import accumulate, groupby
from operator import methodcaller
from typing import Any, TypeVar

from simshard.model.errors import DamageError, UsageError
from simshard.model.manifest import FeatureStats, NodeType, SplitManifest
from simshard.model.schema import StoredSchema
from simshard.store.base import Store
from simshard.store.cache import NO_CACHE, Cache
from simshard.store.read_ahead import read_ahead
from simshard.store.schema.mapping import Schema, SchemaSource
from simshard.store.shard_bytes import HeldBytes, HeldRanges, ShardBytes
from simshard.store.shard_writer import IndexEntry
from simshard.store.shards import IndexedShard, ReadableShard
from simshard.store.stored_sample import StoredSample, damage_in

T = TypeVar("T")
Load = Callable[[StoredSample], T]
# A sample that is ready to be loaded, with any of its bytes that are fetched already.
_Found = tuple[ReadableShard, IndexEntry, HeldRanges | DamageError]

REQUESTS_AT_ONCE = 8
READ_AHEAD_BYTES = 64 << 20
# What a waiting sample counts for at least, so that the thread never runs through every index.
_MIN_WAITING_BYTES = 16 << 10
# Indexes stay in memory for about this many samples, at under 1 kB each.
INDEXED_SAMPLES = 200_000
# Twice as many as a loader mixes by default.
_LOADER_KEEPS_OPEN = 8


@dataclass(eq=False, repr=False)
class StoredSplit:
    """Reads a split's samples by position. It can be pickled, forked and shared by threads."""

    shards: Sequence[ReadableShard]
    name: str = ""
    stats: dict[str, FeatureStats] = field(default_factory=dict)
    nodes: dict[str, NodeType] = field(default_factory=dict)
    recipes: dict[str, int] = field(default_factory=dict)
    # Whether `stats` and the catalog know the values, and not only their dtypes and sizes.
    has_statistics: bool = True
    cache: Cache = NO_CACHE
    keeps_open: int = 0  # how many of the latest shards stay open between reads
    # These are of the whole dataset: a feature that only other splits have is absent, not unknown.
    node_types: dict[str, str] = field(default_factory=dict)
    problem_definitions: dict[str, dict[str, Any]] = field(default_factory=dict)
    siblings: dict[str, "StoredSplit"] = field(default_factory=dict)
    known_schema: Schema | None = None

    def __post_init__(self) -> None:
        sizes = [shard.num_samples for shard in self.shards]
        self.starts = [0, *accumulate(sizes)]
        self.nbytes = sum(shard.size for shard in self.shards)
        self.is_remote = any(shard.is_remote for shard in self.shards)
        self._entries = lru_cache(INDEXED_SAMPLES // max([1, *sizes]) + 1)(methodcaller("entries"))
        self._open = lru_cache(self.keeps_open)(methodcaller("open"))

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __len__(self) -> int:
        return self.starts[-1]

    @property
    def schema(self) -> Schema:
        """The whole dataset's schema, or without a manifest what the split's nodes show."""
        if self.known_schema is None:
            nodes = {path: NodeType(label, None, 1) for path, label in self.node_types.items()}
            kinds = {path: stats.kind for path, stats in self.stats.items()}
            contents = partial(SchemaSource, nodes | self.nodes, kinds, StoredSchema(), None)
            self.known_schema = Schema([contents])
        return self.known_schema

    def keeping_open(self) -> "StoredSplit":
        """Return the same split for many small reads, between which local shards stay open."""
        if self.keeps_open or self.is_remote:
            return self
        return replace(self, keeps_open=_LOADER_KEEPS_OPEN)

    def locate(self, position: int) -> tuple[ReadableShard, int]:
        """Return the shard of a position, and the sample's number in that shard."""
        number = bisect_right(self.starts, position) - 1
        return self.shards[number], position - self.starts[number]

    def read(self, position: int, load: Load[T], share: float = 0) -> T:
        """Return `load(sample)`, or raise a `DamageError` that names the shard and the sample."""
        if isinstance(result := self.attempt(position, load, share), DamageError):
            raise result
        return result

    def attempt(self, position: int, load: Load[T], share: float = 0) -> T | DamageError:
        """Return `load(sample)`, or the error if the sample is damaged.

        `share` is about how much of the sample `load` reads, and 1 only if it reads all.
        """
        shard, number = self.locate(position)
        try:
            entries = self._entries(shard)
        except DamageError as error:
            return _without_index(shard, position, error)
        entry = entries[number]
        # A part of one sample is never worth its whole shard.
        (held,) = shard.fetch([entry], entries, share == 1)
        return self._load((shard, entry, held), {}, load, share)

    def attempts(
        self, positions: Sequence[int], load: Load[T], share: float = 0
    ) -> Iterator[T | DamageError]:
        """Yield what `attempt` gives for each position. Remote samples are fetched ahead."""
        if len(positions) == 1:
            yield self.attempt(positions[0], load, share)
            return
        samples = self._find(positions, share)
        if self.is_remote:
            samples = read_ahead(samples, _waiting_bytes, READ_AHEAD_BYTES)
        opened: dict[ReadableShard, ShardBytes] = {}
        for found in samples:
            yield (
                found if isinstance(found, DamageError) else self._load(found, opened, load, share)
            )

    def rows(self, columns: list[str]) -> list[dict[str, Any]]:
        """Return at least these columns of the catalog, for every sample."""
        if "features" in columns:
            self.check_has_statistics()
        read = methodcaller("rows", [name for name in columns if name != "position"])
        rows = [row for part in map_reads(read, self.shards, self.is_remote) for row in part]
        if {"split", "position"}.intersection(columns):
            for position, row in enumerate(rows):
                row.update(split=row.get("split", self.name), position=position)
        return rows

    def check_has_statistics(self) -> None:
        """Raise `UsageError` if the values are not known until they are read."""
        if not self.has_statistics:
            raise UsageError(
                "This needs the statistics of the features, and shards that simshard did not write "
                "have none. Make a dataset of them with `simshard ingest SHARDS OUTPUT`."
            )

    def _find(
        self, positions: Iterable[int], share: float
    ) -> Generator[_Found | DamageError, None, None]:
        """Look neighbouring positions up in their shard's index, and let the shard fetch them."""
        for number, group in groupby(positions, lambda at: bisect_right(self.starts, at) - 1):
            shard, first = self.shards[number], self.starts[number]
            try:
                entries = self._entries(shard)
            except DamageError as error:
                yield from (_without_index(shard, position, error) for position in group)
                continue
            wanted = [entries[position - first] for position in group]
            for entry, held in zip(wanted, shard.fetch(wanted, entries, share), strict=True):
                yield shard, entry, held

    def _load(
        self, found: _Found, opened: dict[ReadableShard, ShardBytes], load: Load[T], share: float
    ) -> T | DamageError:
        """Load a sample. `opened` keeps its shard open for the next, which may be a neighbour."""
        shard, entry, held = found
        if isinstance(held, DamageError):
            return damage_in(shard.name, entry, held)
        # The cache, or one transfer, may have spoilt a remote sample, so it gets a second try.
        for _ in range(2 if shard.is_remote else 1):
            try:
                if shard not in opened:
                    opened.clear()
                    opened[shard] = self._open(shard)
                data = HeldBytes(opened[shard], held) if held else opened[shard]
                if share == 1:
                    data = data.buffering(entry["start"], entry["end"])
                return load(shard.sample(data, entry))
            except DamageError as error:
                damage, held = damage_in(shard.name, entry, error), {}
            if shard in opened:
                shard.drop_cached(opened.pop(shard))
        return damage


def stored_split(
    store: Store, split: SplitManifest, kind: type[IndexedShard] = IndexedShard, **facts: Any
) -> StoredSplit:
    """Return a split of a manifest, for reading. `facts` are further fields of `StoredSplit`."""
    shards = [kind(store, shard) for shard in split.shards]
    return StoredSplit(
        shards, stats=split.stats, nodes=split.contents.nodes, recipes=split.recipes, **facts
    )


def map_reads(read: Callable[[Any], T], items: Iterable[Any], is_remote: bool) -> list[T]:
    """Return `read(item)` for each item. Remote reads mostly wait, so several are made at once."""
    if not is_remote:
        return list(map(read, items))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(read, items))


def raising(attempts: Iterable[T | DamageError]) -> Iterator[T]:
    """Yield the results of `StoredSplit.attempts`, and raise the first error among them."""
    for result in attempts:
        if isinstance(result, DamageError):
            raise result
        yield result


def _without_index(shard: ReadableShard, position: int, error: DamageError) -> DamageError:
    return DamageError(f"{shard.name}: position {position}: {error}")


def _waiting_bytes(found: _Found | DamageError) -> int:
    if isinstance(found, DamageError) or isinstance(held := found[2], DamageError):
        return _MIN_WAITING_BYTES
    return _MIN_WAITING_BYTES + len(held.get(found[1]["start"], b""))
