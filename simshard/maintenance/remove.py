"""Remove: take runs out of a dataset, and keep them out."""

from collections.abc import Collection

from simshard.config.settings import DatasetConfig
from simshard.execution import progress
from simshard.maintenance.listing import following, list_samples, positions, shards_holding
from simshard.maintenance.rebuild import Rebuilder
from simshard.model.errors import UsageError
from simshard.model.manifest import Change, Manifest
from simshard.model.reports import Removal
from simshard.model.wording import did_you_mean, listed
from simshard.stages.commit import dataset_status
from simshard.store.commit import commit, next_manifest
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER
from simshard.writing.derived_files import derived_files
from simshard.writing.plan import plan_shard
from simshard.writing.read_back import write_and_verify
from simshard.writing.workspace import workspace


def remove(config: DatasetConfig, runs: Collection[str]) -> Removal:
    """Take runs out, by writing again only the shards that hold them.

    One unknown id stops it before anything is changed.
    """
    folder = LocalStore(config.output)
    folder.committed()
    with workspace(config) as executor:
        base, ledger = folder.committed(), LEDGER.require(folder)
        listing = list_samples(folder, base)
        stored = (sample.run for samples in listing.values() for sample in samples)
        known = {*base.removed, *ledger.quarantined, *stored}
        _check_known(runs, known, f"{folder.root} has no run")
        if removing := set(runs) - set(base.removed):
            touched = shards_holding(listing, removing)
            progress.expect("write", len(touched), "shards")
            rebuilder, verified = Rebuilder(config, executor), []
            for shard in touched:
                if items := rebuilder.whole_items(shard, removing, "removed"):
                    plan = plan_shard(folder, shard.number, items, base.layout)
                    verified.append(write_and_verify(plan))
                progress.advance("write")
            draft = next_manifest(folder, base, verified, base.layout, touched)
            staying = positions(listing, without=removing)
            update = {
                "metadata": following(base.metadata, positions(listing), staying),
                "removed": sorted({*base.removed, *removing}),
                "restored": {run: at for run, at in base.restored.items() if run not in removing},
                "change": Change(action="remove", removed=_count(base) - _count(draft)),
            }
            commit(folder, draft.model_copy(update=update), derived_files)
        LEDGER.write(folder, ledger.without(set(runs)))
        return Removal(**dataset_status(config.output), runs=sorted(removing), undone=False)


def allow_again(config: DatasetConfig, runs: Collection[str]) -> Removal:
    """Let the next ingest take removed runs again."""
    folder = LocalStore(config.output)
    folder.committed()
    with workspace(config):
        base = folder.committed()
        _check_known(runs, base.removed, f"{folder.root} has no removed run")
        update = {
            "removed": [run for run in base.removed if run not in runs],
            "change": Change(action="undo remove"),
        }
        commit(
            folder,
            next_manifest(folder, base, [], base.layout).model_copy(update=update),
            derived_files,
        )
        return Removal(**dataset_status(config.output), runs=sorted(set(runs)), undone=True)


def _check_known(runs: Collection[str], known: Collection[str], lacks: str) -> None:
    if unknown := [run for run in runs if run not in known]:
        names = listed(f'"{run}"' for run in unknown)
        raise UsageError(f"{lacks} {names}.{did_you_mean(unknown[0], known)} Nothing was changed.")


def _count(manifest: Manifest) -> int:
    return sum(manifest.num_samples.values())
