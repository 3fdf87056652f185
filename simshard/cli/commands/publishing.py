"""Works out where `simshard publish` sends a dataset."""

from contextlib import suppress
from pathlib import Path

from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.config.loader import validated
from simshard.model.errors import TransientError, UsageError
from simshard.publishing.bucket.client import BucketClient
from simshard.publishing.hub.client import RepoClient
from simshard.stages.publish import noting_local_version
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import load_dataset_config


def checked_destination(dataset: Path, given: str | None, public: bool) -> Hub | Bucket:
    """Return the `given` destination, or else the configured one, after trying its credentials.

    So a mistake does not wait for a Prefect server. The flow has the patience for outages.
    """
    config = load_dataset_config(dataset)
    destination = config.destination
    if given is not None:
        named = _parsed(given)
        # The configuration may have more to say about the same place.
        destination = destination if destination and destination.name == named.name else named
    if destination is None:
        raise UsageError(
            "Say where to publish: give OWNER/NAME or s3://BUCKET/PREFIX after the dataset, or a "
            "simshard.yaml that has hub or bucket."
        )
    if public:
        if isinstance(destination, Bucket):
            raise UsageError("--public is for the Hub. A bucket's own policy says who may read.")
        destination = destination.model_copy(update={"private": False})
    with noting_local_version(LocalStore(config.output)), suppress(TransientError):
        if isinstance(destination, Hub) and not destination.token_secret:
            client = RepoClient(destination.repo, None, destination.private)
            client.create()
            client.checked_info()
        if isinstance(destination, Bucket) and not destination.credentials_secret:
            BucketClient(destination.url, {}).listing(["versions"])
    return destination


def _parsed(given: str) -> Hub | Bucket:
    if ":" in given:
        return validated(Bucket, {"url": given}, "simshard publish")
    return validated(Hub, {"repo": given}, "simshard publish")
