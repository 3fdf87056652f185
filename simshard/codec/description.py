"""The JSON member that describes a sample. `docs/format.md` explains each key."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, NotRequired, TypedDict

from pydantic_core import from_json

from simshard.codec.npy import parse_header
from simshard.codec.outline import ArraySpec, Feature, Outline
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.manifest import Kind
from simshard.model.tree import Node


class MemberInfo(TypedDict):
    """One member of the sample's tar: an `.npy` array, or an extra."""

    name: str
    # Each block's offset in the member, size and checksum. JSON has no named tuples: unpack them.
    blocks: list[tuple[int, int, str]]
    # An extra has none of these.
    dtype: NotRequired[str]
    shape: NotRequired[list[int]]
    fortran: NotRequired[bool]
    header: NotRequired[str]  # in Latin-1, if it is not the one that `npy_header` makes
    shared: NotRequired[str]
    gzip: NotRequired[list[int]]  # the stored size of its header, and of each block
    # Of a shuffled array: the size of its chunks, and for each block its chunks' checksums.
    chunk_size: NotRequired[int]
    chunks: NotRequired[list[str]]


class ArrayInfo(TypedDict):
    """One array as it was given. Its bytes are in `hex`, or in a block of a member."""

    dtype: str
    shape: list[int]
    fortran: NotRequired[bool]
    hex: NotRequired[str]
    member: NotRequired[int]
    block: NotRequired[int]


class FeatureInfo(TypedDict):
    """One node with values. `at` has, for each time step, the index of its array or None."""

    path: str
    kind: Kind
    arrays: list[ArrayInfo]
    at: list[int | None]


class DescriptionJson(TypedDict):
    """A description as it is written."""

    run: str
    times: Sequence[str]
    trees: Sequence[Node]
    tree_at: Sequence[int]
    features: list[FeatureInfo]
    members: list[MemberInfo]
    key: NotRequired[str]


class Description(NamedTuple):
    """All that is needed to rebuild a sample from its members."""

    run: str
    outline: Outline
    members: list[MemberInfo]
    key: str | None = None  # only of a keyed sample


def parse_description(text: bytes) -> Description:
    """Parse a description. Those of similar samples share their outline."""
    start, end = text.find(b',"times":['), text.rfind(b',"members":[')
    if 0 < start < end:
        rest, outline = text[:start] + text[end:], _parse_outline(text[start + 1 : end])
        # Only `json` reads the lone surrogates that a run's id may have, and it is slower.
        own = json.loads(rest) if b"\\ud" in rest else from_json(rest, cache_strings="keys")
    else:
        outline = _outline_of(own := json.loads(text))
    return Description(own["run"], outline, own["members"], own.get("key"))


@lru_cache(CACHE_SIZE)
def _parse_outline(text: bytes) -> Outline:
    return _outline_of(json.loads(b"{%s}" % text))


def _outline_of(document: DescriptionJson) -> Outline:
    features = [
        Feature(
            tuple(info["path"].split("/")),
            info["kind"],
            tuple(info["at"]),
            tuple(map(_spec_of, info["arrays"])),
        )
        for info in document["features"]
    ]
    times, tree_at = tuple(document["times"]), tuple(document["tree_at"])
    return Outline(times, document["trees"], tree_at, tuple(features))


def _spec_of(info: ArrayInfo) -> ArraySpec:
    dtype, shape, fortran = info["dtype"], tuple(info["shape"]), "fortran" in info
    if "hex" in info:
        return ArraySpec(dtype, shape, fortran, bytes.fromhex(info["hex"]))
    return ArraySpec(dtype, shape, fortran, None, info["member"], info["block"])


def member_size(member: MemberInfo) -> int:
    """Return the member's size in bytes, before any compression."""
    offset, size, _ = member["blocks"][-1]
    return offset + size


def stored_size(member: MemberInfo) -> int:
    """Return the bytes that the member takes in the tar, after any compression."""
    return sum(member["gzip"]) if "gzip" in member else member_size(member)


def header_of(member: MemberInfo) -> bytes:
    """Return the bytes before a member's first block. An extra has none."""
    if "header" in member:
        return member["header"].encode("latin-1")
    if "dtype" not in member:
        return b""
    return npy_header(member["dtype"], member["shape"], member["fortran"])


def npy_member(name: str, header: bytes, xxh3: str) -> MemberInfo:
    """Describe a keyed sample's `.npy` member, which keeps its own header and byte order."""
    layout = parse_header(header)
    member = MemberInfo(
        name=name,
        dtype=layout.dtype.str,
        shape=list(layout.shape),
        fortran=layout.fortran,
        blocks=[(len(header), layout.nbytes, xxh3)],
    )
    if header != header_of(member):
        member["header"] = header.decode("latin-1")
    return member


def npy_header(dtype: str, shape: list[int], fortran: bool) -> bytes:
    """Return the header of an `.npy` file.

    numpy's own padding varies by release, and would change a shard's bytes.
    """
    return _npy_header(dtype, tuple(shape), fortran)


@lru_cache
def _npy_header(dtype: str, shape: tuple[int, ...], fortran: bool) -> bytes:
    text = f"{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}, }}"
    padded = text + " " * (-(len(text) + 11) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + len(padded).to_bytes(2, "little") + padded.encode()
