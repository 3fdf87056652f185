"""Turns what `open_dataset` is given into splits of ordinary shards."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from posixpath import dirname
from typing import TYPE_CHECKING, Any

from simshard.model.errors import UsageError
from simshard.model.manifest import split_order
from simshard.model.paths import is_url, local_path
from simshard.model.split_names import DEFAULT_SPLIT
from simshard.model.wording import counted, listed
from simshard.reading.skipping import OnError
from simshard.reading.split import Split
from simshard.reading.tars.files import LocalShard, ShardFile
from simshard.reading.tars.split import TarSplit
from simshard.remote.cache import Cache
from simshard.store.tar_paths import (
    OWN_SHARDS,
    expand_braces,
    is_own_shard,
    local_shards,
    splits_of_shards,
)

if TYPE_CHECKING:
    from simshard.reading.tars.remote import ShardOpener

Location = str | PathLike[str]
# A shard, with as much of its path as may name its split.
_Named = tuple[str, ShardFile]


class ShardFinder:
    """Finds ordinary shards, with `open_dataset`'s options."""

    def __init__(
        self, on_error: OnError, cache: Cache | None, options: Mapping[str, Any], gopen: bool
    ) -> None:
        self._on_error, self._cache = on_error, cache
        self._options, self._gopen = options, gopen

    @cached_property
    def _opener(self) -> "ShardOpener":
        from simshard.reading.tars.remote import ShardOpener

        return ShardOpener(self._options, self._gopen, self._cache)

    def named(self, locations: Sequence[Location]) -> dict[str, Split]:
        """Return the splits of the shards that these paths, URLs and patterns name."""
        if not all(isinstance(each, str | PathLike) for each in locations):
            raise UsageError("A list of shards must hold only paths and URLs.")
        shards = [shard for location in locations for shard in self._shards_at(location)]
        if not shards:
            raise UsageError("No shard was given.")
        # From the name of the folder that all are in.
        above = dirname(dirname(os.path.commonprefix([shard.name for shard in shards])))  # noqa: RUF071
        return self._splits(
            [(shard.name.removeprefix(above).lstrip("/"), shard) for shard in shards]
        )

    def in_folder(self, folder: Location) -> dict[str, Split]:
        """Return the splits of the shards in a folder, which are none if it has none."""
        if is_url(folder):
            last = re.split("[?@]|::", str(folder).rstrip("/").rpartition("/")[2])[0]
            found = self._opener.shards_in(str(folder))
            return self._splits([(f"{last}/{path}", shard) for path, shard in found])
        if not (root := local_path(folder)).is_dir():
            return {}
        _, files = local_shards(root)
        return self._splits([(str(f.relative_to(root.parent)), LocalShard(f)) for f in files])

    def _shards_at(self, location: Location) -> Iterator[ShardFile]:
        if is_url(location):
            return map(self._opener.shard, expand_braces(str(location)))
        _, files = local_shards(local_path(location))
        if missing := [file for file in files if not file.is_file()]:
            raise UsageError(
                f"{len(missing):,} of {counted(len(files), 'shard')} cannot be found: "
                f"{listed(missing, 3)}."
            )
        return map(LocalShard, files)

    def _splits(self, shards: list[_Named]) -> dict[str, Split]:
        by_split = defaultdict(list)
        splits, doubts = splits_of_shards([path for path, _ in shards])
        for split, (_, shard) in zip(splits, shards, strict=True):
            by_split[split or DEFAULT_SPLIT].append(shard)
        if any(is_own_shard(path) for path, _ in shards):
            doubts.append(OWN_SHARDS)
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=4)
        return {
            name: TarSplit(name, by_split[name], self._cache, self._on_error)
            for name in sorted(by_split, key=split_order)
        }
