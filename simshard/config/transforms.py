"""Defines the entries of `transforms`. `docs/transforms.md` explains each."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from simshard.config.section import Finite, Names, Section
from simshard.config.user_functions import UserFunction

MAX_GRID_POINTS = 2**27

Location = Literal["points", "cells"]


def _under(key: str) -> BeforeValidator:
    """Let a bare list stand for the value of `key`, as a section's shorthand does for a text."""
    return BeforeValidator(lambda given: {key: given} if isinstance(given, list | tuple) else given)


def _flattened(given: Any) -> Any:
    given = given.tolist() if hasattr(given, "tolist") else given
    are_pairs = isinstance(given, list | tuple) and all(isinstance(e, list | tuple) for e in given)
    return [end for pair in given for end in pair] if are_pairs else given


class NoOptions(Section):
    """The settings of a transform that has none."""


class SurfaceOptions(Section):
    """The settings of the transform `surface`."""

    shorthand = "patches"

    patches: Names = Field(
        default=[],
        description="The names or patterns of patches or zones. By default the whole boundary.",
    )
    missing: Literal["cells", "drop"] | None = Field(
        default=None,
        description=(
            "For a field that only some patches have values of: take the cells beside the other "
            "faces, or leave the field out."
        ),
    )


class DistanceOptions(Section):
    """The settings of the transform `distance`."""

    shorthand = "to"

    to: Names = Field(min_length=1, description="The names or patterns of patches or zones.")
    at: Location | None = Field(
        default=None, description="Where to measure. By default at the cells if they have fields."
    )
    name: str = Field(default="distance", min_length=1, description="The new field's name.")
    openings: Literal["close", "keep"] | None = Field(
        default=None,
        description="Whether a part with openings is a body with an inside, or a wall with none.",
    )


class GridOptions(Section):
    """The settings of the transform `grid`."""

    shape: list[Annotated[int, Field(ge=2)]] = Field(
        min_length=1, max_length=3, description="The number of points along each axis."
    )
    bounds: Annotated[list[Finite], BeforeValidator(_flattened)] = Field(
        default=[], description="The lowest and highest coordinate of each axis, in turn."
    )
    slice: dict[Literal["x", "y", "z"], Finite | Literal["middle"]] = Field(
        default={},
        max_length=1,
        description="Where a grid of two axes cuts a 3-D mesh, as in {z: 0.5} or {y: middle}.",
    )

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if math.prod(self.shape) > MAX_GRID_POINTS:
            raise ValueError(f"a grid can have at most {MAX_GRID_POINTS:,} points")
        pairs = zip(self.bounds[::2], self.bounds[1::2], strict=False)
        if len(self.bounds) not in (0, 2 * len(self.shape)) or any(a >= b for a, b in pairs):
            raise ValueError(
                "bounds needs a lower and then a higher number for each axis of shape, as in "
                "[[xmin, xmax], [ymin, ymax]]"
            )
        if self.slice and len(self.shape) != 2:
            raise ValueError("slice is for a grid of two axes")
        return self


class PointCloudOptions(Section):
    """The settings of the transform `point_cloud`."""

    keep: float = Field(default=1, gt=0, le=1, description="The fraction of the points to keep.")
    at: Location | None = Field(
        default=None, description="Which to take. By default the cells if they have fields."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="The seed of the order.")


class Transform(Section):
    """One entry of `transforms`, which has exactly one of these keys."""

    surface: Annotated[SurfaceOptions | None, _under("patches")] = Field(
        default=None, description="Keep only some patches, or the boundary."
    )
    geometry: NoOptions | None = Field(
        default=None, description="Add the cells' centres, and volumes or areas and normals."
    )
    cells_to_points: NoOptions | None = Field(
        default=None, description="Move the cell fields to the points."
    )
    distance: Annotated[DistanceOptions | None, _under("to")] = Field(
        default=None, description="Add the distance to a surface."
    )
    grid: Annotated[GridOptions | None, _under("shape")] = Field(
        default=None, description="Resample the fields on a regular grid."
    )
    point_cloud: PointCloudOptions | None = Field(
        default=None, description="Keep shuffled points or cell centres, and no cells."
    )
    function: UserFunction | None = Field(
        default=None, description="Your own function, as `module:function`."
    )

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"function": given} if ":" in given else {given: {}}
        if not isinstance(given, dict):
            return given
        if "folder" in given:
            return {"function": given}
        for key, value in given.items():
            if key not in cls.model_fields and isinstance(value, str) and value.isidentifier():
                raise ValueError(
                    f'"{key}" is no built-in transform. If it is your module, write {key}:{value} '
                    "without a space"
                )
        # `- geometry:` has no value, and neither have the unused keys of an entry that was dumped.
        is_dump = given.keys() == cls.model_fields.keys()
        return given if is_dump else {k: {} if v is None else v for k, v in given.items()}

    @model_validator(mode="after")
    def _one_key(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("give each transform an entry of its own, which begins with a dash")
        return self

    @property
    def name(self) -> str:
        """The built-in's name, or the user's `module:function`."""
        key = next(key for key, value in self if value is not None)
        return self.function.function if self.function else key

    @property
    def as_data(self) -> Any:
        """The entry as it would be typed, without defaults or a folder."""
        if self.function or not (
            given := getattr(self, self.name).model_dump(exclude_defaults=True)
        ):
            return self.name
        return {self.name: given["patches"] if given.keys() == {"patches"} else given}
