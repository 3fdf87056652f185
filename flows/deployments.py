"""The deployments that `simshard serve` registers for a dataset."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType

from simshard import flows
from simshard.config.operation import NEVER, is_cron
from simshard.config.section import seconds_in
from simshard.config.settings import Config
from simshard.model import signals
from simshard.model.errors import UsageError
from simshard.model.release import VERSION
from simshard.store.local import LocalStore
from simshard.store.state.run_locks import dataset_name

# After an event the trigger ignores others for this long, and the run that it makes starts no
# sooner, so that it finds the markers of them all.
GATHER = timedelta(seconds=20)
# Fixed, so that a restart does not put off a long interval.
_ANCHOR = datetime(2024, 1, 1, tzinfo=UTC)


def deployments_of(file: Path, config: Config) -> list[RunnerDeployment]:
    """Return a dataset's four deployments, with their schedules and the ingest's trigger.

    They have no concurrency limit, whose leases a restart can leak. The dataset's lock does that
    job.
    """
    name = dataset_name(LocalStore(config.output))
    # `notify` names the folder that a run is in, and a nested run's may have any name.
    folders = signals.ANY_RUNS if "/" in config.pattern else signals.runs_resource(config.runs)
    # It passes no parameter, so nothing that an event says can reach the flow.
    trigger = DeploymentEventTrigger(
        name=f"wake {name}",
        expect={signals.FINISHED},
        match={"prefect.resource.id": folders},
        within=GATHER,
        schedule_after=GATHER,
    )

    def deploy(action: str, parameter: str, **more: Any) -> RunnerDeployment:
        flow: Flow[..., Any] = getattr(flows, action)
        return RunnerDeployment.from_flow(
            flow,
            name,
            parameters={parameter: str(file)},
            schedules=_schedules(file, config, action),
            version=VERSION,
            tags=["simshard"],
            entrypoint_type=EntrypointType.MODULE_PATH,
            **more,
        )

    maintenance = [deploy(action, "dataset") for action in ("audit", "compact", "publish")]
    return [deploy("ingest", "config", triggers=[trigger]), *maintenance]


def _schedules(file: Path, config: Config, action: str) -> list[Schedule]:
    when = getattr(config.schedule, action)
    if when == NEVER:
        return []
    if action == "publish" and config.destination is None:
        raise UsageError(
            f"{file}: schedule.publish needs a repository or a bucket: set hub or bucket."
        )
    if not is_cron(when):
        return [Interval(seconds_in(when), anchor_date=_ANCHOR, slug=action)]
    try:
        return [Cron(when, timezone=config.schedule.timezone, slug=action)]
    except ValueError:
        raise UsageError(f"{file}: schedule.{action}: {when!r} is not a valid cron line.") from None
