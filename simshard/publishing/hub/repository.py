"""Takes a Hub repository to a version, with commits and tags."""

import re
from collections.abc import Iterable
from contextlib import ExitStack

from fsspec.utils import glob_translate
from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, RepoFile

from simshard.model.errors import DamageError, log
from simshard.model.manifest import Manifest
from simshard.model.reports import Publication
from simshard.model.wording import listed
from simshard.publishing.card import CARD, PICTURE, Card, render_card, shard_pattern
from simshard.publishing.card_edits import (
    has_own_default,
    own_body,
    splits_in_default,
    with_edits,
    with_files_at,
)
from simshard.publishing.conflicts import conflict
from simshard.publishing.destination import Destination
from simshard.publishing.hub.client import Head, RepoClient
from simshard.publishing.hub.commits import Commit, plan_commits
from simshard.publishing.hub.local_files import LocalFiles, has_content
from simshard.publishing.preview import picture_of, read_newest
from simshard.remote.hub import version_tag
from simshard.remote.store import RemoteStore
from simshard.store.base import MANIFEST, manifest_bytes
from simshard.store.local import LocalStore
from simshard.store.names import is_shard_file
from simshard.store.plaid_files import plaid_files
from simshard.store.state.small_files import Presentation

# Without a card that names files, `datasets` would take whichever shards have arrived.
_PLACEHOLDER_CARD = Card(
    {"configs": [{"config_name": "default", "data_files": "publication-in-progress.tar"}]},
    "The first version of this dataset is being published.",
)


