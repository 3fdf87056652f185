"""Defines the settings of an ingest. `docs/configuration.md` explains each."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.config.operation import (
    DEFAULT_RETENTION,
    Cluster,
    Finished,
    Retention,
    Schedule,
    notify_or_rules,
)
from simshard.config.parameters import Range
from simshard.config.schema import Problem
from simshard.config.section import (
    AbsolutePath,
    Duration,
    Finite,
    Names,
    OrUrl,
    Section,
    Size,
    as_list,
)
from simshard.config.sources import SourceConfig
from simshard.config.user_functions import UserFunction
from simshard.model.manifest import Layout, SplitName

EVERY_SPLIT = "*"


def _by_split(value: Any) -> Any:
    by_split = value if isinstance(value, dict) else {EVERY_SPLIT: value}
    return {key: [names] if isinstance(names, str) else names for key, names in by_split.items()}


class Splits(Section):
    """The rule that assigns a new run to a split."""

    fractions: dict[SplitName, PositiveFloat] = Field(
        default={},
        description=(
            "Each split's share of the runs, which are assigned by a hash. The shares add up to 1."
        ),
    )
    group: str | None = Field(
        default=None,
        description=(
            "A parameter to hash in place of the run's id, so that related runs stay together."
        ),
    )
    seed: int = Field(default=0, description="The seed of the hash.")
    column: str | None = Field(default=None, description="A parameter that names each run's split.")
    file: OrUrl[AbsolutePath | None] = Field(
        default=None, description="A JSON or YAML file with named lists of run ids."
    )
    lists: dict[SplitName, str] = Field(
        default={},
        description="By split, its list in `file`. By default each list is a split of its name.",
    )

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if sum(map(bool, (self.fractions, self.column, self.file))) != 1:
            raise ValueError("give either fractions or a column or a file")
        if self.group and not self.fractions:
            raise ValueError("group goes with fractions, not with a column or a file")
        if self.lists and not self.file:
            raise ValueError("lists goes with file")
        total = sum(self.fractions.values())
        if self.fractions and not math.isclose(total, 1, abs_tol=0.011):
            raise ValueError(f"the fractions add up to {total:g}, not to 1")
        return self


class FieldRule(Range):
    """The range and the allowances of the fields that one name or pattern matches."""

    allow_nan: bool = Field(default=False, description="Whether the field may hold NaN.")
    allow_inf: bool = Field(default=False, description="Whether the field may hold infinities.")
    allow_any_size: bool = Field(
        default=False, description="Whether its size may differ from the number of points or cells."
    )


class Checks(Section):
    """The conditions that a run must meet to be stored."""

    fields: dict[str, FieldRule] = Field(
        default={},
        description=(
            "Ranges and allowances, by a field's name, path or pattern. All that match apply."
        ),
    )
    required: Annotated[dict[str, list[str]], BeforeValidator(_by_split)] = Field(
        default={},
        description=(
            'The fields that a run must have: a list, or a list for each split, where "*"'
            " is all splits."
        ),
    )
    end_time: Finite | None = Field(
        default=None, description="A run whose last time is before this one fails."
    )
    converged: bool = Field(
        default=False,
        description="Whether an OpenFOAM case must have met its own criterion or end time.",
    )
    functions: Annotated[list[UserFunction], BeforeValidator(as_list)] = Field(
        default=[], description="Your own checks, as `module:function`, which raise `Reject`."
    )
    accept: Names = Field(default=[], description="The ids of runs to store despite the checks.")
    allow_duplicates: bool = Field(
        default=False, description="Whether a run may equal another, bit for bit."
    )
    allow_other_folder: bool = Field(
        default=False,
        description="Whether a run may replace one of the same id that came from another folder.",
    )
    max_failed_share: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="If more than this share of an ingest's runs fail, nothing is committed.",
    )


class DataProduction(Section):
    """PLAID's description of how the data was produced."""

    type: str | None = Field(default=None, description="How the data was made, such as simulation.")
    physics: str | None = Field(default=None, description="The physics that was modelled.")
    simulator: str | None = Field(default=None, description="The solver that made the data.")
    hardware: str | None = Field(default=None, description="The machines that it ran on.")
    computation_duration: str | None = Field(
        default=None, description="How long the computation took."
    )
    script: str | None = Field(default=None, description="The script that made the data.")
    contact: str | None = Field(default=None, description="Whom to ask about the data.")


class Infos(Section):
    """PLAID's description of the dataset."""

    owner: str | None = Field(default=None, description="Who owns the dataset.")
    license: str | None = Field(default=None, description="Its license, such as cc-by-4.0.")
    data_description: str | None = Field(default=None, description="What the dataset holds.")
    data_production: DataProduction | None = Field(
        default=None, description="How the data was produced."
    )


class Encoding(Section):
    """The settings that decide how a sample is stored."""

    share_meshes: bool = Field(
        default=True, description="Whether a repeated mesh is stored once per shard."
    )
    compression: Literal["none", "gzip"] = Field(
        default="none", description="The compression of the samples that are added from now on."
    )


