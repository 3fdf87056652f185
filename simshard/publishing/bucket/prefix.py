"""Takes a prefix in a bucket to a version.

Objects are named after their content, and mean nothing until `manifest.json` names them. So the one
step that counts is its conditional write. A version's tag is its copy in `versions/`.
"""

from collections.abc import Mapping
from datetime import datetime
from functools import cache

from simshard.config.bucket import Bucket
from simshard.config.operation import Retention
from simshard.model.errors import DamageError, SimshardError, TransientError, UsageError, log
from simshard.model.manifest import Manifest, StoredFile
from simshard.model.reports import Publication
from simshard.model.wording import listed
from simshard.publishing.bucket.checked_objects import CheckedObjects
from simshard.publishing.bucket.claims import claimed_objects, delete_under_claim
from simshard.publishing.bucket.client import BucketClient, ConditionError, Document, StoredObject
from simshard.publishing.bucket.layout import FILE_FOLDERS, object_of, versions_among
from simshard.publishing.bucket.retention import plan_pruning, retention_in_force
from simshard.publishing.conflicts import conflict
from simshard.publishing.destination import Destination
from simshard.publishing.transfers import open_checked
from simshard.remote.store import RemoteStore
from simshard.store.base import MANIFEST, manifest_bytes, parse_manifest
from simshard.store.local import LocalStore
from simshard.store.names import is_single_tar
from simshard.store.short_copies import version_path


