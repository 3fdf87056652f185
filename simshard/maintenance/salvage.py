"""Finds what is left of a damaged shard."""

import json
import tarfile
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO

from simshard.codec.checksums import checksum
from simshard.codec.description import DescriptionJson
from simshard.model.errors import DamageError
from simshard.model.manifest import Shard
from simshard.store.catalog.rows import Row
from simshard.store.catalog.table import read_catalog
from simshard.store.files import checksum_of_range
from simshard.store.local import LocalStore
from simshard.store.names import description_name
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import IndexEntry
from simshard.store.stored_sample import StoredSample


@dataclass
class SalvagedSample:
    """One sample of a damaged shard. Reading its run again fills in what is missing."""

    key: str
    run: str
    checksum: str  # of its description, which holds those of its arrays
    row: Row | None  # None if the catalog is damaged
    tar: str
    entry: IndexEntry | None  # where it lies in `tar`, or None if its bytes are damaged
    reason: str = ""  # why its run did not give it again
    is_replaced: bool = False  # whether it has become today's reading, with other bytes


def salvage(folder: LocalStore, shard: Shard) -> list[SalvagedSample]:
    """Return what is left of each of the shard's samples, in order."""
    rows: list[Row] = []
    entries: list[IndexEntry] = []
    whole: dict[str, IndexEntry] = {}
    with suppress(DamageError, OSError):
        rows = read_catalog(folder, [shard]).to_pylist()
    with suppress(DamageError, OSError):
        entries = folder.index(shard)
    with suppress(DamageError, OSError), folder.open(shard.tar) as file:
        # A scan cannot tell an altered description, so a checksum from elsewhere must agree.
        if not entries and (rows or checksum_of_range(file, 0, shard.tar.size) == shard.tar.xxh3):
            entries = _scan(file)
        whole = {e["json_xxh3"] + e["key"]: e for e in entries if _is_whole(file, e)}
    if not rows and len(entries) != shard.num_samples:
        raise DamageError(
            f"{shard.tar.path}, its index and its catalog are all damaged, so nothing says which "
            "runs it held. Restore one of the three from a backup or from the Hub."
        )
    known: list[tuple[str, str, str, Row | None]]
    known = [(row["key"], row["run"], row["checksum"], row) for row in rows]
    known = known or [(entry["key"], entry["run"], entry["json_xxh3"], None) for entry in entries]
    tar = str(folder.locate(shard.tar))
    return [
        SalvagedSample(key, run, xxh3, row, tar, whole.get(xxh3 + key))
        for key, run, xxh3, row in known
    ]


def find_in_older(folder: LocalStore, older: Shard, samples: list[SalvagedSample]) -> None:
    """Point the damaged samples to an older version's shard, if that has them whole."""
    if not (damaged := {sample.checksum: sample for sample in samples if not sample.entry}):
        return
    with suppress(DamageError, OSError), folder.open(older.tar) as file:
        for entry in folder.index(older):
            if (sample := damaged.get(entry["json_xxh3"])) and _is_whole(file, entry):
                sample.tar, sample.entry = str(folder.locate(older.tar)), entry


def _is_whole(file: FileIO, entry: IndexEntry) -> bool:
    try:
        StoredSample(ShardBytes(file), entry).check()
    except (DamageError, OSError):
        return False
    return True


def _scan(file: FileIO) -> list[IndexEntry]:
    """Rebuild as much of an index as reading needs from the tar's headers, up to any damage."""
    found: dict[str, tarfile.TarInfo] = {}
    file.seek(0)
    with suppress(tarfile.TarError), tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as tar:
        for member in tar:
            found[member.name] = member
    entries = []
    shared: dict[str, int] = {}
    for name, member in found.items():
        key = name.removesuffix(".json").strip("_")
        if name not in (description_name(key, True), description_name(key, False)):
            continue
        file.seek(member.offset_data)
        text = file.read(member.size)
        with suppress(ValueError, KeyError, TypeError):
            description: DescriptionJson = json.loads(text)
            offsets = []
            for info in description["members"]:
                own = found.get(f"{description.get('key', key)}.{info['name']}")
                offsets.append(own.offset_data if own else shared[info["shared"]])
                if "shared" in info:
                    shared[info["shared"]] = offsets[-1]
            entries.append(
                IndexEntry(
                    key=key,
                    run=description["run"],
                    start=member.offset,
                    end=0,
                    xxh3="",
                    json_size=member.size,
                    json_xxh3=checksum(text),
                    members=offsets,
                )
            )
    return entries
