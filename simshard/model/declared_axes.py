"""Puts the axes that a `schema` declares in force, for whatever reads arrays inside a block."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from simshard.model.context import with_value
from simshard.model.errors import SampleError
from simshard.model.feature_names import fits_pattern
from simshard.model.wording import counted


class _Declaration(Protocol):
    @property
    def axes(self) -> Sequence[str] | None: ...


class _InForce(NamedTuple):
    axes: Mapping[str, Sequence[str]]  # by name or pattern
    unused: set[str]  # the names and patterns that no array has matched yet


_IN_FORCE: ContextVar[_InForce | None] = ContextVar("axes", default=None)


def axes_in(schema: Mapping[str, _Declaration]) -> dict[str, Sequence[str]]:
    """Return the axes that a schema declares, by name or pattern."""
    return {name: own.axes for name, own in schema.items() if own.axes is not None}


def declaring(schema: Mapping[str, _Declaration]) -> AbstractContextManager[None]:
    """Read arrays by the axes of this schema inside the block, and by no others."""
    axes = axes_in(schema)
    return with_value(_IN_FORCE, _InForce(axes, set(axes)))


def also_declaring(axes: Mapping[str, Sequence[str]]) -> AbstractContextManager[None]:
    """Add the axes of some arrays, by name, to those that are in force."""
    outer = _IN_FORCE.get() or _InForce({}, set(axes))
    return with_value(_IN_FORCE, outer._replace(axes={**outer.axes, **axes}))


def unused_declarations() -> list[str]:
    """Return the names and patterns in force that have not given any array its axes."""
    in_force = _IN_FORCE.get()
    return sorted(in_force.unused) if in_force else []


def declared_axes(path: str, *ranks: int) -> tuple[str, ...] | None:
    """Return the axes that are declared for an array, such as `u` or `fluid/u`, or None.

    Its own name goes before a pattern, which counts only if it declares as many axes as one of
    `ranks`. So `"*": {axes: [time, x]}` leaves the scalars alone.
    """
    declared, unused = _IN_FORCE.get() or ({}, set())
    if not declared:
        return None
    folder, slash, name = path.rpartition("/")
    own = [key for key in (path, name) if key in declared] or [
        key
        for key, axes in declared.items()
        if len(axes) in ranks and fits_pattern(key, folder + slash, name)
    ]
    unused.difference_update(own)
    return tuple(declared[own[0]]) if own else None


def check_rank(name: str, shape: tuple[int, ...], axes: Sequence[str]) -> None:
    """Raise `SampleError` unless `axes` has a name for each axis of an array."""
    if len(axes) != len(shape):
        raise SampleError(
            f'"{name}" has shape {shape}, but its axes are declared as [{", ".join(axes)}]. '
            f"Give {counted(len(shape), 'name')}, one for each axis"
        )
