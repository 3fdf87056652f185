"""A dataset, open at one version."""

from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

from simshard.model.errors import UsageError
from simshard.model.manifest import Metadata
from simshard.model.wording import listed
from simshard.reading.foreign import ForeignSplit
from simshard.reading.sharded import sharded_splits
from simshard.reading.split import Split
from simshard.store.flattened import flattened_splits, is_flattened
from simshard.store.folder import Folder
from simshard.store.views import read_views


class Dataset(Mapping[str, Split]):
    """Maps each split's name to its samples."""

    def __init__(self, splits: dict[str, Split], version: int, metadata: Metadata) -> None:
        self.version = version
        self.infos: dict[str, Any] = metadata.infos
        self.problem_definitions: dict[str, dict[str, Any]] = metadata.problem_definitions
        self._splits = splits

    def __getitem__(self, name: str) -> Split:
        if name not in self._splits:
            raise KeyError(f"no split {name!r}; the splits are {listed(self._splits)}")
        return self._splits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __repr__(self) -> str:
        sizes = listed(f"{name}: {len(split):,}" for name, split in self._splits.items())
        return f"<Dataset, version {self.version}; {sizes}>"


def open_dataset(
    path: str | PathLike[str], version: int | None = None, *, verify: bool = True
) -> Dataset:
    """Open the dataset in a folder, at its current version unless one is given.

    Only the manifest is read. Each array is checked against its checksum as it is read, unless
    `verify` is False.
    """
    if "://" in str(path):
        raise UsageError(
            f"{path} is a URL, and only folders can be opened. "
            "Use simshard.download_from_hub or simshard.init_streaming_from_hub."
        )
    folder = Folder(path)
    if version is None and is_flattened(folder.root):
        stored = flattened_splits(folder.root).items()
        splits: dict[str, Split] = {name: ForeignSplit(name, split) for name, split in stored}
        return Dataset(splits, 0, read_views(folder.root))
    manifest = folder.manifest(version)
    return Dataset(sharded_splits(folder, manifest, verify), manifest.version, manifest.metadata)
