"""`NameIndex`, which says what a name stands for in a sample, a batch, a check or anywhere."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from simshard.model.naming import cgns_name
from simshard.model.tree import GLOBAL
from simshard.model.wording import did_you_mean, listed

_ARRAY = "DataArray_t"
_HOLDERS_OF_WHOLE_ZONES = ("VertexFields", "CellCenterFields", "FlowSolution")
_NUMBERED = re.compile(r"(.+?)((?:_[0-9])+)", re.S)
_FIRST_LETTERED = re.compile(r"(.*?[^/])([_ .-]?)([xX])", re.S)


class FieldPaths(NamedTuple):
    """One array, or a vector or tensor whose components are arrays of their own."""

    path: str
    arrays: tuple[str, ...]  # the path itself, or those of the components in order
    shape: tuple[int, ...] = ()  # of the components

    @property
    def is_lettered(self) -> bool:
        """Whether it is a vector with components such as `displ_x`, and not `U_0`."""
        return bool(self.shape) and self.arrays[0].endswith(("x", "X"))


class NameIndex:
    """Finds arrays and vectors by name. A lookup takes the same time however many there are.

    `types` has the CGNS type of each node by its path. Get one from `names_of`, so that similar
    samples share it.
    """

    def __init__(self, types: Mapping[str, str]) -> None:
        self.types = types
        self._preferred: dict[str, list[FieldPaths]] = {}

    def resolve(self, name: str) -> list[FieldPaths]:
        """Return every array and vector that a name stands for.

        A name is a whole path, or else the end of one, or else a zone and a field, as `wing/p`, or
        else a pattern. It stands for a lettered vector only if nothing else has it.
        """
        return self._fitting(name) if self.is_pattern(name) else self._named(name)

    def is_pattern(self, name: str) -> bool:
        """Return whether a name has `*` or `?`, and nothing is called so."""
        return ("*" in name or "?" in name) and not self._named(name)

    def is_last_resort(self, name: str) -> bool:
        """Return whether a name stands only for a lettered vector, or for what fits it."""
        return self.is_pattern(name) or any(field.is_lettered for field in self.preferred(name))

    def arrays(self, name: str) -> list[str]:
        """Return the path of every array that a name stands for."""
        return [path for field in self.resolve(name) for path in field.arrays]

    def preferred(self, name: str) -> list[FieldPaths]:
        """Return what a name stands for, without the patches of a zone that has it as a whole.

        If it stands for no array, return the other nodes that have the name.
        """
        if name not in self._preferred:
            if not (found := self.resolve(name)):
                nodes = [name] if name in self.types else self.nodes(name)
                return [FieldPaths(path, (path,)) for path in nodes]
            whole = {field.path for field in found if _is_on_whole_zone(field.path)}
            zones = set(map(_zone_of, whole))
            self._preferred[name] = [
                field for field in found if field.path in whole or _zone_of(field.path) not in zones
            ]
        return self._preferred[name]

    def one(self, name: str) -> FieldPaths:
        """Return the one array or vector that a name stands for, or raise `KeyError`.

        A whole zone's field goes before its patches', and an array before vectors of its name.
        """
        check_is_name(name)
        if not (found := self.preferred(name)):
            raise self.unknown(name)
        if len(found) == 1:
            return found[0]
        self.check_not_shared(name)
        arrays = [field for field in found if not field.shape]
        if len(arrays) != 1 or self.is_pattern(name):
            raise ambiguous(name, (field.path for field in found))
        return arrays[0]

    def check_not_shared(self, name: str, *others: "NameIndex") -> None:
        """Raise `KeyError` if a name is both a parameter's and a field's. A pattern may fit both.

        `others` are the indexes of more steps, since a step may have only one of the two.
        """
        paths = [field.path for index in (self, *others) for field in index.preferred(name)]
        if len(set(map(is_global, paths))) < 2:
            return
        if others:
            types = {path: label for own in (self, *others) for path, label in own.types.items()}
            names_of(types).check_not_shared(name)
        elif not self.is_pattern(name) and self.resolve(name):
            parameter = next(filter(is_global, paths))
            fields = (f'"{self.shortest(path)}"' for path in paths if not is_global(path))
            raise KeyError(
                f'"{name}" is both a parameter and a field. Write "{parameter}" for the parameter, '
                f"or {listed(fields, 3)} for the field."
            )

    def shortest(self, path: str) -> str:
        """Return the shortest end of an array's path that gives this array and nothing else."""
        tails = reversed(list(_tails(path)))
        return next(tail for tail in tails if self.preferred(tail) == [self._fields[path]])

    def nodes(self, name: str) -> list[str]:
        """Return the paths of the nodes, of any type, that end with a name."""
        return [path for path in _look_up(name, self._by_tail) if path in self.types]

    def below(self, path: str) -> Iterator[str]:
        """Yield a path, and those of all the nodes below it."""
        yield path
        for child in self._children.get(path, ()):
            yield from self.below(child)

    def unknown(self, name: str) -> KeyError:
        """Return the error for a name that stands for nothing."""
        leaves = dict.fromkeys(leaf_names(self._fields))
        hint = did_you_mean(name, self._fields if "/" in name else leaves)
        return KeyError(f'no feature "{name}".' + (hint or f" There are: {listed(leaves)}."))

    @cached_property
    def vectors(self) -> dict[str, FieldPaths]:
        """The vectors and tensors by path. Components form none if an array has its path."""
        found: dict[str, FieldPaths] = {}
        for vector in self._groups:
            if self.types.get(vector.path) != _ARRAY:
                found.setdefault(vector.path, vector)
        return found

    @cached_property
    def owners(self) -> dict[str, FieldPaths]:
        """For the path of each component, its whole vector or tensor."""
        return {path: vector for vector in self.vectors.values() for path in vector.arrays}

    @cached_property
    def _groups(self) -> list[FieldPaths]:
        """Each set of components, with tensors after their rows."""
        arrays = dict.fromkeys(path for path, label in self.types.items() if label == _ARRAY)
        return [*_numbered_vectors(arrays), *_lettered_vectors(arrays)]

    @cached_property
    def _fields(self) -> dict[str, FieldPaths]:
        arrays = (path for path, label in self.types.items() if label == _ARRAY)
        return {path: FieldPaths(path, (path,)) for path in arrays} | self.vectors

    @cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        paths = [*self.types, *(path for path in self.vectors if path not in self.types)]
        return _grouped((tail, path) for path in paths for tail in _tails(path))

    @cached_property
    def _fields_by_zone(self) -> dict[str, list[str]]:
        return _grouped(
            (f"{zone}/{leaf_name(path)}", path)
            for path in self._fields
            if path.count("/") > 2
            for zone in _tails(_zone_of(path))
        )

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        return _grouped((path.rpartition("/")[0], path) for path in self.types if "/" in path)

    def _named(self, name: str) -> list[FieldPaths]:
        paths = [name] if name in self._fields else _look_up(name, self._by_tail)
        if "/" in name and self._fields.keys().isdisjoint(paths):
            paths = _look_up(name, self._fields_by_zone)
        found = [self._fields[path] for path in paths if path in self._fields]
        return [field for field in found if not field.is_lettered] or found

    def _fitting(self, pattern: str) -> list[FieldPaths]:
        """Return what fits a pattern. If all of a vector's components do, they come as it."""
        fits = {path for path in self._fields if fits_pattern(pattern, *_folder_and_leaf(path))}
        fits = {path for path in fits if not self._fields[path].is_lettered} or fits
        found = {path: self._fields[path] for path in fits - self.vectors.keys()}
        for vector in self._groups:
            # An array of the vector's name that fits too leaves the components apart.
            is_named = vector.path in fits
            if self._fields[vector.path] is vector if is_named else fits.issuperset(vector.arrays):
                found |= dict.fromkeys(vector.arrays, vector)
        return list(dict.fromkeys(found[path] for path in self._fields if path in found))

    def __reduce__(self) -> tuple[Any, ...]:
        # A batch that goes to another process leaves the tables behind.
        return names_of, (self.types,)


