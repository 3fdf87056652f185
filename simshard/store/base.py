"""The base class of local and remote stores, and the bytes of `manifest.json`."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from io import BufferedReader, RawIOBase
from threading import Event
from typing import Any, NamedTuple

from pydantic import ValidationError

from simshard.codec.checksums import checksum, checksum_of_next
from simshard.model.errors import DamageError, NoDatasetError, SimshardError
from simshard.model.manifest import FORMAT, FORMAT_VERSION, Manifest, Shard, StoredFile
from simshard.store.cache import NO_CACHE
from simshard.store.shard_writer import IndexEntry

MANIFEST = "manifest.json"
UNKNOWN_SIZE = sys.maxsize
_SEAL = b',"xxh3":"'
# Of a file that `short_copies.py` reads. The number tells earlier releases that it is no damage.
SHORT_COPY_START = b'{"format":"simshard","format_version":3,"short_copy":true,'

# A sample's key has nine digits.
MAX_SAMPLES = 10**9
_MAX_TAR_BYTES = 1 << 50
_MAX_TABLE_BYTES = 1 << 32
# A description with its header, and an index entry, take at least this much.
_MIN_BYTES_IN_TAR, _MIN_BYTES_IN_INDEX = 1024, 100

# The manifests that were parsed last, with their bytes. An ingest reads each a dozen times.
_recent = deque[tuple[bytes, Manifest]](maxlen=3)


class FileState(NamedTuple):
    """What a store says of a file without reading it."""

    size: int | None = None
    version: str | None = None  # it changes whenever the content does


class UnlistedFile(StoredFile):
    """A file that no manifest lists, so that it may have any path and has no checksum."""

    path: str
    size: int = UNKNOWN_SIZE
    xxh3: str = ""
    identity: str = ""  # it changes whenever the file does


def cache_key(file: StoredFile) -> list[Any]:
    """Return the key of a whole file's copy in the cache."""
    return [file.identity if isinstance(file, UnlistedFile) else file.xxh3, 0, file.size]


class Store(ABC):
    """A place that holds files. The defaults are those of a local one, which needs no cache."""

    # Whether a read has so much waiting in it that several should be made at once.
    is_remote = False
    # Without ranges, each read starts at the file's first byte.
    has_ranges = True
    cache = NO_CACHE

    @abstractmethod
    def open(self, file: StoredFile) -> RawIOBase:
        """Open a file for unchecked reads at any offset. A missing one gives a `DamageError`."""

    def open_uncached(self, file: StoredFile) -> RawIOBase:
        """Open a file as `open` does, for reads that are not worth keeping."""
        return self.open(file)

    def stream(self, file: StoredFile) -> BufferedReader:
        """Open a file to read it from its start to its end, unchecked."""
        return BufferedReader(self.open(file))

    @abstractmethod
    def state(self, path: str) -> FileState:
        """Return what is known of a file, or raise a `DamageError` if it is missing."""

    def prefetch(self, file: StoredFile, stop: Event | None = None) -> None:  # noqa: B027
        """Put a whole file in the cache, if it fits."""

    def is_cached(self, file: StoredFile) -> bool:
        """Return whether the whole file is in the cache, and put off its eviction."""
        return self.cache.has(cache_key(file), file.size)

    def drop_cached(self, file: StoredFile, opened: RawIOBase | None = None) -> None:
        """Drop a file from the cache, with any ranges of it that `opened` has read."""
        self.cache.drop(cache_key(file))

    def read(self, file: StoredFile) -> bytes:
        """Read a whole file, and check it against its checksum."""
        with self.open(file) as opened:
            data = opened.readall()
        if checksum(data) != file.xxh3:
            raise DamageError(f"{file.path} does not match its checksum")
        return data

    def size_of(self, file: StoredFile) -> int:
        """Return the size that a file really has."""
        with self.open(file) as opened:
            return opened.seek(0, os.SEEK_END)

    def checksum_of(self, file: StoredFile) -> str:
        """Return the checksum that a file of the right size really has, without any cache."""
        with self.open(file) as opened:
            return checksum_of_next(opened, file.size)

    def index(self, shard: Shard) -> list[IndexEntry]:
        """Read a shard's index, which has an entry for each of its samples."""
        entries: list[IndexEntry] = json.loads(self.read(shard.index))["samples"]
        if len(entries) != shard.num_samples:
            raise DamageError(
                f"{shard.index.path} lists {len(entries)} samples, "
                f"and the manifest {shard.num_samples}"
            )
        return entries


