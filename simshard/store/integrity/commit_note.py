"""The note in which a commit says what it is about to do, so that recovery can tell its files."""

from contextlib import suppress

from simshard.codec.checksums import checksum
from simshard.model.manifest import Record
from simshard.store.base import MANIFEST
from simshard.store.local import LocalStore
from simshard.store.state.file import StateFile


class CommitNote(Record):
    """What a commit is about to do. It stays in `.simshard/` until the commit is finished."""

    # The checksums of `manifest.json`. There is none before the first commit.
    before: str | None
    after: str
    added: list[str]  # the files that it moves in, for as long as it may be undone


COMMIT_NOTE = StateFile[CommitNote | None](
    "commit.json",
    CommitNote,
    empty=None,
    holds="the list of files that an interrupted commit was adding",
    without_it="such files are set aside and not deleted",
)


def manifest_checksum(folder: LocalStore) -> str | None:
    """Return the checksum of `manifest.json` as it is now, or None if there is none."""
    with suppress(FileNotFoundError):
        return checksum((folder.root / MANIFEST).read_bytes())
    return None
