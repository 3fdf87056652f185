"""Reads one sample of an ordinary shard, at the offsets that a scan found."""

import zlib
from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any, cast

from simshard.codec.description import Description, MemberInfo, npy_member
from simshard.codec.extras import check_arrays, is_pickle
from simshard.codec.keyed import feature_layout, tree_of_members
from simshard.codec.npy import is_npy
from simshard.codec.outline import ArraySpec, Feature, Outline
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.errors import DamageError
from simshard.model.feature_names import feature_of_member
from simshard.model.manifest import KEY
from simshard.model.tree import Array
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import BLOCK, IndexEntry
from simshard.store.stored_sample import StoredSample
from simshard.store.tars import TarMember, TarSample

CHANGED = "it has changed since its headers were scanned. Open it again"


class ScannedEntry(IndexEntry):
    """An index entry that was made from a scan. Its checksums are empty."""

    scanned: TarSample


def entry_of(sample: TarSample) -> ScannedEntry:
    """Return the index entry of a sample that a scan found."""
    last = sample.members[-1]
    return ScannedEntry(
        key=sample.key,
        run=sample.key,
        start=sample.start,
        end=last.offset + last.size,
        xxh3="",
        json_size=0,
        json_xxh3="",
        members=[member.offset for member in sample.members],
        scanned=sample,
    )


def webdataset_dict(key: str, contents: Mapping[str, bytes]) -> dict[str, Any]:
    """Return a sample as webdataset's reader gives it, but safe to hand to its decoder.

    That would unpickle by extension, so a pickle's name gets `.bin` added.
    """
    raw: dict[str, Any] = {KEY: key}
    for name, content in contents.items():
        check_arrays(name, content)
        raw[f"{name.lower()}.bin" if is_pickle(name) else name.lower()] = content
    return raw


class _CheckingHeaders(ShardBytes):
    """A sample's bytes. Each read also takes its member's headers, which must be as scanned."""

    def __init__(self, data: ShardBytes, members: list[TarMember]) -> None:
        super().__init__(data.file)
        self._data, self._members, self.is_parallel = data, members, False

    def read(self, offset: int, size: int) -> Array:
        member = self._members[bisect_right(self._members, offset, key=attrgetter("offset")) - 1]
        first = member.offset - BLOCK
        raw = self._data.read(first, offset + size - first)
        npy_header = raw[BLOCK : BLOCK + len(member.content)].tobytes()
        if zlib.crc32(raw[:BLOCK].data) != member.header_crc or npy_header != member.content:
            raise DamageError(CHANGED)
        return raw[offset - first :]


class ScannedSample(StoredSample):
    """A sample whose description is made from its headers. Its arrays have no checksums."""

    def __init__(self, data: ShardBytes, entry: IndexEntry) -> None:
        self._scanned = cast(ScannedEntry, entry)["scanned"]
        super().__init__(_CheckingHeaders(data, self._scanned.members), entry, verify=False)

    def _describe(self) -> Description:
        members: list[MemberInfo] = []
        arrays = []
        for name, _, size, _, header in self._scanned.members:
            if layout := is_npy(name) and feature_layout(name, header, size):
                dtype, shape, fortran = layout
                arrays.append((name, ArraySpec(dtype.str, shape, fortran, None, len(members), 0)))
                members.append(npy_member(name, header, ""))
            else:
                members.append(MemberInfo(name=name, blocks=[(0, size, "")]))
        return Description(self._scanned.key, _outline(*arrays), members, self._scanned.key)

    def as_dict(self) -> dict[str, Any]:
        key, _, members = self._scanned
        contents = {m.name: self.data.read(m.offset, m.size).tobytes() for m in members}
        return webdataset_dict(key, contents)


@lru_cache(CACHE_SIZE)
def _outline(*arrays: tuple[str, ArraySpec]) -> Outline:
    """Return the outline of a keyed sample with these arrays, each with its member's name."""
    tree = tree_of_members((name, number) for number, (name, _) in enumerate(arrays))
    features = [Feature((feature_of_member(name),), "field", (0,), (s,)) for name, s in arrays]
    return Outline(("0.0",), [tree], (0,), tuple(features))
