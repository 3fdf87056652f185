"""Defines the settings that say what a dataset's numbers mean."""

from typing import Annotated

from pydantic import AfterValidator, Field

from simshard.config.section import Names, Section


def _distinct(names: list[str]) -> list[str]:
    if "" in names or len(set(names)) < len(names):
        raise ValueError(f"each needs a name of its own, got {names}")
    return names


DistinctNames = Annotated[Names, AfterValidator(_distinct)]


class Declaration(Section):
    """What the user declares about the features that one name or pattern matches."""

    axes: DistinctNames | None = Field(
        default=None,
        description=(
            "A name for each axis of the array in the file: time, point, cell or component. Any "
            "other word is an axis of a grid."
        ),
    )
    components: DistinctNames | None = Field(
        default=None, description="The names of its components, in the order in which they lie."
    )
    units: str | None = Field(default=None, description="Its units. Nothing is converted.")


class Problem(Section):
    """The features that a model is given, and those that it is to predict."""

    inputs: Names = Field(min_length=1, description="The names or patterns of the inputs.")
    outputs: Names = Field(min_length=1, description="The names or patterns of the outputs.")
