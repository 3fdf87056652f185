"""Defines `FeatureSchema`, which says what the numbers of one feature mean."""

from typing import Final, Literal

from pydantic import BaseModel, ConfigDict

# The axes that have a meaning of their own. Any other word names an axis of a grid.
TIME: Final = "time"
POINT: Final = "point"
CELL: Final = "cell"
COMPONENT: Final = "component"

Origin = Literal["parameter", "result", "mesh", "transform"]


class FeatureSchema(BaseModel):
    """The axes, components, units and origin of one feature."""

    model_config = ConfigDict(frozen=True)

    # Those of `sample[name]`, after "time" if it changes. None for an axis that nothing names.
    axes: list[str | None] = []
    components: list[str] | None = None  # if they have names, in the order in which they lie
    units: str | None = None
    origin: Origin = "result"
