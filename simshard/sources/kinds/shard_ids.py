"""Gives each sample of a set of shards a run id: its key, unless that is taken."""

from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from simshard.codec.checksums import checksum_of_json
from simshard.model.errors import DamageError
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore

_MARK_LENGTH = 16


def shard_mark(shard: str) -> str:
    """Return the start of the fingerprints of a shard's samples, which says whose they are."""
    return checksum_of_json(shard)[:_MARK_LENGTH]


def has_key_as_id(run: str, key: str, split: str | None) -> bool:
    """Return whether a run's key is free in its split, so that the sample keeps it."""
    return run in (key, f"{split}/{key}")


class _Owner(NamedTuple):
    mark: str  # of its shard, or empty if a repair has lost that
    split: str | None


class RunIds:
    """Hands out ids. One that is stored stays with its shard, also when that shard is gone.

    Shards are often each numbered from 0, and a new one must not replace an old one's samples.
    """

    def __init__(self, output: Path) -> None:
        self._owners: dict[str, _Owner] = {}
        self._taken: set[str] = set()
        folder = LocalStore(output)
        manifest = folder.current()
        for shard in manifest.shards if manifest else ():
            # A repair needs ids too.
            with suppress(DamageError):
                for row in read_catalog(folder, [shard], ["run", "source"]).to_pylist():
                    mark = row["source"]["fingerprint"][:_MARK_LENGTH] if row["source"] else ""
                    self._owners[row["run"]] = _Owner(mark, shard.split)

    def take(self, key: str, shard: str, prefix: str, split: str | None) -> str:
        """Return the id for a key of a shard: the key, or else it after its split or `prefix`."""
        mark, first = shard_mark(shard), self._owners.get(key)
        is_first_in_split = first and split and first.split != split
        usual = [key, *([f"{split}/{key}"] if is_first_in_split else []), f"{prefix}/{key}"]
        free = [run for run in usual if run not in self._taken]
        own = (run for run in free if run in self._owners and self._owners[run].mark == mark)
        unused = (
            run
            for run in chain(free, (f"{prefix}/{number}/{key}" for number in count(2)))
            if run not in self._taken and self._owners.get(run, _Owner("", None)).mark in ("", mark)
        )
        run = next(chain(own, unused))
        self._taken.add(run)
        self._owners[run] = _Owner(mark, split or (first.split if first and run == key else None))
        return run
