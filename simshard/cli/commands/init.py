"""The command that starts a campaign's configuration."""

from pathlib import Path
from typing import Annotated

import typer

from simshard.cli.commands.options import Debug, Json
from simshard.cli.output import command
from simshard.model.errors import UsageError

app = typer.Typer()


@app.command()
def init(
    runs: Annotated[
        str,
        typer.Argument(metavar="RUNS", help="The folder or URL of the runs, which may be nested."),
    ],
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Look at a few runs, ask what they cannot settle, and write simshard.yaml."""
    with command(as_json, debug) as show:
        from simshard.cli.init.survey import survey
        from simshard.cli.init.template import config_text, survey_lines
        from simshard.cli.init.terminal import Terminal

        file = Path("simshard.yaml")
        if file.exists():
            raise UsageError(
                f"{file} is already here, and is left as it is. Move it away to start afresh."
            )
        found = survey(runs, file) if as_json else survey(runs, file, Terminal().ask)
        text = config_text(found)
        with file.open("x", encoding="utf-8") as opened:
            opened.write(text)
        show(found, survey_lines(found))