class Sharding(Encoding):
    """The settings that decide how samples are stored and grouped into shards."""

    shard_size: Size = Field(
        default=ByteSize(512_000_000),
        description="The size limit of a shard. A larger sample gets a shard of its own.",
    )
    shard_samples: PositiveInt = Field(
        default=10_000, description="The maximum number of samples in a shard."
    )
    layout: Layout = Field(
        default="sharded",
        description=(
            "`single` writes one tar for each split, and ignores the limits of a shard. A"
            " dataset keeps its layout."
        ),
    )


class DatasetConfig(Sharding):
    """The settings for work on a dataset that does not need its runs."""

    output: AbsolutePath = Field(description="The dataset's folder.")
    retention: Retention = Field(
        default=DEFAULT_RETENTION,
        description="Which old versions `compact` keeps, and a bucket.",
    )
    hub: Hub | None = Field(
        default=None, description="The Hugging Face repository to publish to after each ingest."
    )
    bucket: Bucket | None = Field(
        default=None,
        description="The object storage to publish to after each ingest, in place of `hub`.",
    )
    workers: NonNegativeInt | None = Field(
        default=None,
        description=(
            "The number of worker processes: by default one per core, up to 16, and no more than "
            "the memory has room for. With 0 the work is done in the calling process, "
            "even if `cluster` is set."
        ),
    )
    cluster: Cluster | None = Field(
        default=None, description="The Dask cluster that reads the runs and writes the shards."
    )

    @model_validator(mode="after")
    def _one_destination(self) -> Self:
        if self.hub and self.bucket:
            raise ValueError(
                "give either hub or bucket. `simshard publish` can send the dataset to the other"
            )
        return self

    @property
    def chosen_retention(self) -> Retention | None:
        """Return the retention if the user has set it, and None if it is only the default."""
        return self.retention if "retention" in self.model_fields_set else None

    @property
    def destination(self) -> Hub | Bucket | None:
        """Return where the dataset is published to, if anywhere."""
        return self.hub or self.bucket


class Config(DatasetConfig, SourceConfig):
    """All the settings of `simshard.yaml`."""

    finished: Annotated[Finished | None, BeforeValidator(notify_or_rules)] = Field(
        default=None,
        description=(
            "When a run is finished: `notify`, a marker file or a quiet period. By "
            "default at once, but `notify` under `serve`."
        ),
    )
    read_timeout: Duration = Field(
        default=3600,
        description=(
            "A reader that spends longer on one run is stopped, and the run is "
            "quarantined. It does not apply with `workers: 0`."
        ),
    )
    splits: Splits | None = Field(
        default=None,
        description=(
            "How new runs are assigned to splits. By default a folder such as `test` decides, "
            "and other runs go to train."
        ),
    )
    checks: Checks = Field(
        default=Checks(), description="What a run must satisfy to stay out of quarantine."
    )
    problem: Problem | None = Field(
        default=None,
        description='The inputs and outputs, stored as PLAID\'s problem definition "default".',
    )
    infos: Infos = Field(
        default=Infos(), description="PLAID's infos, which the dataset card shows too."
    )
    schedule: Schedule = Field(default=Schedule(), description="When `serve` starts each flow.")
    wave_size: Size = Field(
        default=ByteSize(100_000_000_000),
        description="An ingest commits its runs in waves of at most this many source bytes.",
    )

    _file: Path | None = None
    _mirror: Any = None

    def __eq__(self, other: object) -> bool:
        """Compare the settings, wherever they were loaded from."""
        return type(other) is type(self) and vars(other) == vars(self)

    @property
    def file(self) -> Path | None:
        """Return the file that the settings were loaded from, if there is one."""
        return self._file

    def from_file(self, file: Path | None) -> Self:
        """Return a copy that names the file which it was loaded from."""
        copy = self.model_copy()
        copy._file = file
        return copy

    @property
    def mirror(self) -> Any:
        """Return the `Mirror` with the listing of the URLs, once a command has listed them."""
        return self._mirror

    def in_mirror(self, mirror: Any) -> Self:
        """Return a copy whose paths for URLs lead into a `Mirror`."""
        moved = mirror.path_for
        update = {"runs": moved(self.runs), "shared_folders": list(map(moved, self.shared_folders))}
        for key, section in {"parameters": self.parameters, "splits": self.splits}.items():
            if section and (file := getattr(section, "file", None)):
                file = list(map(moved, file)) if isinstance(file, list) else moved(file)
                update[key] = section.model_copy(update={"file": file})
        copy = self.model_copy(update={k: own for k, own in update.items() if own})
        copy._mirror = mirror
        return copy

    def unattended(self) -> Self:
        """Return a copy with `finished: notify` as the default, and not as the user's choice."""
        copy = self.model_copy(update={"finished": self.finished or Finished()})
        if not self.finished:
            copy.model_fields_set.discard("finished")
        return copy

    @property
    def user_functions(self) -> list[UserFunction]:
        """Return the user's functions that the workers call, which include the checks."""
        return [*self.recipe_functions, *self.checks.functions]
