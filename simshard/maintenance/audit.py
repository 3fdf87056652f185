"""Audit: check every byte of a dataset."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from simshard.execution import progress
from simshard.model.manifest import Manifest
from simshard.model.reports import Audit, Damage, KnownDamage
from simshard.remote.store import RemoteStore
from simshard.store.base import Store
from simshard.store.integrity.damage import (
    manifest_damage,
    older_shard_damage,
    read_history,
    shard_damage,
    state_damage,
)
from simshard.store.local import LocalStore
from simshard.store.state.known_damage import record_damage

_STREAMS_AT_ONCE = 4


def audit(folder: LocalStore, config_file: Path | None = None) -> Audit:
    """Check every file of every kept version, and record any damage.

    It takes no lock, so ingests can go on meanwhile. `config_file` is for the advice on a repair.
    """
    manifest = folder.manifest()
    # By a manifest that is not this folder's, every shard would seem lost.
    damage = manifest_damage(folder) or [
        *damage_to_shards(folder, manifest),
        *_damage_to_history(folder, manifest),
        *state_damage(folder),
    ]
    if damage and folder.committed().oldest_version > manifest.version:
        return audit(folder, config_file)  # The whole dataset was replaced meanwhile.
    return audit_report(folder.root, manifest, record_damage(folder, manifest, damage, config_file))


def audit_remote(remote: RemoteStore, manifest: Manifest) -> Audit:
    """Check every file of a published version. `remote` must have no cache."""
    found = KnownDamage(damage=damage_to_shards(remote, manifest))
    return audit_report(remote.name, manifest, found)


def damage_to_shards(store: Store, manifest: Manifest) -> list[Damage]:
    """Check every file of one version's shards."""
    progress.expect("verify", len(manifest.shards), "shards")
    damage = []
    with ThreadPoolExecutor(_STREAMS_AT_ONCE if store.is_remote else 1) as threads:
        for found in threads.map(partial(shard_damage, store), manifest.shards):
            damage += found
            progress.advance("verify")
    return damage


def _damage_to_history(folder: LocalStore, manifest: Manifest) -> list[Damage]:
    damage, shards = read_history(folder, manifest)
    progress.expect("verify", len(shards), "shards")
    for shard, versions in shards.items():
        damage += older_shard_damage(folder, shard, versions)
        progress.advance("verify")
    return damage


def audit_report(path: Path | str, manifest: Manifest, found: KnownDamage) -> Audit:
    """Return the report on a version in which this damage was found."""
    return Audit(
        ok=not found.damage,
        path=path,
        version=manifest.version,
        num_samples=sum(manifest.num_samples.values()),
        num_shards=len(manifest.shards),
        nbytes=sum(shard.tar.size for shard in manifest.shards),
        **dict(found),
    )
