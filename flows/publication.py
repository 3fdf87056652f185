"""A dataset's current version to the Hub."""

from pathlib import Path

from prefect import flow

from simshard import tasks
from simshard.model.publishing import Hub, Publication


@flow(name="simshard-publish", flow_run_name="publish {dataset.name}", persist_result=False)
def publish(dataset: Path, hub: Hub) -> Publication:
    """Upload what the repository lacks, in one commit, and check its files."""
    return tasks.publish(dataset, hub)
