"""From a version to the Hub."""

from pathlib import Path

from prefect import get_run_logger

from simshard.model.publishing import Hub, Publication
from simshard.stages import progress
from simshard.stages.publish import publish as publish_dataset
from simshard.tasks.policy import stage


@stage("publish {hub.repo}")
def publish(dataset: Path, hub: Hub) -> Publication:
    progress.expect("publish", None, "commit")
    publication = publish_dataset(dataset, hub)
    get_run_logger().info("Version %d is at %s", publication.version, publication.url)
    progress.expect("publish", 1, "commit")
    progress.advance("publish")
    return publication
