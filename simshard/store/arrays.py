"""From a description's features to their arrays, checked."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from simshard.model.errors import DamageError
from simshard.model.tree import Array
from simshard.store.description import ArrayInfo, Description, FeatureInfo, member_size
from simshard.store.features import STORABLE_KINDS
from simshard.store.files import checksum

# (member, offset in it, size) -> those bytes
Fetch = Callable[[int, int, int], Array]
# Neighbours in one member: their feature, their places in its list, and where their arrays go.
_Stretch = tuple[FeatureInfo, list[int], dict[int, Array]]

# From here on, a second thread saves more than it costs to start.
_TWO_THREADS_BYTES = 4 << 20
# So much is still in the core's cache when its checksum is taken.
_PIECE_BYTES = 1 << 19


class ArrayLoader:
    """Of one sample. Say what is wanted, then `load` it."""

    def __init__(
        self, description: Description, fetch: Fetch, verify: bool, from_disk: bool = False
    ) -> None:
        """`from_disk` says that any thread may fetch, and that more reads cost no more."""
        self._from_disk = from_disk
        self._members = description["members"]
        self._fetch, self._verify = fetch, verify
        self._stretches: list[_Stretch] = []

    def want(self, feature: FeatureInfo, places: Iterable[int]) -> dict[int, Array]:
        """The arrays at increasing places in the feature's list, which `load` completes."""
        arrays: dict[int, Array] = {}
        following = None
        for place in places:
            info = feature["arrays"][place]
            if "hex" in info:
                arrays[place] = _typed(bytearray.fromhex(info["hex"]), info, "fortran" in info)
                continue
            if following == (info["member"], info["block"]):
                self._stretches[-1][1].append(place)
            else:
                self._stretches.append((feature, [place], arrays))
            following = info["member"], info["block"] + 1
        return arrays

    def load(self) -> None:
        if self._from_disk and sum(map(member_size, self._members)) >= _TWO_THREADS_BYTES:
            pieces = [piece for stretch in self._stretches for piece in self._pieces(stretch)]
            if sum(size for size, _ in pieces) >= _TWO_THREADS_BYTES:
                pieces.sort(key=lambda piece: -piece[0])  # so that both end at about one time
                _in_two_threads(self._load, [piece for _, piece in pieces])
                return
        for stretch in self._stretches:
            self._load(stretch)

    def _pieces(self, stretch: _Stretch) -> Iterator[tuple[int, _Stretch]]:
        feature, places, arrays = stretch
        first = size = 0
        for count, place in enumerate(places, 1):
            info = feature["arrays"][place]
            size += self._members[info["member"]]["blocks"][info["block"]][1]
            if size >= _PIECE_BYTES or count == len(places):
                yield size, (feature, places[first:count], arrays)
                first, size = count, 0

    def _load(self, stretch: _Stretch) -> None:
        feature, places, arrays = stretch
        infos = feature["arrays"]
        number, first = infos[places[0]]["member"], infos[places[0]]["block"]
        member = self._members[number]
        blocks = member["blocks"][first : first + len(places)]
        start = blocks[0][0]
        fetched = self._fetch(number, start, blocks[-1][0] + blocks[-1][1] - start)
        for place, (offset, size, xxh3) in zip(places, blocks, strict=True):
            raw = fetched[offset - start : offset - start + size]
            if self._verify and checksum(raw) != xxh3:
                raise DamageError(f'"{feature["path"]}" does not match its checksum')
            arrays[place] = _typed(raw, infos[place], member["fortran"])


def _in_two_threads(load: Callable[[_Stretch], None], stretches: list[_Stretch]) -> None:
    """Reading and checksums both release the GIL. No thread outlives the call, so the caller
    can still fork."""
    left = iter(stretches)
    failures: list[BaseException] = []

    def work() -> None:
        try:
            for stretch in left:
                load(stretch)
        except BaseException as error:
            failures.append(error)
            stretches.clear()

    helper = threading.Thread(target=work, name="simshard-read")
    with suppress(RuntimeError):  # where no more threads are allowed, this one does it all
        helper.start()
    work()
    if helper.ident:
        helper.join()
    if failures:
        raise failures[0]


def _typed(raw: Any, info: ArrayInfo, stored_fortran: bool) -> Array:
    dtype, little = _dtypes(info["dtype"])
    shape, fortran = info["shape"], "fortran" in info
    try:
        array: Array | None = np.ndarray(shape, little, raw, order="F" if stored_fortran else "C")
    except (TypeError, ValueError):
        array = None
    if array is None or array.nbytes != len(raw) or -1 in shape:
        raise DamageError(f"an array of {len(raw):,} bytes claims the shape {shape}")
    if dtype is little and fortran == stored_fortran:
        return array
    return np.asarray(array, dtype, order="F" if fortran else "C")


@lru_cache
def _dtypes(name: str) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """As it was given, and as it is stored."""
    dtype = np.dtype(name)
    if dtype.kind not in STORABLE_KINDS:
        raise DamageError(f"an array claims the dtype {dtype}, which is never stored")
    return dtype, dtype.newbyteorder("<") if dtype.str[0] == ">" else dtype
