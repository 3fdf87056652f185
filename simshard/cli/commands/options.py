"""Arguments and options that several commands have."""

from pathlib import Path
from typing import Annotated

import typer

DatasetFolder = Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")]
DatasetOrConfig = Annotated[
    Path, typer.Argument(metavar="DATASET", help="The dataset's folder, or its simshard.yaml.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks and Prefect's log.")]
Public = Annotated[
    bool, typer.Option("--public", help="Allow a public Hub repository, and make a new one public.")
]
