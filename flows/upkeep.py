"""Checking and tidying a dataset. `dataset` is its folder, or its configuration file."""

from pathlib import Path

from prefect import flow

from simshard import tasks
from simshard.flows.arguments import named, upkeep_from
from simshard.flows.publication import publish_if_asked
from simshard.model.reports import Audit, Compaction, Standing
from simshard.stages.commit import standing
from simshard.writing.workspace import workspace


@flow(name="simshard-audit", flow_run_name=named("audit"), persist_result=False)
def audit(dataset: Path) -> Audit | Standing:
    """Check every byte against its checksum, and fail if there is damage."""
    upkeep = upkeep_from(dataset)
    with tasks.monitored(upkeep.output, ["verify"]) as monitor:
        if not (before := Standing(**standing(upkeep.output))).version:
            return monitor.conclude(before, idle=True)
        result = tasks.audit(upkeep)
        result.check()
        return monitor.conclude(result)


@flow(name="simshard-compact", flow_run_name=named("compact"), persist_result=False)
def compact(dataset: Path) -> Compaction | Standing:
    """Merge small shards, prune old versions, and publish the result if the Hub is configured."""
    upkeep = upkeep_from(dataset)
    with tasks.monitored(upkeep.output, ["write", "verify"]) as monitor:
        if not (before := Standing(**standing(upkeep.output))).version:
            return monitor.conclude(before, idle=True)
        with workspace(upkeep) as executor:
            merging = tasks.plan_merge(upkeep)
            written = tasks.fan_out(tasks.write, merging.plans, executor)
            verified = tasks.fan_out(tasks.verify, written, executor)
            result = tasks.commit_merge(upkeep, merging, verified)
        return monitor.conclude(result, publish_if_asked(upkeep) if verified else None)
