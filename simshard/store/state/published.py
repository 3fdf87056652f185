"""Records which version was last published, so that an idle ingest need not ask the destination."""

import os
from contextlib import suppress
from pathlib import Path

from simshard.codec.checksums import checksum_of_json
from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.model.manifest import Manifest
from simshard.store.local import LocalStore


def _receipt(
    folder: LocalStore, manifest: Manifest, destination: Hub | Bucket
) -> tuple[Path, bytes]:
    """Return the file that records a publication, and its content for this version and place."""
    endpoint = os.environ.get("HF_ENDPOINT" if isinstance(destination, Hub) else "AWS_ENDPOINT_URL")
    state = [endpoint, destination.name, manifest.version, manifest.created]
    return folder.private / "published", checksum_of_json(state).encode()


def note_published(folder: LocalStore, destination: Hub | Bucket, version: int) -> None:
    """Record that `version` is published, if it is still the current one."""
    # A dataset that we may only read can still be published.
    with suppress(OSError):
        if (manifest := folder.committed()).version == version:
            folder.write(*_receipt(folder, manifest, destination))


def is_published(folder: LocalStore, destination: Hub | Bucket) -> bool:
    """Return whether the current version is recorded as published to this destination."""
    file, content = _receipt(folder, folder.committed(), destination)
    return file.exists() and file.read_bytes() == content
