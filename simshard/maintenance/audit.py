"""Audit: check every byte of the current version."""

from simshard.execution import progress
from simshard.maintenance.damage import manifest_damage, shard_damage
from simshard.model.manifest import Manifest
from simshard.model.reports import Audit, Damage
from simshard.store.local import LocalStore


def audit(folder: LocalStore) -> Audit:
    """Check every file of the current version. It only reads, so ingests can go on meanwhile."""
    manifest = folder.manifest()
    damage = manifest_damage(folder, manifest)
    progress.expect("verify", len(manifest.shards), "shards")
    for shard in manifest.shards:
        damage += shard_damage(folder, shard)
        progress.advance("verify")
    return audit_report(folder, manifest, damage)


def audit_report(folder: LocalStore, manifest: Manifest, damage: list[Damage]) -> Audit:
    """Return the report on a version in which this damage was found."""
    return Audit(
        ok=not damage,
        path=folder.root,
        version=manifest.version,
        num_samples=sum(manifest.num_samples.values()),
        num_shards=len(manifest.shards),
        nbytes=sum(shard.tar.size for shard in manifest.shards),
        damage=damage,
    )
