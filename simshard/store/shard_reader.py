"""Reads one sample from a tar, at the offsets that its index entry gives."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from io import BytesIO, FileIO, RawIOBase
from typing import Any

import numpy as np

from simshard.codec.arrays import ArrayLoader
from simshard.codec.checksums import checksum
from simshard.codec.compression import decompress_range
from simshard.codec.decode import decode, decode_extras
from simshard.codec.description import Description, member_size, parse_description, stored_size
from simshard.codec.extras import check_arrays, is_pickle
from simshard.codec.members import check_member
from simshard.model.errors import DamageError
from simshard.model.manifest import KEY
from simshard.model.sample import Sample
from simshard.model.tree import Array
from simshard.store.shard_writer import BLOCK, IndexEntry

# A size is only the description's word. Room for more than this is made only once the last byte
# has been seen.
TRUSTED_BYTES = 1 << 28
_BEYOND_ANY_FILE = 1 << 62
# Up to this size, copying a sample's members costs less than a read for each.
_ONE_READ_BYTES = 1 << 18


def sample_label(entry: IndexEntry) -> str:
    """Name a sample in a message, by its key and its run."""
    return entry["key"] if entry["key"] == entry["run"] else f"{entry['key']} (run {entry['run']})"


@contextmanager
def naming_damage(shard: str, entry: IndexEntry) -> Iterator[None]:
    """Add the shard and the sample to any `DamageError` that is raised inside."""
    try:
        yield
    except DamageError as error:
        raise DamageError(f"{shard}: {sample_label(entry)}: {error}") from None


class InMemory(RawIOBase):
    """A tar that is mapped into memory, whose arrays are given out as views."""

    def __init__(self, content: Array) -> None:
        self.content = content


class StoredSample:
    """A sample in an open, unbuffered tar.

    Nothing is read until it is asked for, unless it is small and `all_is_wanted`.
    """

    # Whether a member's bytes can be read without anything around them.
    reads_directly = True

    def __init__(self, file: RawIOBase, entry: IndexEntry, all_is_wanted: bool = False) -> None:
        self._file = file
        self._content = file.content if type(file) is InMemory else None
        self._descriptor = file.fileno() if isinstance(file, FileIO) else None
        self.entry = entry
        self._start, self._size = entry["start"], entry["end"] - entry["start"]
        self._buffered: Array | None = None
        if all_is_wanted and self._descriptor is not None and self._size <= _ONE_READ_BYTES:
            self._buffered = self._read(self._start, self._size)

    @cached_property
    def json(self) -> bytes:
        """The description's bytes, checked."""
        text = self._read(self._start + BLOCK, self.entry["json_size"]).tobytes()
        if checksum(text) != self.entry["json_xxh3"]:
            raise DamageError("its description does not match its checksum")
        return text

    @cached_property
    def description(self) -> Description:
        """The description. Whoever has it already may set it. It must not be changed."""
        return parse_description(self.json)

    def load(
        self,
        steps: Sequence[int] | None = None,
        paths: Collection[str] | None = None,
        verify: bool = True,
    ) -> Sample:
        """Read the given steps and paths, or all. Extras come only with the whole sample."""
        sample = decode(self.description, self.loader(verify), steps, paths)
        if steps is None and paths is None:
            sample.extras = decode_extras(self.description, self.fetch, verify)
        return sample

    def loader(self, verify: bool) -> ArrayLoader:
        """Return a loader of this sample's arrays."""
        in_pieces = self._size > _ONE_READ_BYTES and self._descriptor is not None
        return ArrayLoader(self.description["members"], self.fetch, verify, in_pieces)

    def fetch(self, member: int, offset: int, size: int) -> Array:
        """Read a range of a member, as it was before any compression. It is not checked."""
        info = self.description["members"][member]
        if "gzip" in info:
            return decompress_range(info, partial(self.read_stored, member), offset, size)
        return self.read_stored(member, offset, size)

    def fetch_into(self, member: int, offset: int, buffers: list[Array]) -> None:
        """Fill the buffers in turn with what `fetch` gives. From a file, that takes no copy."""
        start, size = self.entry["members"][member] + offset, sum(map(len, buffers))
        is_plain = "gzip" not in self.description["members"][member] and self._buffered is None
        file = self._descriptor if is_plain and self.reads_directly else None
        is_in_file = file is not None and 0 <= start < _BEYOND_ANY_FILE
        if is_in_file and os.preadv(file, buffers, start) == size:  # type: ignore[arg-type]
            return
        rest = self.fetch(member, offset, size)
        for buffer in buffers:
            buffer[:], rest = rest[: len(buffer)], rest[len(buffer) :]

    def read_stored(self, member: int, offset: int, size: int) -> Array:
        """Read a range of a member as it lies in the tar, perhaps compressed. It is not checked."""
        return self._read(self.entry["members"][member] + offset, size)

    def as_dict(self) -> dict[str, Any]:
        """Return the sample as webdataset's reader gives it, checked, and with any shared mesh."""
        own_key = self.description.get("key")
        raw: dict[str, Any] = (
            {KEY: own_key} if own_key else {KEY: self.entry["key"], "json": self.json}
        )
        for number, member in enumerate(self.description["members"]):
            name = member["name"].lower()
            content = self.fetch(number, 0, member_size(member)).tobytes()
            check_member(member, BytesIO(content))
            # The next stage may be webdataset's decoder, which unpickles by extension.
            if is_pickle(name):
                raise DamageError(f'"{name}" is a kind of member that simshard never stores')
            check_arrays(name.removesuffix(".gz") if "gzip" in member else name, content)
            if "gzip" in member:
                content = self.read_stored(number, 0, stored_size(member)).tobytes()
            raw[name] = content
        return raw

    def _read(self, offset: int, size: int) -> Array:
        if self._buffered is not None and offset >= self._start:
            # A copy, so that keeping one array does not keep the whole sample.
            raw = self._buffered[offset - self._start : offset - self._start + size].copy()
        elif not 0 <= offset <= offset + size < _BEYOND_ANY_FILE:
            raise DamageError(f"it claims {size:,} bytes at byte {offset:,}")
        elif self._content is not None:
            raw = self._content[offset : offset + size]
        else:
            raw = self._read_file(offset, size)
        if len(raw) != size:
            raise DamageError(f"the shard is cut short: it ends before byte {offset + size:,}")
        return raw

    def _read_file(self, offset: int, size: int) -> Array:
        if size > TRUSTED_BYTES:
            self._read(offset + size - 1, 1)
        raw = np.empty(size, np.uint8)
        filled = self._read_into(raw, offset)
        while filled < size and (count := self._read_into(raw[filled:], offset + filled)):
            filled += count
        return raw if filled == size else raw[:filled]

    def _read_into(self, raw: Array, offset: int) -> int:
        if self._descriptor is not None:
            return os.preadv(self._descriptor, [raw], offset)  # type: ignore[list-item]
        self._file.seek(offset)
        return self._file.readinto(raw.data) or 0
