"""Deletes a bucket's objects so that no version that is published meanwhile loses any.

A deletion cannot be made conditional, and a pruner that is slow cannot be told from one that died.
So a publisher never waits for a pruner. It avoids the names that the pruner may still delete:

1. The pruner records a claim on the objects.
2. It rewrites the manifest with one more line break, on the condition that it is still its own.
   A publisher that looked before the claim then fails its own conditional write, and looks again.
3. It deletes the objects, and withdraws the claim. The claim of a pruner that died stays.

A publisher reads the manifest, then the claims, and then lists the objects. Each file has two
names, of which at most one is ever claimed, and the publisher uses the first that is not.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from simshard.model.errors import DamageError, SimshardError, TransientError
from simshard.publishing.bucket.client import BucketClient, ConditionError, Document
from simshard.publishing.bucket.layout import CLAIMS, shared_name
from simshard.store.base import MANIFEST

# The paths that each pruner may still delete, by a random id.
Claims = dict[str, list[str]]

_CLAIMS = TypeAdapter(Claims)
_MAX_TRIES = 5


def claimed_objects(client: BucketClient) -> set[str]:
    """Return the paths that a pruner may still delete, and that a new version must not rely on."""
    return {path for paths in _read(client)[1].values() for path in paths}


def delete_under_claim(client: BucketClient, paths: list[str], manifest: Document) -> list[str]:
    """Delete objects that the version in `manifest` does not keep, and return those that went.

    Nothing is deleted if `manifest` has been replaced.
    """
    pruner = uuid4().hex

    def with_ours(claims: Claims) -> Claims:
        free = _claimable(paths, claims)
        return {pruner: free} | claims if free else claims

    def without_ours(claims: Claims) -> Claims:
        return {other: claim for other, claim in claims.items() if other != pruner}

    if not (claimed := _update(client, with_ours).get(pruner, [])):
        return []
    try:
        client.replace(MANIFEST, manifest.data + b"\n", manifest)
        client.delete(claimed)
    except ConditionError:
        claimed = []
    except SimshardError as error:
        # A request that got no answer may still be carried out.
        if not isinstance(error, TransientError):
            _update(client, without_ours)
        raise
    _update(client, without_ours)
    return claimed


def _claimable(paths: Iterable[str], claims: Claims) -> list[str]:
    """Return the paths that can be claimed while each file keeps one name that is not."""
    taken = {shared_name(path): path for claim in claims.values() for path in claim}
    return [path for path in paths if taken.setdefault(shared_name(path), path) == path]


def _read(client: BucketClient) -> tuple[Document | None, Claims]:
    saved = client.document(CLAIMS)
    try:
        return saved, _CLAIMS.validate_json(saved.data) if saved else {}
    except ValidationError:
        raise DamageError(
            f"{client.name}/{CLAIMS} is not valid. Delete it while no publication is running."
        ) from None


def _update(client: BucketClient, change: Callable[[Claims], Claims]) -> Claims:
    """Apply `change` to the saved claims until they show it, and return them."""
    for _ in range(_MAX_TRIES):
        saved, claims = _read(client)
        if (changed := change(claims)) == claims:
            return claims
        # Another pruner came in between, or the reply to our own write was lost.
        with suppress(ConditionError):
            client.replace(CLAIMS, _CLAIMS.dump_json(changed), saved)
            return changed
    raise TransientError(f"Other writers keep changing {client.name}/{CLAIMS}.")
