"""The flow that turns finished runs into a verified, committed and published dataset."""

from pathlib import Path
from typing import Annotated

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from simshard import tasks
from simshard.config.settings import Config
from simshard.flows.arguments import check_ingest_arguments, load_unattended_config
from simshard.flows.calling import dataset_flow
from simshard.flows.order import Tasks, run_stages
from simshard.flows.publication import publish_if_asked
from simshard.model.handoffs import IngestCounts, IngestOptions
from simshard.model.reports import IngestReport
from simshard.stages.commit import report
from simshard.stages.dropped_settings import check_no_settings_dropped
from simshard.writing.workspace import next_in_line, workspace

_TASKS = Tasks(
    discover=tasks.discover,
    validate=tasks.validate,
    generate=tasks.generate,
    screen=tasks.screen,
    write=tasks.write,
    verify=tasks.verify,
    commit=tasks.commit,
    fan_out=tasks.fan_out,
)
_NOT_NEXT = "Another ingest is next in line, and will take any new runs."
_CANCELLED = (
    "An ingest was cancelled while this one waited, so any new runs are left for the next "
    "notification or schedule."
)


@dataset_flow(
    "ingest",
    "Adds the finished runs that are new or changed, and publishes if configured.",
    check_ingest_arguments,
)
def ingest(
    # The form in Prefect's UI offers only the path.
    config: Annotated[
        SkipJsonSchema[Config] | Path,
        Field(description="The absolute path of the dataset's simshard.yaml."),
    ],
    reread: Annotated[
        bool,
        Field(description="Also read the runs again whose samples were made with other settings."),
    ] = False,
    replace: Annotated[
        list[str] | None,
        Field(description="The ids or patterns of held runs to take, though they now give less."),
    ] = None,
) -> IngestReport:
    """Add the runs that are new or changed, and publish if `hub` or `bucket` is configured.

    Parameters
    ----------
    config : Path or Config
        The path of a `simshard.yaml`, or a loaded configuration. With a path, only runs that are
        marked as finished are taken, one or two that fail do not fail the flow, and it ends at
        once if another ingest is already waiting for the dataset.
    reread : bool, default False
        Also read the runs again whose samples were made by another recipe.
    replace : list of str, optional
        The ids or patterns of held runs. What their files give now replaces their samples, though
        it lacks steps or features.

    Returns
    -------
    IngestReport
        The counts of runs, the dataset's version, its quarantine and any publication.

    Examples
    --------
    Take the runs that `simshard notify` has marked:

        from simshard import flows

        report = flows.ingest("simshard.yaml")
        print(report.added, report.version)
    """
    settings, unattended = (
        (load_unattended_config(config), True) if isinstance(config, Path) else (config, False)
    )
    options = IngestOptions(reread=reread, replace=replace or [], unattended=unattended)
    # The ingest that is next in line would not read the outdated or the held runs.
    queues = unattended and not (reread or replace)
    with tasks.monitored(settings.output, ["generate", "write", "verify"], creates=True) as monitor:
        check_no_settings_dropped(settings)
        queue_lock = next_in_line(settings) if queues else None
        if queues and not queue_lock:
            result = report(settings, IngestCounts(warnings=[_NOT_NEXT]))
            return monitor.give_way(result, "left to the next in line")
        with workspace(settings) as executor:
            check_no_settings_dropped(settings)  # again, since another may have held the lock
            if queue_lock:
                queue_lock.release()
                if tasks.is_held_by_cancel():
                    result = report(settings, IngestCounts(warnings=[_CANCELLED]))
                    return monitor.give_way(result, "held by a cancel")
            result = run_stages(_TASKS, settings, options, executor)
        publication = publish_if_asked(settings) if result.version else None
        result = result.model_copy(update={"publication": publication})
        return monitor.conclude_ingest(result)
