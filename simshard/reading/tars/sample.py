"""Reads one sample of an ordinary shard, at the offsets that a scan found."""

import zlib
from collections.abc import Mapping
from functools import cached_property
from io import RawIOBase
from typing import Any

from simshard.codec.compression import GZIP_ERRORS
from simshard.codec.description import ArrayInfo, Description, FeatureInfo, MemberInfo, npy_member
from simshard.codec.extras import check_arrays, is_pickle
from simshard.codec.keyed import feature_layout, tree_of_members
from simshard.codec.npy import is_npy
from simshard.model.errors import DamageError
from simshard.model.feature_names import feature_of_member
from simshard.model.manifest import KEY
from simshard.model.tree import Array
from simshard.store.shard_reader import StoredSample
from simshard.store.shard_writer import BLOCK, IndexEntry
from simshard.store.tars import TarSample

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
        raw[name.lower() + ".bin" * is_pickle(name)] = content
    return raw


class ScannedSample(StoredSample):
    """A sample whose description is made from its headers. Its arrays cannot be verified."""

    reads_directly = False  # since each read checks the headers too

    def __init__(self, file: RawIOBase, entry: ScannedEntry, all_is_wanted: bool = False) -> None:
        self._scanned = entry["scanned"]
        super().__init__(file, entry, all_is_wanted)

    @cached_property
    def description(self) -> Description:
        members: list[MemberInfo] = []
        features: list[FeatureInfo] = []
        numbered = []
        for name, _, size, _, header in self._scanned.members:
            if layout := is_npy(name) and feature_layout(name, header, size):
                array = ArrayInfo(dtype=layout.dtype.str, shape=list(layout.shape))
                array["member"], array["block"] = len(members), 0
                if layout.fortran:
                    array["fortran"] = True
                numbered.append((name, len(features)))
                path = feature_of_member(name)
                features.append(FeatureInfo(path=path, kind="field", arrays=[array], at=[0]))
                members.append(npy_member(name, header, ""))
            else:
                members.append(MemberInfo(name=name, blocks=[(0, size, "")]))
        return Description(
            run=self._scanned.key,
            times=["0.0"],
            trees=[tree_of_members(numbered)],
            tree_at=[0],
            features=features,
            members=members,
            key=self._scanned.key,
        )

    def fetch(self, member: int, offset: int, size: int) -> Array:
        """Read a range of a member, and with it the headers, which must be as they were scanned."""
        scanned = self._scanned.members[member]
        try:
            raw = self._read(scanned.offset - BLOCK, BLOCK + offset + size)
        except GZIP_ERRORS:
            raise DamageError(CHANGED) from None
        npy_header = raw[BLOCK : BLOCK + len(scanned.content)].tobytes()
        if (zlib.crc32(raw[:BLOCK].data), npy_header) != (scanned.header_crc, scanned.content):
            raise DamageError(CHANGED)
        return raw[BLOCK + offset :]

    def as_dict(self) -> dict[str, Any]:
        members = enumerate(self._scanned.members)
        contents = {each.name: self.fetch(n, 0, each.size).tobytes() for n, each in members}
        return webdataset_dict(self._scanned.key, contents)
