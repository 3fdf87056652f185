"""Commands that talk to the Hub."""

from typing import Annotated

import typer

from simshard.cli.options import DatasetFolder, Debug, Json, Public
from simshard.cli.outcome import command

app = typer.Typer()


@app.command()
def publish(
    dataset: DatasetFolder,
    repo: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The Hub repository.")],
    public: Public = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Publish a dataset to the Hugging Face Hub."""
    with command(as_json, debug) as show:
        from simshard.cli.hub_summaries import publication_lines
        from simshard.cli.orchestration import run_publish
        from simshard.model.config_file import validated
        from simshard.model.publishing import Hub

        hub = validated(Hub, {"repo": repo, "private": not public}, "simshard publish")
        publication = run_publish(dataset, hub)
        show(publication, publication_lines(publication))
