"""Compresses and decompresses `.npy.gz` members.

The header and each block are gzip streams of their own, one after another. To any gzip reader that
is one file, and a window of time is still one range.
"""

import gzip
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from simshard.codec.blocks import Spool, SpooledBlock, block_of, bytes_of
from simshard.codec.checksums import CHUNK, checksum_of_json
from simshard.codec.description import MemberInfo
from simshard.codec.npy import MAX_DEFLATE_RATIO
from simshard.model.errors import DamageError
from simshard.model.tree import Array

# What reading a gzip file raises if it is cut short or damaged.
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
_GZIP = 31  # zlib's code for that wrapping
# Level 6 saves about 1% more, and takes three times as long.
_LEVEL = 1


def compress(member: MemberInfo, pieces: list[Any], spool: Spool) -> tuple[MemberInfo, list[Any]]:
    """Compress a member's header and blocks, and return its new description and the streams.

    Blocks and checksums still describe the `.npy`, so they come from the arrays in memory.
    """
    blocks = [spool.keep(block_of(_deflated(piece), False)) for piece in bytes_of(pieces)]
    streams = [block if isinstance(block, SpooledBlock) else block.raw for block in blocks]
    packed: MemberInfo = {**member, "gzip": list(map(len, streams))}
    if "shared" in member:
        packed["shared"] = checksum_of_json([block.xxh3 for block in blocks])
    return packed, streams


def _deflated(piece: Any) -> Array:
    return np.frombuffer(zlib.compress(piece, _LEVEL, _GZIP), np.uint8)


def inflated_chunks(stream: Iterable[Any], name: str) -> Iterator[bytes]:
    """Decompress the stream of one block of the member `name`, a chunk at a time."""
    inflater = zlib.decompressobj(_GZIP)
    try:
        for packed in stream:
            while chunk := inflater.decompress(packed, CHUNK):
                yield chunk
                packed = inflater.unconsumed_tail
    except zlib.error as error:
        raise DamageError(f"{name} cannot be decompressed: {error}") from None
    if not inflater.eof:
        raise DamageError(f"{name} does not decompress to its size")


def decompress_range(
    member: MemberInfo, read: Callable[[int, int], Any], offset: int, size: int
) -> Array:
    """Decompress a range of the `.npy` that begins and ends at the edges of blocks.

    `read(offset, size)` returns the member's stored bytes.
    """
    if not size:
        return np.empty(0, np.uint8)
    # The header's stream comes first, and then one for each block.
    starts = [0, *(block_offset for block_offset, _, _ in member["blocks"])]
    sizes = [starts[1], *(block_size for _, block_size, _ in member["blocks"])]
    stored = [0, *accumulate(member["gzip"])]
    first, end = bisect_right(starts, offset) - 1, bisect_right(starts, offset + size - 1)
    packed = memoryview(read(stored[first], stored[end] - stored[first]))
    if size > MAX_DEFLATE_RATIO * len(packed) or size != sum(sizes[first:end]):
        raise DamageError(f"{len(packed):,} bytes of {member['name']} claim to hold {size:,}")
    result = np.empty(size, np.uint8)
    for n in range(first, end):
        stream = packed[stored[n] - stored[first] : stored[n + 1] - stored[first]]
        result[starts[n] - offset :][: sizes[n]] = _inflated(stream, sizes[n], member["name"])
    return result


def _inflated(stream: memoryview, size: int, name: str) -> Array:
    inflater = zlib.decompressobj(_GZIP)
    try:
        data = inflater.decompress(stream, size + 1)
    except zlib.error as error:
        raise DamageError(f"{name} cannot be decompressed: {error}") from None
    if len(data) != size or not inflater.eof:
        raise DamageError(f"{name} does not decompress to its size")
    return np.frombuffer(data, np.uint8)
