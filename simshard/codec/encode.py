"""From a sample to its description and its `.npy` members."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.checksums import checksum, checksum_of_json, to_json
from simshard.codec.compression import compress
from simshard.codec.description import (
    ArrayInfo,
    Description,
    FeatureInfo,
    MemberInfo,
    npy_header,
)
from simshard.codec.flatten import ArraySpec, Feature, FlatSample, Outline, block_of
from simshard.codec.member_names import member_names
from simshard.codec.skeletons import CACHE_SIZE
from simshard.config.settings import Encoding
from simshard.model.errors import SampleError

# Below this size, sharing a mesh array saves too little to be worth a member gone from a sample.
_SHARED_BYTES = 16 * 1024


class Encoded(NamedTuple):
    json: bytes  # the description
    members: list[MemberInfo]
    contents: list[list[Any]]  # for each member, the buffers that make it up


class _Member(NamedTuple):
    """All that is known of one without its bytes."""

    info: MemberInfo
    header: bytes
    feature: int
    # For each block: its place in the feature, offset and size, and if it must become row-major.
    blocks: list[tuple[int, int, int, bool]]
    is_shareable: bool


def encode(flat: FlatSample, run: str, encoding: Encoding, extras: dict[str, bytes]) -> Encoded:
    """The buffers are the sample's own memory wherever that is little-endian and contiguous."""
    is_gzip = encoding.compression == "gzip"
    outline = flat.outline
    features, planned = _plan(flat.outline, ".npy.gz" if is_gzip else ".npy")
    members, contents = [], []
    for known, header, feature, blocks, is_shareable in planned:
        info = known.copy()
        info["blocks"] = []
        buffers: list[Any] = [header]
        for place, offset, size, is_turned in blocks:
            block = flat.blocks[feature][place]
            _, raw, xxh3 = block_of(block[0], False) if is_turned else block
            info["blocks"].append((offset, size, xxh3))
            buffers.append(raw)
        if is_shareable and encoding.share_meshes:
            content = [info["dtype"], info["shape"], info["fortran"], info["blocks"]]
            info["shared"] = checksum_of_json(content)
        if is_gzip:
            info, buffers = compress(info, buffers)
        members.append(info)
        contents.append(buffers)

    taken = {"json", *(member["name"].lower() for member in members)} if extras else set()
    for name, data in extras.items():
        if name.lower() in taken:
            raise SampleError(f'the extra "{name}" has the name of another member; rename it')
        taken.add(name.lower())
        members.append({"name": name, "blocks": [(0, len(data), checksum(data))]})
        contents.append([data])
    description = Description(
        run=run,
        times=outline.times,
        trees=outline.trees,
        tree_at=outline.tree_at,
        features=features,
        members=members,
    )
    return Encoded(to_json(description), members, contents)


@lru_cache(CACHE_SIZE)
def _plan(outline: Outline, ending: str) -> tuple[list[FeatureInfo], list[_Member]]:
    """The outline as it stands in a description, and the members."""
    features: list[FeatureInfo] = []
    groups: list[tuple[int, list[int]]] = []
    for number, feature in enumerate(outline.features):
        places, at = _stored(feature)
        arrays = [_array_info(feature.forms[place]) for place in places]
        member_of_dtype: dict[str, int] = {}
        for place, info in zip(places, arrays, strict=True):
            if "hex" not in info:
                member = member_of_dtype.setdefault(
                    _stored_dtype(feature.forms[place][0]), len(groups)
                )
                if member == len(groups):
                    groups.append((number, []))
                info["member"], info["block"] = member, len(groups[member][1])
                groups[member][1].append(place)
        features.append({"path": feature.path, "kind": feature.kind, "arrays": arrays, "at": at})

    names = member_names(tuple([outline.features[number].names for number, _ in groups]), ending)
    members = [
        _member(name, number, outline.features[number], places)
        for name, (number, places) in zip(names, groups, strict=True)
    ]
    return features, members


def _stored(feature: Feature) -> tuple[list[int], list[int | None]]:
    """The places of the arrays to store, and each step's among those. A field that changes keeps
    every step, repeats included, so that its member can be reshaped to (steps, values) without
    the description."""
    if feature.kind != "field" or len(feature.forms) < 2:
        return list(range(len(feature.forms))), list(feature.at)
    places: list[int] = []
    at: list[int | None] = []
    for place in feature.at:
        at.append(None if place is None else len(places))
        if place is not None:
            places.append(place)
    return places, at


def _stored_dtype(dtype: str) -> str:
    return dtype.replace(">", "<")


def _array_info(form: ArraySpec) -> ArrayInfo:
    dtype, shape, fortran, inline = form
    info: ArrayInfo = {"dtype": dtype, "shape": list(shape)}
    if fortran:
        info["fortran"] = True
    if inline is not None:
        info["hex"] = inline.hex()
    return info


def _member(name: str, number: int, feature: Feature, places: list[int]) -> _Member:
    dtype, _, fortran, _ = feature.forms[places[0]]
    fortran = fortran and len(places) == 1
    shapes = [feature.forms[place][1] or (1,) for place in places]
    # Steps are joined along the first axis: `datasets` needs one ndim, however many there are.
    if len({shape[1:] for shape in shapes}) == 1:
        shape = [sum([shape[0] for shape in shapes]), *shapes[0][1:]]
    else:
        shape = [sum(map(prod, shapes))]

    info = MemberInfo(
        name=name, dtype=_stored_dtype(dtype), shape=shape, fortran=fortran, blocks=[]
    )
    header = npy_header(info["dtype"], shape, fortran)
    blocks, offset = [], len(header)
    for place, own in zip(places, shapes, strict=True):
        size = prod(own) * np.dtype(dtype).itemsize
        blocks.append((place, offset, size, feature.forms[place][2] and not fortran))
        offset += size
    return _Member(info, header, number, blocks, feature.kind == "mesh" and offset >= _SHARED_BYTES)
