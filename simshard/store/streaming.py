"""Old names, until their callers have moved."""

from typing import Any

from simshard.codec.blocks import MAX_HELD_BYTES, Spool
from simshard.model.sample import Sample
from simshard.store.stored_sample import StoredArray, StoredSample  # noqa: F401

check_sample = StoredSample.check


def check_last_step(stored: StoredSample) -> None:
    stored.check([-1])


def lazy_step(stored: StoredSample, step: int) -> Sample:
    return stored.load([step], lazy=True)


def load_in_steps(stored: StoredSample, spool: Spool) -> Sample:
    if len(stored.outline.times) < 2 or stored.nbytes <= MAX_HELD_BYTES:
        return stored.load()
    data: dict[float, Any] = {}
    for step in range(len(stored.outline.times)):
        spool.make_room()
        sample = stored.load([step])
        data |= {time: spool.add(tree) for time, tree in sample.data.items()}
        sample.data = data
    sample.extras = stored.extras()
    return sample
