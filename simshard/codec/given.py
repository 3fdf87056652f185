"""Turns what a user's constructor or reader gives into a `Sample`."""

from collections.abc import Mapping
from typing import Any

from simshard.codec.flatten import trees_of
from simshard.codec.keyed import sample_of_dict
from simshard.model.manifest import KEY
from simshard.model.sample import Sample


def as_sample(given: Any) -> Sample:
    """Return a WebDataset dict, named arrays or anything with trees in `.data` as a sample.

    Its trees are in order of time.
    """
    if isinstance(given, Sample):
        return given.with_data(trees_of(given), given.run)
    # A `UserDict` is both a mapping and something with `.data`.
    if not isinstance(given, Mapping) or (hasattr(given, "data") and str not in map(type, given)):
        return Sample(trees_of(given), getattr(given, "run", None), getattr(given, "extras", None))
    if KEY in given:
        return sample_of_dict(given)
    return Sample.from_arrays(given)
