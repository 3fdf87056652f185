"""Encodes a sample as its description and its `.npy` members."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.blocks import Block, Spool, SpooledBlock, block_of, bytes_of
from simshard.codec.checksums import (
    MIN_CHUNKED_BYTES,
    checksum,
    checksum_of_json,
    chunk_checksums,
    chunk_size,
    to_json,
)
from simshard.codec.compression import compress
from simshard.codec.description import (
    ArrayInfo,
    DescriptionJson,
    FeatureInfo,
    MemberInfo,
    npy_header,
    npy_member,
)
from simshard.codec.flatten import FlatSample
from simshard.codec.member_names import member_names
from simshard.codec.npy import parse_header
from simshard.codec.outline import ArraySpec, Feature, Outline
from simshard.codec.skeletons import CACHE_SIZE, NodeNames
from simshard.config.settings import Encoding
from simshard.model.errors import SampleError
from simshard.model.feature_names import feature_of_member
from simshard.model.sample import Keyed
from simshard.model.tree import SHUFFLED

# Below this size, sharing a mesh array saves too little to be worth a member gone from a sample.
_MIN_SHARED_BYTES = 16 * 1024


class Encoded(NamedTuple):
    """A sample as it goes into a tar."""

    json: bytes  # the description
    members: list[MemberInfo]
    contents: list[list[Any]]  # for each member, its buffers, as `bytes_of` takes them
    key: str | None  # of a keyed sample


class _BlockPlan(NamedTuple):
    """Where one of a feature's arrays goes in a member."""

    array: int  # its index in the feature
    offset: int
    size: int
    becomes_row_major: bool


class _MemberPlan(NamedTuple):
    """All that is known of a member without its bytes."""

    info: MemberInfo
    header: bytes
    feature: int
    blocks: list[_BlockPlan]
    is_shareable: bool
    is_shuffled: bool  # whether it is an array of a cloud whose points are in random order


class _ArrayGroup(NamedTuple):
    """The arrays of one feature that have the same dtype, and so share a member."""

    feature: int
    arrays: list[int]


def encode(
    flat: FlatSample,
    run: str,
    encoding: Encoding,
    extras: dict[str, bytes],
    keyed: Keyed | None,
    spool: Spool,
) -> Encoded:
    """Encode a sample as its description and its members.

    The buffers are the sample's own memory wherever that is little-endian and contiguous.
    """
    outline, is_gzip = flat.outline, encoding.compression == "gzip"
    if keyed and is_gzip:
        raise SampleError("compression would rename the members of a keyed sample. Set it to none")
    features, member_plans = _plan(outline, ".npy.gz" if is_gzip else ".npy")
    members, contents = [], []
    for template, header, feature, blocks, is_shareable, is_shuffled in member_plans:
        if keyed and len(outline.features[feature].names) == len(blocks) == 1:
            block = flat.blocks[feature][blocks[0].array]
            info, content = _own_member(outline.features[feature].path, block, keyed)
            members.append(info)
            contents.append(content)
            continue
        info = template.copy()
        info["blocks"] = []
        buffers: list[Any] = [header]
        for index, offset, size, becomes_row_major in blocks:
            block = flat.blocks[feature][index]
            if becomes_row_major:
                block = spool.keep(block_of(np.ascontiguousarray(block.array), fortran=False))
            info["blocks"].append((offset, size, block.xxh3))
            buffers.append(block if isinstance(block, SpooledBlock) else block.raw)
        if is_shareable and encoding.share_meshes:
            content = [info["dtype"], info["shape"], info["fortran"], info["blocks"]]
            info["shared"] = checksum_of_json(content)
        if is_gzip:
            info, buffers = compress(info, buffers, spool)
        elif is_shuffled and max(block.size for block in blocks) >= MIN_CHUNKED_BYTES:
            info["chunk_size"] = size = chunk_size([block.size for block in blocks])
            info["chunks"] = [chunk_checksums(raw, size) for raw in bytes_of(buffers[1:])]
        members.append(info)
        contents.append(buffers)

    for name, data in extras.items():
        members.append({"name": name, "blocks": [(0, len(data), checksum(data))]})
        contents.append([data])
    description = DescriptionJson(
        run=run,
        times=outline.times,
        trees=outline.trees,
        tree_at=outline.tree_at,
        features=features,
        members=members,
    )
    if keyed:
        description["key"] = keyed.key
    if keyed or extras:
        _check_names(members, keyed is not None)
    return Encoded(to_json(description), members, contents, keyed.key if keyed else None)


