"""The settings of an ingest. `docs/configuration.md` explains each."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from simshard.model.manifest import Layout, SplitName
from simshard.model.wording import nearest

EVERY_SPLIT = "*"

ColumnType = Literal["integer", "float", "text"]


def _absolute(path: Path, info: ValidationInfo) -> Path:
    """Relative to the configuration's own folder, since a flow may run from anywhere."""
    base: Path = (info.context or {}).get("folder", Path.cwd())
    return (base / path.expanduser()).resolve()


def check_repo(repo: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/\w([\w.-]{0,94}\w)?", repo, re.ASCII) or re.search(
        r"--|\.\.|\.git$", repo
    ):
        raise ValueError(f"{repo!r} is not a Hub repository's name, which is OWNER/NAME")
    return repo


def _check_function(name: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or name.partition(":")[0].endswith(".py"):
        raise ValueError(f"{name!r} is not of the form module:function, as in my_reader:read")
    return name


def _check_size(size: ByteSize) -> ByteSize:
    if size < 1:
        raise ValueError("a size must be positive, as in 512MB")
    return size


def _by_split(value: Any) -> Any:
    by_split = value if isinstance(value, dict) else {EVERY_SPLIT: value}
    return {key: [names] if isinstance(names, str) else names for key, names in by_split.items()}


AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
Size = Annotated[ByteSize, AfterValidator(_check_size)]
Finite = Annotated[float, Field(allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    # The key that a bare value stands for: `hub: me/cfd` is `hub: {repo: me/cfd}`.
    shorthand: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if cls.shorthand and isinstance(given, str | Path):
            return {cls.shorthand: given}
        if not isinstance(given, dict):
            return given
        valid = list(cls.model_fields)
        if unknown := [str(key) for key in given if key not in valid]:
            hints = " ".join(f'unknown key "{key}".{nearest(key, valid)}' for key in unknown)
            raise ValueError(f"{hints} The keys here are: {', '.join(valid)}")
        # A key whose contents were all commented out means the default.
        return {key: value for key, value in given.items() if value is not None}


class Reader(Section):
    shorthand = "function"

    function: Annotated[str, AfterValidator(_check_function)]
    folder: AbsolutePath = Field(default=Path(), validate_default=True)


class Parameters(Section):
    shorthand = "file"

    file: AbsolutePath
    id_column: str | None = None
    types: dict[str, ColumnType] = {}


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


class FieldRule(Section):
    min: Finite | None = None
    max: Finite | None = None
    allow_nan: bool = False
    allow_inf: bool = False
    allow_any_size: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self


class Checks(Section):
    fields: dict[str, FieldRule] = {}
    required: Annotated[dict[str, list[str]], BeforeValidator(_by_split)] = {}
    end_time: Finite | None = None
    allow_duplicates: bool = False
    max_failed_share: float = Field(default=0.5, ge=0, le=1)


class Hub(Section):
    shorthand = "repo"

    repo: Annotated[str, AfterValidator(check_repo)]
    private: bool = True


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


class Sharding(Section):
    shard_size: Size = ByteSize(512_000_000)
    shard_samples: PositiveInt = 10_000
    share_meshes: bool = True
    layout: Layout = "sharded"


class Config(Sharding):
    runs: AbsolutePath
    output: AbsolutePath
    pattern: str = "*"
    reader: Reader | None = None
    parameters: Parameters | None = None
    splits: Splits | None = None
    checks: Checks = Checks()
    infos: Infos = Infos()
    hub: Hub | None = None
    workers: PositiveInt | None = None
    wave_size: Size = ByteSize(100_000_000_000)

    @model_validator(mode="after")
    def _columns_need_a_table(self) -> Self:
        if self.splits and (self.splits.column or self.splits.group) and not self.parameters:
            raise ValueError("splits by a column or a group need a table: set parameters")
        return self
