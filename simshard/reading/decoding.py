"""`decode_samples`, a stage for the pipelines of the `webdataset` library."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from io import RawIOBase
from itertools import accumulate
from typing import Any, cast

import numpy as np

from simshard.codec.blocks import block_of
from simshard.codec.checksums import to_json
from simshard.codec.description import (
    Description,
    MemberInfo,
    header_of,
    parse_description,
    stored_size,
)
from simshard.model.errors import DamageError, UsageError
from simshard.model.sample import Sample
from simshard.model.tree import Array
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import IndexEntry
from simshard.store.stored_sample import StoredSample

# A member's description, and the bytes of its blocks, which may be compressed.
_Content = tuple[MemberInfo, Array]


def decode_samples(samples: Iterable[Mapping[str, Any]]) -> Iterator[Sample]:
    """Turn the dicts of a `webdataset` pipeline back into exact samples.

    Put it before any stage that shuffles, selects or mixes samples. It must see each shard's
    samples in order, since only the first one with a shared mesh holds that mesh.

    Parameters
    ----------
    samples : iterable of dict
        Whole samples from simshard's shards, decoded or not.

    Yields
    ------
    Sample
        Each sample, with its arrays checked against their checksums.

    Raises
    ------
    UsageError
        If a dict is not a whole sample, or its shared mesh has not been seen.
    DamageError
        If a member is missing, or does not match its checksum.

    Examples
    --------
    >>> import glob
    >>> import webdataset
    >>> shards = sorted(glob.glob("dataset/data/test/*.tar"))
    >>> pipeline = webdataset.WebDataset(shards, shardshuffle=False)
    >>> [sample["pressure"] for sample in pipeline.compose(simshard.decode_samples)]
    [array([40., 41., 42.]), array([50., 51., 52.])]
    """
    shard, meshes = None, dict[str, _Content]()
    for raw in samples:
        if raw.get("__url__") != shard:
            shard, meshes = raw.get("__url__"), {}
        try:
            sample = _decode(raw, meshes)
        except DamageError as error:
            raise DamageError(f"{shard}: {raw.get('__key__')}: {error}") from None
        yield sample


def _decode(raw: Mapping[str, Any], meshes: dict[str, _Content]) -> Sample:
    """Read a dict's members as a stored sample."""
    description = _description(raw)
    # webdataset lower-cases the names, and datasets does not.
    contents = {name.lower(): content for name, content in raw.items()}
    extras = {m["name"]: _content(m, contents) for m in description.members if "dtype" not in m}
    # Those that the pipeline has decoded stay as it made them.
    are_encoded = all(isinstance(content, bytes) for content in extras.values())
    members = [m for m in description.members if "dtype" in m or are_encoded]
    parts = [_bytes_of(member, contents, meshes) for member in members]

    data = _MemberBytes(parts)
    stored = StoredSample(data, cast(IndexEntry, {"members": data.starts}))
    stored.description = description._replace(members=[member for member, _ in parts])
    sample = stored.load()
    if not are_encoded:
        sample.extras = extras
    return sample


class _MemberBytes(ShardBytes):
    """The members of a dict, as if they lay one after another. A decoded one lacks its header."""

    def __init__(self, members: list[_Content]) -> None:
        super().__init__(RawIOBase())
        self._contents = [content for _, content in members]
        self.starts = [0, *accumulate(stored_size(member) for member, _ in members)]

    def read(self, offset: int, size: int) -> Array:
        if not size:
            return np.empty(0, np.uint8)
        number = bisect_right(self.starts, offset) - 1
        content = self._contents[number]
        return content[len(content) - (self.starts[number + 1] - offset) :][:size].copy()


def _description(raw: Mapping[str, Any]) -> Description:
    found = raw.get("json")
    try:
        return parse_description(found if isinstance(found, bytes) else to_json(found))
    except ValueError as error:
        raise DamageError(f"its description is not JSON: {error}") from None
    except (KeyError, TypeError):
        raise UsageError(
            f"{raw.get('__key__')} has no simshard description. decode_samples takes whole "
            "samples from shards that simshard wrote, before any renaming or batching. "
            "Keyed samples do not need it: webdataset's own decode() gives their members."
        ) from None


def _content(member: MemberInfo, contents: Mapping[str, Any]) -> Any:
    name = member["name"].lower()
    if name in contents:
        return contents[name]
    if "shared" in member:
        raise UsageError(
            f"{contents.get('__key__')} shares a mesh with an earlier sample of its shard, which "
            "decode_samples did not see. Put it before any shuffle, select or mix of samples."
        )
    raise DamageError(
        f"the member {member['name']} is missing. If these rows are from `datasets`, the shard "
        "may be whole: the dataset's card lists the members that have no column there"
    )


def _bytes_of(
    member: MemberInfo, contents: Mapping[str, Any], meshes: dict[str, _Content]
) -> _Content:
    """Return a member as the pipeline has it, and keep it in `meshes` if it is shared."""
    if member.get("shared") in meshes:
        return meshes[member["shared"]]
    content = _content(member, contents)
    if isinstance(content, bytes):
        data, size = np.frombuffer(content, np.uint8), stored_size(member)
    else:
        # The pipeline has decoded it, which leaves neither the header nor any compression.
        member = cast(MemberInfo, {key: value for key, value in member.items() if key != "gzip"})
        data = block_of(np.asarray(content, member["dtype"]), member["fortran"]).raw
        size = stored_size(member) - len(header_of(member))
    if len(data) != size:
        raise DamageError(f"the member {member['name']} has the wrong size")
    if "shared" in member:
        meshes[member["shared"]] = member, data
    return member, data
