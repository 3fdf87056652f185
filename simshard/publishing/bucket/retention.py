"""Prunes a bucket's old versions, and the objects that only they needed."""

from bisect import bisect_left
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from simshard.config.operation import DEFAULT_RETENTION, Retention
from simshard.model.errors import DamageError
from simshard.model.manifest import Manifest
from simshard.publishing.bucket.client import BucketClient, StoredObject
from simshard.publishing.bucket.layout import RETENTION, is_prunable, versions_among
from simshard.remote.store import places_of
from simshard.store.base import parse_manifest
from simshard.store.history import expired_versions
from simshard.store.short_copies import version_path

# A younger object that no version names may belong to a publication that is under way.
_ABANDONED_AFTER = timedelta(days=7)


def retention_in_force(client: BucketClient, chosen: Retention | None) -> Retention:
    """Save the `chosen` retention in the bucket, or without one return what was saved.

    So a copy of the dataset that knows no settings does not prune by the default.
    """
    saved = client.document(RETENTION)
    if chosen:
        data = chosen.model_dump_json().encode()
        if not saved or saved.data != data:
            client.put(RETENTION, data)
        return chosen
    try:
        return Retention.model_validate_json(saved.data) if saved else DEFAULT_RETENTION
    except ValidationError:
        raise DamageError(f"{client.name}/{RETENTION} is not valid. Set retention.") from None


def plan_pruning(
    client: BucketClient,
    objects: Mapping[str, StoredObject],
    current: Manifest,
    retention: Retention,
) -> tuple[list[int], list[str]]:
    """Return the versions and the objects to delete, given the listing of a bucket at `current`."""

    def named_by(version: int) -> set[str]:
        path = version_path(version)
        data = client.read_small(path)
        return _names(parse_manifest(data, f"{client.name}/{path}", expected=True))

    def began(version: int) -> datetime:
        # Here, where its readers are. The store's clock may be ahead of ours.
        return min(objects[version_path(version)].modified, now)

    now, versions = datetime.now(UTC), versions_among(objects)
    history = [version for version in versions if version <= current.version]
    pruned = list(expired_versions(history, retention, began))

    unused = set(filter(is_prunable, objects)) - _names(current)
    deletable = {path for path in unused if now - objects[path].modified > _ABANDONED_AFTER}
    for version in pruned:
        if deletable != unused:
            deletable |= unused & named_by(version)
    unread = [version for version in versions[len(pruned) :] if version != current.version]
    while deletable and unread:
        # An object goes only if no version names it. Mostly the first after its upload does, and
        # names those before it too, which spares reading thousands at each publication.
        uploaded = max(objects[path].modified for path in deletable)
        likeliest = min(bisect_left(unread, uploaded, key=began), len(unread) - 1)
        deletable -= named_by(unread.pop(likeliest))
    return pruned, sorted(deletable)


def _names(manifest: Manifest) -> set[str]:
    """Return every name that a reader of this version may try."""
    return {name for file in manifest.files for name in places_of(file)}
