"""Publishes a version to the Hugging Face Hub.

Each attempt starts from what the repository holds, so it may follow an attempt that ended anywhere.
"""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Protocol

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, RepoFile

from simshard.model.errors import DamageError, TransientError
from simshard.model.manifest import Manifest
from simshard.model.reports import Publication
from simshard.model.wording import listed
from simshard.publishing.card import CARD, PICTURE, Card, Presentation, render_card
from simshard.publishing.card_edits import with_edits
from simshard.publishing.client import Head, RepoClient
from simshard.publishing.commits import Commit, plan_commits
from simshard.publishing.conflicts import (
    check_card,
    check_overwriting,
    paths_of,
    published_ancestor,
)
from simshard.publishing.lineage import identity, remember
from simshard.publishing.local_files import LocalFiles, has_content
from simshard.publishing.preview import picture_of, read_newest
from simshard.remote.hub import version_tag
from simshard.store.base import MANIFEST, manifest_bytes
from simshard.store.local import LocalStore
from simshard.store.names import is_shard_file
from simshard.store.plaid_files import plaid_files

# Without a card that names files, `datasets` would take whichever shards have arrived.
_PLACEHOLDER_CARD = Card(
    {"configs": [{"config_name": "default", "data_files": "publication-in-progress.tar"}]},
    "The first version of this dataset is being published.",
)

log = logging.getLogger("simshard")


class Progress(Protocol):
    """Receives a publication's progress, as `simshard.execution.progress` does."""

    def expect(self, stage: str, amount: int | None, unit: str) -> None:
        """Add `amount` to the stage's total."""

    def advance(self, stage: str, amount: int = 1) -> None:
        """Count `amount` more of the stage's work as done."""


