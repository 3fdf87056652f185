"""Lists which samples a version has in which shard, also where a shard is damaged."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from simshard.maintenance.salvage import salvage
from simshard.model.errors import DamageError
from simshard.model.manifest import Manifest, Metadata, Shard
from simshard.store.local import LocalStore

Place = tuple[str, str]  # a split and a key, which no other run is ever given


class ListedSample(NamedTuple):
    """What a shard's index and its catalog both say of a sample."""

    place: Place
    run: str
    checksum: str


Listing = dict[Shard, list[ListedSample]]


def list_samples(folder: LocalStore, manifest: Manifest) -> Listing:
    """List the samples of each of a version's shards."""
    return {shard: list_shard(folder, shard) for shard in manifest.shards}


def list_shard(folder: LocalStore, shard: Shard) -> list[ListedSample]:
    """List a shard's samples, from its index or else from what is left of it."""
    try:
        found = [(entry["key"], entry["run"], entry["json_xxh3"]) for entry in folder.index(shard)]
    except DamageError:
        found = [(sample.key, sample.run, sample.checksum) for sample in salvage(folder, shard)]
    split = shard.split
    return [ListedSample((split, key), run, xxh3) for key, run, xxh3 in found]


def shards_holding(listing: Listing, runs: Collection[str]) -> list[Shard]:
    """Return the shards that have a sample of any of these runs."""
    return [shard for shard, own in listing.items() if any(sample.run in runs for sample in own)]


def positions(listing: Listing, without: Collection[str] = ()) -> dict[Place, int]:
    """Return each sample's position in its split, once the runs `without` have left."""
    found, counts = {}, Counter[str]()
    for sample in (s for samples in listing.values() for s in samples if s.run not in without):
        found[sample.place] = counts[split := sample.place[0]]
        counts[split] += 1
    return found


def following(metadata: Metadata, old: dict[Place, int], new: dict[Place, int]) -> Metadata:
    """Return metadata whose problem definitions follow samples from `old` positions to `new`."""
    return metadata.renumbered({(place[0], old[place]): new[place] for place in old.keys() & new})
