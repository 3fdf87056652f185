"""Records which version was last published, so that an idle ingest need not ask the destination."""

import os

from simshard.codec.checksums import checksum_of_json
from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.model.manifest import Manifest
from simshard.store.local import LocalStore
from simshard.store.state.small_files import PUBLISHED


def _receipt(manifest: Manifest, destination: Hub | Bucket) -> str:
    """Return the checksum that stands for this version at this place."""
    endpoint = os.environ.get("HF_ENDPOINT" if isinstance(destination, Hub) else "AWS_ENDPOINT_URL")
    return checksum_of_json([endpoint, destination.name, manifest.version, manifest.created])


def note_published(folder: LocalStore, destination: Hub | Bucket, version: int) -> None:
    """Record that `version` is published, if it is still the current one."""
    if (manifest := folder.committed()).version == version:
        PUBLISHED.write_if_possible(folder, _receipt(manifest, destination))


def is_published(folder: LocalStore, destination: Hub | Bucket) -> bool:
    """Return whether the current version is recorded as published to this destination."""
    return PUBLISHED.read(folder) == _receipt(folder.committed(), destination)
