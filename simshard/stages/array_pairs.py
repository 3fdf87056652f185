"""Pairs the arrays of a stored sample with those of a new reading of its run."""

from collections.abc import Iterator

from simshard.codec.outline import ArraySpec, Feature, Outline, Steps

# By a feature's path, its old and its new array.
ArrayPairs = dict[str, tuple[ArraySpec, ArraySpec]]


def pairs_by_step(
    old: Outline, feature: Feature, new: Outline, steps: Steps
) -> Iterator[tuple[int, ArraySpec, ArraySpec]]:
    """Yield each old step at which both have an array of a `feature` of `old`, with the two.

    `steps` has, for each old step, the new one at the same time.
    """
    if other := new.find(feature.path):
        indices = old.indices(feature, range(len(steps))), new.indices(other, steps)
        for step, (before, after) in enumerate(zip(*indices, strict=True)):
            if before is not None and after is not None:
                yield step, feature.specs[before], other.specs[after]
