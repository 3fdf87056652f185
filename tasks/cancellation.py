"""Tells whether an operator has cancelled an ingest, so that no other starts in its place."""

from datetime import datetime
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.context import FlowRunContext

_CANCELLED = ["CANCELLING", "CANCELLED"]


def is_cancelled_since(deployment: UUID, moment: datetime) -> bool:
    """Return whether a flow run of the deployment was cancelled after this moment.

    The server is asked, since a run may be cancelled before it starts, or be killed for it.
    """
    cancelled = FlowRunFilter.model_validate(
        {"deployment_id": {"any_": [deployment]}, "state": {"type": {"any_": _CANCELLED}}}
    )
    with get_client(sync_client=True) as client:
        newest_first = FlowRunSort.EXPECTED_START_TIME_DESC
        for run in client.read_flow_runs(flow_run_filter=cancelled, sort=newest_first):
            if run.state and run.state.timestamp > moment:
                # Stopping takes a while. What counts is when it was asked for.
                states = client.read_flow_run_states(run.id)
                if min(s.timestamp for s in states if s.type.value in _CANCELLED) > moment:
                    return True
    return False


def is_held_by_cancel() -> bool:
    """Return whether this flow run was already waiting when one of its deployment was cancelled."""
    context = FlowRunContext.get()
    if not (context and (run := context.flow_run) and run.deployment_id):
        return False
    # A trigger makes its run some time before that is to start, and a schedule long before.
    is_triggered = run.created_by is not None and run.created_by.type == "AUTOMATION"
    asked_for = run.created if is_triggered else run.expected_start_time
    return asked_for is not None and is_cancelled_since(run.deployment_id, asked_for)
