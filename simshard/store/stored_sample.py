"""`StoredSample`, through which every read of a sample in a shard goes and is checked."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from simshard.codec.arrays import ReadPlan, array_from, inline_array, plain_size
from simshard.codec.checksums import Hasher, checksum, matches_chunks
from simshard.codec.compression import decompress_range, inflated_chunks
from simshard.codec.decode import plan_trees
from simshard.codec.description import (
    Description,
    MemberInfo,
    header_of,
    member_size,
    parse_description,
    stored_size,
)
from simshard.codec.extras import StoredExtras, check_arrays, is_pickle
from simshard.codec.outline import ArraySpec, Feature, Outline, Steps
from simshard.model.errors import DamageError
from simshard.model.lazy_array import LazyArray
from simshard.model.manifest import KEY
from simshard.model.sample import Keyed, Sample
from simshard.model.tree import Array, Node
from simshard.store.shard_bytes import TRUSTED_BYTES, ShardBytes
from simshard.store.shard_writer import BLOCK, IndexEntry

# Gives the array to read into, from its shape and dtype.
Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]
# An array for each step, or None where there is none. It may be one array with the steps first.
StepArrays = Sequence[Array | None] | Array
# The start and the end of each of some ranges of an array's rows.
RowRanges = Sequence[tuple[int, int]]

# From this size on, a second thread saves more than it costs to start.
_TWO_THREADS_BYTES = 4 << 20
# Small enough to share the work evenly, and large enough that the GIL seldom changes hands.
_PIECE_BYTES = 1 << 21
# Large enough that a remote sample takes few requests.
_CHUNK_BYTES = 16 << 20


def sample_label(entry: IndexEntry) -> str:
    """Name a sample in a message, by its key and its run."""
    return entry["key"] if entry["key"] == entry["run"] else f"{entry['key']} (run {entry['run']})"


@contextmanager
def naming_damage(shard: str, entry: IndexEntry) -> Iterator[None]:
    """Add the shard and the sample to any `DamageError` that is raised inside."""
    try:
        yield
    except DamageError as error:
        raise DamageError(f"{shard}: {sample_label(entry)}: {error}") from None


class StoredSample:
    """A sample in an open shard. Nothing is read until it is asked for.

    With `verify`, whatever does not match its checksum is a `DamageError`.
    """

    def __init__(self, data: ShardBytes, entry: IndexEntry, verify: bool = True) -> None:
        self.data, self.entry, self.verify = data, entry, verify

    @cached_property
    def json(self) -> bytes:
        """The description's bytes, which are always checked."""
        text = self.data.read(self.entry["start"] + BLOCK, self.entry["json_size"]).tobytes()
        if checksum(text) != self.entry["json_xxh3"]:
            raise DamageError("its description does not match its checksum")
        return text

    @cached_property
    def description(self) -> Description:
        """The description. Whoever has it already may set it. It must not be changed."""
        return parse_description(self.json)

    @property
    def run(self) -> str:
        return self.description.run

    @property
    def outline(self) -> Outline:
        return self.description.outline

    @property
    def members(self) -> list[MemberInfo]:
        return self.description.members

    @property
    def nbytes(self) -> int:
        """The size of the members, before any compression."""
        return sum(map(member_size, self.members))

    @property
    def keyed(self) -> Keyed | None:
        """The key and the arrays' headers of a keyed sample, and otherwise None."""
        if self.description.key is None:
            return None
        arrays = [member for member in self.members if "dtype" in member]
        return Keyed(self.description.key, {member["name"]: header_of(member) for member in arrays})

    def checksum_of(self, spec: ArraySpec) -> str:
        """Return the checksum that an array's bytes were stored with."""
        if spec.inline is not None:
            return checksum(spec.inline)
        _, _, xxh3 = self.members[spec.member]["blocks"][spec.block]
        return xxh3

    def load(
        self,
        steps: Sequence[int] | None = None,
        paths: Collection[str] | None = None,
        fill: bool = False,
        lazy: bool = False,
    ) -> Sample:
        """Read the trees of some steps, with only the data at `paths`. None is all of either.

        They are as they were stored, or with `fill` have all that holds at their step. With `lazy`
        each array of a member is a `StoredArray`. Extras come only with the whole sample.
        """
        times = self.outline.time_values
        if steps is not None:
            times = [times[step] for step in steps]
        sample = self._sample(steps, times, paths, fill, lazy)
        if steps is None and paths is None:
            sample.extras = self.extras()
        return sample

    def load_at(self, times: Sequence[float], paths: Collection[str] | None = None) -> Sample:
        """Read all that holds at another sample's times, which this one need not have."""
        return self._sample(self.outline.steps_at(times), times, paths, fill=True, lazy=False)

    def step(self, step: int) -> Node:
        """Return a tree of all that holds at one step, whose arrays have not been read."""
        (tree,) = self.load([step], fill=True, lazy=True).data.values()
        return tree

    def extras(self) -> StoredExtras:
        """Read the extras. They stay encoded until they are asked for."""
        return StoredExtras(
            {
                member["name"]: self._read_member(number)
                for number, member in enumerate(self.members)
                if "dtype" not in member
            }
        )

    def read(
        self,
        feature: Feature,
        steps: Steps,
        rows: RowRanges | None = None,
        allocate: Allocate = np.empty,
    ) -> StepArrays:
        """Read the array that a feature has at each step, or only some ranges of its rows.

        Arrays that are alike are read straight into one array from `allocate`, and checked there.
        """
        outline, first = self.outline, feature.specs[0]
        indices: list[Any] = outline.indices(feature, steps)
        if outline.is_regular(feature) and None not in indices and self._is_plain(first, rows):
            return self._read_stacked(first, indices, rows, allocate)
        specs = {index: feature.specs[index] for index in indices if index is not None}
        if rows is None:
            arrays = list(map(np.atleast_1d, self.arrays(list(specs.values()))))
        else:
            arrays = [self._some_rows(spec, rows) for spec in specs.values()]
        return list(map(dict(zip(specs, arrays, strict=True)).get, indices))

    def has_chunks(self, spec: ArraySpec) -> bool:
        """Return whether `read` can take some of an array's rows without reading the others."""
        return self._is_plain(spec, rows=())

    def arrays(self, specs: Sequence[ArraySpec]) -> list[Array]:
        """Read some arrays, each as it was given."""
        return self._read_planned(ReadPlan(specs))

    def chunks(self, member: int, block: int) -> Iterator[Any]:
        """Yield a block's bytes in little memory, and raise at the end if they were wrong."""
        info = self.members[member]
        offset, size, xxh3 = info["blocks"][block]
        if "gzip" in info:
            # The header's stream comes first.
            offset, size = sum(info["gzip"][: block + 1]), info["gzip"][block + 1]
        end, hasher = offset + size, Hasher()
        reads = (
            self._read_stored(member, start, min(_CHUNK_BYTES, end - start)).data
            for start in range(offset, end, _CHUNK_BYTES)
        )
        for chunk in inflated_chunks(reads, info["name"]) if "gzip" in info else reads:
            hasher.update(chunk)
            yield chunk
        if self.verify and hasher.hexdigest() != xxh3:
            raise self._mismatch(member)

    def check(self, steps: Sequence[int] | None = None) -> None:
        """Check all arrays and extras in little memory, or only the arrays of some steps."""
        if steps is None:
            blocks = []
            for number, member in enumerate(self.members):
                blocks += [(number, block) for block in range(len(member["blocks"]))]
                if "gzip" in member:
                    self._fetch(number, 0, len(header_of(member)))  # gzip has a checksum of it
        else:
            specs = plan_trees(self.outline, tuple(steps), None, True).reads.specs
            blocks = [(spec.member, spec.block) for spec in specs if spec.inline is None]
        for number, block in blocks:
            for _ in self.chunks(number, block):
                pass

    def as_dict(self) -> dict[str, Any]:
        """Return the sample as webdataset's reader gives it, with any shared mesh."""
        key = self.description.key
        raw: dict[str, Any] = {KEY: key} if key else {KEY: self.entry["key"], "json": self.json}
        for number, member in enumerate(self.members):
            name, content = member["name"].lower(), self._read_member(number)
            # The next stage may be webdataset's decoder, which unpickles by extension.
            if is_pickle(name):
                raise DamageError(f'"{name}" is a kind of member that simshard never stores')
            check_arrays(name.removesuffix(".gz") if "gzip" in member else name, content)
            if "gzip" in member:
                content = self._read_stored(number, 0, stored_size(member)).tobytes()
            raw[name] = content
        return raw

    def _sample(
        self,
        steps: Steps | None,
        times: Sequence[float],
        paths: Collection[str] | None,
        fill: bool,
        lazy: bool,
    ) -> Sample:
        plan = plan_trees(
            self.outline,
            None if steps is None else tuple(steps),
            None if paths is None else frozenset(paths),
            fill,
        )
        reads = plan.reads
        arrays = list(map(self._lazy_array, reads.specs)) if lazy else self._read_planned(reads)
        sample = Sample(plan.build(arrays, times), self.run)
        sample.keyed = self.keyed
        return sample

    def _lazy_array(self, spec: ArraySpec) -> Any:
        return StoredArray(self, spec) if spec.inline is None else inline_array(spec).copy("K")

    def _read_planned(self, plan: ReadPlan) -> list[Array]:
        arrays: list[Any] = [array if array is None else array.copy("K") for array in plan.inline]
        specs, members = plan.specs, self.members

        def read(groups: Iterable[list[int]]) -> None:
            for positions in groups:
                _, _, _, _, number, first = specs[positions[0]]
                blocks = self._read_blocks(number, first, len(positions))
                for position, raw in zip(positions, blocks, strict=True):
                    arrays[position] = array_from(raw, specs[position], members[number])

        may_share = self.data.is_parallel and self.nbytes >= _TWO_THREADS_BYTES
        pieces = list(self._pieces(plan)) if may_share else []
        if sum(size for size, _ in pieces) >= _TWO_THREADS_BYTES:
            # The largest go first, so that both threads end at about the same time.
            _in_two_threads(read, [positions for _, positions in sorted(pieces, reverse=True)])
        else:
            read(plan.groups)
        return arrays

    def _pieces(self, plan: ReadPlan) -> Iterator[tuple[int, list[int]]]:
        """Cut long groups between their arrays, and yield each piece with its size."""
        for positions in plan.groups:
            blocks = self.members[plan.specs[positions[0]].member]["blocks"]
            first = size = 0
            for count, position in enumerate(positions, 1):
                size += blocks[plan.specs[position].block][1]
                if size >= _PIECE_BYTES or count == len(positions):
                    yield size, positions[first:count]
                    first, size = count, 0

    def _is_plain(self, spec: ArraySpec, rows: RowRanges | None) -> bool:
        """Return whether an array, or these rows of it, can be read straight into its memory."""
        dtype, shape, fortran, inline, number, block = spec
        if fortran or inline is not None:
            return False
        member = self.description.members[number]
        _, size, _ = member["blocks"][block]
        return (
            (member["dtype"], member["fortran"], size) == (dtype, False, plain_size(dtype, shape))
            and (rows is None or "chunks" in member)
            # Room is made for it on the description's word alone.
            and (size <= TRUSTED_BYTES or size < self.entry["end"])
        )

    def _some_rows(self, spec: ArraySpec, rows: RowRanges) -> Array:
        if self._is_plain(spec, rows):
            return np.asarray(self._read_stacked(spec, [spec.block], rows, np.empty)[0])
        (array,) = self.arrays([spec])
        return np.concatenate([np.atleast_1d(array)[start:end] for start, end in rows])

    def _read_stacked(
        self, spec: ArraySpec, blocks: list[int], rows: RowRanges | None, allocate: Allocate
    ) -> Array:
        """Read blocks that are plain arrays like `spec` into one array, along its first axis."""
        shape, count = spec.shape or (1,), len(blocks)
        if rows is not None:
            shape = (sum(end - start for start, end in rows), *shape[1:])
        values = allocate((count, *shape), np.dtype(spec.dtype))
        raw = values.reshape(-1).view(np.uint8)
        if rows is None and blocks == list(range(blocks[0], blocks[0] + count)):
            self._read_blocks(spec.member, blocks[0], count, raw)
            return values
        for step, (block, out) in enumerate(zip(blocks, raw.reshape(count, -1), strict=True)):
            if step and block == blocks[step - 1]:
                values[step] = values[step - 1]
            elif rows is None:
                self._read_blocks(spec.member, block, 1, out)
            else:
                self._read_rows(spec, block, rows, out)
        return values

    def _read_blocks(
        self, number: int, first: int, count: int, out: Array | None = None
    ) -> list[memoryview]:
        """Read neighbouring blocks, into `out` if that is given, and return each one's bytes."""
        blocks = self.description.members[number]["blocks"][first : first + count]
        start = blocks[0][0]
        if out is None:
            out = self._fetch(number, start, blocks[-1][0] + blocks[-1][1] - start)
        else:
            self._fetch_into(number, start, [out])
        return self._checked(number, blocks, out.data, start)

    def _read_member(self, number: int) -> bytes:
        """Read a whole member with its header, as it was before any compression."""
        member = self.members[number]
        content, header = self._fetch(number, 0, member_size(member)).tobytes(), header_of(member)
        if self.verify and not content.startswith(header):
            raise self._mismatch(number)
        self._checked(number, member["blocks"], memoryview(content), 0)
        return content

    def _checked(
        self, number: int, blocks: list[tuple[int, int, str]], content: memoryview, start: int
    ) -> list[memoryview]:
        """Cut some blocks out of a member's content from byte `start` on, and check each."""
        parts, verify = [], self.verify
        for offset, size, xxh3 in blocks:
            parts.append(part := content[offset - start : offset - start + size])
            if verify and checksum(part) != xxh3:
                raise self._mismatch(number)
        return parts

    def _read_rows(self, spec: ArraySpec, block: int, rows: RowRanges, out: Array) -> None:
        """Read ranges of an array's rows into `out`. Only the chunks that they lie in are read."""
        member = self.members[spec.member]
        offset, size, _ = member["blocks"][block]
        chunk, checksums = member["chunk_size"], member["chunks"][block]
        row_bytes = size // spec.shape[0]
        for start, end in [(low * row_bytes, high * row_bytes) for low, high in rows if low < high]:
            own, out = out[: end - start], out[end - start :]
            # The chunks at either end have other rows too, and go to buffers of their own.
            first, last = start - start % chunk, min(end + -end % chunk, size)
            inner = min(start + -start % chunk, last)
            outer = max(end - end % chunk, inner)
            head, tail = np.empty(inner - first, np.uint8), np.empty(last - outer, np.uint8)
            parts = [head, own[inner - start : outer - start], tail]
            self._fetch_into(spec.member, offset + first, parts)
            for at, part in zip((first, inner, outer), parts, strict=True):
                if self.verify and not matches_chunks(part, chunk, at // chunk, checksums):
                    raise self._mismatch(spec.member)
            own[: inner - start] = head[start - first : end - first]
            own[outer - start :] = tail[: max(end - outer, 0)]

    def _mismatch(self, member: int) -> DamageError:
        owners = (f for f in self.outline.features if any(s.member == member for s in f.specs))
        name = next((feature.path for feature in owners), self.members[member]["name"])
        return DamageError(f'"{name}" does not match its checksum')

    def _fetch(self, member: int, offset: int, size: int) -> Array:
        """Read a range of a member, as it was before any compression. It is not checked."""
        info = self.description.members[member]
        if "gzip" in info:
            return decompress_range(info, partial(self._read_stored, member), offset, size)
        return self.data.read(self.entry["members"][member] + offset, size)

    def _fetch_into(self, member: int, offset: int, buffers: list[Array]) -> None:
        """Fill the buffers in turn with what `_fetch` gives."""
        if "gzip" in self.description.members[member]:
            (buffer,) = buffers  # since a compressed member has no chunks
            buffer[:] = self._fetch(member, offset, len(buffer))
        else:
            self.data.read_into(self.entry["members"][member] + offset, buffers)

    def _read_stored(self, member: int, offset: int, size: int) -> Array:
        """Read a range of a member as it lies in the tar, perhaps compressed."""
        return self.data.read(self.entry["members"][member] + offset, size)


class StoredArray(LazyArray):
    """One array of a stored sample, which can also be gone through in little memory."""

    def __init__(self, stored: StoredSample, spec: ArraySpec) -> None:
        super().__init__(spec.shape, spec.dtype, lambda: stored.arrays([spec])[0])
        self._stored, self._spec = stored, spec
        self.checksum = stored.checksum_of(spec)
        self.fortran: bool = stored.members[spec.member]["fortran"]

    def chunks(self) -> Iterator[Array]:
        """Yield all the values, some at a time, in the order in which they are stored."""
        dtype, rest = np.dtype(self._stored.members[self._spec.member]["dtype"]), b""
        for chunk in self._stored.chunks(self._spec.member, self._spec.block):
            data = rest + bytes(chunk)
            values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
            rest = data[values.nbytes :]
            yield values


def _in_two_threads(work: Callable[[Iterator[Any]], None], items: list[Any]) -> None:
    """Share the items between this thread and one more.

    Reading and checksums both release the GIL. No thread outlives the call, so the caller can still
    fork.
    """
    remaining, helper = iter(items), None
    with ThreadPoolExecutor(1, "simshard-read") as threads:
        with suppress(RuntimeError):  # where no more threads are allowed, this one does it all
            helper = threads.submit(work, remaining)
        try:
            work(remaining)
        finally:
            items.clear()
    if helper:
        helper.result()
