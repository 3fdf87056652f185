"""Defines how the configuration names the user's own code."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from simshard.config.section import AbsolutePath, Section


def _check_function(name: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or name.partition(":")[0].endswith(".py"):
        raise ValueError(f"{name!r} is not of the form module:function, as in my_reader:read")
    return name


class UserFunction(Section):
    """A function or schema in the user's own code, and the folder to import it from."""

    shorthand = "function"

    function: Annotated[str, AfterValidator(_check_function)] = Field(
        description="The function or schema, as `module:name`."
    )
    folder: AbsolutePath = Field(
        default=Path(),
        validate_default=True,
        description=(
            "Where the module is looked for, before the installed packages. By default "
            "the configuration's folder."
        ),
    )
