"""Checks that a publication overwrites nobody else's work."""

from collections.abc import Iterable

from simshard.model.errors import DamageError, SimshardError, UsageError
from simshard.model.manifest import Manifest
from simshard.model.wording import listed
from simshard.publishing.card import CARD, PICTURE
from simshard.publishing.card_edits import has_own_default
from simshard.publishing.client import Head, RepoClient
from simshard.publishing.lineage import descends_from, identity
from simshard.remote.hub import version_tag
from simshard.store.base import MANIFEST
from simshard.store.local import LocalStore
from simshard.store.names import is_shard_file
from simshard.store.plaid_files import plaid_files


class ConflictError(SimshardError):
    """The repository holds somebody else's work."""


def published_ancestor(
    client: RepoClient, head: Head, folder: LocalStore, ours: Manifest
) -> Manifest | None:
    """Return the manifest at the repository's head, or None if it has none.

    Raise `ConflictError` unless our version descends from it, and its tag is free or already ours.
    """
    repo, theirs = client.repo, None
    if MANIFEST in head.files:
        try:
            theirs = client.at(head.commit).manifest()
        except (UsageError, DamageError) as error:
            raise _conflict(str(error), "Restore that file, or publish") from None
        if not descends_from(folder, ours, theirs):
            raise _conflict(
                f"{repo} holds a version {theirs.version}, made at {theirs.created}, that this "
                f"folder's version {ours.version} did not grow from.",
                f"Get it with `simshard download {repo} FOLDER` and add your runs there, "
                "or publish",
            )
    tag = version_tag(ours.version)
    if tag in head.tags and not (theirs and identity(theirs) == identity(ours)):
        raise _conflict(f"{repo} has a tag {tag} on something else.", "Delete the tag, or publish")
    return theirs


def paths_of(manifest: Manifest | None) -> set[str]:
    """Return the paths that the publication of a version puts in a repository, except the card."""
    if manifest is None:
        return set()
    return {MANIFEST, PICTURE, *plaid_files(manifest), *(file.path for file in manifest.files)}


def check_overwriting(repo: str, replaced: Iterable[str], theirs: Manifest | None) -> None:
    """Raise `ConflictError` if a file to be replaced is not one that simshard put there."""
    ours = {CARD, PICTURE, *paths_of(theirs)}
    if foreign := [path for path in replaced if path not in ours and not is_shard_file(path)]:
        raise _conflict(
            f"{repo} has {listed(foreign)}, which simshard did not put there and would replace.",
            "Rename them there, or publish",
        )


def check_card(repo: str, card: bytes, theirs: Manifest | None) -> None:
    """Raise `ConflictError` if we would replace somebody's default configuration."""
    if theirs is None and has_own_default(card):
        raise _conflict(
            f"{CARD} of {repo} has a default configuration, which simshard would replace.",
            "Give it another config_name there, or publish",
        )


def _conflict(found: str, remedy: str) -> ConflictError:
    return ConflictError(f"Conflict: {found} Nothing was changed. {remedy} to another repository.")
