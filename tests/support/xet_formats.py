"""Reads what hf_xet uploads: xorbs of chunks, and shards that list each file's chunks."""

import struct

import lz4.frame

RECORD_BYTES = 48
HAS_VERIFICATION, HAS_SHA256 = 1 << 31, 1 << 30


def chunks_of(xorb):
    """Yield a xorb's chunks, decompressed."""
    at = 0
    while at < len(xorb) and not xorb.startswith(b"XETBLOB", at):
        size, scheme = int.from_bytes(xorb[at + 1 : at + 4], "little"), xorb[at + 4]
        data = xorb[at + 8 : at + 8 + size]
        at += 8 + size
        data = lz4.frame.decompress(data) if scheme else data
        yield _ungrouped(data) if scheme == 2 else data


def _ungrouped(data):
    """Undo the grouping of bytes by their place in a word of four."""
    plain, at = bytearray(len(data)), 0
    for place in range(4):
        size = len(range(place, len(data), 4))
        plain[place::4] = data[at : at + size]
        at += size
    return bytes(plain)


def files_of(shard, xorbs):
    """Yield the Xet hash and the content of each file in a shard. `xorbs` has chunks by hash."""
    records = (
        shard[at : at + RECORD_BYTES] for at in range(RECORD_BYTES, len(shard), RECORD_BYTES)
    )
    while not (header := next(records)).startswith(b"\xff" * 32):
        flags, count = struct.unpack_from("<II", header, 32)
        chunks = []
        for _ in range(count):
            term = next(records)
            first, end = struct.unpack_from("<II", term, 40)
            chunks += xorbs[_hash_in(term)][first:end]
        for _ in range(count * bool(flags & HAS_VERIFICATION) + bool(flags & HAS_SHA256)):
            next(records)
        yield _hash_in(header), b"".join(chunks)


def _hash_in(record):
    """Return a record's hash as text. It is stored as four little-endian words."""
    return "".join(f"{word:016x}" for word in struct.unpack_from("<4Q", record))
