"""`decode_samples`, a stage for the pipelines of the `webdataset` library."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from simshard.codec.arrays import ArrayLoader
from simshard.codec.blocks import block_of
from simshard.codec.compression import decompress_member
from simshard.codec.decode import decode, decode_extras
from simshard.codec.description import Description, MemberInfo, member_size
from simshard.model.errors import DamageError, UsageError
from simshard.model.sample import Sample
from simshard.model.tree import Array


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
    shard, meshes = None, dict[str, Array]()
    for raw in samples:
        if raw.get("__url__") != shard:
            shard, meshes = raw.get("__url__"), {}
        try:
            sample = _decode(raw, meshes)
        except DamageError as error:
            raise DamageError(f"{shard}: {raw.get('__key__')}: {error}") from None
        yield sample


def _decode(raw: Mapping[str, Any], meshes: dict[str, Array]) -> Sample:
    description = _description(raw)
    # webdataset lower-cases the names, and datasets does not.
    contents = {name.lower(): content for name, content in raw.items()}
    members = description["members"]

    def fetch(number: int, offset: int, size: int) -> Array:
        member = members[number]
        start = offset - member["blocks"][0][0]
        return _payload(member, contents, meshes)[start : start + size].copy()

    sample = decode(description, ArrayLoader(members, fetch, verify=True))
    extras = {m["name"]: _content(m, contents) for m in members if "dtype" not in m}
    # Those that the pipeline has decoded stay as it made them.
    are_encoded = all(isinstance(content, bytes) for content in extras.values())
    sample.extras = decode_extras(description, fetch, True) if are_encoded else extras
    return sample


def _description(raw: Mapping[str, Any]) -> Description:
    found = raw.get("json")
    try:
        found = json.loads(found) if isinstance(found, bytes) else found
    except ValueError as error:
        raise DamageError(f"its description is not JSON: {error}") from None
    if not isinstance(found, dict) or not found.keys() >= Description.__required_keys__:
        raise UsageError(
            f"{raw.get('__key__')} has no simshard description. decode_samples takes whole "
            "samples from shards that simshard wrote, before any renaming or batching. "
            "Keyed samples do not need it: webdataset's own decode() gives their members."
        )
    description: Description = found  # type: ignore[assignment]
    return description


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


def _payload(member: MemberInfo, contents: Mapping[str, Any], meshes: dict[str, Array]) -> Array:
    """Return a member's bytes after its header, and keep them in `meshes` if they are shared."""
    if member.get("shared") in meshes:
        return meshes[member["shared"]]
    content = _content(member, contents)
    header = member["blocks"][0][0]
    if isinstance(content, bytes) and "gzip" in member:
        payload = decompress_member(member, content)[header:]
    elif isinstance(content, bytes):
        payload = np.frombuffer(content, np.uint8)[header:]
    else:
        _, payload, _ = block_of(np.asarray(content, member["dtype"]), member["fortran"])
    if header + payload.size != member_size(member):
        raise DamageError(f"the member {member['name']} has the wrong size")
    if "shared" in member:
        meshes[member["shared"]] = payload
    return payload
