"""Deciding which samples go into which shard."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from simshard.model.config import Sharding
from simshard.model.handoffs import ShardPlan
from simshard.model.manifest import Layout, SplitManifest
from simshard.stages.parts import Item, Staged
from simshard.store.catalog import read_catalog
from simshard.store.files import to_json
from simshard.store.folder import Folder
from simshard.store.shard_writer import TRAILER


def fill_shards(samples: Sequence[Staged], limits: Sharding) -> list[list[Staged]]:
    """Cut samples, in order, into shards within the limits. An oversized sample lies alone."""
    if limits.layout == "single":
        return [list(samples)] if samples else []
    shards: list[list[Staged]] = []
    size = 0
    held: dict[str, int] = {}
    for sample in samples:
        extra = sum(nbytes for key, nbytes in sample["shared"].items() if key not in held)
        size += sample["size"] + extra
        if not shards or size > limits.shard_size or len(shards[-1]) == limits.shard_samples:
            shards.append([])
            size = len(TRAILER) + sample["size"] + sum(sample["shared"].values())
            held = {}
        shards[-1].append(sample)
        held |= sample["shared"]
    return shards


def plan_shard(
    folder: Folder, split: str, number: int, start: int, items: Sequence[Item], layout: Layout
) -> ShardPlan:
    """Plan shard `number`, whose first sample has the position `start` in its split."""
    placed = [
        {**item, "row": {**item["row"], "split": split, "position": position}}
        for position, item in enumerate(items, start)
    ]
    file = folder.staged / f"{split}-{number}.plan"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(to_json(placed))
    return ShardPlan(
        output=folder.root,
        split=split,
        number=number,
        layout=layout,
        num_samples=len(items),
        items_file=file,
    )


def plan_split(
    folder: Folder,
    name: str,
    split: SplitManifest,
    replacements: Mapping[int, Item],
    additions: Sequence[Staged],
    limits: Sharding,
) -> list[ShardPlan]:
    """Repack each shard in which a position is replaced, and add new shards after the last. A
    single tar is repacked for additions too."""
    plans = []
    appended: Sequence[Item] = []
    if limits.layout == "single" and split.shards:
        appended, additions = additions, []
    starts = accumulate((shard.num_samples for shard in split.shards), initial=0)
    for number, (shard, start) in enumerate(zip(split.shards, starts, strict=False)):
        if appended or any(start <= at < start + shard.num_samples for at in replacements):
            tar = str(folder.root / shard.tar.path)
            kept = zip(folder.index(shard), read_catalog(folder, [shard]).to_pylist(), strict=True)
            items = [
                replacements.get(position) or Item(tar=tar, entry=entry, row=row)
                for position, (entry, row) in enumerate(kept, start)
            ]
            plans.append(
                plan_shard(folder, name, number, start, [*items, *appended], limits.layout)
            )
    start = split.num_samples
    for number, samples in enumerate(fill_shards(additions, limits), len(split.shards)):
        plans.append(plan_shard(folder, name, number, start, samples, limits.layout))
        start += len(samples)
    return plans
