"""A dataset, open at one version."""

from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest
from simshard.model.wording import listed
from simshard.reading.split import Split
from simshard.store.folder import Folder


class Dataset(Mapping[str, Split]):
    """Maps each split's name to its samples."""

    def __init__(self, folder: Folder, manifest: Manifest, verify: bool) -> None:
        self.version: int = manifest.version
        self.infos: dict[str, Any] = manifest.metadata.infos
        self.problem_definitions: dict[str, dict[str, Any]] = manifest.metadata.problem_definitions
        self._splits = {
            name: Split(name, folder, split, verify) for name, split in manifest.splits.items()
        }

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
        raise UsageError(f"{path} is a URL, and only folders can be opened. Download it first.")
    folder = Folder(path)
    return Dataset(folder, folder.manifest(version), verify)
