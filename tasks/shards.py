"""The tasks that lead from shard plans to a new version."""

from prefect import get_run_logger

from simshard.config.settings import Config
from simshard.execution import progress
from simshard.execution.executors import Executor
from simshard.model import signals
from simshard.model.handoffs import (
    Discovery,
    IngestCounts,
    RunBatch,
    Screening,
    ShardPlan,
    VerifiedShard,
    WrittenShard,
)
from simshard.model.reports import rejection_lines
from simshard.model.wording import format_bytes
from simshard.stages.commit import commit_wave
from simshard.stages.decide import runs_in_state
from simshard.stages.verify import verify as verify_stage
from simshard.stages.write import write as write_stage
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER
from simshard.tasks.events import emit
from simshard.tasks.policy import stage


@stage("write {plan.name}")
def write(plan: ShardPlan, executor: Executor) -> WrittenShard:
    """Write one planned shard."""
    written = write_stage(plan, executor)
    get_run_logger().info("%d samples, %s", plan.num_samples, format_bytes(written.shard.tar.size))
    progress.advance("write")
    return written


@stage("verify {written.plan.name}")
def verify(written: WrittenShard, executor: Executor) -> VerifiedShard:
    """Read a written shard back, and check it."""
    verified = verify_stage(written, executor)
    get_run_logger().info("%s reads back as it was written", verified.shard.tar.path)
    progress.advance("verify")
    return verified


@stage("commit")
def commit(
    config: Config,
    discovery: Discovery,
    screening: Screening,
    verified: list[VerifiedShard],
    later_waves: list[list[RunBatch]],
) -> IngestCounts:
    """Commit a wave's shards, and emit events for quarantined and held runs, and for drift."""
    folder = LocalStore(config.output)
    earlier = LEDGER.read(folder).held
    counts = commit_wave(config, discovery, screening, verified, later_waves)
    ledger = LEDGER.read(folder)
    news = {run for run, hold in ledger.held.items() if hold != earlier.get(run)}
    if held := [entry for entry in runs_in_state(ledger, "held") if entry.run in news]:
        lines = rejection_lines(held, "runs are held, and keep their samples.", "`simshard status`")
        emit(signals.HELD, folder, "\n".join(lines), held)
    if screening.rejections:
        lines = rejection_lines(
            screening.rejections, "runs went to quarantine.", "`simshard status`"
        )
        emit(signals.QUARANTINED, folder, "\n".join(lines), screening.rejections)
    if screening.change.drift:
        emit(signals.DRIFTED, folder, "\n  ".join(["fields drifted.", *screening.change.drift]))
    return counts
