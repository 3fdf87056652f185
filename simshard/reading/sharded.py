"""A split in simshard's format."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from simshard.model.manifest import Manifest
from simshard.model.sample import Sample
from simshard.reading.selection import Times, select_steps
from simshard.reading.split import Split
from simshard.store.location import Location
from simshard.store.lookup import Lookup
from simshard.store.schema import merge_schemas
from simshard.store.shard_reader import StoredSample

if TYPE_CHECKING:
    import pandas

_FIXED_COLUMNS = ["run", "split", "position", "steps", "nbytes"]


class ShardedSplit(Split):
    def __init__(self, name: str, lookup: Lookup, node_types: dict[str, str], verify: bool) -> None:
        super().__init__(name, lookup.split.num_samples, node_types)
        self._lookup = lookup
        self._verify = verify

    def scan(
        self, positions: Iterable[int], paths: Collection[str] | None, times: Times | None = None
    ) -> Iterator[Sample]:
        def load(stored: StoredSample) -> Sample:
            count = len(stored.description["times"])
            steps = None if times is None else select_steps(times, count)
            return stored.load(steps, paths, self._verify)

        return self._lookup.each(positions, load)

    @property
    def stats(self) -> dict[str, dict[str, Any]]:
        """By feature path: `min`, `max`, `mean` and `variance` of its `count` finite values."""
        return {path: stats.model_dump() for path, stats in self._lookup.split.stats.items()}

    @property
    def catalog(self) -> "pandas.DataFrame":
        """A row per sample, from the catalog files alone.

        After `run`, `split`, `position`, `steps` and `nbytes` come the parameters by name, and
        each other feature's `<path>.min`, `.max`, `.mean` and `.variance`.
        """
        import pandas

        from simshard.store.catalog import read_catalog

        columns = [*_FIXED_COLUMNS, "parameters", "features"]
        rows = read_catalog(self._lookup.location, self._lookup.split.shards, columns).to_pylist()
        return pandas.DataFrame(map(_record, rows), columns=None if rows else _FIXED_COLUMNS)


def _record(row: dict[str, Any]) -> dict[str, Any]:
    record = {column: row[column] for column in _FIXED_COLUMNS}
    parameters = json.loads(row["parameters"])
    for name, value in parameters.items():
        record[f"Global/{name}" if name in _FIXED_COLUMNS else name] = value
    for feature in row["features"]:
        path = feature["path"]
        if feature["finite"] and path.removeprefix("Global/") not in parameters:
            record |= {f"{path}.{key}": feature[key] for key in ("min", "max", "mean", "variance")}
    return record


def sharded_splits(location: Location, manifest: Manifest, verify: bool = True) -> dict[str, Split]:
    nodes = merge_schemas(split.contents for split in manifest.splits.values()).nodes
    types = {path: node.type for path, node in nodes.items()}
    return {
        name: ShardedSplit(name, Lookup(location, split), types, verify)
        for name, split in manifest.splits.items()
    }
