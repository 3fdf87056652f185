"""Scans an ordinary shard's headers for an index of its samples."""

import json
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from io import BufferedReader
from typing import NamedTuple

from simshard.codec.checksums import to_json
from simshard.codec.keyed import feature_layout
from simshard.codec.npy import is_npy
from simshard.model.errors import DamageError
from simshard.model.feature_names import feature_of_member
from simshard.store.tars import TarMember, TarSample, is_gzipped, unpacked, walk_tar

# It is part of the cache's key, so raise it when a scan's layout changes.
LAYOUT_VERSION = 2


class FeatureCount(NamedTuple):
    """How much of one feature, in one dtype, a shard has."""

    path: str
    dtype: str
    ndim: int
    num_samples: int
    num_values: int


class Scan(NamedTuple):
    """What the headers of one shard say."""

    num_samples: int = 0
    size: int = 0  # once it is unpacked
    is_gzipped: bool = False
    skipped: Sequence[str] = ()
    problem: str | None = None  # why it ends early
    features: Sequence[FeatureCount] = ()
    packed_samples: bytes = b""  # compressed, since every shard's stay in memory

    @property
    def samples_json(self) -> bytes:
        return zlib.decompress(self.packed_samples)

    def samples(self) -> list[TarSample]:
        """Unpack the list of samples."""
        return [
            TarSample(
                key, start, [TarMember._make([*m, text.encode("latin-1")]) for *m, text in members]
            )
            for key, start, members in json.loads(self.samples_json)
        ]

    def to_bytes(self) -> bytes:
        """Encode the scan for the cache."""
        return to_json(self[:-1]) + b"\n" + self.packed_samples

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scan":
        """Decode what `to_bytes` gave."""
        summary, _, packed_samples = data.partition(b"\n")
        *others, features = json.loads(summary)
        return cls._make([*others, list(map(FeatureCount._make, features)), packed_samples])


def scan_headers(opening: AbstractContextManager[BufferedReader]) -> Scan:
    """Open a shard and scan it, up to any damage."""
    samples: list[TarSample] = []
    skipped: list[str] = []
    size, gzipped, problem = 0, False, None
    try:
        with opening as file:
            gzipped, plain = is_gzipped(file), unpacked(file)
            for sample in walk_tar(plain, skipped, headers_only=True):
                samples.append(sample)
                size = plain.tell()
            size = plain.tell()
    except DamageError as error:
        problem = str(error)
    return Scan(len(samples), size, gzipped, skipped, problem, _features(samples), _packed(samples))


def _packed(samples: list[TarSample]) -> bytes:
    plain = [
        [key, start, [[*m[:-1], m.content.decode("latin-1")] for m in members]]
        for key, start, members in samples
    ]
    return zlib.compress(to_json(plain), 1)


def _features(samples: list[TarSample]) -> list[FeatureCount]:
    sizes: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    for member in (m for sample in samples for m in sample.members if is_npy(m.name)):
        # Reading the sample meets the damage again, and names it.
        with suppress(DamageError):
            if layout := feature_layout(member.name, member.content, member.size):
                form = feature_of_member(member.name), layout.dtype.str, len(layout.shape)
                sizes[form].append(math.prod(layout.shape))
    return [FeatureCount(*form, len(own), sum(own)) for form, own in sizes.items()]
