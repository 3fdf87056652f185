"""Reads one sample from a tar, at the offsets that its index entry gives."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from io import BytesIO
from typing import Any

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
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import BLOCK, IndexEntry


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


class StoredSample:
    """A sample in an open tar. Nothing is read until it is asked for."""

    def __init__(self, data: Any, entry: IndexEntry, verify: bool = True) -> None:
        self._data = data if isinstance(data, ShardBytes) else ShardBytes(data)
        self.entry = entry
        self._start = entry["start"]

    @cached_property
    def json(self) -> bytes:
        """The description's bytes, checked."""
        text = self._data.read(self._start + BLOCK, self.entry["json_size"]).tobytes()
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
        in_pieces = self._data.is_parallel
        return ArrayLoader(self.description["members"], self.fetch, verify, in_pieces)

    def fetch(self, member: int, offset: int, size: int) -> Array:
        """Read a range of a member, as it was before any compression. It is not checked."""
        info = self.description["members"][member]
        if "gzip" in info:
            return decompress_range(info, partial(self.read_stored, member), offset, size)
        return self.read_stored(member, offset, size)

    def fetch_into(self, member: int, offset: int, buffers: list[Array]) -> None:
        """Fill the buffers in turn with what `fetch` gives. From a file, that takes no copy."""
        if "gzip" not in self.description["members"][member]:
            self._data.read_into(self.entry["members"][member] + offset, buffers)
            return
        rest = self.fetch(member, offset, sum(map(len, buffers)))
        for buffer in buffers:
            buffer[:], rest = rest[: len(buffer)], rest[len(buffer) :]

    def read_stored(self, member: int, offset: int, size: int) -> Array:
        """Read a range of a member as it lies in the tar, perhaps compressed. It is not checked."""
        return self._data.read(self.entry["members"][member] + offset, size)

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
