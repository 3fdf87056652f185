"""Finds the damaged files of a dataset, and the samples that they affect."""

from io import RawIOBase

from simshard.model.errors import DamageError, explain
from simshard.model.manifest import Manifest, Shard
from simshard.model.reports import Damage
from simshard.store.base import MANIFEST, Store
from simshard.store.catalog.table import read_catalog
from simshard.store.files import checksum_of_range
from simshard.store.local import LocalStore
from simshard.store.shard_reader import StoredSample, sample_label
from simshard.store.shard_writer import IndexEntry
from simshard.store.streaming import check_sample


def manifest_damage(folder: LocalStore, manifest: Manifest) -> list[Damage]:
    """Compare the manifest with its copy in `versions/`."""
    copy = folder.version_file(manifest.version)
    try:
        if not copy.exists() or folder.parse(copy) == manifest:
            return []
        problem = f"{MANIFEST} differs from its copy, versions/{copy.name}"
    except DamageError as error:
        problem = str(error)
    return [Damage(file=MANIFEST, problem=problem)]


def shard_damage(store: Store, shard: Shard) -> list[Damage]:
    """Check a shard's three files, and name the samples that any damage affects.

    The index and the catalog both list the samples, so either can name them if the other is lost.
    """
    problems = {}
    entries: list[IndexEntry] = []
    rows = []
    try:
        entries = store.index(shard)
    except (DamageError, OSError) as error:
        problems[shard.index.path] = explain(error)
    try:
        rows = read_catalog(store, [shard], ["key", "run"]).to_pylist()
    except (DamageError, OSError) as error:
        problems[shard.catalog.path] = explain(error)
    every = list(map(sample_label, entries or rows))
    found = [
        Damage(file=path, problem=f"{problem} (it belongs to {shard.tar.path})", samples=every)
        for path, problem in problems.items()
    ]

    tar = shard.tar
    try:
        size = store.size_of(tar)
        if size == tar.size and store.checksum_of(tar) == tar.xxh3:
            return found
        with store.open(tar) as file:
            hit = [sample_label(e) for e in entries if e["end"] > size or not _is_intact(file, e)]
        # If each sample is whole, the damage is in the tar's end, which follows the last.
        hit = hit or every[-1:]
        problem = f"{tar.path} does not match its checksum"
        if size != tar.size:
            problem = f"{tar.path} has {size:,} bytes instead of {tar.size:,}"
    except DamageError as error:
        problem, hit = str(error), every
    except OSError as error:
        problem, hit = f"{tar.path} cannot be read: {error.strerror}", every
    return [*found, Damage(file=tar.path, problem=problem, samples=hit if entries else every)]


def _is_intact(file: RawIOBase, entry: IndexEntry) -> bool:
    if checksum_of_range(file, entry["start"], entry["end"] - entry["start"]) != entry["xxh3"]:
        return False
    try:
        # Its own bytes are whole, but a mesh that it shares lies among another sample's.
        if any(offset < entry["start"] for offset in entry["members"]):
            check_sample(StoredSample(file, entry))
    except DamageError:
        return False
    return True
