"""`OpenSample`, which reads a feature's steps, some of its rows, or what follows from a mesh."""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.arrays import ReadPlan
from simshard.codec.checksums import checksum, matches_chunks
from simshard.codec.description import ArrayInfo, FeatureInfo
from simshard.model.errors import DamageError
from simshard.model.meshes.zone_view import ZoneView
from simshard.model.tree import Array
from simshard.reading.arrays.cache import MemoryCache
from simshard.reading.arrays.layout import Layout, Series, Track
from simshard.store.shard_bytes import TRUSTED_BYTES
from simshard.store.shard_reader import StoredSample

# Gives the array to read into, from its shape and dtype.
Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]
# An array for each step, or None where there is none. It may be one array with the steps first.
Steps = Sequence[Array | None] | Array


class OpenSample(NamedTuple):
    """A stored sample whose shard is open, with its layout."""

    stored: StoredSample
    layout: Layout
    verify: bool
    derived: MemoryCache[Array]

    def steps(self, track: Track, indices: list[Any], allocate: Allocate = np.empty) -> Steps:
        """Read a feature's arrays at these indices, of which any may be None."""
        if track.series and None not in indices and self._holds(track.series, indices):
            values = allocate((len(indices), *track.series.shape), track.series.dtype)
            self._fill(values, track.info["path"], track.series, indices)
            return values
        plan = ReadPlan()
        slots = plan.add(track.info, sorted({index for index in indices if index is not None}))
        arrays = self.stored.loader(self.verify).load(plan)
        return [None if i is None else np.atleast_1d(arrays[slots[i]]) for i in indices]

    def _holds(self, series: Series, indices: list[int]) -> bool:
        """Return whether the member is as the series says, so that room can be made for it."""
        member = self.stored.description["members"][series.member]
        _, size, _ = member["blocks"][indices[0]]
        is_credible = size <= TRUSTED_BYTES or size < self.stored.entry["end"]
        return is_credible and (size, member["dtype"]) == (series.nbytes, series.dtype_name)

    def _fill(self, values: Array, path: str, series: Series, indices: list[int]) -> None:
        """Read each run of neighbouring blocks straight into its place, and check it there."""
        blocks, size = self.stored.description["members"][series.member]["blocks"], series.nbytes
        raw, count = values.reshape(-1).view(np.uint8), len(indices)
        edges = [0, count]
        if indices != list(range(indices[0], indices[0] + count)):
            edges[1:1] = [n for n in range(1, count) if indices[n] != indices[n - 1] + 1]
        for first, end in pairwise(edges):
            if first and end - first == 1 and indices[first] == indices[first - 1]:
                values[first] = values[first - 1]
                continue
            run = raw[first * size : end * size]
            own = blocks[indices[first] : indices[first] + end - first]
            self.stored.fetch_into(series.member, own[0][0], [run])
            if self.verify:
                view = run.data
                found = [checksum(view[at : at + size]) for at in range(0, len(view), size)]
                if found != [xxh3 for _, _, xxh3 in own]:
                    raise DamageError(f'"{path}" does not match its checksum')

    def chunked_dtype(self, info: ArrayInfo) -> str | None:
        """Return the dtype in which `rows` reads parts of an array, or None if it cannot."""
        member = self.stored.description["members"][info["member"]] if "member" in info else None
        return member["dtype"] if member and "chunks" in member else None

    def rows(
        self, feature: FeatureInfo, index: int, ranges: list[tuple[int, int]], out: Array
    ) -> None:
        """Read ranges of an array's rows into `out`. Only the chunks that they lie in are read."""
        info, raw = feature["arrays"][index], out.reshape(-1).view(np.uint8)
        member = self.stored.description["members"][info["member"]]
        offset, size, _ = member["blocks"][info["block"]]
        chunk, row_bytes = member["chunk_size"], size // info["shape"][0]
        for start, end in [
            (low * row_bytes, high * row_bytes) for low, high in ranges if low < high
        ]:
            own, raw = raw[: end - start], raw[end - start :]
            # The chunks at either end have other rows too, and go to buffers of their own.
            first, last = start - start % chunk, min(end + -end % chunk, size)
            inner = min(start + -start % chunk, last)
            outer = max(end - end % chunk, inner)
            head, tail = np.empty(inner - first, np.uint8), np.empty(last - outer, np.uint8)
            parts = [head, own[inner - start : outer - start], tail]
            self.stored.fetch_into(info["member"], offset + first, parts)
            for at, part in zip((first, inner, outer), parts, strict=True) if self.verify else ():
                if len(part) and not matches_chunks(
                    part, chunk, at // chunk, member["chunks"][info["block"]]
                ):
                    raise DamageError(f'"{feature["path"]}" does not match its checksum')
            own[: inner - start] = head[start - first : end - first]
            own[outer - start :] = tail[: max(end - outer, 0)]

    def from_mesh(
        self, zone: str, step: int, work: Callable[..., Array], *arguments: Hashable, moves: bool
    ) -> Array:
        """Return `work(zone, *arguments)`, which is worked out once for all equal meshes.

        `moves` says whether the result depends on where the points are. It is read-only.
        """
        members = self.stored.description["members"]

        def identity(feature: FeatureInfo, index: int) -> Any:
            info = feature["arrays"][index]
            if "hex" in info:
                return info["hex"]
            is_ignored = not moves and feature["path"].rpartition("/")[2].startswith("Coordinate")
            return is_ignored or members[info["member"]]["blocks"][info["block"]][2]

        def load(feature: FeatureInfo, index: int) -> Any:
            plan = ReadPlan()
            slot = plan.add(feature, [index])[index]
            return self.stored.loader(self.verify).load(plan)[slot]

        def make() -> tuple[Array, int]:
            view = ZoneView(zone.partition("/")[0], self.layout.mesh(zone, step, load))
            result = work(view, *arguments)
            result.flags.writeable = False
            return result, result.nbytes + 1024

        mesh = repr(self.layout.mesh(zone, step, identity))
        return self.derived.get((checksum(mesh.encode()), work, arguments), make)
