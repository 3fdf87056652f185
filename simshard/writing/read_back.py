"""The read-back: reads a staged shard from the disk, and compares it with what was in memory."""

import gzip
import json
import tarfile
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

from simshard.codec.checksums import checksum, checksum_of_next
from simshard.codec.compression import GZIP_ERRORS
from simshard.codec.description import DescriptionJson, MemberInfo, header_of, stored_size
from simshard.codec.member_names import split_name
from simshard.model.errors import TransientError, out_of_memory_for, retrying
from simshard.model.handoffs import ShardPlan, VerifiedShard, WrittenShard
from simshard.store.catalog.rows import is_keyed, own_key_of
from simshard.store.files import checksum_of_file, forget_cached
from simshard.store.tars import headers_in
from simshard.writing.pack import write_shard
from simshard.writing.parts import PackableSample
from simshard.writing.plan import planned_samples


class ReadBackError(TransientError):
    """A shard on the disk is not what was in memory. It has been deleted."""


def verify_shard(written: WrittenShard) -> VerifiedShard:
    """Check a staged shard's samples, and the checksums of its three files.

    A shard that fails is deleted, and the next call writes it again before it reads.
    """
    plan, shard = written.plan, written.shard
    staged = plan.staged
    if not all((staged / file.path).exists() for file in shard.files):
        shard = write_shard(plan, check_sources=True).shard
    altered = [file for file in shard.files if _checksum_on_disk(staged / file.path) != file.xxh3]
    problem = _find_difference(staged / shard.tar.path, planned_samples(plan))
    if altered and not problem:
        problem = f"{altered[0].path} does not match its checksum"
    if problem:
        for file in shard.files:
            (staged / file.path).unlink()
        raise ReadBackError(f"Shard {plan.name} did not read back as it was written: {problem}.")
    return VerifiedShard(plan=plan, shard=shard)


def write_and_verify(plan: ShardPlan) -> VerifiedShard:
    """Write a shard and read it back, with the retries that a flow would otherwise make."""
    return retrying(partial(verify_shard, write_shard(plan)), delays=(0, 0))


def _checksum_on_disk(path: Path) -> str:
    with path.open("rb") as file:
        forget_cached(file.fileno())
    return checksum_of_file(path)


def _find_difference(path: Path, planned: list[PackableSample]) -> str | None:
    """Say how the tar's samples differ from the planned ones, or return None.

    Files are grouped by WebDataset's rule: neighbours whose names have the same key.
    """
    try:
        with (
            path.open("rb") as file,
            tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as tar,
        ):
            checker = _SampleChecker(file)
            for sample, group in zip_longest(planned, _samples_in(tar)):
                if sample is None:
                    return "it holds more samples than were planned"
                row = sample["row"]
                expected = (row["key"], own_key_of(row) if is_keyed(row) else row["key"])
                # tarfile ends without an error where a tar is cut at a header.
                if group is None or (group.serial_key, group.key) != expected:
                    return f"{row['key']} (run {row['run']}) is missing"
                with out_of_memory_for(row["run"], "read back"):
                    member = checker.find_wrong_member(group, row["checksum"])
                if member:
                    return f"{row['key']} (run {row['run']}) differs in {member}"
    except tarfile.TarError as error:
        return f"it is not a readable tar ({error})"
    return None


class _SampleFiles(NamedTuple):
    """The files of one sample in a tar."""

    serial_key: str
    key: str
    members: list[tarfile.TarInfo]
    description: tarfile.TarInfo | None  # only if that is no member, as in a keyed sample


def _samples_in(tar: tarfile.TarFile) -> Iterator[_SampleFiles]:
    description = None
    # Regular files are all that WebDataset reads.
    files = filter(tarfile.TarInfo.isreg, headers_in(tar))
    for key, group in groupby(files, lambda header: _split(header)[0]):
        headers = list(group)
        if description is None and not _split(headers[0])[1] and len(headers) == 1:
            description = headers[0]
        else:
            yield _SampleFiles(
                description.name.strip("_") if description else key, key, headers, description
            )
            description = None
    if description:
        yield _SampleFiles(description.name, description.name, [], description)


def _split(header: tarfile.TarInfo) -> tuple[str, str]:
    return split_name(header.name) or (header.name, "")


class _SampleChecker:
    """Checks the samples of one tar, in order, without holding their arrays."""

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        self._shared: set[str] = set()  # the ids of the shared members that were found so far

    def find_wrong_member(self, files: _SampleFiles, expected: str) -> str | None:
        """Name a member that is damaged, missing, repeated or not described, or return None.

        `expected` is the description's checksum, and the description holds those of the arrays.
        All were taken in memory, when the sample was built.
        """
        by_name: dict[str, tarfile.TarInfo] = {}
        for header in files.members:
            name = _split(header)[1]
            # WebDataset lower-cases the names, and refuses a sample that has one twice.
            if by_name.setdefault(name.lower(), header) is not header:
                return f"{name}, which it has twice"
        described = files.description or by_name.pop("json", None)
        text = self._read(described) if described else b""
        if checksum(text) != expected:
            return "its description"
        description: DescriptionJson = json.loads(text)
        for member in description["members"]:
            own = by_name.pop(member["name"].lower(), None)
            if not (self._is_intact(own, member) if own else member.get("shared") in self._shared):
                return member["name"]
            if "shared" in member:
                self._shared.add(member["shared"])
        return next((f"{name}, which it should not have" for name in by_name), None)

    def _is_intact(self, header: tarfile.TarInfo, member: MemberInfo) -> bool:
        self._file.seek(header.offset_data)
        content = gzip.GzipFile(fileobj=self._file) if "gzip" in member else self._file
        # Not through `StoredSample`: a fault that the writer shares with it would go unseen.
        start, npy_header = content.tell(), header_of(member)
        try:
            matches = content.read(len(npy_header)) == npy_header and all(
                content.tell() == start + offset and checksum_of_next(content, size) == xxh3
                for offset, size, xxh3 in member["blocks"]
            )
        except GZIP_ERRORS:
            return False
        return matches and header.size == stored_size(member)

    def _read(self, header: tarfile.TarInfo) -> bytes:
        self._file.seek(header.offset_data)
        return self._file.read(header.size)
