"""Goes through a stored sample of any size in little memory: to check, copy or draw it."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from simshard.codec.arrays import ArrayLoader, MemberRange, ReadPlan
from simshard.codec.blocks import MAX_HELD_BYTES, Spool
from simshard.codec.checksums import Hasher
from simshard.codec.compression import inflated_chunks
from simshard.codec.decode import decode, decode_extras
from simshard.codec.description import header_of, member_size
from simshard.model.errors import DamageError
from simshard.model.lazy_array import LazyArray
from simshard.model.sample import Sample
from simshard.model.tree import Array, Node
from simshard.store.shard_reader import StoredSample

# Large enough that a remote sample takes few requests.
_READ_BYTES = 16 << 20


def check_sample(stored: StoredSample) -> None:
    """Raise `DamageError` unless all the arrays and extras of a sample match their checksums."""
    for number, member in enumerate(stored.description["members"]):
        if "gzip" in member:
            stored.fetch(number, 0, len(header_of(member)))  # gzip's own checksum covers the header
        for block in range(len(member["blocks"])):
            _check_block(stored, number, block)


def check_last_step(stored: StoredSample) -> None:
    """Raise `DamageError` unless the arrays of a sample's last step match their checksums."""
    for feature in stored.description["features"]:
        for index in feature["at"][-1:]:
            if index is not None and "member" in (array := feature["arrays"][index]):
                _check_block(stored, array["member"], array["block"])


def _check_block(stored: StoredSample, member: int, block: int) -> None:
    for _ in _chunks(stored, member, block):
        pass


def _chunks(stored: StoredSample, number: int, block: int) -> Iterator[Any]:
    """Yield a block's bytes, and then raise `DamageError` if they were not the right ones."""
    member = stored.description["members"][number]
    offset, size, xxh3 = member["blocks"][block]
    if "gzip" in member:
        # The header's stream comes first.
        offset, size = sum(member["gzip"][: block + 1]), member["gzip"][block + 1]
    end, hasher = offset + size, Hasher()
    reads = (
        stored.read_stored(number, start, min(_READ_BYTES, end - start)).data
        for start in range(offset, end, _READ_BYTES)
    )
    for chunk in inflated_chunks(reads, member["name"]) if "gzip" in member else reads:
        hasher.update(chunk)
        yield chunk
    if hasher.hexdigest() != xxh3:
        raise DamageError(f'"{member["name"]}" does not match its checksum')


def load_in_steps(stored: StoredSample, spool: Spool) -> Sample:
    """Read a whole sample. A large one goes through the spool, one step at a time."""
    description = stored.description
    steps = range(len(description["times"]))
    if len(steps) < 2 or sum(map(member_size, description["members"])) <= MAX_HELD_BYTES:
        return stored.load()
    data: dict[float, Node] = {}
    for step in steps:
        spool.make_room()
        sample = stored.load([step])
        data |= {time: spool.add(tree) for time, tree in sample.data.items()}
        sample.data = data
    sample.extras = decode_extras(description, stored.fetch, verify=True)
    return sample


class StoredArray(LazyArray):
    """One array of a stored sample, of which some values can be had without loading the rest."""

    def __init__(self, stored: StoredSample, where: MemberRange) -> None:
        (array,) = where.arrays
        plan = ReadPlan()
        plan.inline, plan.ranges = [None], [where._replace(arrays=[array._replace(slot=0)])]
        super().__init__(array.shape, array.dtype, lambda: stored.loader(True).load(plan)[0])
        self._member = stored.description["members"][where.member]
        self.checksum: str = self._member["blocks"][array.block][2]
        self._chunks = partial(_chunks, stored, where.member, array.block)

    def take(self, indices: tuple[Array, ...]) -> Array:
        """Return the values at some indices, of which there is an array for each axis."""
        flat = np.ravel_multi_index(
            indices, self.shape, order="F" if self._member["fortran"] else "C"
        )
        wanted, inverse = np.unique(flat, return_inverse=True)
        found, start = np.empty(len(wanted), self._member["dtype"]), 0
        for values in self.pieces():
            first, end = np.searchsorted(wanted, [start, start + values.size])
            found[first:end] = values[wanted[first:end] - start]
            start += values.size
        return found[inverse].reshape(np.shape(flat))

    @cached_property
    def first_value(self) -> Array:
        """The first value, as an array of one. It is kept, since a read goes through them all."""
        return self.take((np.zeros(1, int),) * self.ndim)

    def pieces(self) -> Iterator[Array]:
        """Yield all the values, some at a time, in the order in which they are stored."""
        dtype, rest = np.dtype(self._member["dtype"]), b""
        for chunk in self._chunks():
            data = rest + bytes(chunk)
            values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
            rest = data[values.nbytes :]
            yield values


def lazy_step(stored: StoredSample, step: int) -> Sample:
    """Return one step of a sample, with a `StoredArray` for each array that is in a member."""

    class Unread(ArrayLoader):
        def load(self, plan: ReadPlan) -> list[Any]:
            arrays: list[Any] = list(plan.inline)
            for where in plan.ranges:
                for array in where.arrays:
                    arrays[array.slot] = StoredArray(stored, where._replace(arrays=[array]))
            return arrays

    return decode(stored.description, Unread(*stored.loader(True)), [step])
