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
from simshard.store.files import chunks, sync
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
        unnamed = _scratch_file(plan)
        entries, xxh3 = _pack(items, unnamed, check_sources)
    shard = Shard(
        num_samples=len(entries),
        tar=_stage(plan, unnamed, "tar", entries[-1]["end"] + len(TRAILER), xxh3),
        index=_stage_bytes(plan, to_json({"samples": entries}), "json"),
        catalog=_stage_bytes(plan, to_parquet([item["row"] for item in items]), "parquet"),
    )
    return WrittenShard(plan=plan, shard=shard)


def _scratch_file(plan: ShardPlan) -> Path:
    """Return a new path, in case a worker that was given up for dead still writes this shard."""
    return plan.items_file.with_suffix(f".{uuid4().hex}.tmp")


def _stage_bytes(plan: ShardPlan, data: bytes, suffix: str) -> StoredFile:
    (unnamed := _scratch_file(plan)).write_bytes(data)
    return _stage(plan, unnamed, suffix, len(data), checksum(data))


def _stage(plan: ShardPlan, unnamed: Path, suffix: str, size: int, xxh3: str) -> StoredFile:
    """Sync one of the shard's files, and give it its name in staging."""
    is_single = suffix == "tar" and plan.layout == "single"
    path = (
        single_tar(plan.split) if is_single else shard_file(plan.split, plan.number, xxh3, suffix)
    )
    sync(unnamed)
    (plan.staged / path).parent.mkdir(parents=True, exist_ok=True)
    unnamed.replace(plan.staged / path)
    return StoredFile(path=path, size=size, xxh3=xxh3)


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
