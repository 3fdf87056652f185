"""Scans a shard's headers for an index of its samples, and keeps that in the cache."""

import json
import math
import zlib
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from simshard.codec.checksums import checksum, checksum_of_json, to_json
from simshard.codec.keyed import feature_layout
from simshard.codec.npy import is_npy
from simshard.model.errors import DamageError, SampleError
from simshard.model.feature_names import feature_of_member
from simshard.reading.tars.files import ShardFile
from simshard.remote.cache import Cache
from simshard.store.tars import TarMember, TarSample, is_gzipped, unpacked, walk_tar

# It is part of the cache's key, so raise it when a scan's layout changes.
_LAYOUT_VERSION = 1


class FeatureCount(NamedTuple):
    """How much of one feature, in one dtype, a shard has."""

    path: str
    dtype: str
    ndim: int
    num_samples: int
    num_values: int


class Scan(NamedTuple):
    """What the headers of one shard say."""

    identity: str  # of the file that was scanned
    num_samples: int
    size: int  # once it is unpacked
    is_gzipped: bool
    skipped: list[str]
    features: list[FeatureCount]
    packed_samples: bytes  # compressed, since every shard's stay in memory
    problem: str | None = None  # why it ends early

    @property
    def checksum(self) -> str:
        """A checksum of the headers, which is the same for a copy of the shard."""
        return checksum(zlib.decompress(self.packed_samples))

    def samples(self) -> list[TarSample]:
        """Unpack the list of samples."""
        return [
            TarSample(
                key, start, [TarMember._make([*m, text.encode("latin-1")]) for *m, text in members]
            )
            for key, start, members in json.loads(zlib.decompress(self.packed_samples))
        ]


def scan_shard(shard: ShardFile, cache: Cache | None) -> Scan:
    """Return a shard's scan, from the cache if the shard has not changed."""
    try:
        identity = shard.identity()
    except DamageError as error:
        return Scan("", 0, 0, False, [], [], _packed([]), str(error))
    key = checksum_of_json(["scan", _LAYOUT_VERSION, identity])
    if cache and (scan := _recall(cache, key)):
        return scan
    scan = _scan(shard, identity)
    if scan.problem:
        shard.drop_cached()
    elif cache:
        summary = to_json(scan[: Scan._fields.index("packed_samples")])
        entry = summary + b"\n" + scan.packed_samples
        cache.put(key, checksum(entry).encode() + b"\n" + entry)
    return scan


def _recall(cache: Cache, key: str) -> Scan | None:
    if not (file := cache.open(key)):
        return None
    with file:
        expected, _, entry = file.read().partition(b"\n")
    if checksum(entry).encode() != expected:
        return None
    summary, _, packed_samples = entry.partition(b"\n")
    *others, features = json.loads(summary)
    return Scan._make([*others, list(map(FeatureCount._make, features)), packed_samples, None])


def _scan(shard: ShardFile, identity: str) -> Scan:
    samples: list[TarSample] = []
    skipped: list[str] = []
    size, gzipped, problem = 0, False, None
    try:
        with shard.stream(headers_only=True) as file:
            gzipped, plain = is_gzipped(file), unpacked(file)
            for sample in walk_tar(plain, skipped, headers_only=True):
                samples.append(sample)
                size = plain.tell()
            size = plain.tell()
    except DamageError as error:
        problem = str(error)
    except SampleError as error:
        raise SampleError(f"{shard.name}: {error}.") from None
    features = _features(samples)
    return Scan(identity, len(samples), size, gzipped, skipped, features, _packed(samples), problem)


def _packed(samples: list[TarSample]) -> bytes:
    plain: list[Any] = [
        [key, start, [[*m[:-1], m.content.decode("latin-1")] for m in members]]
        for key, start, members in samples
    ]
    return zlib.compress(to_json(plain), 1)


def _features(samples: list[TarSample]) -> list[FeatureCount]:
    sizes: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    for member in (each for sample in samples for each in sample.members if is_npy(each.name)):
        # Reading the sample meets the damage again, and names it.
        with suppress(DamageError):
            if layout := feature_layout(member.name, member.content, member.size):
                form = feature_of_member(member.name), layout.dtype.str, len(layout.shape)
                sizes[form].append(math.prod(layout.shape))
    return [FeatureCount(*form, len(each), sum(each)) for form, each in sizes.items()]
