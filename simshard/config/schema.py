"""Defines the settings that say what a dataset's numbers mean."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from simshard.config.section import Names, Section
from simshard.model.schema import COMPONENT


def _distinct(names: list[str]) -> list[str]:
    if "" in names or len(set(names)) < len(names):
        raise ValueError(f"each needs a name of its own, got {names}")
    return names


DistinctNames = Annotated[Names, AfterValidator(_distinct)]


def _distinct_axes(axes: list[str]) -> list[str]:
    _distinct([axis for axis in axes if axis != COMPONENT])  # A tensor has two of those.
    return axes


class Declaration(Section):
    """What the user declares about the features that one name or pattern matches."""

    axes: Annotated[Names, AfterValidator(_distinct_axes)] | None = Field(
        default=None,
        description=(
            "A name for each axis of the array in the file: time, point, cell or component. Any "
            "other word is an axis of a grid."
        ),
    )
    components: DistinctNames | None = Field(
        default=None, description="The names of its components, in the order in which they lie."
    )
    units: str | None = Field(
        default=None, min_length=1, description="Its units. Nothing is converted."
    )
    instead_of: Names = Field(
        default=[],
        description="What the files state wrongly: units, and then the components' names in order.",
    )

    @model_validator(mode="after")
    def _overrules_with_something(self) -> Self:
        if self.instead_of and not (self.units or self.components):
            raise ValueError("instead_of goes with the right units or components")
        return self


class Problem(Section):
    """The features that a model is given, and those that it is to predict."""

    inputs: Names = Field(min_length=1, description="The names or patterns of the inputs.")
    outputs: Names = Field(min_length=1, description="The names or patterns of the outputs.")
