"""Validation of a loader's arguments."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from simshard.codec.outline import Outline
from simshard.model.channels import GivenAxes
from simshard.model.manifest import FeatureStats, Record
from simshard.model.times import steps_between
from simshard.reading.arrays.clouds import checked_points
from simshard.reading.portable import Portable
from simshard.reading.view import View


class LoaderOptions(Record):
    """The arguments of `Split.loader`, whose docstring describes them."""

    batch_size: PositiveInt
    shuffle: bool
    seed: NonNegativeInt
    rank: int | None
    world_size: PositiveInt | None
    num_workers: NonNegativeInt
    drop_last: bool
    features: list[str] | None
    problem: Any
    role: Literal["train", "test"] | None
    window: PositiveInt | None
    stride: PositiveInt
    normalize: Any
    collate: Literal["pad", "concat"] | None
    transform: Callable[[Any], Any] | None
    shuffle_shards: PositiveInt | None
    times: Any
    time_range: tuple[float | None, float | None] | None
    gap: PositiveInt
    points: Any
    pieces: bool
    scaling: Literal["standard", "minmax"]
    channel_axis: dict[str, GivenAxes] | None
    pin_memory: bool
    persistent_workers: bool

    @field_validator("normalize")
    @classmethod
    def _flag_or_stats(cls, given: Any) -> bool | View | dict[str, FeatureStats]:
        try:
            if isinstance(given, bool):
                return given
            if isinstance(view := getattr(given, "view", None), View):
                return view
            return {path: FeatureStats(**stats) for path, stats in given.items()}
        except (AttributeError, TypeError, ValueError):
            advice = ". `scaling` says how to scale" if isinstance(given, str) else ""
            raise ValueError(f"give True, False, a split or a split's stats{advice}") from None

    @field_validator("times")
    @classmethod
    def _step_or_slice(cls, given: Any) -> int | slice | None:
        try:
            if not isinstance(given, slice):
                return given if given is None else operator.index(given)
            start, stop = (n if n is None else operator.index(n) for n in (given.start, given.stop))
            if (step := operator.index(1 if given.step is None else given.step)) > 0:
                return slice(start, stop, step)
        except TypeError:
            pass
        raise ValueError("it counts steps forwards, as in slice(10, 20); time_range takes times")

    @field_validator("points")
    @classmethod
    def _counts(cls, given: Any) -> Any:
        return given if given is None else checked_points(given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stride > 1 and not self.window:
            raise ValueError("stride is the distance between windows, so it needs window")
        if self.gap > 1 and not self.window:
            raise ValueError("gap is the distance between a window's steps, so it needs window")
        if self.times is not None and self.time_range:
            raise ValueError("give times or time_range, and not both")
        if self.pieces and self.points is None:
            raise ValueError("pieces cuts a sample into pieces of some points, so it needs points")
        if self.pieces and self.drop_last:
            raise ValueError("pieces gives every point, and drop_last would leave some out")
        if self.scaling != "standard" and self.normalize is False:
            raise ValueError("scaling says how to normalise, so it needs normalize")
        if self.persistent_workers and not self.num_workers:
            raise ValueError("persistent_workers needs num_workers")
        if self.role and self.problem is None:
            raise ValueError("role chooses among a problem's samples, so it needs problem")
        if self.normalize is not False and self.collate is None:
            raise ValueError("normalize needs arrays, and collate=None keeps the samples as stored")
        return self

    def __getstate__(self) -> dict[Any, Any]:
        fields = vars(self) | {"transform": Portable(self.transform)}
        return super().__getstate__() | {"__dict__": fields}

    @cached_property
    def span(self) -> int:
        """How many steps a window reaches over."""
        return ((self.window or 1) - 1) * self.gap + 1

    @property
    def has_range(self) -> bool:
        """Whether only some of a sample's steps are used."""
        return self.times is not None or self.time_range is not None

    def steps_of(self, outline: Outline) -> range:
        """Return the steps that `times` or `time_range` chooses of a sample."""
        if self.time_range:
            return steps_between(np.array(outline.time_values, float), *self.time_range)
        return self.steps_among(len(outline.times))

    def steps_among(self, count: int) -> range:
        """Return the steps that `times` chooses among `count`."""
        if isinstance(self.times, int):
            return (
                range(count)[self.times : self.times + 1 or None]
                if -count <= self.times
                else range(0)
            )
        return range(count)[self.times or slice(None)]
