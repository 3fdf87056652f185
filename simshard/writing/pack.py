"""Packs planned samples into a shard, with its index and its catalog."""

from collections.abc import Iterator
from io import FileIO
from itertools import groupby
from pathlib import Path
from uuid import uuid4

from simshard.codec.checksums import CHUNK, checksum, to_json
from simshard.codec.description import header_of, stored_size
from simshard.model.errors import DamageError, out_of_memory_for
from simshard.model.handoffs import ShardPlan, WrittenShard
from simshard.model.manifest import Shard, StoredFile
from simshard.store.catalog.table import to_parquet
from simshard.store.files import chunks, sync, write_atomically
from simshard.store.names import shard_file, single_tar
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import TRAILER, IndexEntry, ShardWriter
from simshard.store.stored_sample import StoredSample, naming_damage
from simshard.writing.parts import PackableSample
from simshard.writing.plan import planned_samples


def write_shard(plan: ShardPlan, check_sources: bool = False) -> WrittenShard:
    """Write and sync a shard's three files in staging.

    Members are copied unchecked, since the read-back checks them. Once that has failed,
    `check_sources` finds out whether the damage was there before the copy.
    """
    items = planned_samples(plan)
    if plan.part_checksum:
        unnamed, xxh3 = Path(items[0]["tar"]), plan.part_checksum
        entries = [item["entry"] for item in items]
    else:
        # Its own, in case a worker that was given up for dead is still writing this shard.
        unnamed = plan.items_file.with_suffix(f".{uuid4().hex}.tar")
        entries, xxh3 = _pack(items, unnamed, check_sources)
    sync(unnamed)
    path = shard_file(plan.split, plan.number, xxh3, "tar")
    if plan.layout == "single":
        path = single_tar(plan.split)
    (plan.staged / path).parent.mkdir(parents=True, exist_ok=True)
    unnamed.replace(plan.staged / path)

    def stage(data: bytes, suffix: str) -> StoredFile:
        digest = checksum(data)
        path = shard_file(plan.split, plan.number, digest, suffix)
        write_atomically(plan.staged / path, data, plan.staged)
        return StoredFile(path=path, size=len(data), xxh3=digest)

    shard = Shard(
        num_samples=len(entries),
        tar=StoredFile(path=path, size=entries[-1]["end"] + len(TRAILER), xxh3=xxh3),
        index=stage(to_json({"samples": entries}), "json"),
        catalog=stage(to_parquet([item["row"] for item in items]), "parquet"),
    )
    return WrittenShard(plan=plan, shard=shard)


def _pack(items: list[PackableSample], path: Path, check: bool) -> tuple[list[IndexEntry], str]:
    """Copy the samples into a new tar, and return their index entries and its checksum."""
    entries = []
    with path.open("wb", buffering=CHUNK) as file:
        writer = ShardWriter(file, write_back=True)
        for tar, neighbours in groupby(items, key=lambda item: item["tar"]):
            with _source(tar) as source:
                for item in neighbours:
                    with out_of_memory_for(item["row"]["run"], "written"):
                        entries.append(_copy(item, source, writer, check))
        return entries, writer.finish()


def _source(tar: str) -> FileIO:
    try:
        return FileIO(tar)
    except FileNotFoundError:
        raise DamageError(f"{tar} is missing") from None


def _copy(item: PackableSample, source: FileIO, writer: ShardWriter, check: bool) -> IndexEntry:
    entry = item["entry"]
    with naming_damage(item["tar"], entry):
        stored = StoredSample(ShardBytes(source), entry)
        if check:
            stored.check()
        members = stored.members

    def content(number: int) -> Iterator[bytes]:
        member, start = members[number], entry["members"][number]
        # No checksum covers an array's header, but the description says what it must be.
        header = header_of(member) if check and "gzip" not in member else b""
        yield header
        yield from chunks(source, start + len(header), stored_size(member) - len(header))

    return writer.add(
        item["row"]["key"],
        entry["run"],
        stored.json,
        members,
        content,
        stored.description.key,
    )
