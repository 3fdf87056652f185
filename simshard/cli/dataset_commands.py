"""Commands that look at a dataset, or maintain it."""

from typing import Annotated

import typer

from simshard.cli.options import DatasetFolder, Debug, Json
from simshard.cli.outcome import command

app = typer.Typer()


@app.command()
def info(dataset: DatasetFolder, as_json: Json = False, debug: Debug = False) -> None:
    """Show a dataset's splits, features and quarantine."""
    with command(as_json, debug) as show:
        from simshard.cli import inspection, summaries

        facts = inspection.describe_dataset(dataset)
        show(facts, summaries.info_lines(facts))


@app.command()
def verify(dataset: DatasetFolder, as_json: Json = False, debug: Debug = False) -> None:
    """Check every byte of a dataset's shards, indexes and catalog."""
    with command(as_json, debug) as show:
        from simshard.cli import inspection, summaries

        audit = inspection.audit_dataset(dataset)
        show(audit, summaries.audit_lines(audit))
    raise typer.Exit(0 if audit.ok else 1)


@app.command()
def urls(
    dataset: DatasetFolder,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default train, or the only split.")
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Print a split's shards, one a line, for any WebDataset tool."""
    with command(as_json, debug) as show:
        from simshard.cli import inspection

        shards = inspection.list_shards(dataset, split)
        show(shards, shards.urls)