class Publisher:
    """Brings one repository to the version that is current in a dataset's folder."""

    def __init__(
        self,
        client: RepoClient,
        folder: LocalStore,
        presentation: Presentation,
        threads: int,
        progress: Progress,
    ) -> None:
        self._client, self._folder, self._presentation = client, folder, presentation
        self._threads, self._progress = threads, progress
        self.manifest = folder.manifest()
        self._local = LocalFiles(folder, self.manifest)
        self._sent: dict[str, int] = {}
        self._expected: set[str] = set()
        self._deleted: set[str] = set()
        self._early_commits = 0

    def publish(self, private: bool) -> Publication:
        """Create the repository if need be, send what it lacks, check it, and tag the version."""
        url = self._client.create(private)
        while True:
            landed = self._early_commits
            try:
                return self._attempt(url)
            except TransientError as error:
                # A long publication may fail often, as long as it gets further each time.
                if self._early_commits == landed:
                    raise
                log.warning("Going on with the publication. %s", error)
            finally:
                self._local.save_hashes()

    def _attempt(self, url: str) -> Publication:
        """Make one attempt at the whole publication, from the repository's present head."""
        client, manifest = self._client, self.manifest
        head = client.head()
        theirs = published_ancestor(client, head, self._folder, manifest)
        is_published = theirs is not None and identity(theirs) == identity(manifest)
        old_card = client.card(head)
        documents = self._documents(head, theirs if is_published else None, old_card)
        kept = {*self._local.stored, *documents, *([PICTURE] if is_published else [])}
        previous = paths_of(theirs)

        def is_superseded(path: str) -> bool:
            return path not in kept and (is_shard_file(path) or path in previous)

        lacking = self._lacking(head.files, documents)
        check_overwriting(client.repo, (path for path in lacking if path in head.files), theirs)
        check_card(client.repo, old_card, theirs)
        if theirs and not is_published and version_tag(theirs.version) not in head.tags:
            self._tag_earlier(theirs, head)
        remember(self._folder, manifest)

        self._progress.expect("publish", len(set(lacking) - self._expected), "files")
        self._expected.update(lacking)
        plan = plan_commits(lacking, list(filter(is_superseded, head.files)))
        placeholder = {} if theirs else {CARD: with_edits(_PLACEHOLDER_CARD, old_card)}
        commit = self._make_commits(plan, head.commit, documents, placeholder)
        # The tag comes last, so it also says that the version was checked.
        tag = version_tag(manifest.version)
        if plan or tag not in head.tags:
            self._check(commit, documents, is_superseded)
        if tag not in head.tags:
            client.tag(tag, commit)
        return Publication(
            repo=client.repo,
            url=url,
            version=manifest.version,
            commit=commit,
            tag=tag,
            private=head.private,
            uploaded_files=len(self._sent),
            uploaded_bytes=sum(self._sent.values()),
            deleted_files=len(self._deleted),
            checked_files=len(self._local.stored) + len(documents),
        )

    def _tag_earlier(self, earlier: Manifest, head: Head) -> None:
        """Tag an earlier version whose publication ended between its commit and its tag.

        This folder may no longer have its files, so their sizes stand in for their hashes.
        """
        sizes = {path: file.size for path, file in head.files.items()}
        try:
            if wrong := [file.path for file in earlier.files if sizes.get(file.path) != file.size]:
                raise DamageError(f"{listed(wrong)}: missing, or of another size")
            read_newest(self._client.at(head.commit), earlier)
        except DamageError as error:
            log.warning(
                "Version %d is damaged on the Hub, and gets no tag. %s", earlier.version, error
            )
        else:
            self._client.tag(version_tag(earlier.version), head.commit)

    def _documents(
        self, head: Head, published: Manifest | None, old_card: bytes
    ) -> dict[str, bytes]:
        """Return the files that are made in memory, such as the card and the manifest, by path.

        `published` is the repository's manifest, if that is of this same version.
        """
        picture = None if published else picture_of(self._folder, self.manifest)
        has_picture = PICTURE in head.files if published else picture is not None
        card = render_card(self.manifest, self._client.repo, self._presentation, has_picture)
        return {
            **plaid_files(self.manifest),
            **({PICTURE: picture} if picture else {}),
            CARD: with_edits(card, old_card),
            MANIFEST: manifest_bytes(published or self.manifest),
        }

    def _lacking(self, files: dict[str, RepoFile], documents: dict[str, bytes]) -> list[str]:
        """Return the paths that the repository does not have, or has with other content."""
        changed = [p for p, data in documents.items() if not has_content(files.get(p), data)]
        return self._local.lacking_in(files) + changed

    def _make_commits(
        self, plan: list[Commit], head: str, documents: dict[str, bytes], early: dict[str, bytes]
    ) -> str:
        """Make the planned commits, and return the id of the last.

        The documents in `early` go into the commits before the switch.
        """
        for planned in plan:
            if planned.is_switch:
                own = {path: documents[path] for path in planned.added if path in documents}
                head = self._commit(planned, own, head, "Publish")
            elif planned.added:
                parent, head = head, self._commit(planned, early, head, "Add shards for")
                self._early_commits += head != parent
            else:
                head = self._commit(planned, {}, head, "Remove shards superseded by")
        return head

    def _commit(self, planned: Commit, documents: dict[str, bytes], parent: str, verb: str) -> str:
        """Upload one commit's files in threads, make the commit, and return its id."""
        with ExitStack() as files, ThreadPoolExecutor(self._threads) as threads:

            def prepare(path: str) -> CommitOperationAdd:
                addition = files.enter_context(self._local.addition(path))
                # The rest are small, and go together with the commit.
                if path.endswith(".tar"):
                    self._client.upload(addition)
                return addition

            stored = [path for path in planned.added if path not in documents]
            uploads = [threads.submit(prepare, path) for path in stored]
            additions = [CommitOperationAdd(*document) for document in documents.items()]
            try:
                for upload in as_completed(uploads):
                    additions.append(upload.result())
                    self._count(additions[-1])
            finally:
                for upload in uploads:
                    upload.cancel()
            operations: list[CommitOperation] = [*additions]
            operations += map(CommitOperationDelete, planned.deleted)
            commit = self._client.commit(
                operations, parent, f"{verb} version {self.manifest.version}"
            )
        for addition in additions:
            if addition.path_in_repo in planned.added:
                self._count(addition)
        self._deleted.update(planned.deleted)
        return commit

    def _count(self, addition: CommitOperationAdd) -> None:
        self._progress.advance("publish", addition.path_in_repo not in self._sent)
        self._sent[addition.path_in_repo] = addition.upload_info.size

    def _check(
        self, commit: str, documents: dict[str, bytes], is_superseded: Callable[[str], bool]
    ) -> None:
        """Raise unless the commit has all our files, has no superseded one, and reads back."""
        repo, files = self._client.repo, self._client.files_at(commit)
        if wrong := [*self._lacking(files, documents), *filter(is_superseded, files)]:
            raise TransientError(f"After the commit, {repo} differs from ours in {listed(wrong)}.")
        try:
            read_newest(self._client.at(commit), self.manifest)
        except DamageError as error:
            raise TransientError(f"{repo} did not read back: {error}.") from None
