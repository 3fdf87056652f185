"""Decides whether a manifest belongs to its folder, and whose each shard file is. It only reads.

A manifest is proven to belong by its copy in `versions/`, or by the note that a commit writes
before it begins. Without either, as in a copy from the Hub, the files themselves must bear it out.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simshard.model.errors import DamageError
from simshard.model.manifest import Manifest, StoredFile
from simshard.model.wording import counted, listed
from simshard.store.base import MANIFEST
from simshard.store.files import checksum_of_file
from simshard.store.integrity.commit_note import COMMIT_NOTE, manifest_checksum
from simshard.store.local import LocalStore
from simshard.store.names import is_shard_file, is_single_tar, single_tar
from simshard.store.short_copies import is_short

_FROM_BACKUP = (
    f"Put this folder's own {MANIFEST} back, from a backup or from where it was published."
)


@dataclass(frozen=True)
class ShardInventory:
    """How the files in `data/` and `index/` differ from those that a manifest names."""

    is_finished: bool  # whether the manifest has its copy, which a commit writes last
    is_own_commit: bool  # whether the commit's note names this manifest as its result
    present: set[str]
    missing: list[str]
    misplaced: list[str]  # named by the manifest, but among the retired files
    uncommitted: list[str]  # moved in by a commit that never replaced the manifest
    outgoing: list[str]  # named only by earlier versions
    unknown: list[str]  # named as simshard names its files, but by no version

    @property
    def unnamed(self) -> list[str]:
        """The files that the manifest does not name."""
        return [*self.unknown, *self.outgoing, *self.uncommitted]


def whole_copy(folder: LocalStore, version: int) -> Manifest | None:
    """Return a version's manifest from `versions/`, or None if that is missing or damaged."""
    with suppress(DamageError):
        return folder.read_version(version)
    return None


def checked_inventory(folder: LocalStore, current: Manifest | None) -> ShardInventory:
    """Compare the folder with its manifest, and raise `DamageError` unless that belongs to it."""
    inventory = take_inventory(folder, current)
    if problem := _why_foreign(folder, current, inventory):
        raise DamageError(f"{problem}. Nothing was changed. {_advice(folder, current, inventory)}")
    return inventory


def take_inventory(folder: LocalStore, manifest: Manifest | None) -> ShardInventory:
    """Sort the folder's shard files by whose they are, if `manifest` is the current one."""
    note, now = COMMIT_NOTE.read(folder), manifest_checksum(folder)
    is_own_commit = note is not None and note.after == now
    named = {file.path: file for file in manifest.files} if manifest else {}
    present = set(files_in(folder.root))
    tars = present & named.keys() & set(map(single_tar, manifest.splits if manifest else ()))
    present -= {path for path in tars if _is_displaced(folder, named[path])}
    absent = {path: folder.locate(named[path]) for path in sorted(named.keys() - present)}
    unnamed = set(filter(is_shard_file, present - named.keys()))
    uncommitted = unnamed.intersection(note.added if note and note.before == now else ())
    unknown = unnamed - uncommitted
    # Only our own commit may cut the history off, and then it disposes of those versions too.
    oldest = 0 if is_own_commit or manifest is None else manifest.oldest_version
    for version in reversed(folder.versions()) if unknown else ():
        is_earlier = manifest is not None and oldest <= version < manifest.version
        if unknown and is_earlier and (earlier := whole_copy(folder, version)):
            unknown -= {file.path for file in earlier.files}
    return ShardInventory(
        is_finished=manifest is not None and whole_copy(folder, manifest.version) == manifest,
        is_own_commit=is_own_commit,
        present=present,
        missing=[path for path, found in absent.items() if found is None],
        misplaced=[
            path for path, found in absent.items() if found == folder.retired_file(named[path])
        ],
        uncommitted=sorted(uncommitted),
        outgoing=sorted(unnamed - uncommitted - unknown),
        unknown=sorted(unknown),
    )


def files_in(root: Path) -> list[str]:
    """List the files in `data/` and `index/`, as deep as a shard's may lie."""

    def below(folder: str, depth: int) -> list[str]:
        found = []
        with (
            suppress(FileNotFoundError, NotADirectoryError, PermissionError),
            os.scandir(root / folder) as entries,
        ):
            for entry in entries:
                if entry.is_file():
                    found.append(f"{folder}/{entry.name}")
                elif depth:
                    found += below(f"{folder}/{entry.name}", depth - 1)
        return found

    return [*below("data", 2), *below("index", 2)]


