"""The flow that publishes a dataset's current version to the Hub or to a bucket."""

from typing import Annotated

from pydantic import Field

from simshard import tasks
from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.config.settings import DatasetConfig
from simshard.flows.arguments import DatasetPath, dataset_config_from
from simshard.flows.calling import dataset_flow
from simshard.model.errors import UsageError
from simshard.model.reports import DatasetStatus, Publication
from simshard.stages.commit import dataset_status
from simshard.store.local import LocalStore
from simshard.store.state.published import note_published


@dataset_flow("publish", "Sends the dataset's current version to the Hub or to a bucket.")
def publish(
    dataset: DatasetPath,
    hub: Annotated[
        Hub | None, Field(description="A Hub repository, in place of the configured destination.")
    ] = None,
    bucket: Annotated[
        Bucket | None, Field(description="A bucket, in place of the configured destination.")
    ] = None,
) -> Publication:
    """Upload what the repository or bucket lacks of the current version, and check its files.

    Parameters
    ----------
    dataset : Path
        A configuration file that names the destination, or the dataset's folder.
    hub : Hub, optional
        The repository, in place of the configured destination.
    bucket : Bucket, optional
        The bucket, likewise. A folder needs one of the two.

    Returns
    -------
    Publication
        The URL, any commit and tag, and how much was sent.

    Examples
    --------
    Publish to the repository that the key `hub` names:

        from simshard import flows

        print(flows.publish("simshard.yaml").url)
    """
    config = dataset_config_from(dataset)
    with tasks.monitored(config.output, ["publish"]) as monitor:
        if hub and bucket:
            raise UsageError("Give either hub or bucket.")
        given = {"hub": hub, "bucket": bucket} if hub or bucket else {}
        if (publication := publish_if_asked(config.model_copy(update=given))) is None:
            raise UsageError(
                f"{dataset} names no repository or bucket. Add `hub: OWNER/NAME` or "
                "`bucket: s3://BUCKET/PREFIX` to it."
            )
        monitor.conclude(DatasetStatus(**dataset_status(config.output)), publication)
        return publication


def publish_if_asked(config: DatasetConfig) -> Publication | None:
    """Publish and record the current version, or return None if no destination is configured."""
    if config.destination is None:
        return None
    publication = tasks.publish(config.output, config.destination, config.chosen_retention)
    note_published(LocalStore(config.output), config.destination, publication.version)
    return publication
