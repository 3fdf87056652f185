"""Chooses how to fetch a remote shard's samples: the whole shard, or ranges of it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise, repeat

import numpy as np

from simshard.codec.checksums import checksum
from simshard.model.errors import DamageError
from simshard.model.tree import Array
from simshard.remote.store import RemoteStore, range_key
from simshard.store.shard_bytes import HeldRanges, cut_short
from simshard.store.shard_writer import IndexEntry
from simshard.store.shards import IndexedShard
from simshard.store.streamed_file import StreamedFile


class RemoteShard(IndexedShard):
    """A dataset's shard behind a URL."""

    store: RemoteStore

    def fetch(
        self, wanted: list[IndexEntry], entries: Sequence[IndexEntry], share: float
    ) -> Iterator[HeldRanges | DamageError]:
        gaps = [later["start"] - earlier["end"] for earlier, later in pairwise(wanted)]
        # Whoever names features does so to move less, even at the price of more requests.
        enough = self.num_samples * (0.5 if share == 1 else 0.75)
        wants_most = share * len(wanted) > enough and min(gaps, default=0) >= 0
        # From a server without ranges, opening the shard fetches all of it into the cache.
        by_ranges = self.store.has_ranges or not self.store.cache.takes(self.size)
        if self.keep_cached() or not (wants_most or (share == 1 and by_ranges)):
            yield from repeat({}, len(wanted))
        elif wants_most:
            yield from _or_damage(self._streamed(wanted, entries), len(wanted))
        else:
            breaks = [number for number, gap in enumerate(gaps, 1) if gap]
            for first, end in pairwise([0, *breaks, len(wanted)]):
                yield from _or_damage(self._adjacent(wanted[first:end]), end - first)

    def _adjacent(self, wanted: list[IndexEntry]) -> Iterator[HeldRanges]:
        """Fetch adjacent samples with one request, from the first that is not in the cache."""
        stream, end = None, wanted[-1]["end"]

        def fetch(entry: IndexEntry) -> bytes:
            nonlocal stream
            first = entry["start"]
            stream = stream or StreamedFile(
                partial(self.store.chunks, self.file, first, end), first
            )
            data = _take(stream, entry)
            if entry is wanted[-1]:
                stream.drain()
            return data

        for entry in wanted:
            key = range_key(self.file, entry["start"], entry["end"])
            data = self.store.cache.remember(key, partial(fetch, entry), partial(_is_whole, entry))
            yield {entry["start"]: np.frombuffer(data, np.uint8)}

    def _streamed(
        self, wanted: list[IndexEntry], entries: Sequence[IndexEntry]
    ) -> Iterator[HeldRanges]:
        """Stream the shard from its start, and yield the wanted samples with their meshes."""
        starts = {entry["start"] for entry in wanted}
        # A shared mesh lies in an earlier sample, and is kept until the last one that has it.
        last_use = {at: e["start"] for e in wanted for at in e["members"] if at < e["start"]}
        meshes: dict[int, Array] = {}
        with StreamedFile(partial(self.store.whole, self.file)) as stream:
            for entry in entries:
                start, data = entry["start"], np.frombuffer(_take(stream, entry), np.uint8)
                own = sorted(at for at in entry["members"] if at >= start)
                for at, stop in pairwise([*own, entry["end"]]):
                    if at in last_use:
                        meshes[at] = data[at - start : stop - start].copy()
                held = {start: data} | {at: meshes[at] for at in entry["members"] if at in meshes}
                meshes = {at: mesh for at, mesh in meshes.items() if last_use[at] > start}
                if start == wanted[-1]["start"]:
                    break
                if start in starts:
                    yield held
            # Before the last sample, after which the consumer may not come back.
            if self.store.cache.takes(self.size):
                with suppress(DamageError):
                    stream.drain()
        yield held


def _take(stream: StreamedFile, entry: IndexEntry) -> bytes:
    data = stream.take(entry["start"], entry["end"])
    if len(data) < entry["end"] - entry["start"]:
        raise cut_short(entry["end"])
    return data


def _is_whole(entry: IndexEntry, data: bytes) -> bool:
    return checksum(data) == entry["xxh3"]


def _or_damage(fetched: Iterator[HeldRanges], count: int) -> Iterator[HeldRanges | DamageError]:
    """Yield `count` results: those that are fetched, and any error in the place of the rest."""
    try:
        for held in fetched:
            count -= 1
            yield held
    except DamageError as error:
        yield from repeat(error, count)
