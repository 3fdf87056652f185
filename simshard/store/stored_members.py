"""The checked bytes of a sample in a shard: its description, and the blocks of its members."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from simshard.codec.checksums import Hasher, checksum, matches_chunks
from simshard.codec.compression import decompress_range, inflated_chunks
from simshard.codec.description import (
    Description,
    MemberInfo,
    header_of,
    member_size,
    parse_description,
)
from simshard.codec.outline import ArraySpec
from simshard.model.errors import DamageError
from simshard.model.tree import Array
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import BLOCK, IndexEntry

# The start and the end of each of some ranges of an array's rows.
RowRanges = Sequence[tuple[int, int]]

# Large enough that a remote sample takes few requests.
_CHUNK_BYTES = 16 << 20


class StoredMembers:
    """The members of a sample in an open shard. `StoredSample` makes arrays and trees of them.

    Nothing is read until it is asked for. With `verify`, whatever does not match its checksum is a
    `DamageError`.
    """

    def __init__(self, data: ShardBytes, entry: IndexEntry, verify: bool = True) -> None:
        self.data, self.entry, self.verify = data, entry, verify
        # Python 3.11's `cached_property` would let only one thread at a time fetch these.
        self._json: bytes | None = None
        self._description: Description | None = None

    @property
    def json(self) -> bytes:
        """The description's bytes, which are always checked."""
        if self._json is None:
            text = self.data.read(self.entry["start"] + BLOCK, self.entry["json_size"]).tobytes()
            if checksum(text) != self.entry["json_xxh3"]:
                raise DamageError("its description does not match its checksum")
            self._json = text
        return self._json

    @property
    def description(self) -> Description:
        """The description. Whoever has it already may set it. It must not be changed."""
        if self._description is None:
            self._description = self._describe()
        return self._description

    @description.setter
    def description(self, description: Description) -> None:
        self._description = description

    def _describe(self) -> Description:
        return parse_description(self.json)

    @property
    def members(self) -> list[MemberInfo]:
        return self.description.members

    @property
    def nbytes(self) -> int:
        """The size of the members, before any compression."""
        return sum(map(member_size, self.members))

    def chunks(self, number: int, block: int) -> Iterator[Any]:
        """Yield a block of a member in little memory, and raise at the end if it was wrong."""
        member = self.members[number]
        offset, size, xxh3 = member["blocks"][block]
        if "gzip" in member:
            # The header's stream comes first.
            offset, size = sum(member["gzip"][: block + 1]), member["gzip"][block + 1]
        end, hasher = offset + size, Hasher()
        reads = (
            self._read_stored(number, start, min(_CHUNK_BYTES, end - start)).data
            for start in range(offset, end, _CHUNK_BYTES)
        )
        for chunk in inflated_chunks(reads, member["name"]) if "gzip" in member else reads:
            hasher.update(chunk)
            yield chunk
        if self.verify and hasher.hexdigest() != xxh3:
            raise self._mismatch(number)

    def _read_blocks(
        self, number: int, first: int, count: int, out: Array | None = None
    ) -> list[memoryview]:
        """Read neighbouring blocks, into `out` if that is given, and return each one's bytes."""
        member = self.description.members[number]
        blocks = member["blocks"][first : first + count]
        start, end = blocks[0][0], blocks[-1][0] + blocks[-1][1]
        if out is None:
            out = self._fetch(number, member, start, end - start)
        elif "gzip" in member:
            out[:] = self._fetch(number, member, start, len(out))
        else:
            self.data.read_into(self.entry["members"][number] + start, [out])
        parts, view = [], out.data
        for offset, size, xxh3 in blocks:
            parts.append(part := view[offset - start : offset - start + size])
            if self.verify and checksum(part) != xxh3:
                raise self._mismatch(number)
        return parts

    def _read_member(self, number: int) -> bytes:
        """Read a whole member with its header, as it was before any compression."""
        member = self.members[number]
        content = self._fetch(number, member, 0, member_size(member)).tobytes()
        view = memoryview(content)
        is_intact = not self.verify or (
            content.startswith(header_of(member))
            and all(checksum(view[at : at + size]) == xxh3 for at, size, xxh3 in member["blocks"])
        )
        if not is_intact:
            raise self._mismatch(number)
        return content

    def _read_rows(self, spec: ArraySpec, block: int, rows: RowRanges, out: Array) -> None:
        """Read ranges of an array's rows into `out`. Only the chunks that they lie in are read."""
        member = self.members[spec.member]
        offset, size, _ = member["blocks"][block]
        offset += self.entry["members"][spec.member]  # a member that has chunks is not compressed
        chunk, checksums = member["chunk_size"], member["chunks"][block]
        row_bytes = size // spec.shape[0]
        for start, end in [(low * row_bytes, high * row_bytes) for low, high in rows if low < high]:
            own, out = out[: end - start], out[end - start :]
            # The chunks at either end have other rows too, and go to buffers of their own.
            first, last = start - start % chunk, min(end + -end % chunk, size)
            inner = min(start + -start % chunk, last)
            outer = max(end - end % chunk, inner)
            head, tail = np.empty(inner - first, np.uint8), np.empty(last - outer, np.uint8)
            parts = [head, own[inner - start : outer - start], tail]
            self.data.read_into(offset + first, parts)
            for at, part in zip((first, inner, outer), parts, strict=True):
                if self.verify and not matches_chunks(part, chunk, at // chunk, checksums):
                    raise self._mismatch(spec.member)
            own[: inner - start] = head[start - first : end - first]
            own[outer - start :] = tail[: max(end - outer, 0)]

    def _mismatch(self, number: int) -> DamageError:
        for feature in self.description.outline.features:
            if any(spec.member == number for spec in feature.specs):
                return DamageError(f'"{feature.path}" does not match its checksum')
        return DamageError(f'"{self.members[number]["name"]}" does not match its checksum')

    def _fetch(self, number: int, member: MemberInfo, offset: int, size: int) -> Array:
        """Read a range of a member, as it was before any compression. It is not checked."""
        if "gzip" in member:
            return decompress_range(member, partial(self._read_stored, number), offset, size)
        return self.data.read(self.entry["members"][number] + offset, size)

    def _read_stored(self, number: int, offset: int, size: int) -> Array:
        """Read a range of a member as it lies in the tar, perhaps compressed."""
        return self.data.read(self.entry["members"][number] + offset, size)
