"""Defines the settings that say where the runs are, and how to read them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    model_validator,
)

from simshard.config.parameters import Parameters
from simshard.config.schema import Declaration
from simshard.config.section import AbsolutePath, Finite, Names, OrUrl, Section, as_list
from simshard.config.transforms import Transform
from simshard.config.user_functions import UserFunction
from simshard.model.urls import url_of

SeriesKind = Literal["time", "parts", "decimal", "numbered", "ranks", "restart"]
OptionalFormat = Literal[
    "ansys", "calculix", "dyna", "ensight", "matlab", "netcdf", "stl", "tecplot", "vtkhdf", "zarr"
]


def _check_pattern(pattern: str) -> str:
    parts = pattern.removeprefix("./").removesuffix("/").split("/")
    if {"", ".", ".."} & set(parts) or parts[-1] == "**" != parts[0]:
        raise ValueError(
            f'{pattern!r} is not a pattern for paths inside runs, such as "geometry_*/load_*"'
        )
    return "/".join(parts)


class FieldChoice(Section):
    """The fields to keep, and their new names."""

    include: Names = Field(
        default=[], description="The names or patterns of the fields to keep. By default all."
    )
    exclude: Names = Field(
        default=[], description="The names or patterns of the fields to leave out."
    )
    rename: dict[str, Annotated[str, Field(min_length=1)]] = Field(
        default={}, description="New names, by old name."
    )


class Times(Section):
    """The time steps to keep."""

    start: Finite | None = Field(default=None, description="The earliest time to keep.")
    end: Finite | None = Field(default=None, description="The latest time to keep.")
    stride: PositiveInt = Field(
        default=1, description="Keep every n-th step of that range, from its first."
    )
    last: PositiveInt | None = Field(
        default=None, description="Keep only the last n of those steps."
    )

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start is not None and self.end is not None and self.start > self.end:
            raise ValueError(f"start ({self.start:.15g}) is after end ({self.end:.15g})")
        return self


class Samples(Section):
    """Where the samples lie in a file that holds many. With neither key, a file is one sample."""

    axis: int | str | None = Field(
        default=None,
        union_mode="left_to_right",
        description="The axis that counts the samples: its number, or a dimension's name.",
    )
    groups: str | None = Field(
        default=None, description="A pattern for the groups that each hold a sample."
    )

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.axis is not None and self.groups is not None:
            raise ValueError("give either axis or groups")
        return self

    @property
    def are_many(self) -> bool:
        """Whether a file holds many samples."""
        return self.axis is not None or self.groups is not None


def _one_or_rule(given: Any) -> Any:
    if isinstance(given, str) and given != "one":
        raise ValueError(f'expected one, {{axis: 0}} or {{groups: "*"}}, got {given!r}')
    return {} if given == "one" else given


def _by_pattern(given: Any) -> Any:
    if isinstance(given, str) and given not in get_args(SeriesKind):
        rarer = ", ".join(get_args(SeriesKind)[2:])
        raise ValueError(f"expected time or parts, got {given!r}. The rarer kinds are {rarer}")
    return {"*": given} if isinstance(given, str) else given


def _in_lower_case(given: Any) -> Any:
    names = [given] if isinstance(given, str) else given
    return [str(name).lower() for name in names] if isinstance(names, list | tuple) else names


def _as_choice(given: Any) -> Any:
    return {"include": given} if isinstance(given, list | str) else given


class ReadOptions(Section):
    """The settings that decide what is taken from a run's files."""

    files: Names = Field(
        default=[],
        description=(
            "The names or patterns of the files to read in a run. `{run}` stands for its "
            "id. By default all."
        ),
    )
    exclude: Names = Field(
        default=[],
        description="The names or patterns of the runs and files that are left out on purpose.",
    )
    formats: Annotated[list[OptionalFormat], BeforeValidator(_in_lower_case)] = Field(
        default=[],
        description=(
            "The optional formats to read beside other results: ansys, calculix, dyna, ensight, "
            "matlab, netcdf, stl, tecplot, vtkhdf or zarr."
        ),
    )
    samples: Annotated[Samples | None, BeforeValidator(_one_or_rule)] = Field(
        default=None, description="Where the samples lie in a file that holds many, or `one`."
    )
    series: Annotated[dict[str, SeriesKind], BeforeValidator(_by_pattern)] = Field(
        default={},
        description=(
            "What the numbered files and folders in a run are, such as `time` or `parts`, for all "
            "or by pattern."
        ),
    )
    schema: dict[str, Declaration] = Field(  # type: ignore[assignment]
        default={},
        description="By a feature's name or pattern: its axes, components and units.",
    )
    post_processing: Names = Field(
        default=[],
        description="The names or patterns of the OpenFOAM functions whose tables are stored.",
    )
    tecplot_packing: Literal["point", "block"] | None = Field(
        default=None, description="The order of the values in Tecplot zones that state none."
    )
    fields: Annotated[FieldChoice, BeforeValidator(_as_choice)] = Field(
        default=FieldChoice(), description="Which fields are kept, and under which names."
    )
    times: Times = Field(default=Times(), description="Which time steps are kept.")
    float32: bool = Field(
        default=False, description="Whether to store float64 fields and coordinates as float32."
    )


