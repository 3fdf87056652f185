"""A dataset's current version to the Hub."""

from pathlib import Path

from prefect import flow

from simshard import tasks
from simshard.config.hub import Hub
from simshard.config.settings import Upkeep
from simshard.flows.arguments import named, upkeep_from
from simshard.model.errors import UsageError
from simshard.model.reports import Publication, Standing
from simshard.stages.commit import standing
from simshard.store.local import Folder
from simshard.store.state.published import note_published


@flow(name="simshard-publish", flow_run_name=named("publish"), persist_result=False)
def publish(dataset: Path, hub: Hub | None = None) -> Publication:
    """Upload what the repository lacks, and check its files. `dataset` is a folder, or a
    configuration file that names the repository."""
    upkeep = upkeep_from(dataset)
    with tasks.monitored(upkeep.output, ["publish"]) as monitor:
        publication = publish_if_asked(upkeep.model_copy(update={"hub": hub or upkeep.hub}))
        if publication is None:
            raise UsageError(f"{dataset} names no repository. Add `hub: OWNER/NAME` to it.")
        monitor.conclude(Standing(**standing(upkeep.output)), publication)
        return publication


def publish_if_asked(upkeep: Upkeep) -> Publication | None:
    if upkeep.hub is None:
        return None
    publication = tasks.publish(upkeep.output, upkeep.hub)
    note_published(Folder(upkeep.output), upkeep.hub, publication.version)
    return publication
