"""Markers and events. `simshard notify` imports this, so it loads no library."""

import re
from pathlib import Path

MARKER_SUFFIX = ".done"

FINISHED = "simshard.finished"
FAILED = "simshard.failed"
QUARANTINED = "simshard.quarantined"
DRIFTED = "simshard.drifted"


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "unnamed"


def runs_resource(runs: Path) -> str:
    """What a `FINISHED` event is about. It only selects which datasets look at their own runs."""
    return f"simshard.runs.{slug(runs.name)}"
