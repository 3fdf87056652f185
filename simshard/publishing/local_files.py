"""Compares a version's files with a repository's, and prepares them for upload.

The Hub has one hash of each file: SHA-256 for a large file, and git's blob id for a small one.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import BinaryIO

from huggingface_hub import CommitOperationAdd, RepoFile
from huggingface_hub.lfs import UploadInfo

from simshard.codec.checksums import Hasher, to_json
from simshard.model.errors import DamageError
from simshard.model.manifest import Manifest, StoredFile
from simshard.publishing.lineage import hub_state
from simshard.store.files import chunks, write_atomically
from simshard.store.local import LocalStore


def has_content(remote: RepoFile | None, data: bytes) -> bool:
    """Return whether a file in the repository has exactly these bytes, going by its hash."""
    if remote is None:
        return False
    hasher = _hasher(remote.lfs is not None, len(data))
    hasher.update(data)
    return hasher.hexdigest() == _hash_of(remote)


def _hasher(is_large: bool, size: int) -> "hashlib._Hash":
    return hashlib.sha256() if is_large else hashlib.sha1(b"blob %d\0" % size)


def _hash_of(remote: RepoFile) -> str:
    return remote.lfs.sha256 if remote.lfs else remote.blob_id


class LocalFiles:
    """The shard, index and catalog files of a version, with a cache of their Hub hashes."""

    def __init__(self, folder: LocalStore, manifest: Manifest) -> None:
        self._folder = folder
        self.stored = {file.path: file for file in manifest.files}
        # The Hub's hashes are slow to compute, so they are saved under each file's xxh3.
        self._hashes_file = hub_state(folder) / "hashes.json"
        self._hashes: dict[str, str] = {}
        with suppress(OSError, ValueError, AttributeError):
            ours = {file.xxh3 for file in manifest.files}
            saved = json.loads(self._hashes_file.read_bytes()).items()
            self._hashes = {key: value for key, value in saved if key.partition("-")[0] in ours}

    def save_hashes(self) -> None:
        """Save the hashes for the next publication, if the folder can be written."""
        with suppress(OSError):
            write_atomically(
                self._hashes_file, to_json(self._hashes.copy()), self._hashes_file.parent
            )

    def lacking_in(self, remote: Mapping[str, RepoFile]) -> list[str]:
        """Return the paths that the repository does not have, or has with other content."""
        return [
            path for path, file in self.stored.items() if not self._matches(remote.get(path), file)
        ]

    def _matches(self, remote: RepoFile | None, stored: StoredFile) -> bool:
        if remote is None or remote.size != stored.size:
            return False
        is_large = remote.lfs is not None
        if self._hashes.get(_key(stored, is_large)) == _hash_of(remote):
            return True
        with BufferedReader(self._folder.open(stored)) as file:
            self._hashes.pop(_key(stored, is_large), None)
            return self._checked_hash(stored, file, is_large) == _hash_of(remote)

    @contextmanager
    def addition(self, path: str) -> Iterator[CommitOperationAdd]:
        """Check a file, and yield the operation that adds it to a commit.

        The operation has the open file, since the next version's commit may move the file or take
        its name.
        """
        stored = self.stored[path]
        with BufferedReader(self._folder.open(stored)) as file:
            sha256 = bytes.fromhex(self._checked_hash(stored, file, True))
            file.seek(0)
            # Given the file at once, the client would hash it again at every try.
            addition = CommitOperationAdd(path, b"")
            addition.path_or_fileobj = file
            addition.upload_info = UploadInfo(stored.size, file.peek(512)[:512], sha256)
            yield addition

    def _checked_hash(self, stored: StoredFile, file: BinaryIO, is_large: bool) -> str:
        """Return a file's Hub hash, after checking the file, so that damage is never published."""
        key, xxh3_hasher = _key(stored, is_large), Hasher()
        hub_hasher = None if key in self._hashes else _hasher(is_large, stored.size)
        for piece in chunks(file, 0, stored.size + 1):
            xxh3_hasher.update(piece)
            if hub_hasher:
                hub_hasher.update(piece)
        if xxh3_hasher.hexdigest() != stored.xxh3:
            raise DamageError(
                f"{stored.path} does not match its checksum, so it was not published. "
                f"`simshard verify {self._folder.root}` names the samples."
            )
        if hub_hasher:
            self._hashes[key] = hub_hasher.hexdigest()
        return self._hashes[key]


def _key(stored: StoredFile, is_large: bool) -> str:
    return f"{stored.xxh3}-{'sha256' if is_large else 'git'}"
