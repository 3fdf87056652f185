"""The settings of an ingest. `docs/configuration.md` explains each."""

import math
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

from simshard.config.hub import Hub
from simshard.config.operation import Cluster, Finished, Retention, Schedule, notify_or_rules
from simshard.config.section import AbsolutePath, Duration, Finite, Section, Size
from simshard.config.sources import Range, SourceConfig
from simshard.model.manifest import Layout, SplitName

DEFAULT_SPLIT = "train"
EVERY_SPLIT = "*"


def _by_split(value: Any) -> Any:
    by_split = value if isinstance(value, dict) else {EVERY_SPLIT: value}
    return {key: [names] if isinstance(names, str) else names for key, names in by_split.items()}


class Splits(Section):
    fractions: dict[SplitName, PositiveFloat] = {}
    group: str | None = None
    seed: int = 0
    column: str | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if bool(self.fractions) == bool(self.column):
            raise ValueError("give either fractions or a column")
        if self.group and self.column:
            raise ValueError("group goes with fractions, not with a column")
        total = sum(self.fractions.values())
        if self.fractions and not math.isclose(total, 1, abs_tol=0.011):
            raise ValueError(f"the fractions add up to {total:g}, not to 1")
        return self


class FieldRule(Range):
    allow_nan: bool = False
    allow_inf: bool = False
    allow_any_size: bool = False


class Checks(Section):
    fields: dict[str, FieldRule] = {}
    required: Annotated[dict[str, list[str]], BeforeValidator(_by_split)] = {}
    end_time: Finite | None = None
    allow_duplicates: bool = False
    allow_other_folder: bool = False
    max_failed_share: float = Field(default=0.5, ge=0, le=1)


class DataProduction(Section):
    type: str | None = None
    physics: str | None = None
    simulator: str | None = None
    hardware: str | None = None
    computation_duration: str | None = None
    script: str | None = None
    contact: str | None = None


class Infos(Section):
    owner: str | None = None
    license: str | None = None
    data_description: str | None = None
    data_production: DataProduction | None = None


class Encoding(Section):
    share_meshes: bool = True
    compression: Literal["none", "gzip"] = "none"


class Sharding(Encoding):
    shard_size: Size = ByteSize(512_000_000)
    shard_samples: PositiveInt = 10_000
    layout: Layout = "sharded"


class DatasetConfig(Sharding):
    """What can be done to a dataset without its runs."""

    output: AbsolutePath
    retention: Retention = Retention(versions=10, days=30)
    hub: Hub | None = None
    workers: NonNegativeInt | None = None
    cluster: Cluster | None = None


class Config(DatasetConfig, SourceConfig):
    finished: Annotated[Finished | None, BeforeValidator(notify_or_rules)] = None
    read_timeout: Duration = 3600
    splits: Splits | None = None
    checks: Checks = Checks()
    infos: Infos = Infos()
    schedule: Schedule = Schedule()
    wave_size: Size = ByteSize(100_000_000_000)

    @model_validator(mode="after")
    def _columns_need_a_table(self) -> Self:
        if self.splits and (self.splits.column or self.splits.group) and not self.parameters:
            raise ValueError("splits by a column or a group need a table: set parameters")
        return self
