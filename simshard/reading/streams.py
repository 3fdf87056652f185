"""Streams of chosen samples and features from a published dataset."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from simshard.model.manifest import Manifest
from simshard.model.paths import is_url
from simshard.model.sample import Sample
from simshard.reading.dataset import remote_dataset
from simshard.reading.selection import names_in, paths_with_meshes
from simshard.reading.split import Split
from simshard.remote.openers import open_store
from simshard.remote.store import RemoteStore

SplitIds = Mapping[str, Iterable[int]]


@dataclass
class Stream:
    """An iterable of chosen samples of a published split. Each pass fetches and checks them."""

    split: Split
    ids: list[int]
    paths: set[str] | None

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Sample]:
        return self.split.as_stored(self.ids, self.paths)


def open_published(repo_id: str, version: int | None = None) -> tuple[RemoteStore, Manifest]:
    """Return the store and the manifest of a published dataset, without a cache.

    `repo_id` is OWNER/NAME, perhaps with @REVISION, or a URL.
    """
    url = repo_id if is_url(repo_id) else f"hf://datasets/{repo_id}"
    remote = open_store(url, version)
    return remote, remote.manifest(version)


def open_streams(
    remote: RemoteStore,
    manifest: Manifest,
    split_ids: SplitIds | None,
    features: Iterable[str] | None,
) -> dict[str, Stream]:
    """Return a stream for each split in `split_ids`, or for every split if that is None."""
    dataset = remote_dataset(remote, manifest)
    if split_ids is None:
        split_ids = {name: range(len(split)) for name, split in dataset.items()}
    # An iterator would be used up by the first split.
    names = names_in(features)
    streams = {}
    for name, ids in split_ids.items():
        split = dataset[name]
        paths = paths_with_meshes(names, split.node_types)
        streams[name] = Stream(split, list(map(split.checked, ids)), paths)
    return streams
