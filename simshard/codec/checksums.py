"""Checksums, and the one spelling of JSON whose bytes they cover."""

import json
import math
from collections.abc import Callable
from io import BufferedIOBase, RawIOBase
from typing import Any, BinaryIO

import xxhash

# How many bytes are read or written at a time.
CHUNK = 1 << 20
# A smaller array is read whole, even for a few of its points.
MIN_CHUNKED_BYTES = 64 * 1024
_CHUNK_DIGITS = 16

Hasher = xxhash.xxh3_128
# Takes anything that exposes its bytes.
checksum: Callable[[Any], str] = xxhash.xxh3_128_hexdigest

_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def to_json(value: object) -> bytes:
    """Encode a value as ASCII JSON without white space. Shard bytes depend on this spelling."""
    return _ENCODER.encode(value).encode()


def checksum_of_json(value: object) -> str:
    """Return the checksum of a value's JSON."""
    return checksum(to_json(value))


def chunk_size(block_sizes: list[int]) -> int:
    """Return the size of the chunks in which a member's blocks can be checked.

    For one block, it is a power of two near the size at which all the checksums take as much as one
    chunk. A read of one step pays for the checksums of all, and a read of all for a chunk of each.
    """
    nbytes = math.isqrt(max(block_sizes) * sum(block_sizes))
    return max(1 << (_CHUNK_DIGITS * nbytes).bit_length() // 2, 4096)


def chunk_checksums(data: Any, size: int) -> str:
    """Return the first digits of the checksum of each chunk of `size` bytes, as one text."""
    view = memoryview(data)
    starts = range(0, len(view), size)
    return "".join([checksum(view[at : at + size])[:_CHUNK_DIGITS] for at in starts])


def matches_chunks(data: Any, size: int, first: int, checksums: str) -> bool:
    """Return whether `data` is whole chunks of an array, from chunk number `first` on."""
    return checksums.startswith(chunk_checksums(data, size), first * _CHUNK_DIGITS)


def checksum_of_next(file: BinaryIO | BufferedIOBase | RawIOBase, size: int) -> str:
    """Return the checksum of the next `size` bytes of a file, or of those that are left."""
    hasher = Hasher()
    while size and (chunk := file.read(min(size, CHUNK))):
        hasher.update(chunk)
        size -= len(chunk)
    return hasher.hexdigest()
