"""Verify: have a worker read a written shard back from the disk."""

from simshard.execution.executors import Executor
from simshard.model.handoffs import VerifiedShard, WrittenShard
from simshard.stages.write import deadline_for
from simshard.writing.read_back import verify_shard


def verify(written: WrittenShard, executor: Executor) -> VerifiedShard:
    """Compare the shard with the checksums that were taken in memory."""
    return executor.run(verify_shard, written, watch=deadline_for(written.plan))
