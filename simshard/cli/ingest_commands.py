"""Commands that bring runs into a dataset."""

from pathlib import Path
from typing import Annotated, Any

import typer

from simshard.cli.options import Debug, Json, Public
from simshard.cli.outcome import command
from simshard.model.errors import UsageError

app = typer.Typer()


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
        steps = demo.next_steps(folder, {each.run for each in report.quarantined})
        show(report, [*summaries.ingest_lines(report), *steps])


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
