"""Compact: merge the small shards that trickling ingests leave, and prune old versions."""

from collections.abc import Collection, Iterator
from pathlib import PurePath

from simshard.config.settings import DatasetConfig, Sharding
from simshard.execution import progress
from simshard.model.handoffs import MergePlan, VerifiedShard
from simshard.model.manifest import Change, Shard
from simshard.model.reports import Compaction
from simshard.stages.commit import dataset_status, needs_commit
from simshard.store.commit import commit, next_manifest, writing
from simshard.store.history import prune, shorten
from simshard.store.local import LocalStore
from simshard.writing.derived_files import derived_files
from simshard.writing.plan import plan_shard, stored_items
from simshard.writing.read_back import write_and_verify

# A shard below both costs so little to keep that it is always merged.
_SIZEABLE_SAMPLES = 32
_SIZEABLE_BYTES = 4_000_000


def compact(config: DatasetConfig) -> Compaction:
    """Plan, write, verify and commit a compaction, without Prefect."""
    LocalStore(config.output).committed()
    with writing(LocalStore(config.output), derived_files):
        merging = plan_merging(config)
        verified = []
        for plan in merging.plans:
            verified.append(write_and_verify(plan))
            progress.advance("write")
        return commit_merging(config, merging, verified)


def plan_merging(config: DatasetConfig) -> MergePlan:
    """Prune old versions, and plan a shard for each group of small neighbours."""
    folder = LocalStore(config.output)
    base = folder.committed()
    # Before as well as after, so that a full disk can be freed.
    pruned = prune(folder, base, config.retention)
    plans, merged = [], dict[str, list[int]]()
    # Their names without the checksum, which leaves the split and the number.
    retired = {tar.name.rpartition("-")[0] for tar in folder.retired.rglob("*.tar")}
    for name, split in base.splits.items():
        for group in _neighbours(split.shards, config, retired):
            if len(group) > 1:
                items = [item for shard in group for item in stored_items(folder, shard)]
                plans.append(plan_shard(folder, group[0].number, items, base.layout))
                merged.setdefault(name, []).extend(shard.number for shard in group)
    progress.expect("write", len(plans), "shards")
    return MergePlan(pruned=pruned, base_version=base.version, plans=plans, merged=merged)


def _is_lately_rewritten(shard: Shard, retired: Collection[str]) -> bool:
    """Return whether a shard is sizeable, and a kept version still has the one that it replaced.

    To merge it again every night would fill the history with copies of the same samples.
    """
    is_sizeable = shard.num_samples >= _SIZEABLE_SAMPLES or shard.tar.size >= _SIZEABLE_BYTES
    return is_sizeable and PurePath(shard.tar.path).name.rpartition("-")[0] in retired


def _neighbours(
    shards: list[Shard], limits: Sharding, retired: Collection[str]
) -> Iterator[list[Shard]]:
    """Yield groups of neighbouring small shards that fit into one.

    Only neighbours are merged, so that every sample keeps its position. A shard that is more than
    half full is left alone, or each new sample would have it written again.
    """
    group: list[Shard] = []
    fill = (0.0, 0.0)
    for shard in shards:
        own = shard.tar.size / limits.shard_size, shard.num_samples / limits.shard_samples
        fill = fill[0] + own[0], fill[1] + own[1]
        stays = max(own) > 0.5 or _is_lately_rewritten(shard, retired)
        if stays or max(fill) > 1 + 1e-9:
            yield group
            group, fill = [], (0, 0) if stays else own
        if not stays:
            group.append(shard)
    yield group


def commit_merging(
    config: DatasetConfig, merging: MergePlan, verified: list[VerifiedShard]
) -> Compaction:
    """Commit the merged shards in place of the small ones, and prune old versions."""
    folder = LocalStore(config.output)
    if merging.plans and needs_commit(folder, merging.base_version, merging.plans, verified):
        base = folder.committed()
        numbers = {(name, number) for name, own in merging.merged.items() for number in own}
        dropped = [shard for shard in base.shards if (shard.split, shard.number) in numbers]
        draft = next_manifest(folder, base, verified, base.layout, dropped)
        commit(folder, draft.model_copy(update={"change": Change(action="compact")}), derived_files)
    pruned = prune(folder, folder.committed(), config.retention)
    shorten(folder, folder.committed(), whole_history=True)
    return Compaction(
        **dataset_status(config.output),
        merged_shards=sum(map(len, merging.merged.values())),
        new_shards=len(merging.plans),
        pruned_versions=merging.pruned.versions + pruned.versions,
        freed_bytes=merging.pruned.nbytes + pruned.nbytes,
        version_in_use=pruned.in_use,
    )
