"""The JSON member that describes a sample. `docs/format.md` explains each key."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NotRequired, TypedDict

from simshard.model.manifest import Kind
from simshard.model.tree import Node


class MemberInfo(TypedDict):
    name: str
    blocks: list[tuple[int, int, str]]  # offset in the member, size, checksum
    # An extra has none of these.
    dtype: NotRequired[str]
    shape: NotRequired[list[int]]
    fortran: NotRequired[bool]
    shared: NotRequired[str]
    gzip: NotRequired[list[int]]  # the stored size of its header, and of each block


class ArrayInfo(TypedDict):
    dtype: str
    shape: list[int]
    fortran: NotRequired[bool]
    hex: NotRequired[str]
    member: NotRequired[int]
    block: NotRequired[int]


class FeatureInfo(TypedDict):
    path: str
    kind: Kind
    arrays: list[ArrayInfo]
    at: list[int | None]


class Description(TypedDict):
    run: str
    times: Sequence[str]  # as text, since `datasets` rounds JSON's numbers to ten digits
    trees: Sequence[Node]
    tree_at: Sequence[int]
    features: list[FeatureInfo]
    members: list[MemberInfo]


def parse_time(text: str) -> float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def member_size(member: MemberInfo) -> int:
    offset, size, _ = member["blocks"][-1]
    return offset + size


def stored_size(member: MemberInfo) -> int:
    """In the tar."""
    return sum(member["gzip"]) if "gzip" in member else member_size(member)


def npy_header(dtype: str, shape: list[int], fortran: bool) -> bytes:
    return _npy_header(dtype, tuple(shape), fortran)


@lru_cache
def _npy_header(dtype: str, shape: tuple[int, ...], fortran: bool) -> bytes:
    """Written here, because numpy's padding varies by release and would change a shard's bytes."""
    text = f"{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}, }}"
    padded = text + " " * (-(len(text) + 11) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + len(padded).to_bytes(2, "little") + padded.encode()
