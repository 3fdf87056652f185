"""Deletes simshard's old flow runs from a Prefect server's history.

Prefect's own vacuum would also delete the runs of any other flow in the database, which may be the
user's too: `PREFECT_HOME` or a PostgreSQL URL can name one that was there before.
"""

from datetime import UTC, datetime, timedelta

from prefect import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES
from prefect.settings import get_current_settings

_FLOWS = [f"simshard-{action}" for action in ("ingest", "audit", "compact", "publish")]
_DEFAULT_RETENTION = timedelta(days=30)
# So that a long history does not keep the caller from its other work.
_RUNS_AT_ONCE = 20


def prune_history() -> None:
    """Delete some flow runs that are past the retention, with their tasks, logs and artifacts."""
    vacuum = get_current_settings().server.services.db_vacuum
    is_set = "retention_period" in vacuum.model_fields_set
    oldest = datetime.now(UTC) - (vacuum.retention_period if is_set else _DEFAULT_RETENTION)
    ours = FlowFilter.model_validate({"name": {"any_": _FLOWS}})
    old = FlowRunFilter.model_validate(
        {"expected_start_time": {"before_": oldest}, "state": {"type": {"any_": TERMINAL_STATES}}}
    )
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(flow_filter=ours, flow_run_filter=old, limit=_RUNS_AT_ONCE)
        for run in runs:
            # The server deletes the rest with the run, but not these.
            only = FlowRunFilter.model_validate({"id": {"any_": [run.id]}})
            for artifact in client.read_artifacts(flow_run_filter=only):
                client.delete_artifact(artifact.id)
            client.delete_flow_run(run.id)
