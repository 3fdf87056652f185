"""Defines what the numbers of a feature mean, as users see it and as the manifest keeps it."""

from collections.abc import Collection
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from simshard.model.steps import StepKind

# The axes that have a meaning of their own. Any other word names an axis of a grid.
TIME: Final = "time"
POINT: Final = "point"
CELL: Final = "cell"
FACE: Final = "face"  # between two cells, where a finite-volume solver keeps its fluxes
COMPONENT: Final = "component"

# A descriptor of an array whose NaN values only mean that the solver defines none there.
UNDEFINED: Final = "Undefined"

# The name of the problem definition that the setting `problem` becomes.
DEFAULT_PROBLEM: Final = "default"

Origin = Literal["parameter", "result", "mesh", "transform"]
# A "constant" is a single value in a run's own files, which do not say whether it is a result.
StatedOrigin = Origin | Literal["constant"]


class FeatureSchema(BaseModel):
    """The axes, components, units and origin of one feature.

    Attributes
    ----------
    axes : list
        "time" if the feature changes (or what else `Schema.steps` are), and then the axes of
        `sample[name]`: "point", "cell", "face", "component", an axis of a grid, or None where
        nothing names one. A single value has none.
    components : list of str or None
        The names of its components in their stored order, if the files or the settings give them.
    units : str or None
        Its units, if the files or the settings give them. "1" is dimensionless.
    origin : {"parameter", "result", "mesh", "transform"}
        Where it comes from.
    """

    model_config = ConfigDict(frozen=True)

    axes: list[str | None] = []
    components: list[str] | None = None
    units: str | None = None
    origin: Origin = "result"


class Facts(TypedDict, total=False):
    """What is known of one array. An array that is a vector's component names only itself."""

    axes: list[str | None]
    sizes: list[int | None]  # of the axes but time, where all samples agree
    axis: str  # of a grid or "time", if its units are those along that
    steps: StepKind  # if it says what its sample's steps are
    components: list[str]
    units: str
    instead_of: dict[str, list[str | list[str]]]  # the "units" and "components" that are overruled
    origin: StatedOrigin


FactsByPath = dict[str, Facts]


class StoredSchema(BaseModel):
    """The manifest's `schema`."""

    model_config = ConfigDict(frozen=True)

    stated: FactsByPath = {}  # by the runs' files and tables
    # By the settings or a parent dataset. These go before `stated`. "time" has the times' units.
    declared: FactsByPath = {}
    problem: dict[str, list[str]] | None = None  # the setting, which later ingests apply again

    def facts(self, path: str) -> Facts:
        """Return all that is stated or declared of an array."""
        return self.stated.get(path, {}) | self.declared.get(path, {})

    def only(self, paths: Collection[str]) -> "StoredSchema":
        """Return the schema of these arrays, and of the times."""
        stated, declared = (
            {
                path: facts
                for path, facts in own.items()
                if facts and (path in paths or path == TIME)
            }
            for own in (self.stated, self.declared)
        )
        return StoredSchema(stated=stated, declared=declared, problem=self.problem)
