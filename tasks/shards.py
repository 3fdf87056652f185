"""From shard plans to a new version."""

from prefect import get_run_logger

from simshard.config.settings import Config
from simshard.execution import progress
from simshard.execution.executors import Executor, Watch
from simshard.model import signals
from simshard.model.handoffs import (
    Batch,
    Discovery,
    Screening,
    ShardPlan,
    Tally,
    VerifiedShard,
    WrittenShard,
)
from simshard.model.wording import size_of
from simshard.stages.commit import commit_wave
from simshard.store.local import Folder
from simshard.tasks.events import emit
from simshard.tasks.policy import stage
from simshard.writing.pack import write_shard
from simshard.writing.read_back import verify_shard


def _deadline(plan: ShardPlan) -> Watch:
    """Ten minutes, and the shard at 1 MB/s. A worker that takes longer is stuck."""
    return Watch(plan.items_file, 600 + plan.nbytes / 1e6)


@stage("write {plan.name}")
def write(plan: ShardPlan, executor: Executor) -> WrittenShard:
    written = executor.run(write_shard, plan, watch=_deadline(plan))
    get_run_logger().info("%d samples, %s", plan.num_samples, size_of(written.shard.tar.size))
    progress.advance("write")
    return written


@stage("verify {written.plan.name}")
def verify(written: WrittenShard, executor: Executor) -> VerifiedShard:
    verified = executor.run(verify_shard, written, watch=_deadline(written.plan))
    get_run_logger().info("%s reads back as it was written", verified.shard.tar.path)
    progress.advance("verify")
    return verified


@stage("commit")
def commit(
    config: Config,
    discovery: Discovery,
    screening: Screening,
    verified: list[VerifiedShard],
    later_waves: list[list[Batch]],
) -> Tally:
    tally = commit_wave(config, discovery, screening, verified, later_waves)
    folder = Folder(config.output)
    if screening.rejections:
        emit(signals.QUARANTINED, folder, "runs went to quarantine.", screening.rejections)
    if screening.change.drift:
        emit(signals.DRIFTED, folder, "\n  ".join(["fields drifted.", *screening.change.drift]))
    return tally
