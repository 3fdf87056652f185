"""Repair: rebuild the shards that an audit finds damaged."""

from pathlib import Path

from simshard.config.settings import DatasetConfig
from simshard.maintenance.audit import audit, audit_report
from simshard.maintenance.rebuild import Rebuilder
from simshard.model.errors import DamageError
from simshard.model.handoffs import Rejection, VerifiedShard
from simshard.model.manifest import Change, Shard
from simshard.model.reports import UNKNOWN_RUNS, Audit
from simshard.store.commit import commit, next_manifest, restore_manifest_copy
from simshard.store.files import sync
from simshard.store.local import LocalStore
from simshard.store.state.known_damage import record_damage
from simshard.writing.derived_files import derived_files
from simshard.writing.plan import plan_shard
from simshard.writing.read_back import write_and_verify
from simshard.writing.workspace import workspace


def repair(config: DatasetConfig, config_file: Path | None = None) -> Audit:
    """Audit the dataset, and rebuild each damaged shard whose samples can all be had again.

    `config_file` is where `config` came from, for the advice on what is left.
    """
    folder = LocalStore(config.output)
    folder.committed()
    with workspace(config) as executor:
        found, base = audit(folder, config_file).damage, folder.committed()
        damaged = {damage.file for damage in found}
        rebuilder = Rebuilder(config, executor)
        changed: list[VerifiedShard] = []
        lost: list[Rejection] = []
        left: set[str] = set()
        for shard in (s for s in base.shards if any(file.path in damaged for file in s.files)):
            try:
                items, missing = rebuilder.items(shard)
            except DamageError as error:
                missing = [Rejection(run=UNKNOWN_RUNS, reason=str(error))]
            if missing:
                lost += missing
                left.update(file.path for file in shard.files)
                continue
            verified = write_and_verify(plan_shard(folder, shard.number, items, base.layout))
            _put_back(folder, shard, verified.shard)
            changed += [verified] if verified.shard != shard else []
        restore_manifest_copy(folder)
        # A lost catalog cannot be had again byte for byte, so it takes a new version, whose
        # statistics need every other catalog of the split.
        unmended = left & damaged
        stuck = {shard.split for shard in base.shards if shard.catalog.path in unmended}
        left.update(s.catalog.path for name in stuck for s in base.splits[name].shards)
        if changed := [each for each in changed if each.plan.split not in stuck]:
            draft = next_manifest(folder, base, changed, base.layout)
            commit(
                folder, draft.model_copy(update={"change": Change(action="repair")}), derived_files
            )
        now, remaining = folder.committed(), [each for each in found if each.file in left]
        after = audit_report(folder.root, now, record_damage(folder, now, remaining, config_file))
    repaired = [each for each in found if each.file not in left]
    return after.model_copy(update={"repaired": repaired, "lost": lost})


def _put_back(folder: LocalStore, old: Shard, new: Shard) -> None:
    """Move rebuilt files that have the original bytes over the damaged ones.

    They keep their names, which mends older versions and open readers too.
    """
    for file in set(old.files) & set(new.files):
        target = folder.root / file.path
        target.parent.mkdir(parents=True, exist_ok=True)
        (folder.staged / file.path).replace(target)
        sync(target.parent)