class Prefix(Destination):
    """A prefix in a bucket of S3, Google Cloud Storage or Azure."""

    kind = "prefix"

    # Of the present attempt.
    _objects: dict[str, StoredObject]
    _old: Document | None  # the manifest that was there
    _new: bytes
    _files: dict[str, StoredFile]  # by the name of the object
    _unchecked: list[str]

    def __init__(
        self,
        bucket: Bucket,
        variables: Mapping[str, str],
        retention: Retention | None,
        folder: LocalStore,
        threads: int,
    ) -> None:
        super().__init__(bucket.url, folder, threads)
        self._bucket, self._retention = bucket, retention
        self._client = BucketClient(bucket.url, variables)
        self._is_conditional = cache(self._client.has_conditional_writes)
        self._checked = CheckedObjects(folder, bucket.url)

    def refresh(self) -> bool:
        # Listed first, since another writer makes the manifest before the version's copy.
        self._objects = self._client.listing(["versions"])
        # In this order, each deletion shows in the listing, has a claim, or fails our switch.
        self._old = self._client.document(MANIFEST)
        claimed = claimed_objects(self._client)
        self._objects |= self._client.listing(FILE_FOLDERS)
        self._files = {object_of(file, claimed): file for file in self.manifest.files}
        if not self._old and (versions := versions_among(self._objects)):
            found = f"{self.name} has lost its {MANIFEST}."
            raise conflict(self, found, f"Restore it by copying {version_path(versions[-1])}")
        return self._old is not None

    def published(self) -> Manifest:
        data = self._old.data if self._old else b""
        return parse_manifest(data, f"{self.name}/{MANIFEST}", expected=False)

    def tag_name(self, version: int) -> str:
        return version_path(version)

    def has_tag(self, version: int) -> bool:
        return version_path(version) in self._objects

    def plan(self, theirs: Manifest | None, is_ours: bool) -> list[str]:
        singles = (file.path for file in self.manifest.files if is_single_tar(file.path))
        if in_the_way := [path for path in singles if path in self._objects]:
            found = (
                f"{self.name} has {listed(in_the_way)}, which simshard did not publish there and "
                "readers would take for ours."
            )
            raise conflict(self, found, "Move them away")
        if theirs and self._old:
            self._trust_files_of(theirs, self._old.modified)
        self._unchecked = [path for path in self._files if not self._is_checked(path)]
        self._new = self._old.data if self._old and is_ours else manifest_bytes(self.manifest)
        if is_ours:
            return self._unchecked
        if not (self._is_conditional() or self._bucket.allow_unconditional_writes):
            raise UsageError(
                f"The store of {self.name} has no conditional writes, so two publishers could "
                "overwrite each other's version unnoticed. If only one ever publishes there, set "
                "bucket.allow_unconditional_writes in simshard.yaml, and publish with that file."
            )
        return [*self._unchecked, MANIFEST]

    def _trust_files_of(self, theirs: Manifest, published: datetime) -> None:
        """Count a version's objects as checked by its publisher, unless they were written later."""
        for path in map(object_of, theirs.files):
            found = self._objects.get(path)
            # `published` has whole seconds.
            if found and found.modified.replace(microsecond=0) <= published:
                self._checked.etags.setdefault(path, found.etag)

    def _has_size(self, path: str) -> bool:
        return path in self._objects and self._objects[path].size == self._files[path].size

    def _is_checked(self, path: str) -> bool:
        return self._has_size(path) and self._checked.etags.get(path) == self._objects[path].etag

    def _reads_back(self, path: str, etag: str) -> bool:
        """Read a whole object, and note it if it has its checksum."""
        # By the object's own name, since a reader would try the file's other name too.
        file = self._files[path].model_copy(update={"path": path})
        try:
            is_right = self.reader().checksum_of(file) == file.xxh3
        except DamageError:
            return False
        if is_right:
            self._checked.add(path, etag)
            self.transfers.finished_steps.add(path)
        return is_right

    def _check_or_read_back(self, path: str) -> bool:
        """Return whether an object is right, reading it unless it has been checked before."""
        if self._is_checked(path):
            return True
        return self._has_size(path) and self._reads_back(path, self._objects[path].etag)

    def tag_earlier(self, earlier: Manifest) -> None:
        self._client.put(version_path(earlier.version), manifest_bytes(earlier))

    def switch(self) -> bool:
        with self.transfers.in_threads(self._send, self._unchecked) as sent:
            for path in sent:
                self.transfers.advance(path)
        if self._old and self._old.data == self._new:
            return bool(self._unchecked)
        try:
            self._replace_manifest()
        except ConditionError:
            # After a lost reply, the second try fails against the first.
            if not self._our_manifest():
                raise
        self.transfers.sent[MANIFEST] = len(self._new)
        self.transfers.advance(MANIFEST)
        return True

    def _send(self, path: str) -> str:
        """Upload a file unless it is there, read it back, and return its path."""
        if self._check_or_read_back(path):
            return path
        stored = self._files[path]
        # From now on the object is ours, and nobody else has checked it.
        self._checked.add(path, "unchecked")
        with open_checked(self.folder, stored) as file:
            etag = self._client.upload(path, file, stored.size)
        if not self._reads_back(path, etag):
            raise TransientError(f"{path} arrived altered at {self.name}.")
        self.transfers.sent[path] = stored.size
        return path

    def _replace_manifest(self) -> None:
        if self._is_conditional():
            self._client.replace(MANIFEST, self._new, self._old)
        elif self._client.document(MANIFEST) == self._old:
            self._client.put(MANIFEST, self._new)
        else:
            raise ConditionError(f"Another writer has changed {self.name} meanwhile.")

    def _our_manifest(self) -> Document | None:
        """Return the bucket's manifest if it is ours, with any line breaks that pruners added."""
        found = self._client.document(MANIFEST)
        return found if found and found.data.rstrip() == self._new.rstrip() else None

    def differences(self) -> list[str]:
        self._objects = self._client.listing(["versions", *FILE_FOLDERS])
        wrong = [path for path in self._files if not self._check_or_read_back(path)]
        return wrong if self._our_manifest() else [*wrong, MANIFEST]

    def reader(self) -> RemoteStore:
        return self._client

    def tag(self) -> None:
        self._client.put(version_path(self.manifest.version), self._new)
        self._objects |= self._client.listing(["versions"])

    def finish(self) -> Publication:
        self._checked.keep_only(self._files)
        pruned = self._prune()
        return Publication(
            repo=self.name,
            url=self.name,
            version=self.manifest.version,
            uploaded_files=len(self.transfers.sent),
            uploaded_bytes=sum(self.transfers.sent.values()),
            deleted_files=len(self.transfers.deleted),
            checked_files=len(self._files) + 1,
            pruned_versions=pruned,
        )

    def _prune(self) -> list[int]:
        """Delete the versions that retention does not keep, and return them.

        They go oldest first and before their objects, so every version that is left can be opened.
        """
        pruned = []
        try:
            retention = retention_in_force(self._client, self._retention)
            versions, objects = plan_pruning(self._client, self._objects, self.manifest, retention)
            for version in versions:
                self._client.delete([version_path(version)])
                pruned.append(version)
            self._delete_unless_overtaken(objects)
        except SimshardError as error:
            log.warning("The version is published, but old ones were not pruned. %s", error)
        return pruned

    def _delete_unless_overtaken(self, objects: list[str]) -> None:
        """Delete objects, unless there is a newer version, which may have taken some up again."""
        if not (objects and (manifest := self._our_manifest())):
            return
        if self._is_conditional():
            objects = delete_under_claim(self._client, objects, manifest)
        else:
            # Only one folder may publish to such a store.
            self._client.delete(objects)
        self.transfers.deleted.update(objects)
