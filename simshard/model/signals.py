"""The names of marker files and Prefect events.

`simshard notify` imports this module and must start quickly, so it loads no other library.
"""

import re
from pathlib import Path

MARKER_SUFFIX = ".done"

FINISHED = "simshard.finished"
FAILED = "simshard.failed"
QUARANTINED = "simshard.quarantined"
HELD = "simshard.held"
DRIFTED = "simshard.drifted"
# Matches whatever `runs_resource` returns.
ANY_RUNS = "simshard.runs.*"


def slug(name: str) -> str:
    """Return `name` as at most 60 lower-case letters, digits and dashes."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "unnamed"


def runs_resource(runs: Path) -> str:
    """Return the resource id of the `FINISHED` events of a folder of runs.

    It need not be unique, since it only selects which datasets look at their own runs.
    """
    return f"simshard.runs.{slug(runs.name)}"
