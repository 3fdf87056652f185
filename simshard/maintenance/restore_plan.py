"""Decides which shards a restore writes, so that each sample gets its old place."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from pydantic import ByteSize

from simshard.config.settings import DatasetConfig, Sharding
from simshard.maintenance.listing import (
    Listing,
    Place,
    shards_holding,
)
from simshard.maintenance.rebuild import Rebuilder
from simshard.model.handoffs import ShardPlan
from simshard.model.manifest import Manifest, Shard
from simshard.store.local import LocalStore
from simshard.writing.parts import PackableSample
from simshard.writing.plan import cut_stored, plan_shard


def plan_restore(
    config: DatasetConfig,
    base: Manifest,
    rebuilder: Rebuilder,
    now: Listing,
    then: Listing,
    restored: Mapping[Place, PackableSample],
) -> tuple[list[ShardPlan], list[Shard]]:
    """Return the shards to write, and the present ones that they take the place of.

    `now` and `then` list the present version and the old one. A shard that outgrows the limits is
    cut, and a later one is written again only if its number is needed for that.
    """
    folder, runs = LocalStore(config.output), {item["row"]["run"] for item in restored.values()}
    arriving: dict[tuple[str, int], list[PackableSample]] = defaultdict(list)
    for place, number in _shard_numbers(now, then, restored).items():
        arriving[place[0], number].append(restored[place])
    present = {(shard.split, shard.number): shard for shard in now}
    leaving, limits = set(shards_holding(now, runs)), _limits(config, base, [*now, *then])
    plans, dropped, next_free = [], [], defaultdict[str, int](int)
    for split, number in sorted({*present, *arriving}):
        shard, items = present.get((split, number)), arriving[split, number]
        first = max(number, next_free[split])
        if not items and shard not in leaving and first == number:
            next_free[split] = number + 1
            continue
        if shard:
            items += rebuilder.whole_items(shard, runs, "restored")
            dropped.append(shard)
        items.sort(key=lambda item: item["row"]["key"])
        has_grown = len(items) > (shard.num_samples if shard else 0)
        for own, group in enumerate(cut_stored(items, limits) if has_grown else [items], first):
            if group:
                plans.append(plan_shard(folder, own, group, base.layout))
                next_free[split] = own + 1
    return plans, dropped


def _shard_numbers(now: Listing, then: Listing, places: Collection[Place]) -> dict[Place, int]:
    """Return the number of the shard that each place belongs in.

    Keys increase along a split. A sample that comes back gets its old shard's number, as far as
    the shards of its neighbours allow.
    """
    present = {sample.place: shard.number for shard, own in now.items() for sample in own}
    old = {sample.place: shard.number for shard, own in then.items() for sample in own}
    numbers = {place: old[place] for place in places} | present
    for order, bound in ((sorted(numbers), max), (sorted(numbers, reverse=True), min)):
        neighbour: dict[str, int] = {}  # by split
        for place in order:
            if place not in present:
                numbers[place] = bound(numbers[place], neighbour.get(place[0], numbers[place]))
            neighbour[place[0]] = numbers[place]
    return {place: numbers[place] for place in places}


def _limits(config: DatasetConfig, base: Manifest, shards: list[Shard]) -> Sharding:
    """Return limits that every shard so far meets, since `save_to_disk` records none."""
    several = [shard for shard in shards if shard.num_samples > 1]
    return Sharding(
        layout=base.layout,
        shard_size=ByteSize(max([config.shard_size, *(shard.tar.size for shard in several)])),
        shard_samples=max([config.shard_samples, *(shard.num_samples for shard in several)]),
    )
