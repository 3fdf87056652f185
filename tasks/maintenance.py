"""The tasks that audit and compact a dataset."""

from pathlib import Path

from prefect import get_run_logger

from simshard.config.settings import DatasetConfig
from simshard.execution import progress
from simshard.maintenance.audit import audit as audit_folder
from simshard.maintenance.compact import commit_merging, plan_merging
from simshard.model.handoffs import MergePlan, VerifiedShard
from simshard.model.reports import Audit, Compaction
from simshard.store.local import LocalStore
from simshard.tasks.policy import stage


@stage("check every byte")
def audit(config: DatasetConfig, config_file: Path | None) -> Audit:
    """Check every byte of every kept version against its checksums, and record any damage."""
    return audit_folder(LocalStore(config.output), config_file)


@stage("find small shards")
def plan_merge(config: DatasetConfig) -> MergePlan:
    """Plan which small neighbouring shards to merge."""
    merging = plan_merging(config)
    get_run_logger().info("Shards to merge, by split: %s", merging.merged)
    progress.expect("verify", len(merging.plans), "shards")
    return merging


@stage("commit and prune")
def commit_merge(
    config: DatasetConfig, merging: MergePlan, verified: list[VerifiedShard]
) -> Compaction:
    """Commit the merged shards, and prune old versions."""
    return commit_merging(config, merging, verified)
