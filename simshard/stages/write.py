"""Write: have a worker pack the planned samples into a shard."""

from simshard.execution.executors import Executor, Watch
from simshard.model.handoffs import ShardPlan, WrittenShard
from simshard.writing.pack import write_shard


def write(plan: ShardPlan, executor: Executor) -> WrittenShard:
    """Write and sync the shard, its index and its catalog in staging."""
    return executor.run(write_shard, plan, watch=deadline_for(plan))


def deadline_for(plan: ShardPlan) -> Watch:
    """Allow a worker ten minutes, and the time that the shard takes at 1 MB/s."""
    return Watch(plan.items_file, 600 + plan.nbytes / 1e6)