def manifest_bytes(manifest: Manifest) -> bytes:
    """Encode a manifest. Its last key is the checksum of what comes before that key."""
    # Without these keys where they are empty, so that an older manifest keeps its bytes.
    optional = ("recipes", "parent", "restored", "stored_schema")
    empty: dict[str, Any] = {key: True for key in optional if not getattr(manifest, key)}
    empty["change"] = set() if manifest.change.restored_from else {"restored_from"}
    empty["splits"] = {name: {"recipes"} for name, s in manifest.splits.items() if not s.recipes}
    body = manifest.model_dump_json(exclude=empty, by_alias=True).encode().removesuffix(b"}")
    return sealed(body) + b"\n"


def sealed(body: bytes) -> bytes:
    """End an unfinished JSON object with the key that holds its checksum."""
    return b'%s%s%s"}' % (body, _SEAL, checksum(body).encode())


def seal_of(data: bytes) -> str:
    """Return the checksum that a sealed JSON object ends with."""
    return data.rpartition(_SEAL)[2].partition(b'"')[0].decode()


def is_sealed(data: bytes) -> bool:
    """Return whether a JSON object matches the checksum that it ends with."""
    return sealed(data.rpartition(_SEAL)[0]) == data.rstrip()


def parse_manifest(data: bytes, name: str, expected: bool) -> Manifest:
    """Parse and check a manifest. `name` is the file's name in errors.

    Another program's file is damage where one of ours is `expected`, and otherwise a usage error.
    """
    manifest = next((parsed for known, parsed in tuple(_recent) if known == data), None)
    if manifest is None:
        manifest = _parse_manifest(data, name, expected)
        _recent.append((data, manifest))
    # Users get its metadata, and may change that.
    return manifest.model_copy(update={"metadata": manifest.metadata.model_copy(deep=True)})


def _parse_manifest(data: bytes, name: str, expected: bool) -> Manifest:
    if data.startswith(SHORT_COPY_START):
        raise DamageError(f"{name} is an old version's short copy, and not a whole manifest.")
    try:
        document = json.loads(data)
    except ValueError as error:
        raise DamageError(f"{name} is not valid JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        kind = DamageError if expected else NoDatasetError
        raise kind(f"{name} is not the manifest of a simshard dataset.")
    found = document.get("format_version")
    if isinstance(found, int) and found > FORMAT_VERSION:
        newer = (
            f"{name} has format version {found}, and this simshard reads up to "
            f"{FORMAT_VERSION}. Upgrade simshard."
        )
        if is_sealed(data):
            raise SimshardError(newer)
        raise DamageError(f"{newer} But it may be damaged, since it does not match its checksum.")
    try:
        manifest = Manifest.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise DamageError(f"{name} is not a valid manifest: {where}: {first['msg']}.") from None
    if not is_sealed(data):
        raise DamageError(f"{name} does not match its checksum: it was edited or damaged.")
    if claim := next(_absurd_claims(manifest), None):
        raise DamageError(f"{name} claims {claim}, which cannot be true.")
    return manifest


def _absurd_claims(manifest: Manifest) -> Iterator[str]:
    for name, split in manifest.splits.items():
        if split.num_samples > MAX_SAMPLES:
            yield f"{split.num_samples:,} samples in {name}"
    for shard in manifest.shards:
        for file in shard.files:
            if file.size > (_MAX_TAR_BYTES if file is shard.tar else _MAX_TABLE_BYTES):
                yield f"{file.size:,} bytes for {file.path}"
        for file, minimum in ((shard.tar, _MIN_BYTES_IN_TAR), (shard.index, _MIN_BYTES_IN_INDEX)):
            if shard.num_samples * minimum > file.size:
                yield f"{shard.num_samples:,} samples in the {file.size:,} bytes of {file.path}"
