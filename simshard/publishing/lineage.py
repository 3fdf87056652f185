"""Tells whether a published version is an ancestor of the one in a dataset's folder."""

from contextlib import suppress
from pathlib import Path

from simshard.codec.checksums import checksum
from simshard.model.errors import SimshardError
from simshard.model.manifest import Manifest
from simshard.store.local import LocalStore


def publishing_state(folder: LocalStore) -> Path:
    """Return the folder in which a dataset keeps its state for publishing."""
    return folder.private / "hub"


def identity(manifest: Manifest) -> str:
    """Return a checksum that is the same for every copy of a version, whatever its history."""
    stable = manifest.model_dump_json(exclude={"oldest_version", "change"}, exclude_defaults=True)
    return checksum(stable.encode())


def remember(folder: LocalStore, manifest: Manifest) -> None:
    """Note a version that was published or downloaded, since the history may be pruned."""
    note = publishing_state(folder) / "versions" / identity(manifest)
    # A dataset that we may only read can still be published.
    with suppress(OSError):
        if not note.exists():
            folder.write(note, b"")


def descends_from(folder: LocalStore, ours: Manifest, theirs: Manifest) -> bool:
    """Return whether `theirs` is a version that this folder had before ours."""
    if theirs.version >= ours.version:
        return False
    wanted = identity(theirs)
    with suppress(SimshardError, OSError):
        if identity(folder.read_version(theirs.version)) == wanted:
            return True
    return (publishing_state(folder) / "versions" / wanted).exists()
