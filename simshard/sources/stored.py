"""Opens a stored sample as a source, so that one of any size is read in little memory."""

from functools import partial

from simshard.codec import blocks
from simshard.codec.decode import decode_extras
from simshard.codec.description import member_size, parse_time
from simshard.model.tree import GLOBAL, Node, walk
from simshard.sources.formats.lazy_sample import LazySample, at_time
from simshard.store.shard_reader import StoredSample


def in_steps(stored: StoredSample) -> LazySample:
    """Return a stored sample whose steps, if it is large, are read only when they are wanted."""
    description = stored.description
    times = list(map(parse_time, description["times"]))
    if len(times) < 2 or sum(map(member_size, description["members"])) <= blocks.MAX_HELD_BYTES:
        return LazySample.of_sample(stored.load())

    def step(number: int, time: float) -> Node:
        return at_time(stored.load([number]).data[times[number]], times[number], time)

    constant = {
        feature["path"]
        for feature in description["features"]
        if feature["path"].rpartition("/")[0] == GLOBAL and feature["kind"] == "field"
        if set(feature["at"][1:]) == {None}
    }
    first = stored.load([0], constant).data[times[0]]
    return LazySample(
        {time: partial(step, number) for number, time in enumerate(times)},
        constants={node[0]: node[1] for path, node in walk(first) if path in constant},
        extras=decode_extras(description, stored.fetch, verify=True),
    )
