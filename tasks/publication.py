"""The task that publishes a version to the Hub."""

from pathlib import Path

from prefect import get_run_logger
from prefect.blocks.system import Secret

from simshard.config.hub import Hub
from simshard.model.errors import SimshardError
from simshard.model.reports import Publication
from simshard.stages.publish import noting_local_version
from simshard.stages.publish import publish as publish_dataset
from simshard.store.local import LocalStore
from simshard.tasks.policy import stage


@stage("publish {hub.repo}")
def publish(dataset: Path, hub: Hub) -> Publication:
    """Publish the current version, with the token of a Secret block if one is configured."""
    with noting_local_version(LocalStore(dataset)):
        token = _secret(hub.token_secret) if hub.token_secret else None
    publication = publish_dataset(dataset, hub, token=token)
    get_run_logger().info("Version %d is at %s", publication.version, publication.url)
    return publication


def _secret(name: str) -> str:
    try:
        token = Secret.load(name).get()  # type: ignore[union-attr]
    except ValueError:
        token = None
    if not token or not isinstance(token, str):
        raise SimshardError(
            f"The Prefect server has no Secret block called {name} that holds a token as text. "
            "Make it in Prefect's UI, or remove hub.token_secret."
        )
    return token