def names_of(paths: Iterable[str]) -> NameIndex:
    """Return the index of some arrays' paths, or of any nodes if given their types by path."""
    if isinstance(paths, Mapping):
        return _shared_names(tuple(paths), tuple(paths.values()))
    return _shared_names(tuple(paths), None)


@lru_cache(32)
def _shared_names(paths: tuple[str, ...], types: tuple[str, ...] | None) -> NameIndex:
    return NameIndex(dict(zip(paths, types or [_ARRAY] * len(paths), strict=True)))


def _numbered_vectors(paths: Mapping[str, None]) -> Iterator[FieldPaths]:
    """Yield the vectors that have components such as `U_0`, and then the tensors."""
    groups: dict[tuple[str, int], dict[tuple[int, ...], str]] = defaultdict(dict)
    for path in paths:
        if path[-2:-1] == "_" and (parts := _NUMBERED.fullmatch(path)):
            index = tuple(map(int, parts[2][1::2]))
            # `S_0_1` is a component of the tensor `S`, and also of its row `S_0`.
            for rank in range(1, len(index) + 1):
                groups[path[: -2 * rank], rank][index[-rank:]] = path
    for (stem, _), group in sorted(groups.items(), key=lambda item: item[0][1]):
        # A grid's field is split however many components it has.
        while (len(group) - 1,) in group and len(group) > 9 and f"{stem}_{len(group)}" in paths:
            group[len(group),] = f"{stem}_{len(group)}"
        shape = tuple(max(numbers) + 1 for numbers in zip(*group, strict=True))
        # A lone `p_0` is a total or a reference value.
        if 1 < len(group) == math.prod(shape):
            yield FieldPaths(stem, tuple(group[index] for index in sorted(group)), shape)


