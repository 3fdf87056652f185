"""Gives a schema to a dataset that an earlier release wrote, from its samples' descriptions."""

from contextlib import suppress
from functools import partial

from simshard.model.errors import SimshardError
from simshard.model.manifest import Manifest
from simshard.model.schema import StoredSchema
from simshard.store.base import Store
from simshard.store.schema.facts import by_path, merged
from simshard.store.schema.mapping import Schema, SchemaSource
from simshard.store.schema.stated import TIME_UNITS, stated_by, stated_in
from simshard.store.shards import IndexedShard
from simshard.store.stored_sample import StoredSample
from simshard.store.stored_split import stored_split


def stored_schema(
    store: Store, manifest: Manifest, kind: type[IndexedShard] = IndexedShard
) -> Schema:
    """Return a dataset's schema. Nothing is read until it is used, or if the manifest has it."""
    # A split is pickled with its schema, which has no use for the other shards.
    splits = {
        name: split.model_copy(update={"shards": split.shards[:1]})
        for name, split in manifest.splits.items()
    }
    manifest = manifest.model_copy(update={"splits": splits})
    return Schema([partial(recorded_source, store, manifest, kind)])


def _stated(sample: StoredSample) -> str:
    if sample.outline.find(TIME_UNITS):
        return stated_by(sample.load([0], {TIME_UNITS}), sample.outline, {})
    return stated_in(sample.outline)


def recorded_source(
    store: Store, manifest: Manifest, kind: type[IndexedShard] = IndexedShard
) -> SchemaSource:
    """Return a manifest's schema, or without one what the first sample of each split states."""
    texts = []
    for split in () if manifest.stored_schema else manifest.splits.values():
        # Whoever reads that sample is told of its damage. The nodes still show a part.
        with suppress(SimshardError, OSError):
            if split.num_samples:
                texts.append(stored_split(store, split, kind).read(0, _stated))
    stated = {path: merged(parts) for path, parts in by_path(texts).items()}
    return SchemaSource.of(manifest, StoredSchema(stated=stated))
