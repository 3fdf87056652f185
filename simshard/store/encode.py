"""From a sample to its description and its `.npy` members."""

from typing import Any, NamedTuple

from simshard.model.config import Encoding
from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.store.compression import compress
from simshard.store.description import (
    ArrayInfo,
    Description,
    FeatureInfo,
    MemberInfo,
    npy_header,
)
from simshard.store.features import Block, Feature, Flat, is_fortran
from simshard.store.files import checksum, checksum_of_json
from simshard.store.names import member_names

# Structural arrays up to this size lie in the description.
_INLINE_BYTES = 256
# Below this size, sharing a mesh array saves too little to be worth a member gone from a sample.
_SHARED_BYTES = 16 * 1024


class Encoded(NamedTuple):
    description: Description
    contents: list[list[Any]]  # for each member, the buffers that make it up


def encode(flat: Flat, run: str, encoding: Encoding, extras: dict[str, bytes]) -> Encoded:
    """The buffers are the sample's own memory wherever that is little-endian and contiguous."""
    features: list[FeatureInfo] = []
    groups: list[tuple[Feature, list[Block]]] = []
    for feature in flat.features:
        blocks, at = _stored(feature)
        arrays = [_array_info(block.array) for block in blocks]
        member_of_dtype: dict[str, int] = {}
        for block, info in zip(blocks, arrays, strict=True):
            if feature.kind == "structure" and block.raw.size <= _INLINE_BYTES:
                info["hex"] = block.raw.tobytes().hex()
                continue
            member = member_of_dtype.setdefault(_little(block.array), len(groups))
            if member == len(groups):
                groups.append((feature, []))
            info["member"], info["block"] = member, len(groups[member][1])
            groups[member][1].append(block)
        features.append({"path": feature.path, "kind": feature.kind, "arrays": arrays, "at": at})

    is_gzip = encoding.compression == "gzip"
    names = member_names(tuple(each.names for each, _ in groups), ".npy.gz" if is_gzip else ".npy")
    members = [
        _member(name, blocks, encoding.share_meshes and feature.kind == "mesh")
        for name, (feature, blocks) in zip(names, groups, strict=True)
    ]
    if is_gzip:
        members = [compress(*each) for each in members]
    taken = {"json", *(name.lower() for name in names)}
    for name, data in extras.items():
        if name.lower() in taken:
            raise SampleError(f'the extra "{name}" has the name of another member; rename it')
        taken.add(name.lower())
        members.append(({"name": name, "blocks": [(0, len(data), checksum(data))]}, [data]))
    description: Description = {
        "run": run,
        "times": list(map(repr, flat.times)),
        "trees": flat.trees,
        "tree_at": flat.tree_at,
        "features": features,
        "members": [info for info, _ in members],
    }
    return Encoded(description, [buffers for _, buffers in members])


def _stored(feature: Feature) -> tuple[list[Block], list[int | None]]:
    """A field that changes keeps every step, repeats included, so that its member can be
    reshaped to (steps, values) without the description."""
    if feature.kind != "field" or len(feature.blocks) < 2:
        return feature.blocks, feature.at
    blocks: list[Block] = []
    at: list[int | None] = []
    for place in feature.at:
        at.append(None if place is None else len(blocks))
        if place is not None:
            blocks.append(feature.blocks[place])
    return blocks, at


def _little(array: Array) -> str:
    return array.dtype.str.replace(">", "<")


def _array_info(array: Array) -> ArrayInfo:
    info: ArrayInfo = {"dtype": array.dtype.str, "shape": list(array.shape)}
    if is_fortran(array):
        info["fortran"] = True
    return info


def _member(name: str, blocks: list[Block], shareable: bool) -> tuple[MemberInfo, list[Any]]:
    fortran = len(blocks) == 1 and is_fortran(blocks[0].array)
    if not fortran:
        blocks = [Block.of(b.array, False) if is_fortran(b.array) else b for b in blocks]
    shapes = [block.array.shape or (1,) for block in blocks]
    # Steps are joined along the first axis: `datasets` needs one ndim, however many there are.
    if len({shape[1:] for shape in shapes}) == 1:
        shape = [sum(shape[0] for shape in shapes), *shapes[0][1:]]
    else:
        shape = [sum(block.array.size for block in blocks)]

    dtype = _little(blocks[0].array)
    header = npy_header(dtype, shape, fortran)
    info: MemberInfo = {
        "name": name,
        "dtype": dtype,
        "shape": shape,
        "fortran": fortran,
        "blocks": [],
    }
    offset = len(header)
    for block in blocks:
        info["blocks"].append((offset, block.raw.size, block.xxh3))
        offset += block.raw.size
    if shareable and offset >= _SHARED_BYTES:
        info["shared"] = checksum_of_json([dtype, shape, fortran, info["blocks"]])
    return info, [header, *(block.raw for block in blocks)]
