"""Verify: read a staged shard back from the disk, with the stock `webdataset` reader."""

import tarfile
from collections.abc import Iterator
from functools import partial
from io import FileIO
from itertools import zip_longest
from typing import Any

from simshard.codec.checksums import checksum
from simshard.codec.compression import expanded_whole
from simshard.codec.description import MemberInfo, member_size, npy_header, parse_description
from simshard.model.errors import DamageError, TransientError, retrying
from simshard.model.handoffs import ShardPlan, VerifiedShard, WrittenShard
from simshard.store.files import checksum_of_file, forget_cached
from simshard.store.local import LocalStore
from simshard.writing.pack import planned_items, write_shard
from simshard.writing.parts import PlannedSample
from simshard.writing.stock_reader import HashingStream, stock_samples


class ReadBackError(TransientError):
    """A shard on the disk is not what was in memory. It has been deleted."""


def verify_shard(written: WrittenShard) -> VerifiedShard:
    """A shard that fails is deleted, and the next call writes it again before it reads."""
    plan, shard = written.plan, written.shard
    staged = LocalStore(plan.output).staged
    if not all((staged / file.path).exists() for file in shard.files):
        shard = write_shard(plan, check_sources=True).shard
    for file in shard.files:
        with FileIO(staged / file.path) as opened:
            forget_cached(opened.fileno())

    with FileIO(staged / shard.tar.path) as tar:
        stream = HashingStream(tar)
        problem = _difference(stock_samples(stream, shard.tar.path), planned_items(plan))
        found = [stream.checksum(), *(checksum_of_file(staged / f.path) for f in shard.files[1:])]
    for file, xxh3 in zip(shard.files, found, strict=True):
        if not problem and xxh3 != file.xxh3:
            problem = f"{file.path} does not match its checksum"
    if problem:
        for file in shard.files:
            (staged / file.path).unlink()
        raise ReadBackError(f"Shard {plan.name} did not read back as it was written: {problem}.")
    return VerifiedShard(plan=plan, shard=shard)


def write_and_verify(plan: ShardPlan) -> VerifiedShard:
    """Both stages and their retries, where no flow runs them."""
    return retrying(partial(verify_shard, write_shard(plan)), delays=(0, 0))


def _difference(samples: Iterator[dict[str, Any]], items: list[PlannedSample]) -> str | None:
    shared: set[str] = set()
    try:
        # The reader ends without a word where a tar is cut at a header, so count.
        for item, sample in zip_longest(items, samples):
            if item is None:
                return "it holds more samples than were planned"
            key, run = item["key"], item["entry"]["run"]
            if sample is None or sample["__key__"] != key:
                return f"{key} (run {run}) is missing"
            if member := _wrong_member(sample, item["checksum"], shared):
                return f"{key} (run {run}) differs in {member}"
            sample.clear()  # before the next one is read
    except (tarfile.TarError, ValueError) as error:
        return f"it is not a readable tar ({error.args[0]})"
    return None


def _wrong_member(sample: dict[str, Any], expected: str, shared: set[str]) -> str | None:
    """`expected` is the description's checksum, and the description holds those of the arrays:
    all were taken in memory, when the sample was built."""
    if checksum(sample.get("json", b"")) != expected:
        return "its description"
    for member in parse_description(sample["json"])["members"]:
        content = sample.get(member["name"].lower())
        if content is None and member.get("shared") in shared:
            continue
        if content is None or not _is_whole(content, member):
            return member["name"]
        if "shared" in member:
            shared.add(member["shared"])
    return None


def _is_whole(stored: bytes, member: MemberInfo) -> bool:
    try:
        content = expanded_whole(member, stored).data if "gzip" in member else memoryview(stored)
    except DamageError:
        return False
    is_array = "dtype" in member
    header = npy_header(member["dtype"], member["shape"], member["fortran"]) if is_array else b""
    if len(content) != member_size(member) or content[: len(header)] != header:
        return False
    return all(checksum(content[at : at + size]) == xxh3 for at, size, xxh3 in member["blocks"])
