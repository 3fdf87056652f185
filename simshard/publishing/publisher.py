"""Publishes a version to a destination: a Hub repository or a bucket.

Each attempt starts from what the destination holds, so it may follow one that ended anywhere.
"""

from simshard.model.errors import DamageError, TransientError, log
from simshard.model.reports import Publication
from simshard.model.wording import listed
from simshard.publishing.conflicts import published_ancestor
from simshard.publishing.destination import Destination
from simshard.publishing.lineage import remember
from simshard.publishing.preview import read_newest


def publish_to(destination: Destination) -> Publication:
    """Send what the destination lacks, switch it to our version, check it, and tag the version."""
    finished_steps = destination.transfers.finished_steps
    while True:
        before = len(finished_steps)
        try:
            return _attempt(destination)
        except TransientError as error:
            # A long publication may fail often, as long as it gets further each time.
            if len(finished_steps) == before:
                raise
            log.warning("Going on with the publication. %s", error)


def _attempt(destination: Destination) -> Publication:
    ours = destination.manifest
    theirs, is_ours = published_ancestor(destination)
    lacking = destination.plan(theirs, is_ours)
    if theirs and not is_ours and not destination.has_tag(theirs.version):
        destination.tag_earlier(theirs)
    remember(destination.folder, ours)

    destination.transfers.expect(lacking)
    is_tagged = destination.has_tag(ours.version)
    if destination.switch() or not is_tagged:
        _check(destination)
    if not is_tagged:
        destination.tag()
    return destination.finish()


def _check(destination: Destination) -> None:
    """Raise unless the destination has all our files, and a sample reads back."""
    if wrong := destination.differences():
        raise TransientError(
            f"After the commit, {destination.name} differs from ours in {listed(wrong)}."
        )
    try:
        read_newest(destination.reader(), destination.manifest)
    except DamageError as error:
        raise TransientError(f"{destination.name} did not read back: {error}.") from None
