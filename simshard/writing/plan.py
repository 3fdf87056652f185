"""Decides which samples go into which shard."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import TypeVar

from simshard.codec.checksums import to_json
from simshard.config.settings import Sharding
from simshard.model.handoffs import ShardPlan
from simshard.model.manifest import Layout, Shard, SplitManifest
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.names import sample_key, serial_of
from simshard.store.shard_writer import TRAILER
from simshard.writing.parts import PackableSample, StagedSample

T = TypeVar("T")

# A stride does not end a shard that is smaller than this.
_MIN_STRIDE_BYTES = 4_000_000


class ShardSplitter:
    """Cuts samples, in order, into shards within the limits. An oversized sample lies alone.

    A shard also ends where a position is a multiple of `stride`. Whoever has a whole stride can
    therefore cut it without knowing what came before.
    """

    def __init__(self, limits: Sharding, stride: int | None = None) -> None:
        self._limits = limits
        self._stride = stride
        self._count = self._size = 0
        self._shared: set[str] = set()

    def starts_shard(self, position: int, size: int, shared: Mapping[str, int]) -> bool:
        """Take in the next sample, and return whether it is the first of a shard."""
        grown = self._size + size + sum(n for key, n in shared.items() if key not in self._shared)
        is_full = grown > self._limits.shard_size or self._count == self._limits.shard_samples
        if self._stride and position % self._stride == 0 and self._size >= _MIN_STRIDE_BYTES:
            is_full = True
        if starts := not self._count or (is_full and self._limits.layout != "single"):
            self._count, self._shared = 0, set()
            grown = len(TRAILER) + size + sum(shared.values())
        self._count, self._size = self._count + 1, grown
        self._shared.update(shared)
        return starts


def _cut(
    samples: Sequence[T], limits: Sharding, sizes: Callable[[T], tuple[int, Mapping[str, int]]]
) -> list[list[T]]:
    """Cut samples, in order, into shards. `sizes` gives a sample's own and its shared bytes."""
    splitter = ShardSplitter(limits)
    shards: list[list[T]] = []
    for position, sample in enumerate(samples):
        if splitter.starts_shard(position, *sizes(sample)):
            shards.append([])
        shards[-1].append(sample)
    return shards


def cut_stored(items: Sequence[PackableSample], limits: Sharding) -> list[list[PackableSample]]:
    """Cut stored samples, in order, into shards within the limits, by the sizes that they have."""
    return _cut(items, limits, lambda item: (item["entry"]["end"] - item["entry"]["start"], {}))


def _placed(sample: StagedSample, split: str, key: str) -> StagedSample:
    """Give a new sample its split and its key."""
    return {**sample, "row": {**sample["row"], "split": split, "key": key}}


def stored_items(folder: LocalStore, shard: Shard) -> list[PackableSample]:
    """List a committed shard's samples, so that they can be packed again."""
    tar = str(folder.root / shard.tar.path)
    rows = read_catalog(folder, [shard]).to_pylist()
    return [
        PackableSample(tar=tar, entry=e, row=row)
        for e, row in zip(folder.index(shard), rows, strict=True)
    ]


def plan_shard(
    folder: LocalStore, number: int, items: Sequence[PackableSample], layout: Layout
) -> ShardPlan:
    """Plan one shard of samples that have their split and keys, and list them in a file."""
    split = items[0]["row"]["split"]
    file = folder.staged / f"{split}-{number}.plan"
    file.parent.mkdir(parents=True, exist_ok=True)
    samples = [PackableSample(tar=i["tar"], entry=i["entry"], row=i["row"]) for i in items]
    file.write_bytes(to_json(samples))
    return ShardPlan(
        split=split,
        number=number,
        layout=layout,
        num_samples=len(items),
        nbytes=sum(item["row"]["nbytes"] for item in items),
        next_key=serial_of(items[-1]["row"]["key"]) + 1,
        items_file=file,
    )


def planned_samples(plan: ShardPlan) -> list[PackableSample]:
    """Read the samples that `plan_shard` listed in the plan's file."""
    samples: list[PackableSample] = json.loads(plan.items_file.read_bytes())
    return samples


def plan_split(
    folder: LocalStore,
    name: str,
    split: SplitManifest,
    replacements: Mapping[int, StagedSample],
    additions: Sequence[StagedSample],
    removals: Collection[int],
    limits: Sharding,
) -> list[ShardPlan]:
    """Plan the shards that an ingest writes for one split.

    Each shard in which a position is replaced or removed is packed again, and new shards follow the
    last. A single tar is packed again for additions too.
    """
    plans = []
    additions = [_placed(s, name, sample_key(n)) for n, s in enumerate(additions, split.next_key)]
    appended: Sequence[PackableSample] = []
    if limits.layout == "single" and split.shards:
        appended, additions = additions, []
    touched = set(shards_with(split, [*replacements, *removals]))
    for shard, start in _with_starts(split):
        if appended or shard in touched:
            items = [
                _placed(replacements[position], name, item["row"]["key"])
                if position in replacements
                else item
                for position, item in enumerate(stored_items(folder, shard), start)
                if position not in removals
            ]
            if items := [*items, *appended]:
                plans.append(plan_shard(folder, shard.number, items, limits.layout))
    first = split.shards[-1].number + 1 if split.shards else 0
    for number, samples in enumerate(_cut(additions, limits, itemgetter("size", "shared")), first):
        plans.append(plan_shard(folder, number, samples, limits.layout))
    return plans


def shards_with(split: SplitManifest, positions: Collection[int]) -> list[Shard]:
    """Return the split's shards that hold any of these positions."""
    return [
        shard
        for shard, start in _with_starts(split)
        if any(start <= at < start + shard.num_samples for at in positions)
    ]


def _with_starts(split: SplitManifest) -> Iterator[tuple[Shard, int]]:
    starts = accumulate((shard.num_samples for shard in split.shards), initial=0)
    return zip(split.shards, starts, strict=False)