class Repository(Destination):
    """A dataset repository on the Hub. Making one creates it, if need be."""

    kind = "repository"

    # Of the present attempt.
    _head: Head
    _commit_id: str
    _theirs: Manifest | None
    _old_card: bytes
    _documents: dict[str, bytes]  # the files that are made in memory, by path
    _kept: set[str]
    _commits: list[Commit]

    def __init__(
        self,
        client: RepoClient,
        presentation: Presentation,
        folder: LocalStore,
        threads: int,
    ) -> None:
        super().__init__(client.repo, folder, threads)
        self._client, self._presentation = client, presentation
        self._local = LocalFiles(folder, self.manifest)
        self._url = client.create()

    def refresh(self) -> bool:
        self._head = self._client.head()
        self._commit_id = self._head.commit
        return MANIFEST in self._head.files

    def published(self) -> Manifest:
        return self.reader().manifest()

    def tag_name(self, version: int) -> str:
        return f"the tag {version_tag(version)}"

    def has_tag(self, version: int) -> bool:
        return version_tag(version) in self._head.tags

    def plan(self, theirs: Manifest | None, is_ours: bool) -> list[str]:
        files = self._head.files
        self._theirs, self._old_card = theirs, self._client.card(self._head)
        self._documents = self._make_documents(theirs if is_ours else None)
        self._kept = {*self._local.stored, *self._documents, *([PICTURE] if is_ours else [])}
        lacking = self._lacking(files)
        self._check_overwriting([path for path in lacking if path in files])
        self._check_patterns(files)
        self._commits = plan_commits(lacking, self._superseded(files))
        return lacking

    def _make_documents(self, published: Manifest | None) -> dict[str, bytes]:
        """Return the card, the manifest and the like, by path.

        `published` is the repository's manifest, if that is of this same version.
        """
        picture = None if published else picture_of(self.folder, self.manifest)
        has_picture = PICTURE in self._head.files if published else picture is not None
        earlier = own_body(self._old_card) if published else ""
        card = render_card(
            self.manifest, self.name, self._presentation, has_picture, self.folder, earlier
        )
        return {
            **plaid_files(self.manifest),
            **({PICTURE: picture} if picture else {}),
            CARD: with_edits(card, self._old_card),
            MANIFEST: manifest_bytes(published or self.manifest),
        }

    def _lacking(self, files: dict[str, RepoFile]) -> list[str]:
        """Return the paths that the repository does not have, or has with other content."""
        documents = self._documents.items()
        changed = [path for path, data in documents if not has_content(files.get(path), data)]
        return self._local.lacking_in(files) + changed

    def _superseded(self, files: dict[str, RepoFile]) -> list[str]:
        """Return the paths that simshard put there, and that our version does not have."""
        previous = _paths_of(self._theirs)
        ours = previous | self._shard_files(files)
        return [path for path in files if path in ours and path not in self._kept]

    def _shard_files(self, paths: Iterable[str]) -> set[str]:
        """Return the paths with a shard file's name in this dataset's splits.

        Others may be copied from another dataset. The card has the splits of the version before a
        publication that was interrupted.
        """
        splits = {*self.manifest.splits, *splits_in_default(self._old_card)}
        splits.update(self._theirs.splits if self._theirs else ())
        return {path for path in paths if is_shard_file(path) and path.split("/")[1] in splits}

    def _check_patterns(self, files: dict[str, RepoFile]) -> None:
        """Raise `ConflictError` if the card's patterns would take somebody's tar for a shard."""
        others = [path for path in files if path not in self._kept and not is_shard_file(path)]
        for split in self.manifest.splits:
            pattern = re.compile(glob_translate(shard_pattern(split, self.manifest, True)))
            if taken := sorted(set(filter(pattern.match, others)) - _paths_of(self._theirs)):
                found = f"{self.name} has {listed(taken)}, which `datasets` would read as shards."
                raise conflict(self, found, "Move them out of data/ there")

    def _check_overwriting(self, replaced: list[str]) -> None:
        """Raise `ConflictError` if we would replace somebody's file or default configuration."""
        ours = {CARD, PICTURE, *_paths_of(self._theirs)}
        if foreign := [path for path in replaced if path not in ours and not is_shard_file(path)]:
            found = (
                f"{self.name} has {listed(foreign)}, which simshard did not put there and would "
                "replace."
            )
            raise conflict(self, found, "Rename them there")
        if self._theirs is None and has_own_default(self._old_card):
            found = (
                f"{CARD} of {self.name} has a default configuration, which simshard would replace."
            )
            raise conflict(self, found, "Give it another config_name there")

    def tag_earlier(self, earlier: Manifest) -> None:
        # This folder may no longer have its files, so their sizes stand in for their hashes.
        sizes = {path: file.size for path, file in self._head.files.items()}
        try:
            if wrong := [file.path for file in earlier.files if sizes.get(file.path) != file.size]:
                raise DamageError(f"{listed(wrong)}: missing, or of another size")
            if self._shard_files(sizes) - _paths_of(earlier):
                raise DamageError("Its publication ended before its card was written")
            read_newest(self.reader(), earlier)
        except DamageError as error:
            log.warning(
                "Version %d is not whole on the Hub, and gets no tag. %s", earlier.version, error
            )
        else:
            self._client.tag(version_tag(earlier.version), self._head.commit)

    def switch(self) -> bool:
        try:
            for planned in self._commits:
                if planned is not self._commits[0]:
                    self._client.checked_info()  # It may have been made public meanwhile.
                documents = {p: self._documents[p] for p in planned.added if p in self._documents}
                self._commit(planned, documents | {CARD: self._card_for(planned)})
        finally:
            self._local.save_hashes()
        return bool(self._commits)

    def _card_for(self, planned: Commit) -> bytes:
        """Return the card with which `datasets` sees one version after this commit.

        Its patterns would match the shards of two versions, so until the last commit they point to
        the commit that the publication began at.
        """
        if planned is self._commits[-1]:
            return self._documents[CARD]
        if self._theirs is None:
            return with_edits(_PLACEHOLDER_CARD, self._old_card)
        return with_files_at(self._old_card, f"hf://datasets/{self.name}@{self._head.commit}")

    def _commit(self, planned: Commit, documents: dict[str, bytes]) -> None:
        """Upload one commit's files in threads, and make the commit."""
        verb = "Add shards for" if planned.is_early else "Remove shards superseded by"
        message = f"{'Publish' if planned.is_switch else verb} version {self.manifest.version}"
        additions = [CommitOperationAdd(*document) for document in documents.items()]
        with ExitStack() as files:

            def prepare(path: str) -> CommitOperationAdd:
                addition = files.enter_context(self._local.addition(path))
                # The rest are small, and go together with the commit.
                if path.endswith(".tar"):
                    self._client.upload(addition)
                return addition

            stored = [path for path in planned.added if path not in documents]
            with self.transfers.in_threads(prepare, stored) as uploads:
                for addition in uploads:
                    additions.append(addition)
                    self._count(addition.path_in_repo, addition.upload_info.size)
            operations: list[CommitOperation] = [*additions]
            operations += map(CommitOperationDelete, planned.deleted)
            parent = self._commit_id
            self._commit_id = self._client.commit(operations, parent, message)
        for path in documents.keys() & planned.added:
            self._count(path, len(self._documents[path]))
        self.transfers.deleted.update(planned.deleted)
        if not planned.is_switch and self._commit_id != parent:
            self.transfers.finished_steps.add(self._commit_id)

    def _count(self, path: str, nbytes: int) -> None:
        self.transfers.sent[path] = nbytes
        self.transfers.advance(path)

    def differences(self) -> list[str]:
        files = self._client.files_at(self._commit_id)
        return self._lacking(files) + self._superseded(files)

    def reader(self) -> RemoteStore:
        return self._client.at(self._commit_id)

    def tag(self) -> None:
        self._client.tag(version_tag(self.manifest.version), self._commit_id)

    def finish(self) -> Publication:
        self._local.save_hashes()
        return Publication(
            repo=self.name,
            url=self._url,
            version=self.manifest.version,
            commit=self._commit_id,
            tag=version_tag(self.manifest.version),
            private=self._head.private,
            uploaded_files=len(self.transfers.sent),
            uploaded_bytes=sum(self.transfers.sent.values()),
            deleted_files=len(self.transfers.deleted),
            checked_files=len(self._local.stored) + len(self._documents),
        )


def _paths_of(manifest: Manifest | None) -> set[str]:
    """Return the paths that the publication of a version puts in a repository, except the card."""
    if manifest is None:
        return set()
    return {MANIFEST, PICTURE, *plaid_files(manifest), *(file.path for file in manifest.files)}
