"""The JSON member that describes a sample. `docs/format.md` explains each key."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NotRequired, TypedDict, cast

from pydantic_core import from_json

from simshard.codec.checksums import plain_json, to_json
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.errors import DamageError
from simshard.model.manifest import Kind
from simshard.model.tree import Node

# A quote inside a JSON string is escaped, so these occur only as keys.
_RUN, _TIMES, _MEMBERS = b'{"run":', b',"times":', b',"members":'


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
    times: list[str]  # as text, since `datasets` rounds JSON's numbers to ten digits
    trees: list[Node]
    tree_at: list[int]
    features: list[FeatureInfo]
    members: list[MemberInfo]


def outline_json(
    times: Sequence[str], trees: Sequence[Any], tree_at: Sequence[int], features: list[FeatureInfo]
) -> bytes:
    """The keys between `run` and `members`, which similar samples have in common."""
    return to_json({"times": times, "trees": trees, "tree_at": tree_at, "features": features})[1:-1]


def description_json(run: str, outline: bytes, members: list[MemberInfo]) -> bytes:
    return b"%s%s,%s%s%s}" % (_RUN, to_json(run), outline, _MEMBERS, plain_json(members))


def parse_description(text: bytes) -> Description:
    """Similar samples share the objects of their outline, so nothing in it may be changed."""
    start, end = text.find(_TIMES), text.rfind(_MEMBERS)
    if not (text.startswith(_RUN) and 0 < start < end):
        raise DamageError("its description is not one that simshard wrote")
    run, outline = json.loads(text[len(_RUN) : start]), _parse_outline(text[start + 1 : end])
    # Only the members' names are known to be ASCII, which the quicker parser needs.
    members = from_json(text[end + len(_MEMBERS) : -1], cache_strings="keys")
    return cast(Description, {"run": run, **outline, "members": members})


@lru_cache(CACHE_SIZE)
def _parse_outline(text: bytes) -> Any:
    return json.loads(b"{%s}" % text)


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
