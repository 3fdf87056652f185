"""Publishing a version to the Hugging Face Hub.

Each try starts from what the repository holds, so it may follow a try that ended anywhere.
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
_NOT_YET = Card(
    {"configs": [{"config_name": "default", "data_files": "publication-in-progress.tar"}]},
    "The first version of this dataset is being published.",
)

log = logging.getLogger("simshard")


class Progress(Protocol):
    def expect(self, stage: str, amount: int | None, unit: str) -> None: ...
    def advance(self, stage: str, amount: int = 1) -> None: ...


class Publisher:
    def __init__(
        self,
        client: RepoClient,
        folder: LocalStore,
        shown: Presentation,
        threads: int,
        bars: Progress,
    ) -> None:
        self._client, self._folder, self._shown = client, folder, shown
        self._threads, self._bars = threads, bars
        self.manifest = folder.manifest()
        self._local = LocalFiles(folder, self.manifest)
        self._sent: dict[str, int] = {}
        self._expected: set[str] = set()
        self._deleted: set[str] = set()
        self._early_commits = 0

    def publish(self, private: bool) -> Publication:
        url = self._client.create(private)
        while True:
            landed = self._early_commits
            try:
                return self._try(url)
            except TransientError as error:
                # A long publication may fail often, as long as it gets further each time.
                if self._early_commits == landed:
                    raise
                log.warning("Going on with the publication. %s", error)
            finally:
                self._local.save_hashes()

    def _try(self, url: str) -> Publication:
        client, manifest = self._client, self.manifest
        head = client.head()
        theirs = published_ancestor(client, head, self._folder, manifest)
        is_there = theirs is not None and identity(theirs) == identity(manifest)
        old_card = client.card(head)
        documents = self._documents(head, theirs if is_there else None, old_card)
        kept = {*self._local.stored, *documents, *([PICTURE] if is_there else [])}
        previous = paths_of(theirs)

        def is_superseded(path: str) -> bool:
            return path not in kept and (is_shard_file(path) or path in previous)

        lacking = self._lacking(head.files, documents)
        check_overwriting(client.repo, (path for path in lacking if path in head.files), theirs)
        check_card(client.repo, old_card, theirs)
        if theirs and not is_there and version_tag(theirs.version) not in head.tags:
            self._tag_earlier(theirs, head)
        remember(self._folder, manifest)

        self._bars.expect("publish", len(set(lacking) - self._expected), "files")
        self._expected.update(lacking)
        plan = plan_commits(lacking, list(filter(is_superseded, head.files)))
        meanwhile = {} if theirs else {CARD: with_edits(_NOT_YET, old_card)}
        commit = self._follow(plan, head.commit, documents, meanwhile)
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
        """Its publication ended between the commit and the tag. This folder may no longer have
        its files, so their sizes stand in for their hashes."""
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

    def _documents(self, head: Head, there: Manifest | None, old_card: bytes) -> dict[str, bytes]:
        """`there` is the repository's copy of this same version."""
        picture = None if there else picture_of(self._folder, self.manifest)
        has_picture = PICTURE in head.files if there else picture is not None
        card = render_card(self.manifest, self._client.repo, self._shown, has_picture)
        return {
            **plaid_files(self.manifest),
            **({PICTURE: picture} if picture else {}),
            CARD: with_edits(card, old_card),
            MANIFEST: manifest_bytes(there or self.manifest),
        }

    def _lacking(self, files: dict[str, RepoFile], documents: dict[str, bytes]) -> list[str]:
        changed = [p for p, data in documents.items() if not has_content(files.get(p), data)]
        return self._local.lacking_in(files) + changed

    def _follow(
        self, plan: list[Commit], head: str, documents: dict[str, bytes], early: dict[str, bytes]
    ) -> str:
        """Make the commits, with `early` in those before the switch, and return the last."""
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
        self._bars.advance("publish", addition.path_in_repo not in self._sent)
        self._sent[addition.path_in_repo] = addition.upload_info.size

    def _check(self, commit: str, documents: dict[str, bytes], old: Callable[[str], bool]) -> None:
        repo, files = self._client.repo, self._client.files_at(commit)
        if wrong := [*self._lacking(files, documents), *filter(old, files)]:
            raise TransientError(f"After the commit, {repo} differs from ours in {listed(wrong)}.")
        try:
            read_newest(self._client.at(commit), self.manifest)
        except DamageError as error:
            raise TransientError(f"{repo} did not read back: {error}.") from None