def _check_names(members: list[MemberInfo], is_keyed: bool) -> None:
    """Raise `SampleError` unless WebDataset would find the sample, and each of its members."""
    if not members:
        raise SampleError("a keyed sample needs at least one member")
    taken = set() if is_keyed else {"json"}
    for name in (member["name"] for member in members):
        if name.lower() in taken:
            raise SampleError(f'"{name}" has the name of another member; rename it')
        taken.add(name.lower())


def _own_member(feature: str, block: Block, keyed: Keyed) -> tuple[MemberInfo, list[Any]]:
    """Encode an array of a keyed sample under its own name, and with its header if that fits."""
    array = block.array
    own = (item for item in keyed.npy_headers.items() if feature_of_member(item[0]) == feature)
    name, header = next(own, (f"{feature}.npy", b""))
    if not header or parse_header(header)[:2] != (array.dtype, array.shape):
        header = npy_header(array.dtype.str, list(array.shape), array.flags.fnc)
    raw = array.ravel("F" if parse_header(header).fortran else "C").view(np.uint8)
    return npy_member(name, header, checksum(raw)), [header, raw]


@lru_cache(CACHE_SIZE)
def _plan(outline: Outline, suffix: str) -> tuple[list[FeatureInfo], list[_MemberPlan]]:
    """Return the description's `features`, and a plan for each member."""
    features: list[FeatureInfo] = []
    groups: list[_ArrayGroup] = []
    for number, feature in enumerate(outline.features):
        indices, at = _arrays_to_store(feature)
        arrays = [_array_info(feature.specs[index]) for index in indices]
        member_of_dtype: dict[str, int] = {}
        for index, info in zip(indices, arrays, strict=True):
            if "hex" not in info:
                member = member_of_dtype.setdefault(_stored_dtype(info["dtype"]), len(groups))
                if member == len(groups):
                    groups.append(_ArrayGroup(number, []))
                info["member"], info["block"] = member, len(groups[member].arrays)
                groups[member].arrays.append(index)
        features.append({"path": feature.path, "kind": feature.kind, "arrays": arrays, "at": at})

    names = member_names(tuple([outline.features[group.feature].names for group in groups]), suffix)
    clouds = {f.names[:2] for f in outline.features if f.names[2:] == (SHUFFLED,)}
    members = [
        _plan_member(name, outline.features[group.feature], group, clouds)
        for name, group in zip(names, groups, strict=True)
    ]
    return features, members


def _arrays_to_store(feature: Feature) -> tuple[list[int], list[int | None]]:
    """Return the indices of the arrays to store, and for each step its index in that list.

    A field that changes keeps every step, repeats included, so that its member can be reshaped to
    (steps, values) without the description.
    """
    if feature.kind != "field" or len(feature.specs) < 2:
        return list(range(len(feature.specs))), list(feature.at)
    indices: list[int] = []
    at: list[int | None] = []
    for index in feature.at:
        at.append(None if index is None else len(indices))
        if index is not None:
            indices.append(index)
    return indices, at


def _stored_dtype(dtype: str) -> str:
    return dtype.replace(">", "<")


def _array_info(spec: ArraySpec) -> ArrayInfo:
    info: ArrayInfo = {"dtype": spec.dtype, "shape": list(spec.shape)}
    if spec.fortran:
        info["fortran"] = True
    if spec.inline is not None:
        info["hex"] = spec.inline.hex()
    return info


def _plan_member(
    name: str, feature: Feature, group: _ArrayGroup, clouds: set[NodeNames]
) -> _MemberPlan:
    specs = [feature.specs[index] for index in group.arrays]
    dtype, fortran = _stored_dtype(specs[0].dtype), specs[0].fortran and len(specs) == 1
    shapes = [spec.shape or (1,) for spec in specs]
    # Steps are joined along the first axis: `datasets` needs one ndim, however many there are.
    if len({shape[1:] for shape in shapes}) == 1:
        shape = [sum([shape[0] for shape in shapes]), *shapes[0][1:]]
    else:
        shape = [sum(map(prod, shapes))]

    info = MemberInfo(name=name, dtype=dtype, shape=shape, fortran=fortran, blocks=[])
    header = npy_header(dtype, shape, fortran)
    blocks, offset = [], len(header)
    for index, spec in zip(group.arrays, specs, strict=True):
        size = prod(spec.shape) * np.dtype(dtype).itemsize
        blocks.append(_BlockPlan(index, offset, size, spec.fortran and not fortran))
        offset += size
    is_shareable = feature.kind == "mesh" and offset >= _MIN_SHARED_BYTES
    return _MemberPlan(
        info,
        header,
        group.feature,
        blocks,
        is_shareable,
        feature.names[:2] in clouds and not fortran,
    )
