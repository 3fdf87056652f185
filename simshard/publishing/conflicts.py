"""Checks that a publication overwrites nobody else's version."""

import shlex

from simshard.model.errors import DamageError, SimshardError, UsageError
from simshard.model.manifest import Manifest
from simshard.publishing.destination import Destination
from simshard.publishing.lineage import descends_from, identity


class ConflictError(SimshardError):
    """The destination holds somebody else's work."""


def conflict(destination: Destination, found: str, remedy: str) -> ConflictError:
    """Return the error for what was `found`. Another destination is offered beside the `remedy`."""
    return ConflictError(
        f"Conflict: {found} Nothing was changed. {remedy}, or publish to another "
        f"{destination.kind}."
    )


def published_ancestor(destination: Destination) -> tuple[Manifest | None, bool]:
    """Refresh the destination. Return its manifest, if any, and whether that is of our version.

    Raise `ConflictError` unless our version descends from it, and its tag is free or already ours.
    """
    name, ours, theirs, is_ours = destination.name, destination.manifest, None, False
    if destination.refresh():
        try:
            theirs = destination.published()
        except (UsageError, DamageError) as error:
            raise conflict(destination, str(error), "Restore that file") from None
        is_ours = identity(theirs) == identity(ours)
        if not (is_ours or descends_from(destination.folder, ours, theirs)):
            raise conflict(
                destination,
                f"{name} holds a version {theirs.version}, made at {theirs.created}, that this "
                f"folder's version {ours.version} did not grow from.",
                f"Get it with `simshard download {shlex.quote(name)} FOLDER` and add your runs "
                "there",
            )
    if destination.has_tag(ours.version) and not is_ours:
        found = f"{name} has {destination.tag_name(ours.version)}, of another version."
        raise conflict(destination, found, "Delete it")
    return theirs, is_ours
