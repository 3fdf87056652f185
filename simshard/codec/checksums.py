"""Checksums, and the JSON whose bytes they cover."""

import json
from collections.abc import Callable
from typing import Any

import pydantic_core
import xxhash

Hasher = xxhash.xxh3_128
# Of anything that exposes its bytes.
checksum: Callable[[Any], str] = xxhash.xxh3_128_hexdigest


_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def to_json(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


def plain_json(value: object) -> bytes:
    """Several times quicker, but it spells floats and non-ASCII text differently."""
    try:
        return pydantic_core.to_json(value)
    except pydantic_core.PydanticSerializationError:
        return to_json(value)  # a lone surrogate, from a file name that is not UTF-8


def checksum_of_json(value: object) -> str:
    return checksum(to_json(value))
