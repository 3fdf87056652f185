"""Words the question, and the declarations that answer it, where sizes do not settle the axes."""

from collections.abc import Iterable, Mapping
from itertools import chain, count, islice

from simshard.model.errors import AmbiguousError, Choice
from simshard.model.meshes.axes import MAX_VECTOR, Axes, Shape, Shaped, is_grid_axis, is_in_order
from simshard.model.schema import CELL, COMPONENT, POINT, TIME
from simshard.model.wording import counted, listed

Declared = dict[str, list[str]]
_MAX_VARIED = 12


class AmbiguousAxesError(AmbiguousError):
    """The sizes of some arrays do not show which axis is which."""


def declaring_choice(meaning: str, declared: Declared) -> Choice:
    """Return the choice that declares these axes."""
    return Choice(meaning, {"schema": {name: {"axes": axes} for name, axes in declared.items()}})


class GridNames:
    """Proposes names for the axes of a grid, so that a name has one size in all arrays."""

    def __init__(self, arrays: Mapping[str, Shaped]) -> None:
        self._sizes: dict[str, int] = {}
        for shape, axes, _ in arrays.values():
            named = zip(axes or (), shape, strict=False)
            self._sizes |= {str(axis): size for axis, size in named if is_grid_axis(axis)}
        self._lists = {name for name, array in arrays.items() if len(array.shape) == 1}
        self._sizes |= {name: arrays[name].shape[0] for name in "xyz" if name in self._lists}

    def of(self, shape: Shape, axes: Axes, max_vector: int = MAX_VECTOR) -> list[str]:
        """Return `axes` with a name for each that has none. A short one holds components."""
        names = [axis or "" for axis in axes]
        for index, size in enumerate(shape):
            known = (name for name, own in self._sizes.items() if own == size and name not in names)
            names[index] = (
                names[index]
                or next(known, None)
                or (COMPONENT if size <= max_vector else self._new(size))
            )
        return names

    def _new(self, size: int) -> str:
        names = chain("xyz", (f"axis_{number}" for number in count(4)))
        name = next(name for name in names if name not in self._sizes and name not in self._lists)
        self._sizes[name] = size
        return name


def check_settled(
    arrays: Mapping[str, Shaped], readings: Mapping[str, list[Axes]], clock: str, steps: int
) -> None:
    """Raise `AmbiguousAxesError` unless each array has one reading, and the fields fit the times.

    `clock` is the name of the list of times, if there is one. The choices have not been tried.
    """
    unsettled = {
        name: own
        for name, own in readings.items()
        if arrays[name].axes is None and (own[1:] or not is_in_order(own[0]))
    }
    if unsettled:
        places = {item: None for name in unsettled for item in arrays[name].places.items()}
        sizes = [counted(steps, "time")] if steps else []
        sizes += [counted(size, place) for place, size in places]
        answers = _answers(arrays, unsettled)
        choices = [declaring_choice(_meaning(own, bool(steps)), own) for own in answers]
        if steps and not any(array.shape[:1] == (steps,) for array in arrays.values()):
            steady = [own for own in answers if not any(TIME in axes for axes in own.values())]
            choices += [_without_times(clock, own) for own in steady or [{}]]
        raise AmbiguousAxesError(
            f"with {', '.join(sizes)}, sizes alone do not settle the axes of "
            f"{_with_shapes(arrays, unsettled)}.",
            choices,
        )
    if steps > 1:
        timed = [arrays[name].shape for name, own in readings.items() if TIME in own[0]]
        _check_times_are_followed(arrays, timed, clock, steps)


def _check_times_are_followed(
    arrays: Mapping[str, Shaped], timed: list[Shape], clock: str, steps: int
) -> None:
    """Raise if no array is `timed`, or if one that looks like a field is one step off."""
    fields = {shape[1:] for shape in timed} - {()}
    one_off = {
        name: shape
        for name, (shape, axes, places) in arrays.items()
        if axes is None and not places and len(shape) > bool(timed) and abs(shape[0] - steps) == 1
        if shape[1:] in fields or not fields
    }
    if timed and not one_off:
        return

    def named(first: str | None) -> Declared:
        names = GridNames(arrays)
        return {n: names.of(own, (first, *[None] * len(own[1:]))) for n, own in one_off.items()}

    numbered = f'number the steps from 0, and keep "{clock}" as a list'
    choices = [declaring_choice(numbered, named(TIME) | {clock: [COMPONENT]})] if one_off else []
    steady = declaring_choice(_meaning(named(None), has_times=True), named(None))
    raise AmbiguousAxesError(
        f'"{clock}" has {steps:,} times, but {"not every field" if timed else "no array"} has that '
        f"many steps: {_with_shapes(arrays, one_off or arrays)}. Save one time for each step, or "
        "say what is meant.",
        [*choices, steady if timed else _without_times(clock, {})],
    )


def _with_shapes(arrays: Mapping[str, Shaped], names: Iterable[str]) -> str:
    return listed(f'"{name}" {arrays[name].shape}' for name in names)


def _answers(arrays: Mapping[str, Shaped], unsettled: Mapping[str, list[Axes]]) -> list[Declared]:
    """Return the likeliest reading of all arrays, their next ones, and then each array's others."""
    names = GridNames(arrays)
    # The largest arrays name the axes first.
    by_rank = sorted(unsettled, key=lambda name: -len(arrays[name].shape))
    named = {n: [names.of(arrays[n].shape, axes) for axes in unsettled[n]] for n in by_rank}
    # A list that is named like an axis gives its coordinates, and needs no line.
    used = {axis for name in named if arrays[name].shape[1:] for axis in named[name][0]}
    named = {n: named[n] for n in unsettled if n not in used or arrays[n].shape[1:]}
    likeliest = {name: own[0] for name, own in named.items()}
    second = {name: own[:2][-1] for name, own in named.items()}
    others = (likeliest | {name: axes} for name, own in named.items() for axes in own[1:])
    answers = [likeliest, second, *islice(others, _MAX_VARIED)]
    return [own for index, own in enumerate(answers) if own not in answers[:index]]


def _without_times(clock: str, declared: Declared) -> Choice:
    meanings = filter(None, [f'one step, with "{clock}" as a list', _meaning(declared, False)])
    return declaring_choice("; ".join(meanings), declared | {clock: [COMPONENT]})


def _meaning(declared: Declared, has_times: bool) -> str:
    groups: dict[str, list[str]] = {}
    for name, axes in declared.items():
        words = [f"on the {axis}s" for axis in axes if axis in (POINT, CELL)]
        if axes == [TIME]:
            words.append("a value for each time")
        elif TIME in axes:
            where = {len(axes) - 1: "last", 0: "first"}.get(axes.index(TIME), "in between")
            words.append(f"with time {where}")
        elif has_times:
            words.append("steady")
        groups.setdefault(", ".join(words), []).append(name)
    return "; ".join(f"{listed(names, 3)}: {words}" for words, names in groups.items())
