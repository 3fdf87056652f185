"""Checksums, and the one spelling of JSON whose bytes they cover."""

import json
from collections.abc import Callable
from io import BufferedIOBase
from typing import Any, BinaryIO

import xxhash

# How many bytes are read or written at a time.
CHUNK = 1 << 20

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


def checksum_of_next(file: BinaryIO | BufferedIOBase, size: int) -> str:
    """Return the checksum of the next `size` bytes of a file, or of those that are left."""
    hasher = Hasher()
    while size and (chunk := file.read(min(size, CHUNK))):
        hasher.update(chunk)
        size -= len(chunk)
    return hasher.hexdigest()
