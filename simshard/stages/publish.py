"""The publish stage puts a dataset's current version on the Hub or in a bucket."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.config.operation import Retention
from simshard.model.errors import DamageError, SimshardError
from simshard.model.reports import Publication
from simshard.publishing.bucket.prefix import Prefix
from simshard.publishing.conflicts import ConflictError
from simshard.publishing.hub.client import RepoClient
from simshard.publishing.hub.repository import Repository
from simshard.publishing.lineage import publishing_state
from simshard.publishing.publisher import publish_to
from simshard.store.local import LocalStore
from simshard.store.locks import locked
from simshard.store.state.small_files import PRESENTATION, Presentation

_THREADS = 5


def publish(
    dataset: Path,
    hub: Hub,
    presentation: Presentation | None = None,
    threads: int = _THREADS,
    token: str | None = None,
) -> Publication:
    """Publish the dataset's current version to the Hub, and return what was sent.

    Without a `token`, that of the environment or the login is used.
    """
    folder = LocalStore(dataset)
    with noting_local_version(folder), _one_at_a_time(folder):
        client = RepoClient(hub.repo, token, hub.private)
        card = _merged_presentation(folder, hub, presentation)
        return publish_to(Repository(client, card, folder, threads))


def publish_to_bucket(
    dataset: Path,
    bucket: Bucket,
    retention: Retention | None,
    variables: Mapping[str, str] | None = None,
    threads: int = _THREADS,
) -> Publication:
    """Publish the dataset's current version to a bucket, prune there, and return what was sent.

    Without a `retention`, the bucket keeps the one that it was last given.
    `variables` hold credentials, in place of those of the usual places.
    """
    folder = LocalStore(dataset)
    with noting_local_version(folder), _one_at_a_time(folder):
        return publish_to(Prefix(bucket, variables or {}, retention, folder, threads))


def _merged_presentation(folder: LocalStore, hub: Hub, given: Presentation | None) -> Presentation:
    """Merge `given` into the card's saved presentation, save it, and return the result.

    What is not given, as by an ingest, stays on the card as it was last given.
    """
    saved = PRESENTATION.named(hub.repo.replace("/", "--"))
    merged = saved.read(folder)
    if given:
        merged = merged.model_copy(
            update={key: getattr(given, key) for key in given.model_fields_set}
        )
        saved.write_if_possible(folder, merged.model_copy(update={"viewer": None}))
    return merged


@contextmanager
def noting_local_version(folder: LocalStore) -> Iterator[None]:
    """Add a note to a publication's error that the local version is committed all the same.

    Damage and conflicts get no note, since publishing again would not help.
    """
    version = folder.manifest().version
    try:
        yield
    except (DamageError, ConflictError):
        raise
    except SimshardError as error:
        error.add_note(
            f"Version {version} is committed in {folder.root}, and the next ingest or "
            "publish tries again."
        )
        raise


@contextmanager
def _one_at_a_time(folder: LocalStore) -> Iterator[None]:
    """Wait for any other publication of this dataset, and keep the next one waiting.

    Otherwise the slower of two would find a version newer than its own.
    """
    with ExitStack() as stack:
        # A dataset that we may only read can still be published.
        with suppress(OSError):
            publishing_state(folder).mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(publishing_state(folder) / "lock"))
        yield
