"""Records which version was last published, so that an idle ingest need not ask the Hub."""

import os
from contextlib import suppress
from pathlib import Path

from simshard.codec.checksums import checksum_of_json
from simshard.config.hub import Hub
from simshard.model.manifest import Manifest
from simshard.store.local import LocalStore


def _receipt(folder: LocalStore, manifest: Manifest, hub: Hub) -> tuple[Path, bytes]:
    """Return the file that records a publication, and its content for this version and Hub."""
    state = [os.environ.get("HF_ENDPOINT"), hub.repo, manifest.version, manifest.created]
    return folder.private / "published", checksum_of_json(state).encode()


def note_published(folder: LocalStore, hub: Hub, version: int) -> None:
    """Record that `version` is on the Hub, if it is still the current one."""
    # A dataset that we may only read can still be published.
    with suppress(OSError):
        if (manifest := folder.committed()).version == version:
            folder.write(*_receipt(folder, manifest, hub))


def is_published(folder: LocalStore, hub: Hub) -> bool:
    """Return whether the current version is recorded as published to this repository."""
    file, content = _receipt(folder, folder.committed(), hub)
    return file.exists() and file.read_bytes() == content
