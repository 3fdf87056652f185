"""One split: random access through the shards' indexes."""

import json
import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from simshard.model.errors import DamageError
from simshard.model.manifest import Shard, SplitManifest
from simshard.model.sample import Sample
from simshard.model.wording import counted
from simshard.reading.selection import Times, select_paths, select_steps
from simshard.store.folder import Folder
from simshard.store.names import sample_key
from simshard.store.shard_reader import StoredSample, naming_damage
from simshard.store.shard_writer import IndexEntry

if TYPE_CHECKING:
    import pandas

# Indexes stay in memory for about this many samples, at under 1 kB each.
_INDEXED_SAMPLES = 200_000


class Split(Sequence[Sample]):
    """A sequence of samples. It keeps no file open, so it can be pickled, forked and shared."""

    def __init__(self, name: str, folder: Folder, manifest: SplitManifest, verify: bool) -> None:
        self.name = name
        self._folder = folder
        self._manifest = manifest
        self._verify = verify
        sizes = [shard.num_samples for shard in manifest.shards]
        self._starts = [0, *accumulate(sizes)]
        self._index = lru_cache(_INDEXED_SAMPLES // max([1, *sizes]) + 1)(folder.index)

    def __reduce__(self) -> tuple[Any, ...]:
        return Split, (self.name, self._folder, self._manifest, self._verify)

    def __len__(self) -> int:
        return self._manifest.num_samples

    def __iter__(self) -> Iterator[Sample]:
        return map(self.read, range(len(self)))

    @overload
    def __getitem__(self, position: SupportsIndex) -> Sample: ...
    @overload
    def __getitem__(self, position: slice) -> list[Sample]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Sample | list[Sample]:
        if isinstance(position, slice):
            return [self.read(each) for each in range(len(self))[position]]
        return self.read(position)

    def read(
        self,
        position: SupportsIndex,
        features: Iterable[str] | None = None,
        times: Times | None = None,
    ) -> Sample:
        """One sample, or only some `features` and time steps of it; no other data is read.

        A feature is a path, or any stretch of one: `pressure`, `GridCoordinates`. `times` counts
        steps: a slice, a step's number, or several.
        """
        shard, entry = self._locate(operator.index(position))
        with naming_damage(shard.tar.path, entry), self._folder.open(shard.tar) as file:
            stored = StoredSample(file, entry)
            description = stored.description
            paths = steps = None
            if features is not None:
                own = [feature["path"] for feature in description["features"]]
                paths = select_paths(features, [*own, *self._manifest.stats])
            if times is not None:
                steps = select_steps(times, len(description["times"]))
            return stored.load(steps, paths, self._verify)

    def _locate(self, position: int) -> tuple[Shard, IndexEntry]:
        if not -len(self) <= position < len(self):
            raise IndexError(f"no sample {position} in {self!r}")
        position %= len(self)
        number = bisect_right(self._starts, position) - 1
        shard = self._manifest.shards[number]
        try:
            return shard, self._index(shard)[position - self._starts[number]]
        except DamageError as error:
            raise DamageError(f"{shard.tar.path}: {sample_key(position)}: {error}") from None

    @property
    def stats(self) -> dict[str, dict[str, Any]]:
        """By feature path: `min`, `max`, `mean` and `variance` of its `count` finite values."""
        return {path: stats.model_dump() for path, stats in self._manifest.stats.items()}

    @property
    def catalog(self) -> "pandas.DataFrame":
        """A row per sample, from the catalog files alone.

        After `run`, `split`, `position`, `steps` and `nbytes` come the parameters by name, and
        each other feature's `<path>.min`, `.max`, `.mean` and `.variance`.
        """
        import pandas

        from simshard.store.catalog import read_catalog

        fixed = ["run", "split", "position", "steps", "nbytes"]
        records = []
        for row in read_catalog(self._folder, self._manifest.shards).to_pylist():
            record = {column: row[column] for column in fixed}
            parameters = json.loads(row["parameters"])
            for name, value in parameters.items():
                record[f"Global/{name}" if name in fixed else name] = value
            for feature in row["features"]:
                path = feature["path"]
                if feature["finite"] and path.removeprefix("Global/") not in parameters:
                    record |= {
                        f"{path}.{k}": feature[k] for k in ("min", "max", "mean", "variance")
                    }
            records.append(record)
        return pandas.DataFrame(records) if records else pandas.DataFrame(columns=fixed)

    def __repr__(self) -> str:
        return f"<Split {self.name!r}: {counted(len(self), 'sample')}>"
