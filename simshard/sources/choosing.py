"""Applies the settings `times`, `fields` and `float32` to a run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from simshard.config.sources import ReadOptions, Times
from simshard.model.errors import SampleError
from simshard.model.feature_names import fits_pattern, vectors_among
from simshard.model.lazy_array import lazily
from simshard.model.naming import COMPONENT, cgns_name
from simshard.model.ordering import TIME_TOLERANCE, steps_between
from simshard.model.tree import GLOBAL, Array, Node, holds_fields
from simshard.model.wording import did_you_mean, listed


class ExactTimes(Times):
    """A choice of times whose `start` and `end` allow for no rounding."""


def widened(wanted: Times) -> ExactTimes:
    """Return the choice as the first release made it, to repair the samples that it stored.

    That allowed one part in a million at each end, however close together the steps were.
    """
    start, end = wanted.start, wanted.end
    return ExactTimes.model_construct(
        start=start and start - TIME_TOLERANCE * abs(start),
        end=end and end + TIME_TOLERANCE * abs(end),
        stride=wanted.stride,
        last=wanted.last,
    )


def chosen_times(times: Sequence[float], wanted: Times) -> list[float]:
    """Return those of the sorted `times` that are wanted, or raise if there is none."""
    start = -np.inf if wanted.start is None else wanted.start
    end = np.inf if wanted.end is None else wanted.end
    if isinstance(wanted, ExactTimes):
        inside = [time for time in times if start <= time <= end]
    else:
        inside = [times[step] for step in steps_between(times, start, end)]
    if not inside:
        raise SampleError(
            f"its times go from {times[0]:.12g} to {times[-1]:.12g}, and none is between "
            "times.start and times.end"
        )
    return inside[:: wanted.stride][-(wanted.last or 0) :]


class FieldSelector:
    """Selects, renames and narrows the fields of one run's trees.

    It remembers which of the configured names matched, to report the others.
    """

    def __init__(self, settings: ReadOptions) -> None:
        self._fields, self._float32 = settings.fields, settings.float32
        self._used: set[str] = set()
        self._seen: dict[str, None] = {}

    def tree(self, node: Node, path: str = "") -> Node:
        """Return a copy of the tree with only the wanted fields, renamed and narrowed."""
        own_name, own_value, nodes, own_label = node
        is_holder, siblings = holds_fields(node), [each[0] for each in nodes]
        below: list[Node] = []
        for each in nodes:
            name, value, inside, label = each
            if label != "DataArray_t":
                below.append(self.tree(each, f"{path}{name}/"))
            elif is_holder:
                below += self._field(each, path, siblings)
            elif own_label == "GridCoordinates_t":
                below.append([name, self._narrowed(name, value), inside, label])
            else:
                below.append(each)
        names = [each[0] for each in below]
        if len(set(names)) < len(names) and len(set(siblings)) == len(siblings):
            twice = next(name for name in names if names.count(name) > 1)
            raise SampleError(f'fields.rename would give it two fields called "{twice}"')
        return [own_name, own_value, below, own_label]

    def _field(self, node: Node, folder: str, siblings: list[str]) -> list[Node]:
        name, value = node[:2]
        parts = COMPONENT.fullmatch(name)
        stem, component = parts.groups() if parts and parts[1] not in siblings else (name, "")
        if len(component) > 2 and name[:-2] in siblings:
            # OpenFOAM's field U_0, which is U a step earlier, has the components U_0_0 and so on.
            stem, component = name[:-2], name[-2:]
        elif component and f"{name}_0" in siblings:
            self._refuse_if_named(name, stem)
        elif not component and name[-2:].isdigit():
            vectors = vectors_among(siblings).items()
            stem = next((s for s, v in vectors if name in v.paths and s not in siblings), name)
            component = name.removeprefix(stem)
        self._seen[stem] = None
        names = [name, stem, cgns_name(name)]
        is_parameter = folder == f"{GLOBAL}/" and _is_single(value)
        included = self._matches(self._fields.include, names, folder)
        if self._matches(self._fields.exclude, names, folder) or (
            self._fields.include and not included and not is_parameter
        ):
            return []
        if old := next((each for each in names if each in self._fields.rename), None):
            self._used.add(old)
            name = self._fields.rename[old] + (component if old == stem else "")
        return [[name, value if is_parameter else self._narrowed(name, value), *node[2:]]]

    def _refuse_if_named(self, name: str, stem: str) -> None:
        for key, names in self._fields:
            if name in (each.rpartition("/")[2] for each in names):
                raise SampleError(
                    f'fields.{key}: "{name}" is both a field and a component of "{stem}". '
                    f'In include and exclude, write "{name}_?" for the field'
                )

    def _matches(self, patterns: list[str], names: list[str], folder: str) -> bool:
        """Return whether any pattern matches any of a field's names, and record which do."""
        found = {each for each in patterns if any(fits_pattern(each, folder, n) for n in names)}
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
            f'fields.{key}: it has no field "{name}".{did_you_mean(name, self._seen)}'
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
