"""Gives each sample of a set of shards a run id: its key, unless that is taken."""

from collections.abc import Container, Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from simshard.codec.checksums import checksum_of_json
from simshard.model.errors import DamageError
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER

_PREFIX_LENGTH = 16


def shard_prefix(shard: str) -> str:
    """Return the start of the fingerprints of a shard's samples, which says whose they are."""
    return checksum_of_json(shard)[:_PREFIX_LENGTH]


def has_key_as_id(run: str, key: str, split: str | None) -> bool:
    """Return whether a run's key is free in its split, so that the sample keeps it."""
    return run in (key, f"{split}/{key}")


class _Owner(NamedTuple):
    prefix: str  # of its shard, or empty if a repair has lost that
    split: str | None


class RunIds:
    """Hands out ids. One that is stored stays with its shard, also when that shard is gone.

    Shards are often each numbered from 0, and a new one must not replace an old one's samples.
    """

    def __init__(self, output: Path, keys: Mapping[str, Container[str]]) -> None:
        """Read the stored ids. `keys` are those that each shard has now, by its name."""
        self._keys = {shard_prefix(shard): own for shard, own in keys.items()}
        self._owners = _stored_owners(LocalStore(output))
        self._taken: set[str] = set()
        names = {shard_prefix(shard): f"{shard}/" for shard in keys}
        stored = [
            (run, owner.prefix) for run, owner in self._owners.items() if owner.prefix in names
        ]
        with_repeats = {prefix for run, prefix in stored if run.startswith(names[prefix])}
        # The shards that have been adopted before, and whose keys were all their own.
        self._without_repeats = {prefix for _, prefix in stored} - with_repeats

    def take(self, key: str, shard: str, split: str | None) -> str:
        """Return the id for a key of a shard: the key, or else it after its split or shard."""
        prefix, first = shard_prefix(shard), self._owners.get(key)
        is_first_in_split = first and split and first.split != split
        usual = [key, *([f"{split}/{key}"] if is_first_in_split else []), f"{shard}/{key}"]
        own = (run for run in usual if run in self._owners and self._owners[run].prefix == prefix)
        numbered = (f"{shard}/{number}/{key}" for number in count(2))
        free = (run for run in chain(usual, numbered) if self._is_free(run, key, prefix, split))
        run = next(run for run in chain(own, free) if run not in self._taken)
        self._taken.add(run)
        self._owners[run] = _Owner(prefix, split)
        return run

    def _is_free(self, run: str, key: str, prefix: str, split: str | None) -> bool:
        """Return whether the shard of this prefix may have an id, and replace any sample of it."""
        owner = self._owners.get(run)
        if owner is None or owner.prefix in ("", prefix):
            return True
        if not has_key_as_id(run, key, split) or split not in (None, owner.split):
            return False
        # The shards were written again, and the key has moved from one to another.
        if owner.prefix in self._keys:
            return key not in self._keys[owner.prefix]
        return prefix in self._without_repeats


def _stored_owners(folder: LocalStore) -> dict[str, _Owner]:
    owners = {}
    manifest, ledger = folder.current(), LEDGER.require(folder)
    for shard in manifest.shards if manifest else ():
        # A repair needs ids too.
        with suppress(DamageError):
            for row in read_catalog(folder, [shard], ["run", "source"]).to_pylist():
                source = ledger.source_of(row)
                prefix = source["fingerprint"][:_PREFIX_LENGTH] if source else ""
                owners[row["run"]] = _Owner(prefix, shard.split)
    return owners
