"""Validation of a loader's arguments."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from simshard.model.manifest import FeatureStats, Record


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

    @field_validator("normalize")
    @classmethod
    def _flag_or_stats(cls, given: Any) -> bool | dict[str, FeatureStats]:
        try:
            if isinstance(given, bool):
                return given
            return {path: FeatureStats(**stats) for path, stats in given.items()}
        except (AttributeError, TypeError, ValueError):
            raise ValueError("give True, False or a split's stats") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stride > 1 and not self.window:
            raise ValueError("stride is the distance between windows, so it needs window")
        if self.role and self.problem is None:
            raise ValueError("role chooses among a problem's samples, so it needs problem")
        if self.normalize is not False and self.collate is None:
            raise ValueError("normalize needs arrays, and collate=None keeps the samples as stored")
        return self
