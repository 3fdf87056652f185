"""A split of ordinary shards, which streams them and scans them only when it must."""

import random
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from simshard.codec.keyed import sample_of_members
from simshard.model.errors import DamageError
from simshard.model.manifest import FeatureStats, NodeType
from simshard.model.sample import Sample
from simshard.model.tree import dtype_label
from simshard.model.wording import counted, printable
from simshard.reading.skipping import OnError
from simshard.reading.split import Split
from simshard.reading.tars.sample import webdataset_dict
from simshard.reading.tars.scan import FeatureCount
from simshard.reading.tars.shard import OrdinaryShard
from simshard.reading.view import Subset, View
from simshard.store.cache import Cache
from simshard.store.stored_split import REQUESTS_AT_ONCE, StoredSplit
from simshard.store.tars import TarSample, skipped_note, unpacked, walk_tar

if TYPE_CHECKING:
    from simshard.reading.pipeline import Raw, Readers

T = TypeVar("T")

_ARRAY = "DataArray_t"


class _Share(NamedTuple):
    """Every `step`-th sample of a shard, from number `first`."""

    shard: OrdinaryShard
    first: int = 0
    step: int = 1


class TarSplit(Split):
    """A split of ordinary WebDataset shards."""

    def __init__(
        self, name: str, shards: list[OrdinaryShard], cache: Cache, on_error: OnError
    ) -> None:
        super().__init__(name, self._scanned_view, on_error)
        self._shards, self._cache = shards, cache
        self._has_named_skipped_files = False

    def _scanned_view(self) -> View:
        is_remote = any(shard.is_remote for shard in self._shards)
        threads = ThreadPoolExecutor(REQUESTS_AT_ONCE if is_remote else 1)
        filled, counts = [], defaultdict(list)
        try:
            scans = threads.map(OrdinaryShard.scan, self._shards)
            for shard, scan in zip(self._shards, scans, strict=True):
                if scan.problem:
                    self.damage_handler.handle(_shard_error(shard, scan.problem))
                else:
                    self._warn(shard, scan.num_samples, scan.skipped)
                if scan.num_samples:
                    filled.append(shard)
                for feature in scan.features:
                    counts[feature.path].append(feature)
        finally:
            threads.shutdown(cancel_futures=True)
        stored = StoredSplit(
            filled,
            self.name,
            stats={path: _without_statistics(own) for path, own in counts.items()},
            nodes={path: NodeType(_ARRAY, c.dtype, c.ndim) for path, (c, *_) in counts.items()},
            node_types=dict.fromkeys(counts, _ARRAY),
            has_statistics=False,
            cache=self._cache,
        )
        return View((Subset(stored),))

    @property
    def size_in_words(self) -> str:
        return counted(len(self._shards), "shard")

    def __iter__(self) -> Iterator[Sample]:
        return self.damage_handler.without_damage(self._stream(map(_Share, self._shards), _sample))

    def _dicts(self, shardshuffle: bool, readers: "Readers") -> Iterator["Raw | DamageError"]:
        shares = _divided(list(map(_Share, self._shards)), readers.rank, readers.ranks)
        shares = _divided(shares, readers.worker, readers.workers)
        if shardshuffle:
            random.shuffle(shares)
        return self._stream(shares, _dict)

    def _stream(
        self, shares: Iterable[_Share], convert: Callable[[OrdinaryShard, TarSample], T]
    ) -> Iterator[T | DamageError]:
        for shard, first, step in shares:
            skipped: list[str] = []
            is_empty = not first
            try:
                with shard.stream() as file:
                    for sample in islice(walk_tar(unpacked(file), skipped), first, None, step):
                        is_empty = False
                        try:
                            yield convert(shard, sample)
                        except DamageError as error:
                            yield DamageError(printable(f"{shard.name}: {sample.key}: {error}"))
            except DamageError as error:
                yield _shard_error(shard, str(error))
            else:
                self._warn(shard, not is_empty, skipped)

    def _warn(self, shard: OrdinaryShard, has_samples: int, skipped: Sequence[str]) -> None:
        """Warn of a shard without samples, and of the first one that has other files."""
        notes = [] if has_samples else ["It holds no sample."]
        if skipped and not (has_samples and self._has_named_skipped_files):
            self._has_named_skipped_files = True
            notes.append(skipped_note(skipped))
        if notes:
            warnings.warn(f"{shard.name}: {' '.join(notes)}", stacklevel=2)


def _divided(shares: list[_Share], reader: int, readers: int) -> list[_Share]:
    """Return one reader's part: whole shards if each reader can have one, or else samples."""
    if len(shares) >= readers:
        return shares[reader::readers]
    return [_Share(shard, first + reader * step, step * readers) for shard, first, step in shares]


def _sample(_: OrdinaryShard, sample: TarSample) -> Sample:
    return sample_of_members(sample.key, sample.contents, copy=True)


def _dict(shard: OrdinaryShard, sample: TarSample) -> "Raw":
    return {"__url__": shard.name, **webdataset_dict(sample.key, sample.contents)}


def _shard_error(shard: OrdinaryShard, problem: str) -> DamageError:
    return DamageError(printable(f"{shard.name}: {problem}."))


def _without_statistics(counts: list[FeatureCount]) -> FeatureStats:
    """Return what the loader needs of a feature's statistics: its dtypes and its size."""
    return FeatureStats(
        kind="field",
        dtypes=sorted({dtype_label(np.dtype(count.dtype)) for count in counts}),
        num_samples=sum(count.num_samples for count in counts),
        count=sum(count.num_values for count in counts),
        min=None,
        max=None,
        mean=None,
        variance=None,
    )
