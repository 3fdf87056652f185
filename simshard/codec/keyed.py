"""Keyed samples: WebDataset's own flat dicts, with a `__key__` and members by extension.

In memory, each plain `.npy` member is an array at the root of one tree, and the others are extras.
"""

import io
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from simshard.codec.blocks import STORABLE_KINDS
from simshard.codec.extras import StoredExtras, encode_member
from simshard.codec.member_names import check_key, check_member_name
from simshard.codec.npy import NpyLayout, checked_layout, is_npy, read_header
from simshard.model.errors import DamageError, SampleError
from simshard.model.feature_names import feature_of_member
from simshard.model.manifest import KEY
from simshard.model.sample import Keyed, Sample
from simshard.model.tree import Node


def feature_layout(name: str, header: bytes, size: int) -> NpyLayout | None:
    """Return the layout of an `.npy` member of `size` bytes, or None if it cannot be a feature.

    Records, objects and a file with more than one array cannot.
    """
    try:
        layout = checked_layout(header, size)
    except (ValueError, DamageError) as error:
        raise DamageError(f'"{name}" is not a valid .npy: {error}') from None
    is_storable = layout.dtype.kind in STORABLE_KINDS and layout.dtype.itemsize
    return layout if is_storable and len(header) + layout.nbytes == size else None


def tree_of_members(values: Iterable[tuple[str, Any]]) -> Node:
    """Return a keyed sample's tree, given each feature's member name and value."""
    nodes: list[Node] = [
        [feature_of_member(name), value, [], "DataArray_t"] for name, value in values
    ]
    return ["CGNSTree", None, sorted(nodes, key=lambda node: node[0]), "CGNSTree_t"]


def sample_of_members(key: str, members: Mapping[str, bytes], copy: bool = False) -> Sample:
    """Return the sample of these encoded members. Without `copy`, its arrays are read-only."""
    arrays, headers, extras = {}, {}, {}
    for name, data in members.items():
        header = read_header(io.BytesIO(data), len(data)) if is_npy(name) else None
        if header is not None and (layout := feature_layout(name, header, len(data))):
            dtype, shape, fortran = layout
            array = np.ndarray(shape, dtype, data, len(header), None, "F" if fortran else "C")
            arrays[name], headers[name] = array.copy("K") if copy else array, header
        else:
            extras[name] = data
    sample = Sample({0.0: tree_of_members(arrays.items())}, key, StoredExtras(extras))
    sample.keyed = Keyed(key, headers)
    return sample


def sample_of_dict(given: Mapping[str, Any]) -> Sample:
    """Check and encode a WebDataset dict, and return it as a sample."""
    key = given[KEY]
    if not isinstance(key, str | Integral):
        raise SampleError(f"its {KEY} is {key!r:.40}. Use text or a whole number")
    check_key(key := str(key))
    members: dict[str, bytes] = {}
    spellings: dict[str, str] = {}
    for name, value in given.items():
        # Such as the `__url__` that a webdataset pipeline adds.
        if str(name).startswith("__") and str(name).endswith("__"):
            continue
        check_member_name(name)
        read_as = f"{feature_of_member(name)}.npy" if is_npy(name) else name.lower()
        if (other := spellings.setdefault(read_as, name)) != name:
            raise SampleError(
                f'the members "{other}" and "{name}" would be read as one, since WebDataset '
                "ignores case. Rename one"
            )
        members[name] = encode_member(name, value)
    return sample_of_members(key, members)
