"""Stores an old version's manifest as its differences from a later one, which is its base.

A manifest lists every shard, so whole copies would grow with the square of the number of ingests.
A base is always the later version, so pruning, which takes the oldest first, never takes one that
is needed.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from simshard.model.errors import DamageError
from simshard.model.manifest import Manifest, Record, Shard
from simshard.store.base import (
    MANIFEST,
    SHORT_COPY_START,
    is_sealed,
    manifest_bytes,
    parse_manifest,
    seal_of,
    sealed,
)

# The copy of a manifest with fewer shards stays whole, since little would be gained.
MIN_SHARDS = 8
# So does that of every such version, which limits how many others one lost file can take with it.
WHOLE_EVERY = 256
_REMEMBERED_BASES = 32
# Keys that may be long and seldom change. All others are kept, so that any base of the same
# shards will do if the right one is lost.
_STEADY = {"metadata", "removed", "recipes", "restored", "stored_schema"}


class VersionCopy(NamedTuple):
    """A version's manifest as it was read from `versions/`."""

    manifest: Manifest
    xxh3: str  # the last key of the whole manifest


class _ShortCopy(Record):
    base: int
    base_xxh3: str
    manifest_xxh3: str
    manifest: dict[str, Any]  # without its splits. A key that it lacks is as in the base
    splits: dict[str, dict[str, Any]]  # likewise


def is_short(data: bytes) -> bool:
    """Return whether a file of `versions/` is a short copy."""
    return data.startswith(SHORT_COPY_START)


def stored_base(data: bytes) -> int | None:
    """Return the base that a file of `versions/` needs, or None if it is whole or damaged."""
    with suppress(ValueError):
        return _ShortCopy.model_validate_json(data).base if is_short(data) else None
    return None


def base_of(version: int, newest: int) -> int:
    """Return the base that a version should have, if `newest` is the latest that can be one.

    It is the next version that a higher power of two divides, or else the very next one. So a
    version is written twice at most, and few files lie between it and a whole copy.
    """
    rounder = version + (version & -version)
    return rounder if rounder <= newest else version + 1


def based_on(newest: int) -> list[int]:
    """List the versions that get `newest` as their base, once that can be one."""
    earlier = (newest - (1 << power) for power in range(newest.bit_length()))
    return [version for version in earlier if version and base_of(version, newest) == newest]


def shortened(copy: VersionCopy, base: VersionCopy) -> bytes | None:
    """Encode a manifest by its differences from `base`, or return None if it does not read back."""
    splits = {}
    for name, split in copy.manifest.splits.items():
        other = base.manifest.splits.get(name)
        splits[name] = _own_keys(split, other, {"contents"}, "shards")
        splits[name]["shards"] = _as_ranges(split.shards, other.shards if other else [])
    short = _ShortCopy(
        base=base.manifest.version,
        base_xxh3=base.xxh3,
        manifest_xxh3=copy.xxh3,
        manifest=_own_keys(copy.manifest, base.manifest, _STEADY, "splits"),
        splits=splits,
    )
    data = sealed(SHORT_COPY_START + short.model_dump_json().encode()[1:-1]) + b"\n"
    return data if _rebuilt(_ShortCopy.model_validate_json(data), base.manifest) else None


def _own_keys(record: Record, base: Record | None, steady: set[str], apart: str) -> dict[str, Any]:
    """Return a record as JSON, without the key `apart` and the `steady` ones that `base` has."""

    def is_same(key: str) -> bool:
        # Compared as text, since the order of keys counts, and 1 is not 1.0.
        texts = {own and own.model_dump_json(include={key}) for own in (record, base)}
        return len(texts) == 1

    left_out = {apart, *filter(is_same, steady)}
    return dict(json.loads(record.model_dump_json(exclude=left_out, by_alias=True)))


