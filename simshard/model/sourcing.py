"""The settings that say where the runs and their parameters are, and how to read them."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from simshard.model.section import AbsolutePath, Section

ColumnType = Literal["integer", "float", "text"]


def _check_function(name: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or name.partition(":")[0].endswith(".py"):
        raise ValueError(f"{name!r} is not of the form module:function, as in my_reader:read")
    return name


class Reader(Section):
    shorthand = "function"

    function: Annotated[str, AfterValidator(_check_function)]
    folder: AbsolutePath = Field(default=Path(), validate_default=True)


class Parameters(Section):
    shorthand = "file"

    file: AbsolutePath
    id_column: str | None = None
    types: dict[str, ColumnType] = {}


class Sourcing(Section):
    runs: AbsolutePath
    pattern: str = "*"
    reader: Reader | None = None
    parameters: Parameters | None = None
