"""Defines the settings that say where the runs' parameters are, and what they may be."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from simshard.config.section import AbsolutePath, Finite, OrUrl, Section
from simshard.config.user_functions import UserFunction

ColumnType = Literal["integer", "float", "text"]
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_Item = TypeVar("_Item", str, Path)


def _as_items(given: _Item | list[_Item] | None) -> list[_Item]:
    return list(dict.fromkeys(given)) if isinstance(given, list) else [given] if given else []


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


def _check_entry(entry: str) -> str:
    if not re.fullmatch(r"[^:]+:[^/].*", entry):
        raise ValueError(
            f"{entry!r} is not of the form file:entry, as in system/controlDict:deltaT"
        )
    return entry


class Range(Section):
    """The limits of a value, ends included."""

    min: Finite | None = Field(default=None, description="The lowest value that is allowed.")
    max: Finite | None = Field(default=None, description="The highest value that is allowed.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self


class Parameters(Section):
    """The sources of the runs' parameters, with their types and limits."""

    shorthand = "file"

    file: OrUrl[AbsolutePath | list[AbsolutePath] | None] = Field(
        default=None,
        description="A table with a row for each run, or several: CSV, TSV, xlsx, Parquet or JSON.",
    )
    sheet: str | None = Field(
        default=None, description="The table's sheet, if a workbook has several tables."
    )
    id_column: str | list[str] | None = Field(
        default=None,
        description=(
            "The table's column of run ids, or the columns that make up an id, in its order. "
            "By default it is found."
        ),
    )
    in_run_order: bool = Field(
        default=False,
        description="Whether a table without ids has one row for each run, in the runs' order.",
    )
    run_file: str | list[str] | None = Field(
        default=None,
        description=(
            "The names or patterns of small JSON, YAML or CSV files in each run's folder. With "
            "`{run}` for the id, one may also lie beside the run."
        ),
    )
    openfoam: dict[str, Annotated[str, AfterValidator(_check_entry)]] = Field(
        default={},
        description="By parameter, the entry of an OpenFOAM case that has it, as `file:entry`.",
    )
    run_name: Annotated[str, AfterValidator(_check_name_pattern)] | None = Field(
        default=None,
        description="A pattern for the run's id with parameters in braces, as in `mach{mach}_*`.",
    )
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = Field(
        default=None,
        description=(
            "The text encoding of `file` and `run_file`, such as cp1252. UTF-8, and UTF-16 "
            "with a byte-order mark, need none."
        ),
    )
    types: dict[str, ColumnType] = Field(
        default={}, description="By parameter: integer, float or text. The others are inferred."
    )
    ranges: dict[str, Range] = Field(
        default={}, description="By parameter, the values that are allowed."
    )
    pandera: UserFunction | None = Field(
        default=None, description="Your own pandera schema for the parameters, as `module:name`."
    )

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.file or self.run_file or self.run_name or self.openfoam):
            raise ValueError("say where they are, with file, run_file or run_name, or openfoam")
        if (self.sheet or self.id_column or self.in_run_order) and not self.file:
            raise ValueError("sheet, id_column and in_run_order go with file")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_order(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        # Saved settings are compared as they were dumped, also with those that predate this key.
        return {key: value for key, value in dump(self).items() if key != "in_run_order" or value}

    @property
    def files(self) -> list[Path]:
        """The tables in `file`, which may be one or a list."""
        return _as_items(self.file)

    @property
    def id_columns(self) -> list[str]:
        """The names in `id_column`, which may be one or a list."""
        return _as_items(self.id_column)

    @property
    def run_files(self) -> list[str]:
        """The names in `run_file`, which may be one or a list."""
        return _as_items(self.run_file)
