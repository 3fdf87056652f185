"""`init_from_disk` and `Converter`, which have PLAID's interface and give exact results."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, SupportsIndex

from simshard.model.sample import Sample
from simshard.model.tree import Array, is_bookkeeping, walk
from simshard.plaid.flat import FlatDict, to_flat
from simshard.plaid.selection import Indexers, read_indexed
from simshard.reading.dataset import open_dataset
from simshard.reading.selection import paths_with_meshes
from simshard.reading.split import Split

ByTime = dict[float, dict[str, Array | None]]


class Converter:
    backend = "webdataset"

    def __init__(self, split: Split) -> None:
        self._types = split.node_types
        self.num_samples = len(split)
        self.constant_features: set[str] = set()
        self.variable_features = {
            path + ending
            for path in self._types
            for ending in ("", "_times")
            if not is_bookkeeping(path)
        }

    def to_plaid(
        self,
        dataset: Split,
        idx: SupportsIndex,
        features: Iterable[str] | None = None,
        indexers: Indexers | None = None,
    ) -> Any:
        return self._read(dataset, idx, features, indexers).to_plaid()

    def to_dict(
        self,
        dataset: Split,
        idx: SupportsIndex,
        features: Iterable[str] | None = None,
        indexers: Indexers | None = None,
    ) -> ByTime:
        return self.sample_to_dict(self._read(dataset, idx, features, indexers))

    def sample_to_plaid(self, sample: Sample) -> Any:
        return sample.to_plaid()

    def sample_to_dict(self, sample: Sample) -> ByTime:
        """By time and path, every node's value."""
        return {t: {path: node[1] for path, node in walk(tree)} for t, tree in sample.data.items()}

    def plaid_to_dict(self, plaid_sample: Any) -> FlatDict:
        """PLAID's flat form, with None for the dataset's features that the sample lacks."""
        absent: FlatDict = dict.fromkeys(sorted(self.variable_features))
        return absent | to_flat(plaid_sample.data, self._types)

    def _read(
        self,
        dataset: Split,
        idx: SupportsIndex,
        features: Iterable[str] | None,
        indexers: Indexers | None,
    ) -> Sample:
        return read_indexed(dataset, idx, paths_with_meshes(features, self._types), indexers)


def init_from_disk(
    local_dir: str | PathLike[str], splits: Iterable[str] | None = None
) -> tuple[dict[str, Split], dict[str, Converter]]:
    """The splits of a dataset, or the named ones, and a converter for each."""
    dataset = open_dataset(local_dir)
    names = [splits] if isinstance(splits, str) else splits
    chosen = {name: dataset[name] for name in (dataset if names is None else names)}
    return chosen, {name: Converter(split) for name, split in chosen.items()}
