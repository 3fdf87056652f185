"""The task that publishes a version to the Hub or to a bucket."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.blocks.system import Secret

from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.config.operation import Retention
from simshard.model.errors import SimshardError
from simshard.model.reports import Publication
from simshard.stages.publish import noting_local_version, publish_to_bucket
from simshard.stages.publish import publish as publish_dataset
from simshard.store.local import LocalStore
from simshard.tasks.policy import stage


@stage("publish {destination.name}")
def publish(
    dataset: Path, destination: Hub | Bucket, retention: Retention | None = None
) -> Publication:
    """Publish the current version, with the credentials of a Secret block if one is configured."""
    if isinstance(destination, Hub):
        with noting_local_version(LocalStore(dataset)):
            token = _token(destination.token_secret) if destination.token_secret else None
        publication = publish_dataset(dataset, destination, token=token)
    else:
        with noting_local_version(LocalStore(dataset)):
            block = destination.credentials_secret
            variables = _variables(block) if block else None
        publication = publish_to_bucket(dataset, destination, retention, variables)
    get_run_logger().info("Version %d is at %s", publication.version, publication.url)
    return publication


def _secret(name: str) -> Any:
    try:
        return Secret.load(name).get()  # type: ignore[union-attr]
    except ValueError:
        return None


def _token(name: str) -> str:
    token = _secret(name)
    if not token or not isinstance(token, str):
        raise SimshardError(
            f"The Prefect server has no Secret block called {name} that holds a token as text. "
            "Make it in Prefect's UI, or remove hub.token_secret."
        )
    return token


def _variables(name: str) -> dict[str, str]:
    variables = _secret(name)
    with suppress(TypeError, ValueError):
        variables = json.loads(variables)
    if not (
        variables
        and isinstance(variables, dict)
        and all(isinstance(value, str) for value in variables.values())
    ):
        raise SimshardError(
            f"The Prefect server has no Secret block called {name} that holds a JSON object of "
            'texts, such as {"AWS_ACCESS_KEY_ID": "...", "AWS_SECRET_ACCESS_KEY": "..."}. '
            "Make it in Prefect's UI, or remove bucket.credentials_secret."
        )
    return {key: value.strip() for key, value in variables.items()}
