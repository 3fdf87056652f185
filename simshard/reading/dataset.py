"""`open_dataset`, and the `Dataset` that it returns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from simshard.model.errors import NoDatasetError, UsageError
from simshard.model.manifest import Manifest, Metadata
from simshard.model.paths import chained_urls, is_url, local_path
from simshard.model.wording import listed
from simshard.reading.skipping import OnError
from simshard.reading.split import Split
from simshard.reading.view import Subset, View
from simshard.store.base import MANIFEST, Store
from simshard.store.cache import Cache, chosen_cache
from simshard.store.catalog.contents import dataset_contents
from simshard.store.local import LocalStore
from simshard.store.schema.earlier import stored_schema
from simshard.store.schema.mapping import Schema
from simshard.store.shards import IndexedShard, MappedShard
from simshard.store.stored_split import StoredSplit, stored_split
from simshard.store.tar_paths import expand_braces, is_tar_name, names_shards, shard_in_command

if TYPE_CHECKING:
    from simshard.reading.tars.locations import ShardFinder
    from simshard.remote.store import RemoteStore

# Each mapped shard holds a file descriptor, and so does an evicted one while an array of it lives.
_MAX_MAPPED = 64


class Dataset(Mapping[str, Split]):
    """One version of a dataset, as a read-only mapping from each split's name to its `Split`.

    Get one from `open_dataset`; the constructor is not public. While it is open, it keeps its
    version through any ingest, removal or compaction.

    Attributes
    ----------
    version : int
        The version that is open. It is 0 for what simshard did not write.
    infos : dict
        Facts about the dataset, such as `owner` and `license`.
    problem_definitions : dict
        The problem definitions by name, each as a dict.

    Examples
    --------
    >>> dataset = simshard.open_dataset("dataset")
    >>> dataset.version, list(dataset)
    (1, ['train', 'test'])
    >>> dataset["test"]
    <Split 'test': 2 samples>
    """

    def __init__(self, splits: dict[str, Split], version: int, metadata: Metadata) -> None:
        self.version = version
        self.infos: dict[str, Any] = metadata.infos
        self.problem_definitions: dict[str, dict[str, Any]] = metadata.problem_definitions
        self._splits = splits

    @cached_property
    def schema(self) -> Schema:
        """The axes, components, units and origin of each feature, by name.

        Returns
        -------
        Mapping
            It takes any name that `sample[...]` takes, and lists inputs and outputs first.

        Examples
        --------
        >>> pressure = simshard.open_dataset("dataset").schema["pressure"]
        >>> pressure.axes, pressure.units, pressure.origin
        (['time', 'point'], None, 'result')
        """
        return Schema.joined(split.schema for split in self._splits.values())

    def __getitem__(self, name: str) -> Split:
        if name not in self._splits:
            raise KeyError(f"no split {name!r}; the splits are {listed(self._splits)}")
        return self._splits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __repr__(self) -> str:
        if not self.version:
            sizes = listed(f"{name}: {split.size_in_words}" for name, split in self._splits.items())
            return f"<Dataset; {sizes}>"
        sizes = listed(f"{name}: {len(split):,}" for name, split in self._splits.items())
        return f"<Dataset, version {self.version}; {sizes}>"


def open_dataset(
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    version: int | None = None,
    *,
    verify: bool = True,
    on_error: OnError = "raise",
    cache: str | PathLike[str] | bool = True,
    cache_size: int | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    gopen: bool = False,
) -> Dataset:
    """Open the dataset in a folder or at a URL, or ordinary WebDataset shards.

    Only the manifest is read, if there is one. Samples are read when they are asked for.

    Parameters
    ----------
    path : str, path or list
        A folder, `hf://datasets/OWNER/NAME[@REVISION]`, `https://...`, or any URL of fsspec's.
        For ordinary shards: one tar, a pattern such as `shards-{000..099}.tar`, a list of those,
        or a folder of tars. They have no checksums, and are the split `train` unless their names
        say otherwise.
    version : int, optional
        The version to open. By default it is the current one.
    verify : bool, default True
        Check each array against its checksum as it is read. With False, a folder's arrays are
        unchecked, read-only views of the memory-mapped shards. Those from a URL are always checked.
    on_error : {"raise", "skip"}, default "raise"
        With "skip", iteration, loaders and pipelines warn of a damaged sample, count it and go on.
        Indexing and `Split.read` always raise.
    cache : str, path or bool, default True
        The folder that keeps what was fetched from a URL, the indexes of ordinary shards and a
        loader's statistics, or False for none. True is `SIMSHARD_CACHE`, or else the user's own.
    cache_size : int or str, optional
        The cache's limit. By default it is `SIMSHARD_CACHE_SIZE`, or else "20GB".
    storage_options : mapping, optional
        For a URL: `token` for the Hub, `headers` for HTTP, or the options of fsspec's file system.
    gopen : bool, default False
        Open the URL with webdataset's `gopen`, which can run a command.

    Returns
    -------
    Dataset
        The splits by name.

    Raises
    ------
    UsageError
        If there is no such dataset or version, or an argument is wrong.
    DamageError
        If the manifest is damaged.

    Examples
    --------
    >>> dataset = simshard.open_dataset("dataset")
    >>> dataset["train"][1]["pressure"]
    array([10., 11., 12.])
    """
    disk_cache = chosen_cache(cache, cache_size)

    def finder() -> "ShardFinder":
        from simshard.reading.tars.locations import ShardFinder

        return ShardFinder(on_error, disk_cache, storage_options, gopen)

    if not isinstance(path, str | PathLike) or _names_shards(path):
        if version is not None:
            raise UsageError("Ordinary shards have no versions. Leave version out.")
        locations = [path] if isinstance(path, str | PathLike) else list(path)
        return Dataset(finder().named(locations), 0, Metadata())
    try:
        if not is_url(path):
            return _local_dataset(path, version, verify, on_error, disk_cache)
        from simshard.remote.openers import open_store

        # A dataset is a whole repository, and a folder in one can only hold shards.
        if re.match(r"hf://datasets/[^/]+/[^/@]+/.", str(path)):
            raise NoDatasetError(
                f"{path} is not of the form hf://datasets/OWNER/NAME[@REVISION], and has no shards."
            )
        remote = open_store(str(path), version, storage_options, gopen, disk_cache)
        return remote_dataset(remote, remote.manifest(version), on_error)
    except NoDatasetError:
        if version is None and (splits := finder().in_folder(path)):
            return Dataset(splits, 0, Metadata())
        raise


def _names_shards(path: str | PathLike[str]) -> bool:
    """Return whether `path` is a tar or a pattern for tars, and so not a folder."""
    if not is_url(path):
        return names_shards(local_path(path))
    url = str(path)
    if url.startswith("pipe:"):
        # Such a command gives one file of a dataset at a time, perhaps out of an archive.
        is_for_dataset = re.search(r"\{\}|[:\s]tar\s", url)
        return not is_for_dataset and shard_in_command(expand_braces(url)[0]) is not None
    # In a chain of fsspec's, the later URLs are of archives. A repository may have any name.
    first = chained_urls(expand_braces(url)[0])[0].partition("?")[0]
    return is_tar_name(first) and not re.fullmatch(r"hf://datasets/[^/]+/[^/]+", first)


def _local_dataset(
    path: str | PathLike[str],
    version: int | None,
    verify: bool,
    on_error: OnError,
    cache: Cache,
) -> Dataset:
    folder = LocalStore(path)
    if version is None and not (folder.root / MANIFEST).exists():
        # Only here, since YAML and the configuration's models take a tenth of a second to load.
        from simshard.store.flattened import flattened_splits, is_flattened
        from simshard.store.plaid_files import read_metadata

        if is_flattened(folder.root):
            flattened = {
                name: StoredSplit([shard], name, has_statistics=False, node_types=shard.types)
                for name, shard in flattened_splits(folder.root).items()
            }
            return Dataset(_splits(flattened, on_error), 0, read_metadata(folder.root))
    try:
        manifest = folder.manifest(version)
    except UsageError as error:
        if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", str(path)) and not folder.root.exists():
            error.add_note(f'For a repository on the Hub, open "hf://datasets/{path}".')
        raise
    return _dataset(folder, manifest, IndexedShard if verify else MappedShard, cache, on_error)


def remote_dataset(
    remote: "RemoteStore", manifest: Manifest, on_error: OnError = "raise"
) -> Dataset:
    """Return the dataset that a manifest of a remote store describes."""
    from simshard.remote.shard import RemoteShard

    # Checksums are all that stands between the reader and a bad transfer or cache entry.
    return _dataset(remote, manifest, RemoteShard, remote.cache, on_error)


def _dataset(
    store: Store, manifest: Manifest, kind: type[IndexedShard], cache: Cache, on_error: OnError
) -> Dataset:
    node_types = {path: node.type for path, node in dataset_contents(manifest).nodes.items()}
    schema = stored_schema(store, manifest, kind)
    plain = {
        name: stored_split(
            store,
            split,
            kind,
            name=name,
            cache=cache,
            keeps_open=_MAX_MAPPED if kind is MappedShard else 0,
            node_types=node_types,
            known_schema=schema,
            problem_definitions=manifest.metadata.problem_definitions,
        )
        for name, split in manifest.splits.items()
    }
    # Splits that referred to each other would keep their version pinned until a garbage collection.
    stored = {name: replace(split, siblings=plain) for name, split in plain.items()}
    return Dataset(_splits(stored, on_error), manifest.version, manifest.metadata)


def _splits(stored: dict[str, StoredSplit], on_error: OnError) -> dict[str, Split]:
    return {name: Split(name, View((Subset(split),)), on_error) for name, split in stored.items()}