class SourceConfig(ReadOptions):
    """The settings that find the runs and turn each into a sample."""

    # A URL that is refused may have a password in it.
    model_config = ConfigDict(hide_input_in_errors=True)

    runs: OrUrl[AbsolutePath] = Field(
        description="The runs' folder or URL, a simshard or PLAID dataset, or WebDataset shards."
    )
    pattern: Annotated[str, AfterValidator(_check_pattern)] = Field(
        default="*",
        description="Which entries of `runs` are runs, as in `case_*` or `geometry_*/load_*`.",
    )
    shared_folders: Annotated[OrUrl[list[AbsolutePath]], BeforeValidator(as_list)] = Field(
        default=[], description="The folders outside `runs` from which runs may take raw data."
    )
    reader: UserFunction | None = Field(
        default=None, description="Your own reader, in place of the built-in ones."
    )
    parameters: Parameters | None = Field(
        default=None,
        description="Where the parameters are: a table, a file in each run, or the runs' names.",
    )
    where: str | None = Field(
        default=None, description="The condition that a sample of a dataset in `runs` must meet."
    )
    transforms: Annotated[list[Transform], BeforeValidator(as_list)] = Field(
        default=[], description="The built-in transforms and your functions, which run in order."
    )

    @model_validator(mode="after")
    def _one_way_to_samples(self) -> Self:
        if self.reader and self.samples and self.samples.are_many:
            raise ValueError("samples is for the built-in readers. Let yours yield (id, sample)")
        return self

    @model_validator(mode="after")
    def _shared_like_runs(self) -> Self:
        if any(bool(url_of(own)) != bool(url_of(self.runs)) for own in self.shared_folders):
            raise ValueError("shared_folders must be URLs if runs is one, and otherwise local")
        return self

    @property
    def url_paths(self) -> list[Path]:
        """Return the folders and files that are given by a URL."""
        tables = self.parameters.files if self.parameters else []
        paths = [self.runs, *self.shared_folders, *tables, self.splits_file]
        return [path for path in paths if path and url_of(path)]

    @property
    def recipe_functions(self) -> list[UserFunction]:
        """Return the user's functions that decide a sample's content."""
        return list(filter(None, [self.reader, *(entry.function for entry in self.transforms)]))

    @property
    def user_functions(self) -> list[UserFunction]:
        """Return the user's functions that the workers call."""
        return self.recipe_functions

    @property
    def splits_file(self) -> Path | None:
        """Return the file that lists each split's runs, if there is one."""
        return getattr(getattr(self, "splits", None), "file", None)

    @property
    def deciding_parameters(self) -> list[str]:
        """Return the parameters that every run needs, because they decide its split."""
        splits = getattr(self, "splits", None)
        return [name for name in (splits and splits.column, splits and splits.group) if name]
