"""Applies the settings `times`, `fields` and `float32` to a run."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from simshard.config.sources import ReadOptions, Times
from simshard.model.errors import SampleError
from simshard.model.feature_names import fits_pattern, leaf_name, names_of
from simshard.model.lazy_array import lazily
from simshard.model.naming import CLOCK, COMPONENT, HISTORY, cgns_name
from simshard.model.times import fit_float32, format_time, steps_between
from simshard.model.tree import GLOBAL, Array, Node, children, holds_fields, text_node, walk
from simshard.model.wording import did_you_mean, listed
from simshard.sources.formats.lazy_sample import NameNote


def chosen_times(times: Sequence[float], wanted: Times) -> list[float]:
    """Return those of the sorted `times` that are wanted, or raise if there is none."""
    start = -np.inf if wanted.start is None else wanted.start
    end = np.inf if wanted.end is None else wanted.end
    inside = [times[step] for step in steps_between(times, start, end)]
    if not inside:
        raise SampleError(
            f"its times go from {format_time(times[0], times)} to {format_time(times[-1], times)}, "
            "and none is between times.start and times.end"
        )
    return inside[:: wanted.stride][-(wanted.last or 0) :]


class FieldSelector:
    """Selects, renames and narrows the fields of one run's trees.

    It remembers which of the configured names matched, to report the others.
    """

    def __init__(self, settings: ReadOptions) -> None:
        self._fields, self._float32 = settings.fields, settings.float32
        self._has_tables = bool(settings.post_processing)
        self._used: set[str] = set()
        self._seen: dict[str, None] = {}
        self._spelled: set[str] = set()  # the configured names that fit a name in the file
        # Of the current tree: the names of each field by its path, and the paths of each name.
        self._spellings: dict[str, list[str]] = {}
        self._paths: dict[str, set[str]] = {}

    def tree(self, root: Node) -> Node:
        """Return the tree with only the wanted fields, renamed and narrowed."""
        if not any(names for _, names in self._fields):
            return self._selected(root, "") if self._float32 else root
        self._spellings = {}
        for folder, holder in ((path, node) for path, node in walk(root) if holds_fields(node)):
            siblings = dict.fromkeys(node[0] for node in holder[2]).keys()
            for name, *_ in children(holder, "DataArray_t"):
                self._seen[stem := self._stem(name, siblings)] = None
                self._spellings[f"{folder}/{name}"] = [name, stem, cgns_name(name)]
        self._paths = {name: self._paths_of(name) for _, names in self._fields for name in names}
        return self._selected(root, "")

    def _paths_of(self, name: str) -> set[str]:
        """Return the fields whose names in the file a name fits, or else all it stands for."""
        paths = {
            path
            for path, names in self._spellings.items()
            if any(fits_pattern(name, path.removesuffix(names[0]), own) for own in names)
        }
        if paths:
            self._spelled.add(name)
        # It may have fitted at an earlier step only, as a parameter's name does.
        return paths if name in self._spelled else set(names_of(list(self._spellings)).arrays(name))

    def _selected(self, node: Node, path: str) -> Node:
        own_name, own_value, nodes, own_label = node
        is_holder = holds_fields(node)
        below: list[Node] = []
        for child in nodes:
            name, value, inside, label = child
            if label != "DataArray_t":
                below.append(self._selected(child, f"{path}{name}/"))
            elif is_holder:
                below += self._field(child, path)
            elif own_label == "GridCoordinates_t":
                below.append([name, self._narrowed(name, value), inside, label])
            else:
                below.append(child)
        names = [child[0] for child in below]
        if len(set(names)) < len(names) and len({child[0] for child in nodes}) == len(nodes):
            twice = next(name for name in names if names.count(name) > 1)
            raise SampleError(f'fields.rename would give it two fields called "{twice}"')
        return [own_name, own_value, below, own_label]

    def _field(self, node: Node, folder: str) -> list[Node]:
        name, value, inside, label = node
        path, rename = folder + name, self._fields.rename
        is_parameter = folder == f"{GLOBAL}/" and _is_single(value)
        may_be_column = self._has_tables and folder == f"{GLOBAL}/"
        is_history = may_be_column and name.endswith(HISTORY)
        included = self._matches(self._fields.include, path)
        if self._matches(self._fields.exclude, path) or (
            self._fields.include and not (included or is_parameter or is_history)
        ):
            return []
        is_clock = is_history and name.endswith(CLOCK)
        is_exact = is_parameter or (is_clock and not fit_float32(np.asarray(value)))
        vectors = (old for old in rename if old not in self._spelled and path in self._paths[old])
        names = [*self._spellings.get(path, ()), *filter(name.startswith, vectors)]
        if old := next((own for own in names if own in rename), None):
            self._used.add(old)
            if may_be_column:  # whose three forms are known by their names
                inside = [*inside, text_node("OriginalName", name)]
            name = rename[old] + (name[len(old) :] if name.startswith(old) else "")
        return [[name, value if is_exact else self._narrowed(name, value), inside, label]]

    def _stem(self, name: str, siblings: Collection[str]) -> str:
        """Return a name without a component's number. A reader may give a lone `p_0` for `p`."""
        parts = COMPONENT.fullmatch(name)
        stem = parts[1] if parts and parts[1] not in siblings else name
        if len(name) - len(stem) > 2 and name[:-2] in siblings:
            # OpenFOAM's field U_0, which is U a step earlier, has the components U_0_0 and so on.
            return name[:-2]
        if stem != name and f"{name}_0" in siblings:
            self._refuse_if_named(name, stem)
        # The eleventh component is `c_10`.
        is_late = (
            stem == name and name[-2:].isdigit() and f"{name.rpartition('_')[0]}_9" in siblings
        )
        vector = names_of(siblings).owners.get(name) if is_late else None
        return vector.path if vector else stem

    def _refuse_if_named(self, name: str, stem: str) -> None:
        for key, names in self._fields:
            if name in map(leaf_name, names):
                raise SampleError(
                    f'fields.{key}: "{name}" is both a field and a component of "{stem}". '
                    f'In include and exclude, write "{name}_?" for the field'
                )

    def _matches(self, names: list[str], path: str) -> bool:
        """Return whether any of the configured names stands for a field, and record which do."""
        found = {name for name in names if path in self._paths[name]}
        self._used |= found
        return bool(found)

    def _narrowed(self, name: str, value: Array | None) -> Array | None:
        dtype = getattr(value, "dtype", np.dtype(bool))
        narrow = np.dtype(np.complex64 if dtype.kind == "c" else np.float32)
        if (
            value is None
            or not (self._float32 and dtype.kind in "fc")
            or dtype.itemsize <= narrow.itemsize
        ):
            return value
        narrowed: Array = lazily(partial(_as_narrow, name, narrow), value, narrow)
        return narrowed

    def notes(self) -> list[str]:
        """Return a note for each configured name that matched no field.

        Raise `SampleError` if nothing in `fields.include` matched.
        """
        if self._fields.include and not self._used & set(self._fields.include):
            raise SampleError(
                f"it has none of fields.include ({listed(self._fields.include)}). "
                f"Its fields are: {listed(self._seen, 30)}"
            )
        return [
            NameNote(f'fields.{key}: it has no field "{name}".{did_you_mean(name, self._seen)}')
            for key, names in self._fields
            for name in names
            if name not in self._used
        ]


def _as_narrow(name: str, dtype: np.dtype[Any], value: Array) -> Array:
    try:
        with np.errstate(over="raise"):
            return value.astype(dtype)
    except FloatingPointError:
        raise SampleError(
            f'"{name}" has values beyond float32. Leave it out with fields.exclude, '
            "or do without float32"
        ) from None


def _is_single(value: Array | None) -> bool:
    return np.size(value) == 1 or np.asarray(value).dtype == "S1"  # type: ignore[arg-type]
