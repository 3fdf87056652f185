"""Checking and tidying a dataset."""

from prefect import get_run_logger

from simshard.config.settings import Upkeep
from simshard.execution import progress
from simshard.maintenance.audit import audit as audit_folder
from simshard.maintenance.compact import commit_merging, plan_merging
from simshard.model.handoffs import Merging, VerifiedShard
from simshard.model.reports import Audit, Compaction
from simshard.store.local import Folder
from simshard.tasks.policy import stage


@stage("check every byte")
def audit(upkeep: Upkeep) -> Audit:
    return audit_folder(Folder(upkeep.output))


@stage("find small shards")
def plan_merge(upkeep: Upkeep) -> Merging:
    merging = plan_merging(upkeep)
    get_run_logger().info("Shards to merge, by split: %s", merging.merged)
    progress.expect("verify", len(merging.plans), "shards")
    return merging


@stage("commit and prune")
def commit_merge(upkeep: Upkeep, merging: Merging, verified: list[VerifiedShard]) -> Compaction:
    return commit_merging(upkeep, merging, verified)
