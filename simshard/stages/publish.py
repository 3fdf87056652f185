"""Publish: put the current version on the Hub."""

from pathlib import Path

from simshard.model.errors import DamageError, SimshardError
from simshard.model.publishing import Hub, Publication
from simshard.remote.card import Presentation
from simshard.remote.hub import publish_version
from simshard.stages.views import views
from simshard.store.folder import Folder
from simshard.store.location import MANIFEST, manifest_bytes


def publish(
    dataset: Path, hub: Hub, presentation: Presentation | None = None, threads: int = 5
) -> Publication:
    folder = Folder(dataset)
    manifest = folder.manifest()
    documents = {**views(manifest, hub.repo, presentation), MANIFEST: manifest_bytes(manifest)}
    try:
        return publish_version(folder, manifest, documents, hub, threads)
    except DamageError:
        raise
    except SimshardError as error:
        error.add_note(
            f"Version {manifest.version} is committed in {folder.root}, and the next ingest or "
            "publish takes it to the Hub."
        )
        raise
