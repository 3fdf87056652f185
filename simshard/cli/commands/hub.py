"""Commands that talk to the Hub, and the one that checks whether they can."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from simshard.cli.commands.options import DatasetFolder, Debug, Json, Public
from simshard.cli.output import command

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
        from simshard.cli.commands.orchestration import run_publish
        from simshard.cli.commands.summaries import publication_lines
        from simshard.config.hub import Hub
        from simshard.config.loader import validated
        from simshard.model.errors import TransientError
        from simshard.publishing.client import RepoClient
        from simshard.stages.publish import noting_local_version
        from simshard.store.local import LocalStore

        hub = validated(Hub, {"repo": repo, "private": not public}, "simshard publish")
        # This tries the token before a server is waited for. The flow has the patience for outages.
        with noting_local_version(LocalStore(dataset)), suppress(TransientError):
            RepoClient(repo, None).create(hub.private)
        publication = run_publish(dataset, hub)
        show(publication, publication_lines(publication))


@app.command()
def download(
    repo: Annotated[
        str,
        typer.Argument(metavar="OWNER/NAME", help="The Hub repository, perhaps @v3, or a URL."),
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
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the dataset that the folder holds.")
    ] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Copy a published dataset, or part of it, into a folder. Run it again to resume."""
    with command(as_json, debug) as show:
        from simshard.cli.commands.downloading import download_lines, run_download

        result = run_download(repo, folder, split or [], feature or [], overwrite)
        show(result, download_lines(result))


@app.command()
def doctor(as_json: Json = False, debug: Debug = False) -> None:
    """Check the installation with a tiny round trip, without the internet."""
    with command(as_json, debug) as show:
        from simshard.cli.doctor import checkup_lines, examine

        checkup = examine()
        show(checkup, checkup_lines(checkup))
    raise typer.Exit(0 if checkup.ok else 1)
