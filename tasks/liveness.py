"""Marks flow runs whose process was killed as Crashed in Prefect's history."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

from simshard.model import signals
from simshard.store.local import LocalStore
from simshard.store.state.run_locks import count_running_commands, run_lock_file, stale_run_locks
from simshard.tasks.events import emit

_DIED = "Its process was killed. The dataset is whole, and the next run takes up the work."
_MAX_START_TIME = timedelta(minutes=5)
_BEGUN = {"type": {"any_": ["PENDING", "RUNNING"]}}
_UNFINISHED = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING", "SCHEDULED"]}}


def close_dead_runs(folder: LocalStore) -> None:
    """Close the flow runs whose lock file is there but no longer locked.

    A free lock proves a death at once, where a missing heartbeat takes minutes.
    """
    with get_client(sync_client=True) as client:
        for lock_file in stale_run_locks(folder):
            # It may be a command's own lock, or have run against another server.
            with suppress(ObjectNotFound, ValueError):
                _close(client, folder, client.read_flow_run(UUID(lock_file.name)))
            lock_file.unlink(missing_ok=True)


def close_runs_killed_at_start(
    folder: LocalStore, deployments: list[UUID], suspects: set[UUID]
) -> set[UUID]:
    """Close the deployed flow runs that were killed before they made their lock file.

    A living run lacks that file for a moment at each end, so only the `suspects` of the last call
    are closed. Return the suspects for the next call.
    """
    ours = FlowRunFilter.model_validate({"deployment_id": {"any_": deployments}, "state": _BEGUN})
    without_lock = set()
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=ours):
            if run.state is None or run_lock_file(folder, run.id).exists():
                continue
            if run.state.is_running() or datetime.now(UTC) - run.state.timestamp > _MAX_START_TIME:
                without_lock.add(run.id)
                if run.id in suspects:
                    _close(client, folder, run)
    return without_lock


def close_killed_commands(folder: LocalStore) -> None:
    """Close the flow runs of commands that were killed before the run could take its lock.

    The caller is a command that holds its own lock.
    """
    undeployed = FlowRunFilter.model_validate(
        {"deployment_id": {"is_null_": True}, "state": _BEGUN}
    )
    ingests = FlowFilter.model_validate({"name": {"any_": ["simshard-ingest"]}})
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(flow_filter=ingests, flow_run_filter=undeployed)
        # After the listing: a listed run may be that of a living command, which is just starting.
        if count_running_commands(folder) > 1:
            return
        for run in runs:
            config = run.parameters.get("config")
            is_ours = isinstance(config, dict) and config.get("output") == str(folder.root)
            if is_ours and not run_lock_file(folder, run.id).exists():
                _close(client, folder, client.read_flow_run(run.id))


def _close(client: SyncPrefectClient, folder: LocalStore, run: FlowRun) -> None:
    """Mark a flow run and its unfinished tasks as Crashed, and emit the failure event.

    Prefect's runner may have seen the death first, but it leaves the tasks Running.
    """
    has_ended = run.state is not None and run.state.is_final()
    if not has_ended:
        client.set_flow_run_state(run.id, Crashed(message=_DIED), force=True)
    only = FlowRunFilter.model_validate({"id": {"any_": [run.id]}})
    unfinished = TaskRunFilter.model_validate({"state": _UNFINISHED})
    for task in client.read_task_runs(flow_run_filter=only, task_run_filter=unfinished):
        client.set_task_run_state(task.id, Crashed(message=_DIED), force=True)
    if not has_ended or (run.state and run.state.is_crashed()):
        emit(signals.FAILED, folder, f"{run.name} crashed. {_DIED}")
