"""Checking every byte of a dataset against its checksums."""

import os
from io import FileIO

from simshard.model.errors import DamageError
from simshard.model.manifest import Manifest, Record, Shard
from simshard.store.files import checksum_of_range
from simshard.store.folder import Folder
from simshard.store.location import MANIFEST
from simshard.store.shard_reader import StoredSample, sample_label
from simshard.store.shard_writer import IndexEntry


class Damage(Record):
    file: str
    problem: str
    samples: list[str] = []


def manifest_damage(folder: Folder, manifest: Manifest) -> list[Damage]:
    copy = folder.version_file(manifest.version)
    try:
        if not copy.exists() or folder.parse(copy) == manifest:
            return []
        problem = f"{MANIFEST} differs from its copy, versions/{copy.name}"
    except DamageError as error:
        problem = str(error)
    return [Damage(file=MANIFEST, problem=problem)]


def shard_damage(folder: Folder, shard: Shard) -> list[Damage]:
    found = []
    entries: list[IndexEntry] = []
    try:
        entries = folder.index(shard)
    except DamageError as error:
        found.append(Damage(file=shard.index.path, problem=f"{error} ({shard.tar.path})"))
    try:
        folder.read(shard.catalog)
    except DamageError as error:
        found.append(Damage(file=shard.catalog.path, problem=f"{error} ({shard.tar.path})"))

    tar = shard.tar
    try:
        with folder.open(tar) as file:
            size = os.fstat(file.fileno()).st_size
            if checksum_of_range(file, 0, size) == tar.xxh3:
                return found
            hit = [entry for entry in entries if not _is_intact(file, entry)]
        problem = f"{tar.path} does not match its checksum"
        if size != tar.size:
            problem = f"{tar.path} has {size:,} bytes instead of {tar.size:,}"
    except DamageError as error:
        problem, hit = str(error), entries
    except OSError as error:
        problem, hit = f"{tar.path} cannot be read: {error.strerror}", entries
    return [*found, Damage(file=tar.path, problem=problem, samples=list(map(sample_label, hit)))]


def _is_intact(file: FileIO, entry: IndexEntry) -> bool:
    if checksum_of_range(file, entry["start"], entry["end"] - entry["start"]) != entry["xxh3"]:
        return False
    try:
        # Its own bytes are whole, but a mesh that it shares lies among another sample's.
        if any(offset < entry["start"] for offset in entry["members"]):
            StoredSample(file, entry).load()
    except DamageError:
        return False
    return True
