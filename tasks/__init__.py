"""Prefect tasks: names, retries and logs around the stages, and no logic of their own."""

from simshard.tasks.fan_out import fan_out
from simshard.tasks.generation import discover, generate, screen, validate
from simshard.tasks.publication import publish
from simshard.tasks.shards import commit, verify, write

__all__ = [
    "commit",
    "discover",
    "fan_out",
    "generate",
    "publish",
    "screen",
    "validate",
    "verify",
    "write",
]
