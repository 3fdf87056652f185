"""Finds the damaged files of a dataset, and the samples that they affect."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import RawIOBase
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import DamageError, SimshardError, explain
from simshard.model.manifest import Manifest, Shard
from simshard.model.reports import Damage, KnownDamage
from simshard.store.base import MANIFEST, Store
from simshard.store.catalog.table import read_catalog
from simshard.store.files import checksum_of_range
from simshard.store.integrity.commit_note import COMMIT_NOTE
from simshard.store.integrity.ownership import checked_inventory
from simshard.store.local import LocalStore
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import IndexEntry
from simshard.store.state import small_files
from simshard.store.state.known_damage import add_damage
from simshard.store.state.ledger import LEDGER
from simshard.store.state.saved_settings import SETTINGS
from simshard.store.stored_sample import StoredSample, sample_label


@contextmanager
def recording_damage(folder: LocalStore) -> Iterator[None]:
    """Record the damage that ends the block, and add the command that repairs it to the error."""
    try:
        yield
    except DamageError as error:
        is_advised = "simshard verify --repair" in explain(error)
        if not is_advised and (lines := note_damage(folder, error).damage_lines()):
            error.add_note("\n".join(lines))
        raise


def note_damage(folder: LocalStore, *errors: DamageError) -> KnownDamage:
    """Check the files that the errors name, record their damage, and return all that is known.

    It leaves the other shards to an audit, since reading them may take hours.
    """
    text = "\n".join(map(str, errors))

    def is_named(shard: Shard) -> bool:
        return any(file.path in text for file in shard.files)

    with suppress(SimshardError, OSError):
        manifest = folder.committed()
        # By a manifest that is not this folder's, every shard would seem lost.
        checked_inventory(folder, manifest)
        found = [d for s in filter(is_named, manifest.shards) for d in shard_damage(folder, s)]
        if not found:
            history = read_history(folder, manifest)
            found = [damage for damage in history.damage if damage.file in text]
            for shard in filter(is_named, history.shards):
                found += older_shard_damage(folder, shard, history.shards[shard])
        if found:
            return add_damage(folder, manifest, found)
    return KnownDamage()


def manifest_damage(folder: LocalStore) -> list[Damage]:
    """Check that the manifest belongs to the folder, as every writer does."""
    problems: list[str] = []
    # A writer at work may show a state that never was, but not the same one twice in a row.
    while len(problems) < 2 or problems[-1] != problems[-2]:
        try:
            checked_inventory(folder, folder.current())
            return []
        except DamageError as error:
            problems.append(str(error))
    return [Damage(file=MANIFEST, problem=problems[-1].replace(" Nothing was changed.", ""))]


def state_damage(folder: LocalStore) -> list[Damage]:
    """Check the files in `.simshard/`, but for the record of damage, which an audit replaces."""
    found = []
    for kind in (LEDGER, SETTINGS, COMMIT_NOTE, *small_files.KINDS):
        for file in kind.present(folder):
            if problem := file.problem(folder):
                found.append(Damage(file=_name(folder, file.path(folder)), problem=problem))
    return found


class History(NamedTuple):
    """What the copies in `versions/` show."""

    damage: list[Damage]  # to the copies themselves
    shards: dict[Shard, list[int]]  # those that only older versions have, with their numbers


def read_history(folder: LocalStore, manifest: Manifest) -> History:
    """Read the copies of the manifests of this version's history."""
    current, history = set(manifest.shards), History([], {})
    for version in (v for v in folder.versions() if v >= manifest.oldest_version):
        try:
            shards = folder.read_version(version).shards
        except DamageError as error:
            # One that a compaction has pruned meanwhile is not damaged.
            if (copy := folder.version_file(version)).exists():
                lost = [] if version == manifest.version else [version]
                damage = Damage(file=_name(folder, copy), problem=str(error), versions=lost)
                history.damage.append(damage)
            continue
        for shard in [s for s in shards if s not in current] if version < manifest.version else ():
            history.shards.setdefault(shard, []).append(version)
    return history


def older_shard_damage(folder: LocalStore, shard: Shard, versions: list[int]) -> list[Damage]:
    """Check a shard that only these older versions have. Its files are named where they lie."""
    if not (found := shard_damage(folder, shard)):
        return []
    # A writer may have pruned or replaced those versions meanwhile.
    now = folder.committed()
    kept, current = sorted(set(versions).intersection(folder.history(now))), set(now.files)
    places = {
        file.path: _name(folder, folder.retired_file(file))
        for file in shard.files
        if file not in current
    }
    return [
        Damage(
            file=places[damage.file],
            problem=damage.problem.replace(damage.file, places[damage.file]),
            samples=damage.samples,
            versions=kept,
        )
        for damage in found
        if kept and damage.file in places
    ]


def _name(folder: LocalStore, path: Path) -> str:
    return path.relative_to(folder.root).as_posix()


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
            StoredSample(ShardBytes(file), entry).check()
    except DamageError:
        return False
    return True
