"""A split as the source of a webdataset pipeline."""

import random
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np
from webdataset import DataPipeline
from webdataset.compat import FluidInterface
from webdataset.utils import pytorch_worker_info

from simshard.codec.description import member_size
from simshard.codec.extras import refuse_unsafe_member
from simshard.codec.members import check_member
from simshard.model.errors import DamageError
from simshard.reading.ranks import Rank, even_ranges
from simshard.reading.skipping import DamageHandler
from simshard.reading.view import View
from simshard.store.shard_reader import StoredSample

Raw = dict[str, Any]


class Pipeline(DataPipeline, FluidInterface):  # type: ignore[misc]
    """What `webdataset.WebDataset` is made of, without its way of opening and sharing shards."""


class RawSamples:
    """The first stage of a pipeline: each call yields this worker's share of the samples."""

    def __init__(
        self,
        view: View,
        skips: DamageHandler,
        shardshuffle: bool,
        rank: int | None,
        world_size: int | None,
    ) -> None:
        self._view, self._skips, self._shardshuffle = view, skips, shardshuffle
        self._rank = Rank(rank, world_size)

    def __call__(self) -> Iterator[Raw]:
        *_, worker, workers = pytorch_worker_info()
        rank, ranks = self._rank.find()
        indices = np.arange(*even_ranges(len(self._view), ranks)[rank])
        indices = indices[slice(*even_ranges(len(indices), workers)[worker])]
        first = self._view.subsets[0]
        if self._shardshuffle:
            shards = np.split(indices, np.flatnonzero(np.diff(first.shard_numbers(indices))) + 1)
            random.shuffle(shards)
            indices = np.concatenate(shards)
        sides = [s.lookup.attempts(s.stored(indices).tolist(), _raw, 1) for s in self._view.subsets]
        urls = (first.lookup.split.shards[n].tar.path for n in first.shard_numbers(indices))
        return self._skips.without_damage(map(_merged, urls, *sides))


def _merged(url: str, *parts: Raw | DamageError) -> Raw | DamageError:
    merged: Raw = {"__url__": url}
    for part in parts:
        if isinstance(part, DamageError):
            return part
        merged |= part | merged
    return merged


def _raw(stored: StoredSample) -> Raw:
    """Return a sample as webdataset's reader gives it, and with any mesh that it shares."""
    raw: Raw = {"__key__": stored.entry["key"], "json": stored.json}
    for number, member in enumerate(stored.description["members"]):
        name = member["name"].lower()
        raw[name] = stored.fetch(number, 0, member_size(member)).tobytes()
        check_member(member, BytesIO(raw[name]))
        # The next stage may be webdataset's decoder, which unpickles by extension.
        refuse_unsafe_member(name.removesuffix(".gz") if "gzip" in member else name, raw[name])
        if "gzip" in member:
            raw[name] = stored.packed(number)
    return raw