def _is_displaced(folder: LocalStore, file: StoredFile) -> bool:
    """Return whether a single tar is retired, and another version's tar has its name."""
    if folder.locate(file) != folder.retired_file(file):
        return False
    home = folder.root / file.path
    with suppress(FileNotFoundError):
        return home.stat().st_size != file.size or checksum_of_file(home) != file.xxh3
    return True


def _why_foreign(folder: LocalStore, current: Manifest | None, files: ShardInventory) -> str | None:
    """Say what shows that the manifest is not this folder's, or return None."""
    path, unnamed = folder.root / MANIFEST, [*files.unknown, *files.outgoing]
    if current is None:
        return f"{folder.root} has {_some(unnamed)}, but no {MANIFEST}" if unnamed else None
    if rivals := _rival_copies(folder, current, files):
        if rivals[-1] == current.version:
            return f"{path} differs from its copy, {folder.version_file(current.version)}"
        return f"{path} is older than {folder.version_file(rivals[-1])}"
    is_proven = files.is_finished or files.is_own_commit
    versions = folder.versions()
    has_other_history = not is_proven and versions and current.version not in versions
    if files.missing and (unnamed or has_other_history):
        return f"{path} does not fit the folder, which lacks {_some(files.missing)}"
    if unnamed and not is_proven:
        return f"{path} does not fit the folder, which also has {_some(unnamed)}"
    return None


def _rival_copies(folder: LocalStore, current: Manifest, files: ShardInventory) -> list[int]:
    """List the versions whose whole copies contradict that `current` is the latest."""
    first = current.version + 1 if files.is_finished else current.version
    later = (version for version in folder.versions() if version >= first)
    return [version for version in later if whole_copy(folder, version) not in (None, current)]


def _some(paths: list[str]) -> str:
    return f"{counted(len(paths), 'file')} ({listed(paths, 3)})"


def fitting_copy(folder: LocalStore) -> Manifest | None:
    """Return the newest manifest in `versions/` that accounts for the folder's shard files."""
    for copy in _usable_copies(folder):
        files = take_inventory(folder, copy)
        is_gone = files.missing and len(files.missing) == len(copy.files)
        # A single tar's name says nothing of its content.
        tars = ((folder.locate(file), file) for file in copy.files if is_single_tar(file.path))
        differs = any(path and path.stat().st_size != file.size for path, file in tars)
        if not (files.unknown or files.misplaced or is_gone or differs):
            return copy
    return None


def _usable_copies(folder: LocalStore) -> Iterator[Manifest]:
    """Yield the versions whose files could be copied over the manifest, newest first."""
    for version in reversed(folder.versions()):
        with suppress(FileNotFoundError, DamageError):
            if not is_short(folder.version_file(version).read_bytes()):
                yield folder.read_version(version)


def _advice(folder: LocalStore, current: Manifest | None, files: ShardInventory) -> str:
    """Say how to get the right manifest back."""
    rivals = _rival_copies(folder, current, files) if current else []
    fitting = fitting_copy(folder)
    if fitting and fitting != current and (fitting.version in rivals or not files.is_finished):
        copy = folder.version_file(fitting.version)
        return f"Get this folder's own manifest back by copying {copy} over {MANIFEST}."
    if current is None:
        return f"{_FROM_BACKUP} Or write to another folder."
    if rivals:
        copies = listed(str(folder.version_file(version)) for version in rivals)
        confirm = f"move {copies} out of the folder"
    elif files.is_finished:
        confirm = f"move the other {_some([*files.unknown, *files.outgoing])} out, and repair"
    else:
        confirm = f"copy it to {folder.version_file(current.version)} (make that folder first)"
    if fitting == current:
        return f"The folder's files fit {MANIFEST}, so {confirm}."
    return f"{_FROM_BACKUP} If this one is right, {confirm}."


def advice_without_copy(folder: LocalStore) -> str:
    """Say what is left to do if the manifest is lost, and its copy cannot take its place."""
    advice = f"No copy in versions/ can take its place. {_FROM_BACKUP}"
    for copy in _usable_copies(folder):
        if not take_inventory(folder, copy).missing:
            return (
                f"{advice} Or go back to version {copy.version} by copying "
                f"{folder.version_file(copy.version)} over it, and repair again. "
                f"Later shards then move to {folder.aside}."
            )
    return advice
