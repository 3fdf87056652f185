"""Gathers the results of the commands that only read: `info`, `urls` and `verify`."""

from pathlib import Path
from typing import Any

from pydantic import Field

from simshard.model.errors import UsageError
from simshard.model.handoffs import Rejection
from simshard.model.manifest import FeatureStats, Manifest, Parent, Record, SplitManifest
from simshard.model.paths import is_url
from simshard.model.reports import Audit, KnownDamage
from simshard.model.schema import FeatureSchema
from simshard.model.wording import listed
from simshard.stages.decide import runs_in_state
from simshard.store.base import Store
from simshard.store.catalog.feature_rows import FeatureGroup, feature_groups
from simshard.store.catalog.recipes import recorded_recipes
from simshard.store.local import LocalStore
from simshard.store.schema.earlier import stored_schema
from simshard.store.state.known_damage import known_damage
from simshard.store.state.ledger import LEDGER
from simshard.store.state.recipe_status import RecipeStatus, recipe_status


class ListedFeature(FeatureSchema):
    """A feature's schema, the sizes of its axes, and the paths of its arrays."""

    shape: list[int | None]
    paths: list[str]


class DatasetFacts(RecipeStatus, KnownDamage):
    """The result of `simshard info`."""

    path: Path | str  # a folder, or a URL
    version: int
    created: str
    num_samples: dict[str, int]
    num_shards: dict[str, int]
    nbytes: dict[str, int]
    features: dict[str, dict[str, FeatureStats]]
    # pydantic's models have a method `schema`.
    feature_schemas: dict[str, ListedFeature] = Field(serialization_alias="schema")
    inputs: list[str]
    outputs: list[str]
    steps: str
    time_units: str | None
    feature_groups: list[FeatureGroup] = Field(exclude=True)
    infos: dict[str, Any]
    problem_definitions: list[str]
    quarantined: list[Rejection] = []
    held: list[Rejection] = []
    removed: list[str]
    parent: Parent | None
    is_ledger_damaged: bool = Field(default=False, exclude=True)


class ShardList(Record):
    """The result of `simshard urls`."""

    split: str
    num_samples: int
    urls: list[str]


def list_shards(dataset: str, name: str | None) -> ShardList:
    """Return the paths or URLs of a split's shards, for a folder or a bucket."""
    if is_url(dataset):
        from simshard.config.bucket import Bucket
        from simshard.config.loader import validated
        from simshard.publishing.bucket.layout import stored_objects
        from simshard.reading.streams import open_published

        url = validated(Bucket, {"url": dataset}, "simshard urls").url
        remote, manifest = open_published(url)
        name, split = _chosen_split(manifest, name)
        tars = (shard.tar for shard in split.shards)
        urls = [f"{url}/{path}" for path in stored_objects(tars, set(remote.files()))]
    else:
        folder = LocalStore(dataset)
        name, split = _chosen_split(folder.manifest(), name)
        urls = [str(folder.root / shard.tar.path) for shard in split.shards]
    return ShardList(split=name, num_samples=split.num_samples, urls=urls)


def _chosen_split(manifest: Manifest, name: str | None) -> tuple[str, SplitManifest]:
    """Return a split with its name: by default the only split, or else `train`."""
    splits = manifest.splits
    name = name or (next(iter(splits)) if len(splits) == 1 else "train")
    if name not in splits:
        raise UsageError(f'There is no split "{name}". Choose with --split: {listed(splits, 30)}.')
    return name, splits[name]


def describe_dataset(path: Path) -> DatasetFacts:
    """Return a dataset's splits, schema, recipes and quarantine, without reading an array.

    Samples are outdated by the last ingest's recipe or, if `path` is a configuration, by its own.
    """
    file, wanted, config = None, None, None
    if path.is_file() and path.suffix in (".yaml", ".yml"):
        from simshard.config.loader import load_config
        from simshard.stages.stored_runs import origin_of, recipe_of

        config = load_config(path)
        file, path, wanted = path, config.output, (origin_of(config), recipe_of(config))
    folder = LocalStore(path)
    manifest = folder.manifest()
    status = recipe_status(folder, manifest, wanted)
    if config and "exclude" in status.outdated_keys:
        from simshard.stages.result_names import result_names_for

        status = recipe_status(folder, manifest, wanted, result_names_for(config))
    ledger = LEDGER.read(folder)
    local = {
        **dict(known_damage(folder, manifest)),
        "reread_with": file,
        "is_ledger_damaged": LEDGER.problem(folder) is not None,
        "quarantined": runs_in_state(ledger, "quarantined"),
        "held": runs_in_state(ledger, "held"),
    }
    return _facts(folder.root, folder, manifest, status).model_copy(update=local)


def describe_published(url: str) -> DatasetFacts:
    """Return what the manifest at a URL says. The quarantine is not published."""
    from simshard.reading.streams import open_published

    remote, manifest = open_published(url)
    status = RecipeStatus(recipes=recorded_recipes(manifest), accepted=[])
    return _facts(remote.name, remote, manifest, status)


def _facts(
    path: Path | str, store: Store, manifest: Manifest, status: RecipeStatus
) -> DatasetFacts:
    splits, schema = manifest.splits.items(), stored_schema(store, manifest)
    return DatasetFacts(
        **dict(status),
        parent=manifest.parent,
        path=path,
        version=manifest.version,
        created=manifest.created,
        num_samples=manifest.num_samples,
        num_shards={name: len(split.shards) for name, split in splits},
        nbytes={name: split.nbytes for name, split in splits},
        features={name: split.stats for name, split in splits},
        feature_schemas={
            name: ListedFeature(
                **dict(feature), shape=schema.shape(name), paths=list(schema.paths(name).arrays)
            )
            for name, feature in schema.items()
        },
        inputs=schema.inputs,
        outputs=schema.outputs,
        steps=schema.steps,
        time_units=schema.time_units,
        feature_groups=feature_groups(schema, manifest),
        infos=manifest.metadata.infos,
        problem_definitions=list(manifest.metadata.problem_definitions),
        removed=manifest.removed,
    )


def audit_dataset(path: Path, config_file: Path | None = None) -> Audit:
    """Check every byte of a dataset's kept versions, and return any damage."""
    from simshard.maintenance.audit import audit

    return audit(LocalStore(path), config_file)


def audit_published(url: str) -> Audit:
    """Fetch every byte of the current version at a URL, and return any damage."""
    from simshard.maintenance.audit import audit_remote
    from simshard.reading.streams import open_published

    return audit_remote(*open_published(url))
