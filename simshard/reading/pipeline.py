"""A split as the source of a webdataset pipeline."""

import random
from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from webdataset import DataPipeline
from webdataset.compat import FluidInterface
from webdataset.utils import pytorch_worker_info

from simshard.model.errors import DamageError
from simshard.reading.portable import Portable
from simshard.reading.ranks import Rank, even_ranges
from simshard.reading.skipping import DamageHandler
from simshard.reading.view import View

Raw = dict[str, Any]


class Pipeline(DataPipeline, FluidInterface):  # type: ignore[misc]
    """What `webdataset.WebDataset` is made of, without its way of opening and sharing shards."""

    def __getstate__(self) -> Portable:
        return Portable(vars(self))

    def __setstate__(self, state: Portable | dict[str, Any]) -> None:
        # `copy.copy`, which adds each stage, does not pickle the state.
        self.__dict__.update(state.value if isinstance(state, Portable) else state)


class Readers(NamedTuple):
    """Which of the ranks, and which of its workers, is reading."""

    rank: int
    ranks: int
    worker: int
    workers: int


class RawSamples:
    """The first stage of a pipeline: each call yields this worker's share of the samples."""

    def __init__(
        self,
        share: Callable[[Readers], Iterator[Raw | DamageError]],
        skips: DamageHandler,
        rank: Rank,
    ) -> None:
        self._share, self._skips, self._rank = share, skips, rank

    def __call__(self) -> Iterator[Raw]:
        *_, worker, workers = pytorch_worker_info()
        return self._skips.without_damage(self._share(Readers(*self._rank.find(), worker, workers)))


def share_of_view(view: View, shardshuffle: bool, readers: Readers) -> Iterator[Raw | DamageError]:
    """Yield one reader's share of a view, which is within one sample of the others'."""
    indices = np.arange(*even_ranges(len(view), readers.ranks)[readers.rank])
    indices = indices[slice(*even_ranges(len(indices), readers.workers)[readers.worker])]
    first = view.subsets[0]
    if shardshuffle:
        shards = np.split(indices, np.flatnonzero(np.diff(first.shard_numbers(indices))) + 1)
        random.shuffle(shards)
        indices = np.concatenate(shards)
    as_dict = methodcaller("as_dict")
    sides = [subset.attempts(indices.tolist(), as_dict, 1) for subset in view.subsets]
    urls = (first.split.shards[n].name for n in first.shard_numbers(indices))
    return map(_merged, urls, *sides)


def _merged(url: str, *parts: Raw | DamageError) -> Raw | DamageError:
    merged: Raw = {"__url__": url}
    for part in parts:
        if isinstance(part, DamageError):
            return part
        merged |= part | merged
    return merged
