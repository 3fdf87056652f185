"""What a name stands for: in `fields`, `checks`, `read`, a sample and a batch alike.

A name is a tail of an array's path, or of the path that a vector's components have before their
numbers. Failing that, it is a pattern with `*` and `?`.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from simshard.model.naming import COMPONENT, cgns_name
from simshard.model.tree import GLOBAL, is_path_or_tail
from simshard.model.wording import listed


class FieldPaths(NamedTuple):
    """The path of one array, or those of a vector's or tensor's components, in order."""

    paths: list[str]
    shape: tuple[int, ...] = ()  # of the components


def vectors_among(paths: Collection[str]) -> dict[str, FieldPaths]:
    """Return, by path, the vectors and tensors whose components are all among `paths`."""
    groups: dict[tuple[str, int], dict[tuple[int, ...], str]] = defaultdict(dict)
    for path in paths:
        if parts := COMPONENT.fullmatch(path):
            index = tuple(map(int, parts[2][1::2]))
            # `S_0_1` is a component of the tensor `S`, and also of its row `S_0`.
            for rank in range(1, len(index) + 1):
                groups[path[: -2 * rank], rank][index[-rank:]] = path
    found: dict[str, FieldPaths] = {}
    for (stem, _), group in sorted(groups.items(), key=lambda item: item[0][1]):
        # A grid's field is split however many components it has.
        while (len(group) - 1,) in group and len(group) > 9 and f"{stem}_{len(group)}" in paths:
            group[len(group),] = f"{stem}_{len(group)}"
        shape = tuple(max(numbers) + 1 for numbers in zip(*group, strict=True))
        # A lone `p_0` is a total or a reference value.
        if 1 < len(group) == math.prod(shape):
            found.setdefault(stem, FieldPaths([group[index] for index in sorted(group)], shape))
    return found


def fits_pattern(pattern: str, folder: str, name: str) -> bool:
    """Return whether a pattern fits a name or, if it has a slash, the end of `folder + name`.

    Brackets stand for themselves, since units are often written in them.
    """
    literal = pattern.replace("[", "[[]")
    if "/" in pattern:
        return fnmatchcase(f"/{folder}{name}", f"*/{literal}")
    return fnmatchcase(name, literal)


@lru_cache(256)
def fields_named(name: str, paths: tuple[str, ...]) -> Mapping[str, FieldPaths]:
    """Return, by path, the arrays and then the vectors that have this name. It is no pattern."""
    found = {path: FieldPaths([path]) for path in matching_paths(name, paths)}
    if name in found:
        return found
    for path, vector in vectors_among(paths).items():
        # By a component's name, since a long name is shortened differently with its number.
        first = vector.paths[0]
        if path not in paths and matching_paths(name + first.removeprefix(path), [first]):
            found[path] = vector
    return {name: found[name]} if name in found else found


@lru_cache(256)
def fields_matching(name: str, paths: tuple[str, ...]) -> Mapping[str, FieldPaths]:
    """Return the arrays and vectors that have this name, or else that fit it as a pattern.

    Where a pattern fits all of a vector's components, they come as that vector.
    """
    if (found := fields_named(name, paths)) or not {"*", "?"} & set(name):
        return found

    def fits(path: str) -> bool:
        folder, slash, leaf = path.rpartition("/")
        return fits_pattern(name, folder + slash, leaf)

    owners = {path: (path, FieldPaths([path])) for path in paths if fits(path)}
    # Tensors come after their rows, and so take their place.
    for path, vector in vectors_among(paths).items():
        if path not in paths and (fits(path) or all(map(fits, vector.paths))):
            owners |= dict.fromkeys(vector.paths, (path, vector))
    return dict(owners[path] for path in paths if path in owners)


def paths_matching(name: str, paths: tuple[str, ...]) -> list[str]:
    """Return the path of every array that a name or a pattern stands for."""
    return [path for field in fields_matching(name, paths).values() for path in field.paths]


def find_field(name: str, paths: tuple[str, ...]) -> tuple[str, FieldPaths] | None:
    """Return the one array or vector that `name` stands for, with its path, or None.

    Several are a `KeyError`, except that an array with the name goes before vectors.
    """
    found = fields_matching(name, paths)
    if len(found) > 1:
        if (path := find_path(name, paths)) is None:
            raise ambiguous(name, found)
        warn_of_vectors(name, path, [each for each in found if each != path])
        return path, found[path]
    return next(iter(found.items()), None)


def warn_of_vectors(name: str, path: str, vectors: list[str]) -> None:
    """Warn that `name` gives the parameter at `path`, although these vectors have its name."""
    if vectors and is_global(path):
        tail = "/".join(vectors[0].split("/")[-2:])
        warnings.warn(
            f'"{name}" is both a parameter and a field, and this gives the parameter. '
            f'Write "{path}" for that, or "{tail}" for the field.',
            stacklevel=4,
        )


def is_global(path: str) -> bool:
    """Return whether a path is that of a value which lies on no mesh."""
    return path.rpartition("/")[0] == GLOBAL


def ambiguous(name: str, paths: Iterable[str]) -> KeyError:
    """Return the error for a name that stands for several paths, where one is wanted."""
    return KeyError(f'"{name}" could be any of {listed(paths)}; give more of the path')


def feature_of_member(name: str) -> str:
    """Return the feature that a keyed sample's member is: `u` for `U.npy`.

    WebDataset reads member names in lower case.
    """
    return name.lower().removesuffix(".npy")


def stored_names(name: str) -> list[str]:
    """Return what a solver's name may have become, if CGNS cannot hold it as it is.

    The second is for a name that another one took first. A slash may be part of the name, as in
    `U [m/s]`, or come after the nodes above it.
    """
    above, slash, leaf = name.rpartition("/")
    own = [("", name), *[(above + slash, leaf)] * bool(slash)]
    return [
        start + cgns_name(end + repeat)
        for start, end in own
        if cgns_name(end) != end
        for repeat in ("", "~2")
    ]


def has_path(name: str, paths: Iterable[str]) -> bool:
    """Return whether `name` stands for at least one of the paths."""
    member = feature_of_member(name)
    names = [name, *stored_names(name)]
    return any(path == member or any(is_path_or_tail(n, path) for n in names) for path in paths)


def matching_paths(name: str, paths: Collection[str]) -> list[str]:
    """Return the paths that `name` stands for. A whole path wins over those that end with it."""
    matches = [path for path in paths if is_path_or_tail(name, path)]
    if name in matches:
        return [name]
    names = [] if matches else stored_names(name)
    return matches or [path for path in paths if any(is_path_or_tail(n, path) for n in names)]


def find_path(name: str, paths: Collection[str]) -> str | None:
    """Return the one path that `name` stands for, or None if it stands for none.

    A tail that several paths have is a `KeyError`, which lists them.
    """
    matches = matching_paths(name, paths)
    if len(matches) > 1:
        raise ambiguous(name, matches)
    if not matches and (member := feature_of_member(name)) in paths:
        return member
    return matches[0] if matches else None


def check_is_name(key: object) -> None:
    """Raise `TypeError` unless a key in square brackets is a string."""
    if not isinstance(key, str):
        raise TypeError(f"a feature is named by a string, not by {key!r}")


def leaf_name(path: str) -> str:
    """Return the name at the end of a path."""
    return path.rpartition("/")[2]


def leaf_names(paths: Iterable[str]) -> list[str]:
    """Return the last component of each path, which is what messages list and suggest."""
    return list(map(leaf_name, paths))
