"""What a Prefect server recorded."""

import time

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.worker import EventsWorker


def last_flow_run(last_task):
    """The newest flow run and its task runs by name, once the task `last_task` has ended."""
    EventsWorker.drain_all()
    with get_client(sync_client=True) as client:
        (flow_run,) = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
        only = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id]))
        for _ in range(600):
            tasks = {run.name: run for run in client.read_task_runs(flow_run_filter=only)}
            if last_task in tasks and all(r.state and r.state.is_final() for r in tasks.values()):
                return flow_run, tasks
            time.sleep(0.1)
    raise AssertionError(f"{last_task} never ended; the tasks are {list(tasks)}")


def artifacts_of(flow_run):
    """By kind."""
    only = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id]))
    with get_client(sync_client=True) as client:
        found = client.read_artifacts(flow_run_filter=only)
    return {each.key.partition("-")[0]: each.data for each in found if each.key}
