"""Gathers the results of the commands that only read: `info`, `log`, `urls` and `verify`."""

from pathlib import Path
from typing import Any

from simshard.model.errors import UsageError
from simshard.model.handoffs import Rejection
from simshard.model.manifest import FeatureStats, Parent, Record
from simshard.model.reports import Audit
from simshard.model.wording import listed
from simshard.store.history import Version, list_versions
from simshard.store.local import LocalStore
from simshard.store.state.ledger import read_ledger, rejections
from simshard.store.state.recipe_status import RecipeStatus, recipe_status


class DatasetFacts(RecipeStatus):
    """The result of `simshard info`."""

    path: Path
    version: int
    created: str
    num_samples: dict[str, int]
    num_shards: dict[str, int]
    nbytes: dict[str, int]
    features: dict[str, dict[str, FeatureStats]]
    infos: dict[str, Any]
    problem_definitions: list[str]
    quarantined: list[Rejection]
    removed: list[str]
    parent: Parent | None


class Log(Record):
    """The result of `simshard log`."""

    path: Path
    versions: list[Version]


class ShardList(Record):
    """The result of `simshard urls`."""

    split: str
    num_samples: int
    urls: list[str]


def list_shards(path: Path, name: str | None) -> ShardList:
    """Return the paths of a split's shards: by default of the only split, or else of `train`."""
    folder = LocalStore(path)
    splits = folder.manifest().splits
    name = name or (next(iter(splits)) if len(splits) == 1 else "train")
    if name not in splits:
        raise UsageError(f'There is no split "{name}". Choose with --split: {listed(splits, 30)}.')
    urls = [str(folder.root / shard.tar.path) for shard in splits[name].shards]
    return ShardList(split=name, num_samples=splits[name].num_samples, urls=urls)


def describe_dataset(path: Path) -> DatasetFacts:
    """Return a dataset's splits, features, recipes and quarantine, without reading a shard.

    Samples are outdated by the last ingest's recipe or, if `path` is a configuration, by its own.
    """
    wanted = None
    if path.is_file() and path.suffix in (".yaml", ".yml"):
        from simshard.config.loader import load_config
        from simshard.stages.stored_runs import origin_of, recipe_of

        config = load_config(path)
        path, wanted = config.output, (origin_of(config), recipe_of(config))
    folder = LocalStore(path)
    manifest = folder.manifest()
    splits = manifest.splits.items()
    return DatasetFacts(
        **dict(recipe_status(folder, manifest, wanted)),
        parent=manifest.parent,
        path=folder.root,
        version=manifest.version,
        created=manifest.created,
        num_samples=manifest.num_samples,
        num_shards={name: len(split.shards) for name, split in splits},
        nbytes={name: split.nbytes for name, split in splits},
        features={name: split.stats for name, split in splits},
        infos=manifest.metadata.infos,
        problem_definitions=list(manifest.metadata.problem_definitions),
        quarantined=rejections(read_ledger(folder).quarantined),
        removed=manifest.removed,
    )


def audit_dataset(path: Path) -> Audit:
    """Check every byte of a dataset's current version, and return any damage."""
    from simshard.maintenance.audit import audit

    return audit(LocalStore(path))


def read_log(path: Path) -> Log:
    """Return the versions that a dataset has kept."""
    folder = LocalStore(path)
    return Log(path=folder.root, versions=list_versions(folder, folder.manifest()))
