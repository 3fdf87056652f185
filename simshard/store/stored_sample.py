"""`StoredSample`, through which every read of a sample in a shard goes and is checked."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from simshard.codec.arrays import ReadPlan, array_from, inline_array, plain_size
from simshard.codec.checksums import checksum
from simshard.codec.decode import plan_trees
from simshard.codec.description import header_of, stored_size
from simshard.codec.extras import StoredExtras, check_arrays, is_pickle
from simshard.codec.outline import ArraySpec, Feature, Outline, Steps
from simshard.model.errors import DamageError
from simshard.model.lazy_array import LazyArray
from simshard.model.manifest import KEY
from simshard.model.sample import Keyed, Sample
from simshard.model.tree import Array, Node
from simshard.store.shard_bytes import TRUSTED_BYTES
from simshard.store.shard_writer import IndexEntry
from simshard.store.stored_members import RowRanges, StoredMembers

# Gives the array to read into, from its shape and dtype.
Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]
# An array for each step, or None where there is none. It may be one array with the steps first.
StepArrays = Sequence[Array | None] | Array

# From this size on, a second thread saves more than it costs to start.
_TWO_THREADS_BYTES = 4 << 20
# Small enough to share the work evenly, and large enough that the GIL seldom changes hands.
_PIECE_BYTES = 1 << 21


def sample_label(entry: IndexEntry) -> str:
    """Name a sample in a message, by its key and its run."""
    return entry["key"] if entry["key"] == entry["run"] else f"{entry['key']} (run {entry['run']})"


def damage_in(shard: str, entry: IndexEntry, error: DamageError) -> DamageError:
    """Return the same error, with the shard and the sample named in it."""
    return DamageError(f"{shard}: {sample_label(entry)}: {error}")


@contextmanager
def naming_damage(shard: str, entry: IndexEntry) -> Iterator[None]:
    """Add the shard and the sample to any `DamageError` that is raised inside."""
    try:
        yield
    except DamageError as error:
        raise damage_in(shard, entry, error) from None


class StoredSample(StoredMembers):
    """A sample in an open shard, as arrays or as trees. Nothing is read until it is asked for."""

    @property
    def run(self) -> str:
        return self.description.run

    @property
    def outline(self) -> Outline:
        return self.description.outline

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

    def load_at(
        self,
        times: Sequence[float],
        paths: Collection[str] | None = None,
        among: Sequence[float] = (),
    ) -> Sample:
        """Read all that holds at another sample's times, which this one need not have."""
        return self._sample(
            self.outline.steps_at(times, among), times, paths, fill=True, lazy=False
        )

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
        """Return whether an array was stored so that its rows can be read without the others."""
        return spec.inline is None and "chunks" in self.members[spec.member]

    def arrays(self, specs: Sequence[ArraySpec]) -> list[Array]:
        """Read some arrays, each as it was given."""
        return self._read_planned(ReadPlan(specs))

    def check(self, steps: Sequence[int] | None = None) -> None:
        """Check all arrays and extras in little memory, or only the arrays of some steps."""
        if steps is None:
            blocks = []
            for number, member in enumerate(self.members):
                blocks += [(number, block) for block in range(len(member["blocks"]))]
                if "gzip" in member:
                    # gzip has a checksum of the header.
                    self._fetch(number, member, 0, len(header_of(member)))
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
        run, outline, members, key = self.description
        plan = plan_trees(
            outline,
            None if steps is None else tuple(steps),
            None if paths is None else frozenset(paths),
            fill,
        )
        reads = plan.reads
        arrays = list(map(self._lazy_array, reads.specs)) if lazy else self._read_planned(reads)
        sample = Sample(plan.build(arrays, times), run)
        if key is not None:
            sample.keyed = Keyed(key, {m["name"]: header_of(m) for m in members if "dtype" in m})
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
                for position in positions:
                    spec = specs[position]
                    arrays[position] = array_from(blocks[spec.block - first], spec, members[number])

        if self.data.is_parallel and self.nbytes >= _TWO_THREADS_BYTES:
            # The largest go first, so that both threads end at about the same time.
            pieces = sorted(self._pieces(plan), reverse=True)
            if sum(size for size, _ in pieces) >= _TWO_THREADS_BYTES:
                _in_two_threads(read, [positions for _, positions in pieces])
                return arrays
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
        member = self.members[number]
        _, size, _ = member["blocks"][block]
        return (
            (member["dtype"], member["fortran"], size) == (dtype, False, plain_size(dtype, shape))
            and (rows is None or "chunks" in member)
            # Room is made for it on the description's word alone.
            and (size <= TRUSTED_BYTES or size < self.entry["end"])
        )

    def _some_rows(self, spec: ArraySpec, rows: RowRanges) -> Array:
        if self.has_chunks(spec):
            # Chunks are of the stored rows, whatever order the bytes or axes were given in.
            spec = spec._replace(dtype=self.members[spec.member]["dtype"], fortran=False)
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
        raw = values.reshape(count, -1).view(np.uint8)
        if rows is None and blocks == list(range(blocks[0], blocks[0] + count)):
            self._read_blocks(spec.member, blocks[0], count, raw.ravel())
            return values
        for step, block in enumerate(blocks):
            if step and block == blocks[step - 1]:
                values[step] = values[step - 1]
            elif rows is None:
                self._read_blocks(spec.member, block, 1, raw[step])
            else:
                self._read_rows(spec, block, rows, raw[step])
        return values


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