def _as_ranges(shards: list[Shard], base: list[Shard]) -> list[Any]:
    """List the shards, with `[start, stop]` for each stretch that `base` has too."""
    places = {shard: place for place, shard in enumerate(base)}
    found = map(places.get, shards)
    entries: list[Any] = []
    shifts = [None if place is None else place - at for at, place in enumerate(found)]
    for shift, group in groupby(range(len(shards)), shifts.__getitem__):
        stretch = list(group)
        if shift is None:
            entries += [shards[at] for at in stretch]
        else:
            entries.append([stretch[0] + shift, stretch[-1] + shift + 1])
    return entries


def _expanded(short: _ShortCopy, base: Manifest) -> Manifest:
    splits = {}
    for name, split in short.splits.items():
        kept, shards = dict(base.splits.get(name, ())), list[Any]()
        for entry in split["shards"]:
            shards += kept["shards"][slice(*entry)] if isinstance(entry, list) else [entry]
        splits[name] = kept | split | {"shards": shards}
    return Manifest.model_validate(dict(base) | short.manifest | {"splits": splits})


def _rebuilt(short: _ShortCopy, base: Manifest) -> Manifest | None:
    """Return the manifest, if this base gives the very one that was committed."""
    with suppress(ValueError, LookupError, TypeError):
        manifest = _expanded(short, base)
        if seal_of(manifest_bytes(manifest)) == short.manifest_xxh3:
            return manifest
    return None


class VersionReader:
    """Reads the files of `versions/`, whether they are whole or short."""

    def __init__(self, root: str, fetch: Callable[[str], bytes], bases: dict[str, Manifest]):
        """`fetch` returns the file at a path in the dataset `root`, or raises `DamageError`.

        In `bases` it keeps the ones that it has used last, by checksum.
        """
        self._root, self._fetch, self._bases = root, fetch, bases

    def read(self, version: int, mends: bool = True) -> VersionCopy:
        """Read a version, or raise `DamageError`. It `mends` one whose base is lost, if it can."""
        name, data = f"{self._root}/{version_path(version)}", self._fetch(version_path(version))
        if is_short(data):
            short = _parse_short(data, name, version)
            return VersionCopy(self._expand(short, name, mends), short.manifest_xxh3)
        manifest = parse_manifest(data, name, expected=True)
        if manifest.version != version:
            raise DamageError(f"{name} holds version {manifest.version}.")
        return VersionCopy(manifest, seal_of(data))

    def _expand(self, short: _ShortCopy, name: str, mends: bool) -> Manifest:
        with suppress(DamageError, ValueError, LookupError, TypeError):
            if base := self._base(short, mends):
                return _expanded(short, base)
        # Later versions mostly have the same shards in the same places.
        for other in self._substitutes(short.base) if mends else ():
            if manifest := _rebuilt(short, other):
                return manifest
        raise DamageError(f"{name} needs {version_path(short.base)}, which is lost or damaged.")

    def _base(self, short: _ShortCopy, mends: bool) -> Manifest | None:
        if (base := self._bases.pop(short.base_xxh3, None)) is None:
            base, xxh3 = self.read(short.base, mends)
            if xxh3 != short.base_xxh3:
                return None
        self._bases[short.base_xxh3] = base
        for unused in list(self._bases)[:-_REMEMBERED_BASES]:
            self._bases.pop(unused, None)
        return base

    def _substitutes(self, lost: int) -> Iterator[Manifest]:
        with suppress(DamageError):
            yield self.read(lost + 1, mends=False).manifest
        with suppress(DamageError):
            yield parse_manifest(self._fetch(MANIFEST), MANIFEST, expected=True)


def version_path(version: int) -> str:
    """Return the path in a dataset of a version's copy of its manifest."""
    return f"versions/{version:06d}.json"


def _parse_short(data: bytes, name: str, version: int) -> _ShortCopy:
    if not is_sealed(data):
        raise DamageError(f"{name} does not match its checksum: it was edited or damaged.")
    try:
        short = _ShortCopy.model_validate_json(data)
    except ValueError:
        raise DamageError(f"{name} is not a valid copy of a manifest.") from None
    if short.manifest.get("version") != version or short.base <= version:
        raise DamageError(f"{name} holds version {short.manifest.get('version')}.")
    return short
