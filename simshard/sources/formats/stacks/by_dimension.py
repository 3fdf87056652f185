"""Takes samples from xarray's datasets, along a named dimension or by group."""

import re
from pathlib import Path
from typing import Any

from simshard.config.sources import Samples
from simshard.model.declared_axes import declared_axes
from simshard.model.errors import SampleError
from simshard.model.wording import listed
from simshard.sources.formats.cf.coordinates import directions_in, inheriting
from simshard.sources.formats.cf.dimensions import time_dimensions
from simshard.sources.formats.cf.opening import CHECK_SAMPLE
from simshard.sources.formats.labelled import sample_of_groups
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.stacks.by_group import guess_groups, matching_groups, shared_names
from simshard.sources.formats.stacks.stack import Guess, Stack, numbered

_SAMPLE_DIMENSIONS = (
    "batch case ens ensemble member number realisation realization run sample seed sim simulation "
    "traj trajectories trajectory"
)


def labelled_stack(groups: dict[str, Any], rule: Samples, path: Path) -> Stack:
    """Return the samples of a netCDF file or a Zarr store, given its open groups."""
    if rule.groups:
        members = matching_groups(groups, rule.groups, path.name)
        shared = {name: groups[name] for name in shared_names(groups, members)}

        def read_group(member: str, notes: list[str]) -> LazySample:
            inside = {
                "Zone" + name.removeprefix(member): inheriting(name, groups)
                for name in groups
                if f"{name}/".startswith(f"{member}/")
            }
            outside = {("root" if n == "" and d.data_vars else n): d for n, d in shared.items()}
            return sample_of_groups(outside | inside, path, notes)

        return Stack(members, read_group)

    sizes = {name: size for dataset in groups.values() for name, size in dataset.sizes.items()}
    dimension = rule.axis
    if isinstance(rule.axis, int):
        arrays = [array for dataset in groups.values() for array in dataset.data_vars.values()]
        names = max(arrays, key=lambda array: array.size).dims if arrays else ()
        dimension = names[rule.axis] if -len(names) <= rule.axis < len(names) else None
    if dimension not in sizes:
        raise SampleError(
            f"{path.name} has no dimension {rule.axis}, the samples.axis. It has {listed(sizes)}"
        )

    def read(member: str, notes: list[str]) -> LazySample:
        if check := groups[""].encoding.get(CHECK_SAMPLE):
            check(dimension, int(member))
        return sample_of_groups(groups, path, notes, {str(dimension): int(member)})

    return Stack(numbered(sizes[dimension]), read)


def guess_dimension(groups: dict[str, Any]) -> Guess | None:
    """Return a dimension that is named like a count of samples, or else any numbered groups."""
    # The dimensions of a variable whose axes are all declared count no samples.
    declared = {
        dimension
        for dataset in groups.values()
        for name, variable in dataset.data_vars.items()
        if len(declared_axes(name, variable.ndim) or ()) == variable.ndim
        for dimension in variable.dims
    }
    for dataset in groups.values():
        for name, size in dataset.sizes.items():
            if _counts_samples(name) and size > 1 and name not in declared:
                return Guess(Samples(axis=name), size, f'the dimension "{name}"')
    for dataset in groups.values():
        time = next(iter(time_dimensions(dataset)), None)
        known = {*declared, *directions_in(dataset)}
        # The first axis of a variable on a mesh is its nodes or cells, or its layers.
        arrays = [own for own in dataset.data_vars.values() if own.dims and "mesh" not in own.attrs]
        for name, *later in (array.dims for array in arrays):
            # Space seldom comes before time.
            is_known = name in known or name.lower() in ("x", "y", "z")
            if time in later and dataset.sizes[name] > 1 and not is_known:
                return Guess(Samples(axis=name), dataset.sizes[name], None)
    return guess_groups([name for name in groups if name and "/" not in name])


def _counts_samples(dimension: str) -> bool:
    """Return whether a name is like `sample`, `n_samples` or `sample_id`."""
    word = re.sub(r"^(n|num|i)_|_?(id|idx|index)$", "", dimension.lower())
    spellings = {word, word.removesuffix("s"), word.removeprefix("n").removesuffix("s")}
    return not spellings.isdisjoint(_SAMPLE_DIMENSIONS.split())
