"""Takes samples from the groups of a file, with what lies outside them in every sample."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import h5py

from simshard.config.sources import Samples
from simshard.model.errors import MissingFileError, SampleError
from simshard.model.ordering import natural, unnumbered
from simshard.model.wording import listed
from simshard.sources.formats.hdf5 import arrays_below
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.nested_arrays import ArrayFile, ArrayPath
from simshard.sources.formats.stacks.stack import Guess, Stack


def matching_groups(groups: Collection[str], pattern: str, name: str) -> list[str]:
    """Return the paths among `groups` that match, in order. Raise `SampleError` if none does."""
    depth = pattern.count("/")
    if not (
        found := [g for g in groups if g and g.count("/") == depth and fnmatchcase(g, pattern)]
    ):
        raise SampleError(
            f'{name} has no group that matches "{pattern}", the samples.groups. '
            f"Its groups are: {listed(filter(None, groups))}"
        )
    return sorted(found, key=natural)


def shared_names(names: Iterable[str], members: Collection[str]) -> list[str]:
    """Return those of a file's top-level names that are not named like its samples' groups."""
    alike = {unnumbered(member.partition("/")[0]) for member in members}
    return [name for name in names if unnumbered(name.partition("/")[0]) not in alike]


def hdf5_groups(group: h5py.Group, depth: int) -> list[str]:
    """Return the paths of the groups that lie `depth` groups below those in `group`."""
    # A broken link counts, so that it is reported as a sample that cannot be read.
    names = [name for name in group if not isinstance(group.get(name), h5py.Dataset)]
    if not depth:
        return names
    return [f"{n}/{below}" for n in names for below in hdf5_groups(group[n], depth - 1)]


def hdf5_stack(file: h5py.File, members: list[str], path: Path) -> Stack:
    """Return the samples in the groups `members` of a plain HDF5 file."""
    datasets = [name for name in file if isinstance(file.get(name), h5py.Dataset)]
    shared: dict[ArrayPath, Any] = {
        (n,): file.get(n) for n in [*datasets, *shared_names(file, members)]
    }

    def read(member: str, notes: list[str]) -> LazySample:
        if member not in file or (group := file.get(member)) is None:
            raise MissingFileError(
                f'{path.name}: "{member}" is a link to something that is not there'
            )
        common, own = arrays_below(shared, path), arrays_below({(): group}, path)
        attributes: dict[ArrayPath, Any] = {(key,): value for key, value in file.attrs.items()}
        attributes |= common.attributes | own.attributes
        return ArrayFile(path.name, common.arrays | own.arrays, attributes).whole(notes)

    return Stack(members, read)


def array_group_stack(file: ArrayFile, pattern: str) -> Stack:
    """Return the samples in the groups of a file whose arrays are all listed already."""
    depth = pattern.count("/") + 1
    groups = dict.fromkeys("/".join(names[:depth]) for names in file.arrays if names[depth:])
    members = matching_groups(groups, pattern, file.name)
    shared = set(shared_names({names[0] for names in (*file.arrays, *file.attributes)}, members))

    def own(values: dict[ArrayPath, Any], member: str) -> dict[ArrayPath, Any]:
        prefix = tuple(member.split("/"))
        inside = {names[depth:]: v for names, v in values.items() if names[:depth] == prefix}
        return {names: v for names, v in values.items() if names[0] in shared} | inside

    def read(member: str, notes: list[str]) -> LazySample:
        arrays, attributes = own(file.arrays, member), own(file.attributes, member)
        return ArrayFile(file.name, arrays, attributes, file.notes).whole(notes)

    return Stack(members, read)


def guess_groups(groups: Collection[str]) -> Guess | None:
    """Return the groups whose names differ only in numbers, if there are several."""
    patterns = [
        pattern for name in groups if re.fullmatch(r"[\w .=*-]+", pattern := unnumbered(name))
    ]
    pattern, count = next(iter(Counter(patterns).most_common(1)), ("", 0))
    if "*" not in pattern or count < 2:
        return None
    everything = count == len(groups)
    return Guess(
        Samples(groups="*" if everything else re.sub(r"^\*", "[0-9]*", pattern)), count, None
    )
