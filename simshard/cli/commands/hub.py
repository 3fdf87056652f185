"""Commands that publish and download, and the one that checks the installation."""

from pathlib import Path
from typing import Annotated

import typer

from simshard.cli.commands.options import DatasetOrConfig, Debug, Json, Public
from simshard.cli.output import command
from simshard.model.paths import local_path

app = typer.Typer()


@app.command()
def publish(
    dataset: DatasetOrConfig,
    destination: Annotated[
        str | None,
        typer.Argument(
            metavar="[OWNER/NAME | URL]",
            help="A Hub repository, or s3://BUCKET/PREFIX. By default that of simshard.yaml.",
        ),
    ] = None,
    public: Public = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Publish a dataset to the Hugging Face Hub, or to a bucket."""
    with command(as_json, debug) as show:
        from simshard.cli.commands.orchestration import run_publish
        from simshard.cli.commands.publishing import checked_destination
        from simshard.cli.commands.summaries import publication_lines

        dataset = local_path(dataset)
        publication = run_publish(dataset, checked_destination(dataset, destination, public))
        show(publication, publication_lines(publication))


@app.command()
def download(
    repo: Annotated[
        str,
        typer.Argument(
            metavar="OWNER/NAME", help="The Hub repository, perhaps @v3, or a URL such as s3://..."
        ),
    ],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    split: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:POSITIONS]",
            help="Only this split, or these samples of it, as in train:0-9,12. Can be repeated.",
        ),
    ] = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this feature, and its mesh. Can be repeated."),
    ] = None,
    version: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="An earlier version.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the dataset that the folder holds.")
    ] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Copy a published dataset, or part of it, into a folder. Run it again to resume."""
    with command(as_json, debug) as show:
        from simshard.cli.commands.downloading import download_lines, run_download

        result = run_download(repo, folder, split or [], feature or [], overwrite, version)
        show(result, download_lines(result))


@app.command()
def doctor(as_json: Json = False, debug: Debug = False) -> None:
    """Check the installation with a tiny round trip, without the internet."""
    with command(as_json, debug) as show:
        from simshard.cli.doctor import checkup_lines, examine

        checkup = examine()
        show(checkup, checkup_lines(checkup))
    raise typer.Exit(0 if checkup.ok else 1)
