"""Parts: samples encoded once, in a scratch tar that is laid out like a shard."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from simshard.codec.blocks import Spool, bytes_of
from simshard.codec.checksums import CHUNK, checksum
from simshard.codec.description import member_size, stored_size
from simshard.codec.encode import Encoded, encode
from simshard.codec.extras import encode_extras
from simshard.codec.flatten import FlatSample
from simshard.config.settings import Encoding
from simshard.model.sample import Sample
from simshard.store.catalog.contents import contents_of
from simshard.store.catalog.rows import Row, content_checksum, feature_rows, parameters_of
from simshard.store.names import sample_key
from simshard.store.shard_writer import IndexEntry, ShardWriter, size_in_tar


class PackableSample(TypedDict):
    """A sample in some tar, a part or a shard, from which it can be packed."""

    tar: str
    entry: IndexEntry
    row: Row


class StagedSample(PackableSample):
    """A sample in a part, with the sizes that decide where shards end."""

    # What it adds to a shard: `size`, and each of the `shared` members that the shard lacks.
    size: int
    shared: dict[str, int]


def prepare(
    sample: Sample, flat: FlatSample, encoding: Encoding, spool: Spool, joined: Collection[str] = ()
) -> tuple[Encoded, Row]:
    """Encode a sample, given its flattened trees, and compute its catalog row.

    The row has no split or key yet. `spool` must stay open until the sample is written.
    """
    run, extras = str(sample.run), encode_extras(sample)
    encoded = encode(flat, run, encoding, extras, sample.keyed, spool)
    row = Row(
        run=run,
        split="",
        key="",
        origin=None,
        source=None,
        checksum=checksum(encoded.json),
        content=content_checksum(flat, joined, extras if sample.keyed else {}),
        nbytes=sum(map(member_size, encoded.members)),
        steps=len(flat.times),
        parameters=parameters_of(flat, None if encoded.key == run else encoded.key),
        contents=contents_of(flat.outline, encoded),
        features=feature_rows(flat),
        recipe=None,
        accepted=None,
    )
    return encoded, row


def sizes_in_tar(encoded: Encoded) -> tuple[int, dict[str, int]]:
    """Return the size of a sample's own members in a tar, and that of each one that it shares."""
    members, key = encoded.members, encoded.key or ""
    size = size_in_tar(len(encoded.json)) + sum(
        size_in_tar(stored_size(m), f"{key}.{m['name']}") for m in members if "shared" not in m
    )
    return size, {m["shared"]: size_in_tar(stored_size(m)) for m in members if "shared" in m}


class PartWriter:
    """Appends samples to a part."""

    def __init__(self, path: Path, writer: ShardWriter) -> None:
        self._path = path
        self._writer = writer
        self._count = 0

    def add(self, encoded: Encoded, row: Row) -> StagedSample:
        """Append a sample, under its own key if it has one already."""
        entry = self._writer.add(
            row["key"] or sample_key(self._count),
            row["run"],
            encoded.json,
            encoded.members,
            lambda number: bytes_of(encoded.contents[number]),
            encoded.key,
        )
        self._count += 1
        size, shared = sizes_in_tar(encoded)
        return StagedSample(tar=str(self._path), entry=entry, row=row, size=size, shared=shared)

    def finish(self) -> str:
        """End the part, and return its checksum."""
        return self._writer.finish()


@contextmanager
def writing_part(path: Path, write_back: bool = False) -> Iterator[PartWriter]:
    """Create a part, and yield its writer.

    A part is not synced: it is checked before it is reused, and can be made again. One that may
    become a shard asks for `write_back`, so that it starts on its way to the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # A new file, which a worker that was given up for dead cannot write to.
    path.unlink(missing_ok=True)
    with path.open("wb", buffering=CHUNK) as file:
        yield PartWriter(path, ShardWriter(file, write_back))
