"""Asks a destination which of a dataset's shards it has. It changes nothing there."""

from collections.abc import Collection
from contextlib import suppress

from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.model.errors import DamageError, retrying
from simshard.model.manifest import Manifest, Shard, StoredFile
from simshard.store.base import MANIFEST, parse_manifest
from simshard.store.local import LocalStore


def published_shards(
    folder: LocalStore, manifest: Manifest, shards: Collection[Shard], destination: Hub | Bucket
) -> set[Shard]:
    """Return those of a version's `shards` that a reader of the destination would get, whole.

    The destination's own manifest must name a shard, since files arrive before they are published.
    """
    if isinstance(destination, Hub):
        return retrying(lambda: _on_hub(folder, manifest, shards, destination))
    return retrying(lambda: _in_bucket(folder, shards, destination))


def _on_hub(
    folder: LocalStore, manifest: Manifest, shards: Collection[Shard], hub: Hub
) -> set[Shard]:
    from simshard.publishing.hub.client import RepoClient
    from simshard.publishing.hub.local_files import LocalFiles

    client = RepoClient(hub.repo, None, private=False)
    head, local = client.head(), LocalFiles(folder, manifest)
    if MANIFEST not in head.files:
        return set()

    def is_there(file: StoredFile) -> bool:
        # A damaged local file gives no hash to compare with.
        with suppress(DamageError):
            return local.matches(head.files.get(file.path), file)
        return False

    named = set(client.at(head.commit).manifest().shards).intersection(shards)
    return {shard for shard in named if all(map(is_there, shard.files))}


def _in_bucket(folder: LocalStore, shards: Collection[Shard], bucket: Bucket) -> set[Shard]:
    from simshard.publishing.bucket.checked_objects import CheckedObjects
    from simshard.publishing.bucket.client import BucketClient
    from simshard.publishing.bucket.layout import FILE_FOLDERS, stored_objects

    client = BucketClient(bucket.url, {})
    if not (document := client.document(MANIFEST)):
        return set()
    objects, checked = client.listing(FILE_FOLDERS), CheckedObjects(folder, bucket.url).etags

    def is_there(file: StoredFile) -> bool:
        (path,) = stored_objects([file], objects)
        if path not in objects or objects[path].size != file.size:
            return False
        if checked.get(path) == objects[path].etag:
            return True
        return client.checksum_of(file.model_copy(update={"path": path})) == file.xxh3

    theirs = parse_manifest(document.data, f"{bucket.url}/{MANIFEST}", expected=False)
    named = set(theirs.shards).intersection(shards)
    return {shard for shard in named if all(map(is_there, shard.files))}
