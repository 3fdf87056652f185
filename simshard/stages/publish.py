"""The publish stage puts a dataset's current version on the Hub."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from simshard.config.hub import Hub
from simshard.execution import progress
from simshard.model.errors import DamageError, SimshardError
from simshard.model.reports import Publication
from simshard.publishing.card import Presentation
from simshard.publishing.client import RepoClient
from simshard.publishing.conflicts import ConflictError
from simshard.publishing.lineage import hub_state
from simshard.publishing.publisher import Publisher
from simshard.store.files import write_atomically
from simshard.store.local import LocalStore
from simshard.store.locks import locked


def publish(
    dataset: Path,
    hub: Hub,
    presentation: Presentation | None = None,
    threads: int = 5,
    token: str | None = None,
) -> Publication:
    """Publish the dataset's current version, and return what was sent.

    Without a `token`, that of the environment or the login is used.
    """
    folder = LocalStore(dataset)
    with noting_local_version(folder), _one_at_a_time(folder):
        client = RepoClient(hub.repo, token)
        publisher = Publisher(
            client, folder, _merged_presentation(folder, hub, presentation), threads, progress
        )
        return publisher.publish(hub.private)


def _merged_presentation(folder: LocalStore, hub: Hub, given: Presentation | None) -> Presentation:
    """Merge `given` into the card's saved presentation, save it, and return the result.

    What is not given, as by an ingest, stays on the card as it was last given.
    """
    saved = hub_state(folder) / f"card-{hub.repo.replace('/', '--')}.json"
    merged = Presentation()
    with suppress(OSError, ValueError):
        merged = Presentation.model_validate_json(saved.read_bytes())
    if given:
        merged = merged.model_copy(
            update={key: getattr(given, key) for key in given.model_fields_set}
        )
        with suppress(OSError):
            write_atomically(
                saved, merged.model_dump_json(exclude={"viewer"}).encode(), saved.parent
            )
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
            "publish takes it to the Hub."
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
            hub_state(folder).mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(hub_state(folder) / "lock"))
        yield
