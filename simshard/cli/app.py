"""The commands and their options. Each imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from simshard.cli.outcome import command
from simshard.model.errors import UsageError
from simshard.model.release import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

DatasetFolder = Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks and Prefect's log.")]
Public = Annotated[bool, typer.Option("--public", help="Make a new Hub repository public.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"simshard {VERSION}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn finished physics simulations into an exact, verified WebDataset.

    Exit status: 0 done, also with runs in quarantine; 1 failed, or damage found; 2 wrong usage or
    configuration.
    """


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")] = Path("simshard-demo"),
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Simulate a small campaign, and ingest it."""
    with command(as_json, debug) as show:
        from simshard.cli import demo, summaries
        from simshard.cli.orchestration import run_ingest
        from simshard.model.config_file import load_config

        report = run_ingest(load_config(demo.write_campaign(folder)))
        show(report, [*summaries.ingest_lines(report), *demo.next_steps(folder)])


@app.command()
def ingest(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="[CONFIG | RUNS]",
            help="A configuration file, or a folder in which each entry is one run.",
        ),
    ] = Path("simshard.yaml"),
    output: Annotated[Path | None, typer.Argument(help="The dataset's folder.")] = None,
    parameters: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV table with a row for each run.")
    ] = None,
    hub: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="Publish to this Hub repository.")
    ] = None,
    public: Public = False,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes. One per core, up to 16, by default.")
    ] = None,
    shard_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The largest shard. 512MB by default.")
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Add new and changed runs to a dataset."""
    with command(as_json, debug) as show:
        from simshard.cli import summaries
        from simshard.cli.orchestration import run_ingest
        from simshard.model.config import Config
        from simshard.model.config_file import load_config, validated

        flags: dict[str, Any] = {
            "output": output and output.expanduser().absolute(),
            "parameters": parameters and {"file": parameters.expanduser().absolute()},
            "hub": None if hub is None else {"repo": hub},
            "workers": workers,
            "shard_size": shard_size,
        }
        flags = {key: value for key, value in flags.items() if value is not None}
        if output and not (source.is_file() and source.suffix in (".yaml", ".yml")):
            config = validated(Config, {"runs": source, **flags}, "simshard ingest")
        elif source.is_file():
            config = load_config(source, flags)
        else:
            what = "is a folder" if source.is_dir() else "does not exist"
            raise UsageError(
                f"{source} {what}. Give a configuration file, or two folders: "
                "simshard ingest RUNS OUTPUT."
            )
        if public:
            if config.hub is None:
                raise UsageError("--public needs a repository: add --hub OWNER/NAME.")
            shared = config.hub.model_copy(update={"private": False})
            config = config.model_copy(update={"hub": shared})
        report = run_ingest(config)
        show(report, summaries.ingest_lines(report))


@app.command()
def info(dataset: DatasetFolder, as_json: Json = False, debug: Debug = False) -> None:
    """Show a dataset's splits, features and quarantine."""
    with command(as_json, debug) as show:
        from simshard.cli import inspection, summaries

        facts = inspection.describe_dataset(dataset)
        show(facts, summaries.info_lines(facts))


@app.command()
def verify(dataset: DatasetFolder, as_json: Json = False, debug: Debug = False) -> None:
    """Check every byte of a dataset against its checksums."""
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
        from simshard.cli import summaries
        from simshard.cli.orchestration import run_publish
        from simshard.model.config import Hub
        from simshard.model.config_file import validated

        hub = validated(Hub, {"repo": repo, "private": not public}, "simshard publish")
        publication = run_publish(dataset, hub)
        show(publication, summaries.publication_lines(publication))
