"""Repair: rebuild what an audit finds damaged, and give up the history that cannot be rebuilt."""

from pathlib import Path

from simshard.config.settings import DatasetConfig
from simshard.maintenance.audit import audit_report, damage_to_shards
from simshard.maintenance.rebuild import Rebuilder
from simshard.model.errors import DamageError
from simshard.model.handoffs import Rejection, VerifiedShard
from simshard.model.manifest import Change, Manifest, Shard
from simshard.model.reports import UNKNOWN_RUNS, Audit, Damage
from simshard.store.base import MANIFEST, manifest_bytes
from simshard.store.commit import commit, next_manifest, only_writer
from simshard.store.files import sync
from simshard.store.history import set_versions_aside, unneeded_files
from simshard.store.integrity.damage import older_shard_damage, read_history, state_damage
from simshard.store.integrity.ownership import advice_without_copy, fitting_copy
from simshard.store.local import LocalStore
from simshard.store.state.known_damage import record_damage
from simshard.writing.derived_files import derived_files
from simshard.writing.plan import plan_shard
from simshard.writing.read_back import write_and_verify
from simshard.writing.workspace import workspace

_WAITS = (
    "its run is read differently today, which can be stored once the lost runs are back. Or remove "
    "it with those, let it in again with remove --undo, and ingest."
)


def repair(config: DatasetConfig, config_file: Path | None = None) -> Audit:
    """Audit the dataset, and rebuild each damaged shard whose samples can all be had again.

    `config_file` is where `config` came from, for the advice on what is left.
    """
    folder = LocalStore(config.output)
    repaired = _restore_manifest(folder)
    # Noted first, since every writer begins by mending this copy.
    repaired += _damage_to_own_copy(folder)
    with workspace(config) as executor:
        repaired += [_set_record_aside(folder, damage) for damage in state_damage(folder)]
        rebuilder = Rebuilder(config, executor)
        found = damage_to_shards(folder, folder.committed())
        remaining, lost, replaced = _repair_current(folder, rebuilder, found)
        now = folder.committed()
        mended, unmended = _repair_history(folder, rebuilder, now)
        repaired += [damage for damage in found if damage not in remaining] + mended
        # While the current version lacks samples, an older one may be the last that has them.
        given_up = [] if lost else _give_up(folder, now, unmended)
        remaining += unmended if lost else []
        after = audit_report(folder.root, now, record_damage(folder, now, remaining, config_file))
    done = {"repaired": repaired, "replaced": replaced, "lost": lost, "lost_versions": given_up}
    return after.model_copy(update=done)


def _give_up(folder: LocalStore, current: Manifest, unmended: list[Damage]) -> list[int]:
    """Set aside the versions that this damage affects, with their files, and list them."""
    versions = sorted({version for damage in unmended for version in damage.versions})
    set_versions_aside(folder, current, versions)
    for file in unneeded_files(folder, current) if versions else ():
        folder.set_aside(file)
    return versions


def _restore_manifest(folder: LocalStore) -> list[Damage]:
    """Put the latest copy in place of a lost or damaged manifest, if the shard files fit it."""
    try:
        folder.committed()
        return []
    except DamageError:
        if not folder.versions():
            raise
    with only_writer(folder):
        try:
            folder.committed()
            return []
        except DamageError as error:
            copy = fitting_copy(folder)
            if copy is None or copy.version != folder.versions()[-1]:
                raise DamageError(f"{error} {advice_without_copy(folder)}") from None
            if (folder.root / MANIFEST).exists():
                folder.set_aside(folder.root / MANIFEST)
            folder.write(folder.root / MANIFEST, manifest_bytes(copy))
            return [Damage(file=MANIFEST, problem=str(error))]


def _damage_to_own_copy(folder: LocalStore) -> list[Damage]:
    version = folder.committed().version
    try:
        if version in folder.versions():
            folder.read_version(version)
    except DamageError as error:
        return [Damage(file=f"versions/{folder.version_file(version).name}", problem=str(error))]
    return []


def _set_record_aside(folder: LocalStore, damage: Damage) -> Damage:
    """Move a damaged file of `.simshard/` away, since nothing can rebuild it, and say so."""
    kept = folder.set_aside(folder.root / damage.file).relative_to(folder.root)
    return damage.model_copy(update={"problem": f"{damage.problem} It is kept as {kept}."})


def _repair_current(
    folder: LocalStore, rebuilder: Rebuilder, found: list[Damage]
) -> tuple[list[Damage], list[Rejection], list[str]]:
    """Rebuild the current version's damaged shards.

    Return the damage that is left, the runs that it lacks, and those that got today's reading.
    """
    base, damaged = folder.committed(), {damage.file for damage in found}
    changed: dict[Shard, VerifiedShard] = {}
    lost: list[Rejection] = []
    left: set[str] = set()
    for shard in (s for s in base.shards if any(file.path in damaged for file in s.files)):
        verified, missing = _rebuild(folder, rebuilder, base, shard, may_replace=True)
        if verified is None:
            lost += missing
            left.update(file.path for file in shard.files)
        elif verified.shard != shard:
            changed[shard] = verified
    # A new version needs all its files, and its statistics need every catalog of a changed split.
    unmended = left & damaged
    lacks_files = not all((folder.root / path).exists() for path in unmended)
    stuck = {s.split for s in base.shards if lacks_files or s.catalog.path in unmended}
    for shard in [shard for shard in changed if shard.split in stuck]:
        left.update(file.path for file in set(shard.files) - set(changed.pop(shard).shard.files))
    replaced: list[str] = []
    for shard, runs in rebuilder.replaced.items():
        if shard in changed:
            replaced += runs
        else:
            lost += [Rejection(run=run, reason=_WAITS) for run in runs]
    if changed:
        draft = next_manifest(folder, base, changed.values(), base.layout)
        change = Change(action="repair", replaced=len(replaced))
        commit(folder, draft.model_copy(update={"change": change}), derived_files)
    return [damage for damage in found if damage.file in left], lost, replaced


def _repair_history(
    folder: LocalStore, rebuilder: Rebuilder, current: Manifest
) -> tuple[list[Damage], list[Damage]]:
    """Rebuild the damaged shards of older versions. Return what was mended, and what was not."""
    mended = []
    unmended, shards = read_history(folder, current)
    for shard, versions in shards.items():
        if found := older_shard_damage(folder, shard, versions):
            _rebuild(folder, rebuilder, current, shard, may_replace=False)
            left = older_shard_damage(folder, shard, versions)
            mended += [damage for damage in found if damage.file not in {d.file for d in left}]
            unmended += left
    return mended, unmended


def _rebuild(
    folder: LocalStore, rebuilder: Rebuilder, current: Manifest, shard: Shard, may_replace: bool
) -> tuple[VerifiedShard | None, list[Rejection]]:
    """Write a shard again and return it, or else return the runs that this would need.

    Files that have the original bytes go over the damaged ones at once. They keep their names,
    which mends other versions and open readers too.
    """
    try:
        items, missing = rebuilder.items(shard, may_replace=may_replace)
    except DamageError as error:
        return None, [Rejection(run=UNKNOWN_RUNS, reason=str(error))]
    if missing:
        return None, missing
    verified = write_and_verify(plan_shard(folder, shard.number, items, current.layout))
    in_use = set(current.files)
    for file in set(shard.files) & set(verified.shard.files):
        target = folder.root / file.path if file in in_use else folder.retired_file(file)
        folder.move(folder.staged / file.path, target)
        sync(target.parent)
    return verified, []
