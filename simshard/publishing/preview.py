"""Reads one sample of a dataset: for the card's picture, or to check a publication."""

from simshard.model.errors import describe, log
from simshard.model.manifest import Manifest
from simshard.store.base import Store
from simshard.store.stored_split import stored_split


def picture_of(store: Store, manifest: Manifest) -> bytes | None:
    """Return a PNG of the first sample's main fields, or None if it cannot be drawn."""
    if (split := manifest.first_filled_split) is None:
        return None
    from simshard.drawing.sample import overview

    try:
        return overview(store, manifest, split, 0)
    except Exception as error:
        # Damage is found again when the shard is sent, and nothing else is worth stopping for.
        log.warning("The card has no picture. %s", describe(error))
        return None


def read_newest(store: Store, manifest: Manifest) -> None:
    """Check the last time step of the first split's last sample against its checksums."""
    if name := manifest.first_filled_split:
        split = manifest.splits[name]
        stored_split(store, split).read(split.num_samples - 1, lambda stored: stored.check([-1]))
