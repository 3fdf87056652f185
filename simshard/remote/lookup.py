"""Samples from a remote split: by streaming a shard of which most is wanted, or else by ranges."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import NamedTuple, TypeVar

from simshard.codec.checksums import checksum
from simshard.model.errors import DamageError
from simshard.model.manifest import Shard
from simshard.remote.cache import key_of
from simshard.remote.read_ahead import read_ahead
from simshard.remote.store import RemoteFile, RemoteStore
from simshard.store.lookup import Load, Lookup, attempt, damage_to
from simshard.store.shard_writer import IndexEntry

T = TypeVar("T")

READ_AHEAD_BYTES = 64 << 20
# What a waiting sample counts for at least, so that the thread never runs through every index.
_MIN_BYTES = 16 << 10


class _Arrival(NamedTuple):
    shard: Shard
    entry: IndexEntry
    at_hand: dict[int, bytes]  # by offset in the tar


class RemoteLookup(Lookup):
    location: RemoteStore

    def attempts(
        self, positions: Iterable[int], load: Load[T], share: float = 0
    ) -> Iterator[T | DamageError]:
        positions = positions if isinstance(positions, range) else list(positions)
        arrivals: Iterator[_Arrival | DamageError]
        arrivals = coming = self._arrivals(positions, share)
        if len(positions) > 1:
            arrivals = read_ahead(coming, _size, READ_AHEAD_BYTES)
        for each in arrivals:
            yield each if isinstance(each, DamageError) else self._load(each, load, share)

    def _load(self, arrival: _Arrival, load: Load[T], share: float) -> T | DamageError:
        shard, entry, streamed = arrival
        # The cache, or one transfer, may have spoilt it.
        for at_hand, afresh in ((streamed, False), ({}, True)):
            with RemoteFile(self.location, shard.tar, at_hand, afresh) as file:
                try:
                    if share == 1 and not at_hand:
                        file.hold(*_range_of(entry))
                except DamageError as error:
                    return damage_to(shard, entry, error)
                if not isinstance(loaded := attempt(shard, entry, file, load), DamageError):
                    break
                file.forget()
        return loaded

    def _arrivals(
        self, positions: Sequence[int], share: float
    ) -> Generator[_Arrival | DamageError, None, None]:
        for group in self._groups(positions):
            if isinstance(group, DamageError):
                yield group
                continue
            shard, entries = group
            gaps = {other["start"] - one["end"] for one, other in pairwise(entries)}
            # Whoever names features does so to move less, even at the price of more requests.
            enough = shard.num_samples * (0.5 if share == 1 else 0.75)
            is_most = share * len(entries) > enough and min(gaps, default=0) >= 0
            if self.location.is_cached(shard.tar):
                yield from (_Arrival(shard, entry, {}) for entry in entries)
            elif is_most and (len(positions) > 1 or share == 1):
                yield from self._streamed(shard, entries)
            elif share == 1 and gaps == {0}:
                yield from self._stretch(shard, entries)
            else:
                yield from (_Arrival(shard, entry, {}) for entry in entries)

    def _stretch(self, shard: Shard, entries: list[IndexEntry]) -> Iterator[_Arrival | DamageError]:
        """Neighbours with one request, as for one of several workers that share a shard."""
        remote, tar, done = self.location, shard.tar, 0
        while done < len(entries) and remote.is_cached(tar, *_range_of(entries[done])):
            yield _Arrival(shard, entries[done], {})
            done += 1
        first = entries[min(done, len(entries) - 1)]["start"]
        try:
            with closing(remote.chunks(tar, first, entries[-1]["end"])) as pieces:
                reader = SequentialReader(pieces, first)
                for entry in entries[done:]:
                    data = reader.take(*_range_of(entry))
                    if remote.cache and checksum(data) == entry["xxh3"]:
                        remote.cache.put(key_of(tar, *_range_of(entry)), data)
                    done += 1
                    yield _Arrival(shard, entry, {entry["start"]: data})
        except DamageError as error:
            yield from (damage_to(shard, entry, error) for entry in entries[done:])

    def _streamed(
        self, shard: Shard, entries: list[IndexEntry]
    ) -> Iterator[_Arrival | DamageError]:
        # A shared mesh lies in an earlier sample, and is kept until the last one that has it.
        last_use = {at: e["start"] for e in entries for at in e["members"] if at < e["start"]}
        meshes: dict[int, bytes] = {}
        done = 0
        try:
            with closing(self.location.stream(shard.tar)) as pieces:
                reader = SequentialReader(pieces, 0)
                for entry in self._index(shard):
                    start, end = _range_of(entry)
                    data = reader.take(start, end)
                    own = sorted(at for at in entry["members"] if at >= start)
                    for at, stop in pairwise([*own, end]):
                        if at in last_use:
                            meshes[at] = data[at - start : stop - start]
                    if start != entries[done]["start"]:
                        continue
                    at_hand = {at: meshes[at] for at in entry["members"] if at in meshes}
                    meshes = {at: mesh for at, mesh in meshes.items() if last_use[at] > start}
                    if done + 1 == len(entries):
                        break
                    done += 1
                    yield _Arrival(shard, entry, {start: data} | at_hand)
                # Before the last sample, after which the consumer may not come back.
                with suppress(DamageError):
                    if self.location.cache:
                        reader.run_out()
        except DamageError as error:
            yield from (damage_to(shard, entry, error) for entry in entries[done:])
        else:
            yield _Arrival(shard, entry, {start: data} | at_hand)


def _range_of(entry: IndexEntry) -> tuple[int, int]:
    return entry["start"], entry["end"]


def _size(item: _Arrival | DamageError) -> int:
    held = item.at_hand.get(item.entry["start"], b"") if isinstance(item, _Arrival) else b""
    return _MIN_BYTES + len(held)


class SequentialReader:
    """Memory grows only with the bytes that really arrive."""

    def __init__(self, pieces: Iterator[bytes], offset: int) -> None:
        self._pieces = pieces
        self._piece = memoryview(b"")
        self._offset = offset  # of the piece

    def take(self, start: int, end: int) -> bytes:
        taken = []
        while True:
            if self._offset + len(self._piece) > start:
                taken.append(self._piece[max(0, start - self._offset) : max(0, end - self._offset)])
            if self._offset + len(self._piece) >= end:
                return b"".join(taken)
            self._offset += len(self._piece)
            self._piece = memoryview(next(self._pieces, b""))
            if not self._piece:
                raise DamageError(f"the shard is cut short: it ends before byte {end:,}")

    def run_out(self) -> None:
        for _ in self._pieces:
            pass
