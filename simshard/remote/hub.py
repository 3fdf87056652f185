"""Publishing a version to the Hugging Face Hub, as one commit."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, get_token

from simshard.model.errors import DamageError, SimshardError, TransientError
from simshard.model.manifest import Manifest, StoredFile
from simshard.model.publishing import Hub, Publication
from simshard.model.wording import listed
from simshard.remote.errors import LOGIN, hub_errors
from simshard.store.files import Hasher, chunks, to_json
from simshard.store.folder import Folder
from simshard.store.names import is_shard_file


def publish_version(
    folder: Folder, manifest: Manifest, documents: Mapping[str, bytes], hub: Hub, threads: int
) -> Publication:
    """Make the repo's head hold the files of `manifest` and the small `documents`, and check it.

    What the repo already has is not sent, so a second call makes no second commit.
    """
    if get_token() is None:
        raise SimshardError(f"There is no Hub token to publish {hub.repo} with. {LOGIN}")
    local = _LocalFiles(folder, manifest, documents)
    api = HfApi()
    with hub_errors(hub.repo):
        url = api.create_repo(hub.repo, repo_type="dataset", private=hub.private, exist_ok=True)
        info = api.repo_info(hub.repo, repo_type="dataset")
        head = str(info.sha)
        remote = _files_at(api, hub.repo, head)
        lacking, superseded = local.lacking_in(remote), local.superseded_in(remote)
        additions = [CommitOperationAdd(path, local.content(path)) for path in lacking]
        if additions or superseded:
            head = api.create_commit(
                hub.repo,
                [*additions, *map(CommitOperationDelete, superseded)],
                commit_message=f"Publish version {manifest.version}",
                repo_type="dataset",
                parent_commit=head,
                num_threads=threads,
            ).oid
            remote = _files_at(api, hub.repo, head)
    if wrong := local.lacking_in(remote) + local.superseded_in(remote):
        raise TransientError(f"After the commit, {hub.repo} differs from ours in {listed(wrong)}.")
    return Publication(
        repo=hub.repo,
        url=str(url),
        version=manifest.version,
        commit=head,
        private=bool(info.private),
        uploaded_files=len(additions),
        uploaded_bytes=sum(addition.upload_info.size for addition in additions),
        deleted_files=len(superseded),
        checked_files=len(local.paths),
    )


def _files_at(api: HfApi, repo: str, revision: str) -> dict[str, RepoFile]:
    tree = api.list_repo_tree(repo, recursive=True, revision=revision, repo_type="dataset")
    return {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}


class _LocalFiles:
    """Compares our files with a repo's by the hash that the Hub has of each: SHA-256 for a large
    file, git's blob id for a small one."""

    def __init__(self, folder: Folder, manifest: Manifest, documents: Mapping[str, bytes]) -> None:
        self._folder = folder
        self._stored = {file.path: file for file in manifest.files}
        self._documents = documents
        self.paths = [*self._stored, *documents]
        # The slow hashes, by the quick one.
        self._cache_file = folder.private / "hub-hashes.json"
        self._cache: dict[str, str] = {}
        with suppress(OSError, ValueError):
            self._cache = json.loads(self._cache_file.read_bytes())

    def lacking_in(self, remote: Mapping[str, RepoFile]) -> list[str]:
        lacking = [p for p in self.paths if p not in remote or not self._equals(p, remote[p])]
        # A dataset that we may only read can still be published.
        with suppress(OSError):
            self._folder.write(self._cache_file, to_json(self._cache))
        return lacking

    def superseded_in(self, remote: Mapping[str, RepoFile]) -> list[str]:
        return [path for path in remote if is_shard_file(path) and path not in self._stored]

    def content(self, path: str) -> bytes | Path:
        if path in self._documents:
            return self._documents[path]
        return self._read(self._stored[path], None)

    def _equals(self, path: str, remote: RepoFile) -> bool:
        if remote.lfs:
            hasher, theirs = hashlib.sha256(), remote.lfs.sha256
        else:
            hasher, theirs = hashlib.sha1(b"blob %d\0" % remote.size), remote.blob_id
        if path in self._documents:
            hasher.update(self._documents[path])
            return hasher.hexdigest() == theirs
        stored = self._stored[path]
        if self._cache.get(stored.xxh3) != theirs:
            self._read(stored, hasher)
            self._cache[stored.xxh3] = hasher.hexdigest()
        return self._cache[stored.xxh3] == theirs

    def _read(self, stored: StoredFile, hasher: "hashlib._Hash | None") -> Path:
        """Check a file, so that damage is never published, and return where it is."""
        ours = Hasher()
        with self._folder.open(stored) as file:
            for piece in chunks(file, 0, stored.size + 1):
                ours.update(piece)
                if hasher:
                    hasher.update(piece)
        if ours.hexdigest() != stored.xxh3:
            raise DamageError(
                f"{stored.path} does not match its checksum, so it was not published. "
                f"`simshard verify {self._folder.root}` names the samples."
            )
        return Path(file.name)