def _lettered_vectors(paths: Mapping[str, None]) -> Iterator[FieldPaths]:
    """Yield the vectors that have an x, a y and perhaps a z, as `displ_x` or `VelocityX`."""
    for path in paths:
        if path.endswith(("x", "X")) and (parts := _FIRST_LETTERED.fullmatch(path)):
            stem, gap, x = parts.groups()
            axes = "xyz" if x == "x" else "XYZ"
            arrays = tuple(stem + gap + axis for axis in axes if stem + gap + axis in paths)
            # `SXX` and `SXY` belong to a tensor, whose order the names do not give.
            is_row = stem[-1] in axes and stem[:-1].endswith(gap)
            is_row = is_row and stem[:-1] + x + gap + x in paths
            if stem + gap + axes[1] in paths and not is_row:
                yield FieldPaths(stem, arrays, (len(arrays),))


def _look_up(name: str, table: Mapping[str, list[str]]) -> list[str]:
    """Return the paths that a table has for a name, or else for what it was stored as."""
    if name in table:
        return table[name]
    paths = [path for stored in _stored_names(name) for path in table.get(stored, ())]
    member = feature_of_member(name)
    return paths or [path for path in table.get(member, ()) if path == member]


def _stored_names(name: str) -> list[str]:
    """Return what a solver's name may have become, if CGNS cannot hold it as it is.

    A slash may be part of the name, as in `U [m/s]`, or come after the nodes above it. `~2` marks
    a name that another took first. A long name is cut shorter for a component's number.
    """
    names = [
        folder + cgns_name(leaf + repeat + number).removesuffix(number)
        for folder, leaf in (("", name), _folder_and_leaf(name))
        for number in ("", "_0", "_0_0")
        if cgns_name(leaf + number) != leaf + number
        for repeat in ("", "~2")
    ]
    return list(dict.fromkeys(names))


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, path in pairs:
        groups.setdefault(key, []).append(path)
    return groups


def _tails(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.partition("/")[2]


def _folder_and_leaf(path: str) -> tuple[str, str]:
    above, slash, leaf = path.rpartition("/")
    return above + slash, leaf


def _zone_of(path: str) -> str:
    return "/".join(path.split("/")[:2])


def _is_on_whole_zone(path: str) -> bool:
    return leaf_name(path.rpartition("/")[0]).startswith(_HOLDERS_OF_WHOLE_ZONES)


def fits_pattern(pattern: str, folder: str, name: str) -> bool:
    """Return whether a pattern fits a name or, if it has a slash, the end of `folder + name`.

    Brackets stand for themselves, since units are often written in them.
    """
    literal = pattern.replace("[", "[[]")
    if "/" in pattern:
        return fnmatchcase(f"/{folder}{name}", f"*/{literal}")
    return fnmatchcase(name, literal)


def ambiguous(name: str, paths: Iterable[str]) -> KeyError:
    """Return the error for a name that stands for several paths, where one is wanted."""
    return KeyError(f'"{name}" could be any of {listed(paths)}; give more of the path')


def check_is_name(key: object) -> None:
    """Raise `TypeError` unless a key in square brackets is a string."""
    if not isinstance(key, str):
        raise TypeError(f"a feature is named by a string, not by {key!r}")


def is_global(path: str) -> bool:
    """Return whether a path is that of a value which lies on no mesh."""
    return path.rpartition("/")[0] == GLOBAL


def feature_of_member(name: str) -> str:
    """Return the feature that a keyed sample's member is: `u` for `U.npy`.

    WebDataset reads member names in lower case.
    """
    return name.lower().removesuffix(".npy")


def short_path(path: str) -> str:
    """Return a path's last two names, as in `VertexFields/p`."""
    return "/".join(path.split("/")[-2:])


def leaf_name(path: str) -> str:
    """Return the name at the end of a path."""
    return path.rpartition("/")[2]


def leaf_names(paths: Iterable[str]) -> list[str]:
    """Return the last component of each path, which is what messages list and suggest."""
    return list(map(leaf_name, paths))
