"""Compares a version's files with a repository's, and prepares them for upload.

The Hub has a hash of each file's content. For a small file it is git's blob id, made with SHA-1 or
with SHA-256. For a large file it is SHA-256, or in a Xet V2 repository only the Xet hash.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO

from huggingface_hub import CommitOperationAdd, RepoFile
from huggingface_hub.lfs import UploadInfo

from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest, StoredFile
from simshard.publishing.transfers import open_checked
from simshard.store.local import LocalStore
from simshard.store.state.small_files import HUB_HASHES

_LARGE = "sha256"
_XET = "xet"


def has_content(remote: RepoFile | None, data: bytes) -> bool:
    """Return whether a file in the repository has exactly these bytes, going by its hash."""
    if remote is None:
        return False
    if _kind_of(remote) == _XET:
        with TemporaryFile() as file:
            file.write(data)
            file.seek(0)
            return _xet_hash(file) == _hash_of(remote)
    hasher = _hasher(_kind_of(remote), len(data))
    hasher.update(data)
    return hasher.hexdigest() == _hash_of(remote)


def _kind_of(remote: RepoFile) -> str:
    """Return which kind of hash the Hub has of a file."""
    if remote.lfs:
        return _LARGE
    if remote.xet_hash:
        return _XET
    return "git256" if len(remote.blob_id) == 64 else "git"


def _hasher(kind: str, size: int) -> "hashlib._Hash":
    algorithm = hashlib.sha1 if kind == "git" else hashlib.sha256
    return algorithm(b"" if kind == _LARGE else b"blob %d\0" % size)


def _xet_hash(file: IO[bytes]) -> str:
    """Return the Xet hash of a file that is open at its start."""
    try:
        from hf_xet import hash_files  # type: ignore[import-untyped]
    except ImportError:
        raise UsageError("A Xet V2 repository needs hf_xet: pip install hf_xet") from None
    # hf_xet takes only a path, and the next version's commit may give the file's own to another.
    (hashed,) = hash_files([f"/dev/fd/{file.fileno()}"])
    return str(hashed.hash)


def _hash_of(remote: RepoFile) -> str:
    return remote.lfs.sha256 if remote.lfs else remote.xet_hash or remote.blob_id


class LocalFiles:
    """The shard, index and catalog files of a version, with a cache of their Hub hashes."""

    def __init__(self, folder: LocalStore, manifest: Manifest) -> None:
        self._folder = folder
        self.stored = {file.path: file for file in manifest.files}
        # The Hub's hashes are slow to compute, so they are saved under each file's xxh3.
        ours, saved = {file.xxh3 for file in manifest.files}, HUB_HASHES.read(folder)
        self._hashes = {key: saved[key] for key in saved if key.partition("-")[0] in ours}

    def save_hashes(self) -> None:
        """Save the hashes for the next publication, if the folder can be written."""
        HUB_HASHES.write_if_possible(self._folder, self._hashes.copy())

    def lacking_in(self, remote: Mapping[str, RepoFile]) -> list[str]:
        """Return the paths that the repository does not have, or has with other content."""
        return [
            path for path, file in self.stored.items() if not self.matches(remote.get(path), file)
        ]

    def matches(self, remote: RepoFile | None, stored: StoredFile) -> bool:
        """Return whether a file in the repository has a stored file's bytes."""
        if remote is None or remote.size != stored.size:
            return False
        kind = _kind_of(remote)
        key = f"{stored.xxh3}-{kind}"
        if self._hashes.get(key) != _hash_of(remote):
            hasher = None if kind == _XET else _hasher(kind, stored.size)
            with open_checked(self._folder, stored, hasher) as file:
                self._hashes[key] = hasher.hexdigest() if hasher else _xet_hash(file)
        return self._hashes[key] == _hash_of(remote)

    @contextmanager
    def addition(self, path: str) -> Iterator[CommitOperationAdd]:
        """Check a file, and yield the operation that adds it to a commit."""
        stored = self.stored[path]
        key = f"{stored.xxh3}-{_LARGE}"
        hasher = None if key in self._hashes else _hasher(_LARGE, stored.size)
        with open_checked(self._folder, stored, hasher) as file:
            if hasher:
                self._hashes[key] = hasher.hexdigest()
            # Given the file at once, the client would hash it again at every try.
            addition = CommitOperationAdd(path, b"")
            addition.path_or_fileobj = file
            sha256 = bytes.fromhex(self._hashes[key])
            addition.upload_info = UploadInfo(stored.size, file.peek(512)[:512], sha256)
            yield addition
