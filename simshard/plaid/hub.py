"""PLAID's three Hub functions."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from simshard.config.hub import Hub
from simshard.config.loader import validated
from simshard.config.settings import Sharding
from simshard.execution import progress
from simshard.execution.executors import Executor
from simshard.maintenance.download import download, unfinished
from simshard.model.errors import UsageError, retrying
from simshard.model.manifest import Manifest
from simshard.model.sample import Sample
from simshard.plaid.converter import Converter
from simshard.plaid.selection import paths_with_meshes
from simshard.publishing.card import Presentation
from simshard.reading.dataset import is_url, remote_dataset
from simshard.reading.problem import for_splits, pruned
from simshard.reading.split import Split
from simshard.remote.cache import Cache
from simshard.remote.openers import source_at
from simshard.remote.store import Remote
from simshard.stages.publish import publish
from simshard.store.local import Folder
from simshard.writing.save import save

SplitIds = Mapping[str, Iterable[int]]


@dataclass
class Stream:
    """Some of a published split's samples. Each pass fetches them again, and checks them."""

    split: Split
    ids: list[int]
    paths: set[str] | None

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Sample]:
        return self.split.scan(self.ids, self.paths)


def push_to_hub(
    repo_id: str,
    local_dir: str | PathLike[str],
    num_workers: int = 1,
    viewer: bool = False,
    pretty_name: str | None = None,
    dataset_long_description: str | None = None,
    illustration_urls: Sequence[str] | None = None,
    arxiv_paper_urls: Sequence[str] | None = None,
    *,
    private: bool = True,
) -> None:
    """Publish the dataset and its card, and check the remote files."""
    if num_workers < 1:
        raise UsageError(f"push_to_hub: num_workers must be at least 1, not {num_workers}.")
    hub = validated(Hub, {"repo": repo_id, "private": private}, "push_to_hub")
    shown = {
        "viewer": viewer,
        "title": pretty_name,
        "description": dataset_long_description,
        "pictures": illustration_urls,
        "papers": arxiv_paper_urls,
    }
    given = {key: value for key, value in shown.items() if value is not None}
    presentation = validated(Presentation, given, "push_to_hub")
    retrying(lambda: publish(Path(local_dir), hub, presentation, num_workers))


def download_from_hub(
    repo_id: str,
    local_dir: str | PathLike[str],
    split_ids: SplitIds | None = None,
    features: Iterable[str] | None = None,
    overwrite: bool = False,
) -> str:
    """Copy a published dataset into a folder, and return the folder.

    `split_ids` or `features` make a smaller dataset, whose samples are numbered from 0 and whose
    problem definitions follow them.
    """
    remote, manifest = published(repo_id)
    download_part(remote, manifest, Folder(local_dir), split_ids, features, overwrite)
    return str(Folder(local_dir).root)


def init_streaming_from_hub(
    repo_id: str, split_ids: SplitIds | None = None, features: Iterable[str] | None = None
) -> tuple[dict[str, Stream], dict[str, Converter]]:
    """For each split, or each in `split_ids`, a stream of its samples and a converter."""
    streams = _streams(*published(repo_id), split_ids, features)
    return streams, {name: Converter(stream.split) for name, stream in streams.items()}


def published(repo_id: str) -> tuple[Remote, Manifest]:
    """`repo_id` is OWNER/NAME, perhaps with @REVISION, or a URL."""
    url = repo_id if is_url(repo_id) else f"hf://datasets/{repo_id}"
    remote = Remote(source_at(url, None, {}, gopen=False))
    return remote, remote.manifest()


def download_part(
    remote: Remote,
    manifest: Manifest,
    folder: Folder,
    split_ids: SplitIds | None,
    features: Iterable[str] | None,
    overwrite: bool,
) -> None:
    if split_ids is None and not features:
        download(remote, manifest, folder, overwrite)
        return
    # What an interrupted call had fetched is not fetched again.
    resumable = Remote(remote.source, Cache(unfinished(folder), sys.maxsize))
    streams = _streams(resumable, manifest, split_ids, features)
    if not streams:
        raise UsageError("No split is chosen. Leave split_ids out to download them all.")
    moves = {(name, old): new for name, s in streams.items() for new, old in enumerate(s.ids)}
    progress.expect("generate", sum(map(len, streams.values())), "samples")
    members = (name for split in manifest.splits.values() for name in split.contents.members)
    is_gzip = any(name.endswith(".npy.gz") for name in members)
    limits = Sharding(layout=manifest.layout, compression="gzip" if is_gzip else "none")
    metadata = manifest.metadata.renumbered(moves)
    definitions = for_splits(metadata.problem_definitions, streams)
    # All streams have the same paths.
    one = next(iter(streams.values()))
    held = {path for name in streams for path in manifest.splits[name].contents.nodes}
    known, kept = one.split.node_types, held & (one.paths or held)
    if kept != known.keys():
        definitions = pruned(definitions, known, kept)
    metadata = metadata.model_copy(update={"problem_definitions": definitions})
    save(folder, streams, metadata, limits, Executor(), overwrite)


def _streams(
    remote: Remote, manifest: Manifest, split_ids: SplitIds | None, features: Iterable[str] | None
) -> dict[str, Stream]:
    dataset = remote_dataset(remote, manifest)
    if split_ids is None:
        split_ids = {name: range(len(split)) for name, split in dataset.items()}
    # An iterator would be used up by the first split.
    names = [features] if isinstance(features, str) else list(features or ())
    streams = {}
    for name, ids in split_ids.items():
        split = dataset[name]
        paths = paths_with_meshes(names, split.node_types)
        streams[name] = Stream(split, list(map(split.checked, ids)), paths)
    return streams
