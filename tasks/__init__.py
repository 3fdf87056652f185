"""Prefect tasks: names, retries and logs around the stages, and no logic of their own."""

from simshard.tasks.cancellation import is_held_by_cancel
from simshard.tasks.fan_out import fan_out
from simshard.tasks.generation import discover, generate, screen, validate
from simshard.tasks.maintenance import audit, commit_merge, plan_merge
from simshard.tasks.monitoring import announce_failure, monitored
from simshard.tasks.publication import publish
from simshard.tasks.shards import commit, verify, write

__all__ = [
    "announce_failure",
    "audit",
    "commit",
    "commit_merge",
    "discover",
    "fan_out",
    "generate",
    "is_held_by_cancel",
    "monitored",
    "plan_merge",
    "publish",
    "screen",
    "validate",
    "verify",
    "write",
]
