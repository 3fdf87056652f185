"""Turns what `open_dataset` is given into splits of ordinary shards."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from posixpath import dirname, split
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from simshard.model.errors import UsageError, retrying
from simshard.model.manifest import split_order
from simshard.model.paths import is_url, local_path
from simshard.model.split_names import DEFAULT_SPLIT
from simshard.model.wording import counted, listed
from simshard.reading.skipping import OnError
from simshard.reading.split import Split
from simshard.reading.tars.shard import OrdinaryShard
from simshard.reading.tars.split import TarSplit
from simshard.store.cache import Cache
from simshard.store.local import LocalStore
from simshard.store.tar_paths import (
    OWN_SHARDS,
    expand_braces,
    is_own_shard,
    local_shards,
    shard_in_command,
    shards_among,
    splits_of_shards,
)

if TYPE_CHECKING:
    from simshard.remote.store import RemoteStore

PathOrUrl = str | PathLike[str]
# The repository with any revision, and the path in it.
_HUB_URL = re.compile(r"(hf://datasets/[^/]+/[^/@]+(?:@(?:refs/(?:pr|convert)/)?[^/]+)?)/(.+)")


class ShardFinder:
    """Finds ordinary shards, with `open_dataset`'s options."""

    def __init__(
        self, on_error: OnError, cache: Cache, options: Mapping[str, Any] | None, gopen: bool
    ) -> None:
        self._on_error, self._cache = on_error, cache
        self._options, self._gopen = options, gopen
        # All shards of a Hub repository are read at one commit.
        self._stores: dict[str, RemoteStore] = {}

    def named(self, locations: Sequence[PathOrUrl]) -> dict[str, Split]:
        """Return the splits of the shards that these paths, URLs and patterns name."""
        if not all(isinstance(location, str | PathLike) for location in locations):
            raise UsageError("A list of shards must hold only paths and URLs.")
        shards = [shard for location in locations for shard in self._shards_at(location)]
        if not shards:
            raise UsageError("No shard was given.")
        # From the name of the folder that all are in.
        above = dirname(dirname(os.path.commonprefix([shard.name for shard in shards])))  # noqa: RUF071
        return self._splits(
            [(shard.name.removeprefix(above).lstrip("/"), shard) for shard in shards]
        )

    def in_folder(self, folder: PathOrUrl) -> dict[str, Split]:
        """Return the splits of the shards in a folder, which are none if it has none."""
        if is_url(folder):
            last = re.split("[?@]|::", str(folder).rstrip("/").rpartition("/")[2])[0]
            found = self._listed(str(folder))
            return self._splits([(f"{last}/{path}", shard) for path, shard in found])
        if not (root := local_path(folder)).is_dir():
            return {}
        _, files = local_shards(root)
        return self._splits([(str(f.relative_to(root.parent)), self._local(f)) for f in files])

    def _shards_at(self, location: PathOrUrl) -> Iterator[OrdinaryShard]:
        if is_url(location):
            return map(self._remote, expand_braces(str(location)))
        _, files = local_shards(local_path(location))
        if missing := [file for file in files if not file.is_file()]:
            raise UsageError(
                f"{len(missing):,} of {counted(len(files), 'shard')} cannot be found: "
                f"{listed(missing, 3)}."
            )
        return map(self._local, files)

    def _local(self, file: Path) -> OrdinaryShard:
        return OrdinaryShard(LocalStore(file.parent), file.name, str(file), str(file), self._cache)

    def _remote(self, url: str) -> OrdinaryShard:
        from simshard.remote.store import without_credentials

        base, path = url, ""
        if found := _HUB_URL.fullmatch(url):
            base, path = found.groups()
        elif re.match("https?://", url, re.I) and not self._gopen:
            parts = urlsplit(url)
            folder, path = split(parts.path)
            base = parts._replace(path=folder).geturl()
        store = self._store(base)
        # A command may have a password anywhere, so only the shard that it names is shown.
        shown = shard_in_command(url) if url.startswith("pipe:") else url
        name = without_credentials(shown) if shown else store.name
        return OrdinaryShard(store, path, url, name, self._cache)

    def _listed(self, url: str) -> Iterator[tuple[str, OrdinaryShard]]:
        """Yield the shards in a remote folder that can be listed, each with its path in that."""
        base, inside = url.rstrip("/"), ""
        if found := _HUB_URL.fullmatch(base):
            base, inside = found[1], f"{found[2]}/"
        store = self._store(base)
        for path in shards_among(retrying(store.files)):
            if path.startswith(inside):
                asked, name = (
                    quote(path) if base.startswith("hf:") else path,
                    f"{store.name}/{path}",
                )
                shard = OrdinaryShard(store, asked, f"{base}/{path}", name, self._cache)
                yield path.removeprefix(inside), shard

    def _store(self, url: str) -> "RemoteStore":
        from simshard.remote.openers import open_store

        if url not in self._stores:
            self._stores[url] = open_store(url, None, self._options, self._gopen, self._cache)
        return self._stores[url]

    def _splits(self, shards: list[tuple[str, OrdinaryShard]]) -> dict[str, Split]:
        """Divide shards into splits. Each comes with as much of its path as may name its split."""
        by_split = defaultdict(list)
        splits = splits_of_shards([path for path, _ in shards], "open them by themselves")
        for name, (_, shard) in zip(splits, shards, strict=True):
            by_split[name or DEFAULT_SPLIT].append(shard)
        if any(is_own_shard(path) for path, _ in shards):
            warnings.warn(OWN_SHARDS, stacklevel=4)
        return {
            name: TarSplit(name, by_split[name], self._cache, self._on_error)
            for name in sorted(by_split, key=split_order)
        }
