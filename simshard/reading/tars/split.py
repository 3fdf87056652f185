"""A split of ordinary shards, which streams them and scans them only when it must."""

import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from simshard.codec.keyed import sample_of_members
from simshard.model.errors import DamageError, SampleError
from simshard.model.sample import Sample
from simshard.model.wording import counted, printable
from simshard.reading.skipping import DamageHandler, OnError
from simshard.reading.split import Split
from simshard.reading.tars.files import ShardFile
from simshard.reading.tars.sample import webdataset_dict
from simshard.reading.tars.scan import scan_shard
from simshard.reading.tars.store import scanned_view
from simshard.reading.view import REQUESTS_AT_ONCE, View
from simshard.remote.cache import Cache
from simshard.store.tars import TarSample, skipped_note, unpacked, walk_tar

if TYPE_CHECKING:
    from simshard.reading.pipeline import Raw, Readers

T = TypeVar("T")


class _Share(NamedTuple):
    """Every `step`-th sample of a shard, from number `first`."""

    shard: ShardFile
    first: int = 0
    step: int = 1


class TarSplit(Split):
    """A split of ordinary WebDataset shards."""

    def __init__(
        self, name: str, shards: list[ShardFile], cache: Cache | None, on_error: OnError
    ) -> None:
        self.name = name
        self.damage_handler = DamageHandler(on_error)
        self._shards, self._cache = shards, cache
        self._has_named_skipped_files = False

    @cached_property
    def view(self) -> View:  # type: ignore[override]
        is_remote = any(shard.is_remote for shard in self._shards)
        threads = ThreadPoolExecutor(REQUESTS_AT_ONCE if is_remote else 1)
        scanned = []
        try:
            scans = threads.map(partial(scan_shard, cache=self._cache), self._shards)
            for shard, scan in zip(self._shards, scans, strict=True):
                if scan.problem:
                    self.damage_handler.handle(_shard_error(shard, scan.problem))
                else:
                    self._warn(shard, scan.num_samples, scan.skipped)
                scanned.append((shard, scan))
        finally:
            threads.shutdown(cancel_futures=True)
        return scanned_view(self.name, scanned, self._cache)

    @cached_property
    def node_types(self) -> dict[str, str]:  # type: ignore[override]
        return dict.fromkeys(self.view.subsets[0].stats, "DataArray_t")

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
        self, shares: Iterable[_Share], convert: Callable[[ShardFile, TarSample], T]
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
                shard.drop_cached()
                yield _shard_error(shard, str(error))
            except SampleError as error:
                raise SampleError(f"{shard.name}: {error}.") from None
            else:
                self._warn(shard, not is_empty, skipped)

    def _warn(self, shard: ShardFile, has_samples: int, skipped: list[str]) -> None:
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


def _sample(_: ShardFile, sample: TarSample) -> Sample:
    return sample_of_members(sample.key, sample.contents, copy=True)


def _dict(shard: ShardFile, sample: TarSample) -> "Raw":
    return {"__url__": shard.name, **webdataset_dict(sample.key, sample.contents)}


def _shard_error(shard: ShardFile, problem: str) -> DamageError:
    return DamageError(printable(f"{shard.name}: {problem}."))
