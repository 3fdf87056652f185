"""What a Prefect server recorded."""

import html
import re
import time

from markdown_it import MarkdownIt
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.worker import EventsWorker

# Holds this worker's `tmp_path` folders, and so tells its flow runs from those of other workers.
own_folder = None


def last_flow_run(last_task):
    """Return this worker's newest flow run and its task runs by name, once `last_task` ended."""
    EventsWorker.drain_all()
    with get_client(sync_client=True) as client:
        newest = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC)
        flow_run = next(run for run in newest if f"{own_folder}/" in str(run.parameters))
        only = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id]))
        for _ in range(300):
            tasks = {run.name: run for run in client.read_task_runs(flow_run_filter=only)}
            if last_task in tasks and all(r.state and r.state.is_final() for r in tasks.values()):
                return flow_run, tasks
            time.sleep(0.2)
    raise AssertionError(f"{last_task} never ended; the tasks are {list(tasks)}")


def quarantine_in(artifacts):
    """Return each run's reason, as the quarantine's artifact shows it once it is rendered."""
    page = MarkdownIt().render(artifacts["quarantine"])
    items = re.findall("<li><strong>([^<]*)</strong>: ([^<]*)</li>", page)
    return {html.unescape(run): html.unescape(reason) for run, reason in items}


def artifacts_of(flow_run):
    """Return the data of the flow run's artifacts, by kind."""
    only = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id]))
    with get_client(sync_client=True) as client:
        found = client.read_artifacts(flow_run_filter=only)
    return {artifact.key.partition("-")[0]: artifact.data for artifact in found if artifact.key}
