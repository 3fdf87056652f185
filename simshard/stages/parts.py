"""Parts: samples encoded once, in a scratch tar that is laid out like a shard."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypedDict

from simshard.store.description import member_size
from simshard.store.encode import Encoded, encode
from simshard.store.features import Flat
from simshard.store.files import CHUNK, checksum, to_json
from simshard.store.names import sample_key
from simshard.store.rows import Row, content_checksum, feature_rows, parameters_of
from simshard.store.schema import schema_of
from simshard.store.shard_writer import IndexEntry, ShardWriter, size_in_tar


class Item(TypedDict):
    """A sample in some tar, a part or a shard, from which it can be packed."""

    tar: str
    entry: IndexEntry
    row: Row


class Staged(Item):
    # What it adds to a shard: `size`, and each of the `shared` members that the shard lacks.
    size: int
    shared: dict[str, int]


class Prepared(NamedTuple):
    encoded: Encoded
    json: bytes
    row: Row


def prepare(
    flat: Flat, run: str, share_meshes: bool, extras: dict[str, bytes], joined: Collection[str] = ()
) -> Prepared:
    """Encode and summarise a sample, in memory. Its row has no place in a split yet."""
    encoded = encode(flat, run, share_meshes, extras)
    description = to_json(encoded.description)
    row = Row(
        run=run,
        split="",
        key="",
        origin=None,
        source=None,
        checksum=checksum(description),
        content=content_checksum(flat, joined),
        nbytes=sum(map(member_size, encoded.description["members"])),
        steps=len(flat.times),
        parameters=parameters_of(flat),
        contents=schema_of(flat, encoded),
        features=feature_rows(flat),
    )
    return Prepared(encoded, description, row)


class PartWriter:
    def __init__(self, path: Path, writer: ShardWriter) -> None:
        self._path = path
        self._writer = writer
        self._count = 0

    def add(self, sample: Prepared) -> Staged:
        members = sample.encoded.description["members"]
        entry = self._writer.add(
            sample_key(self._count),
            sample.row["run"],
            sample.json,
            members,
            sample.encoded.contents.__getitem__,
        )
        self._count += 1
        own = [len(sample.json), *(member_size(m) for m in members if "shared" not in m)]
        return Staged(
            tar=str(self._path),
            entry=entry,
            row=sample.row,
            size=sum(map(size_in_tar, own)),
            shared={m["shared"]: size_in_tar(member_size(m)) for m in members if "shared" in m},
        )

    def finish(self) -> str:
        return self._writer.finish()


@contextmanager
def writing_part(path: Path) -> Iterator[PartWriter]:
    """A part is not synced: it is checked before it is reused, and can be made again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A new file, which a worker that was given up for dead cannot write to.
    path.unlink(missing_ok=True)
    with path.open("wb", buffering=CHUNK) as file:
        yield PartWriter(path, ShardWriter(file))
