"""Opens a stored sample as a source, so that one of any size is read in little memory."""

from simshard.codec import blocks
from simshard.model.tree import GLOBAL, Node
from simshard.sources.formats.lazy_sample import LazySample
from simshard.store.stored_sample import StoredSample


def in_steps(stored: StoredSample) -> LazySample:
    """Return a stored sample whose steps are read as they were stored, when they are wanted.

    If its first steps are left out, the next takes over what they stored for all later ones.
    """
    outline = stored.outline
    numbers = {time: number for number, time in enumerate(outline.time_values)}
    shares_arrays = any(
        outline.indices(feature, range(len(numbers))) != list(feature.at)
        for feature in outline.features
        if None in feature.at and feature.names[:1] != (GLOBAL,)
    )
    if len(numbers) < 2 or (stored.nbytes <= blocks.MAX_HELD_BYTES and not shares_arrays):
        return LazySample.of_sample(stored.load())
    is_first = True

    def step(time: float) -> Node:
        nonlocal is_first
        fill, is_first = is_first and shares_arrays, False
        return stored.load([numbers[time]], fill=fill).data[time]

    at_first = [f for f in outline.features if f.is_parameter and set(f.at[1:]) == {None}]
    values = stored.arrays([feature.specs[0] for feature in at_first])
    constants = {feature.names[-1]: value for feature, value in zip(at_first, values, strict=True)}
    return LazySample(dict.fromkeys(numbers, step), constants=constants, extras=stored.extras())
