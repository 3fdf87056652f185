"""The settings that say where the runs and their parameters are, and how to read them."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from simshard.config.section import AbsolutePath, Finite, Section

ColumnType = Literal["integer", "float", "text"]
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def _check_function(name: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or name.partition(":")[0].endswith(".py"):
        raise ValueError(f"{name!r} is not of the form module:function, as in my_reader:read")
    return name


def _check_name_pattern(pattern: str) -> str:
    names = PLACEHOLDER.findall(pattern)
    if not names or re.search(r"[{}]", PLACEHOLDER.sub("", pattern)) or "}{" in pattern:
        raise ValueError(
            'it needs names in braces with text between them, as in "mach{mach}_aoa{aoa}"'
        )
    if len(set(names)) < len(names):
        raise ValueError("a name in braces appears twice")
    return pattern


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a text encoding such as utf-8 or cp1251") from None
    return name


# `files: "*.vtu"` is a list of one.
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Reader(Section):
    shorthand = "function"

    function: Annotated[str, AfterValidator(_check_function)]
    folder: AbsolutePath = Field(default=Path(), validate_default=True)


class Range(Section):
    min: Finite | None = None
    max: Finite | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self


class Parameters(Section):
    shorthand = "file"

    file: AbsolutePath | None = None
    sheet: str | None = None
    id_column: str | None = None
    run_file: str | None = None
    run_name: Annotated[str, AfterValidator(_check_name_pattern)] | None = None
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    types: dict[str, ColumnType] = {}
    ranges: dict[str, Range] = {}
    pandera: Reader | None = None

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.file or self.run_file or self.run_name):
            raise ValueError("say where they are, with file, run_file or run_name")
        if (self.sheet or self.id_column) and not self.file:
            raise ValueError("sheet and id_column go with file")
        return self


class FieldChoice(Section):
    include: Names = []
    exclude: Names = []
    rename: dict[str, Annotated[str, Field(min_length=1)]] = {}


class Times(Section):
    start: Finite | None = None
    end: Finite | None = None
    stride: PositiveInt = 1
    last: PositiveInt | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start is not None and self.end is not None and self.start > self.end:
            raise ValueError(f"start ({self.start:g}) is after end ({self.end:g})")
        return self


def _as_choice(given: Any) -> Any:
    return {"include": given} if isinstance(given, list | str) else given


class ReadOptions(Section):
    """What turns a run's files into its sample, besides the reader."""

    files: Names = []
    fields: Annotated[FieldChoice, BeforeValidator(_as_choice)] = FieldChoice()
    times: Times = Times()
    float32: bool = False


class SourceConfig(ReadOptions):
    runs: AbsolutePath
    pattern: str = "*"
    reader: Reader | None = None
    parameters: Parameters | None = None

    @property
    def deciding_parameters(self) -> list[str]:
        """Those that every run needs, because the splits of a `Config` go by them."""
        splits = getattr(self, "splits", None)
        return [name for name in (splits and splits.column, splits and splits.group) if name]
