"""The note in which a commit says what it is about to do, so that recovery can tell its files."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from simshard.codec.checksums import checksum
from simshard.model.manifest import Record
from simshard.store.base import MANIFEST
from simshard.store.local import LocalStore


class CommitNote(Record):
    """What a commit is about to do. It stays in `.simshard/` until the commit is finished."""

    # The checksums of `manifest.json`. There is none before the first commit.
    before: str | None
    after: str
    added: list[str]  # the files that it moves in, for as long as it may be undone


def note_file(folder: LocalStore) -> Path:
    """Return the path of the commit's note."""
    return folder.private / "commit.json"


def read_note(folder: LocalStore) -> CommitNote | None:
    """Return the commit's note, or None if there is none that can be read."""
    with suppress(FileNotFoundError, ValidationError):
        return CommitNote.model_validate_json(note_file(folder).read_bytes())
    return None


def write_note(folder: LocalStore, note: CommitNote) -> None:
    """Replace the commit's note."""
    folder.write(note_file(folder), note.model_dump_json().encode())


def manifest_checksum(folder: LocalStore) -> str | None:
    """Return the checksum of `manifest.json` as it is now, or None if there is none."""
    with suppress(FileNotFoundError):
        return checksum((folder.root / MANIFEST).read_bytes())
    return None
