"""Commands that bring runs into a dataset."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from simshard.cli.commands.options import Debug, Json, Public
from simshard.cli.output import as_text, command
from simshard.model.errors import UsageError
from simshard.model.paths import is_url, local_path
from simshard.model.wording import listed

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")] = Path("simshard-demo"),
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Simulate a small campaign, and ingest it."""
    with command(as_json, debug) as show:
        from simshard.cli import demo
        from simshard.cli.commands import summaries
        from simshard.cli.commands.orchestration import run_ingest
        from simshard.config.loader import load_config
        from simshard.model.handoffs import IngestOptions

        report = run_ingest(load_config(demo.write_campaign(local_path(folder))), IngestOptions())
        steps = demo.next_steps(folder, {entry.run for entry in report.quarantined})
        show(report, [*summaries.ingest_lines(report), *steps])


@app.command()
def ingest(
    given: Annotated[
        str,
        typer.Argument(
            metavar="[CONFIG | RUNS]",
            help="A configuration file, a folder or URL whose entries are runs, or tar shards.",
        ),
    ] = "simshard.yaml",
    output: Annotated[Path | None, typer.Argument(help="The dataset's folder.")] = None,
    parameters: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table with a row for each run.")
    ] = None,
    hub: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="Publish to this Hub repository.")
    ] = None,
    public: Public = False,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Processes: one per core, up to 16, by default. 0 reads in this process.",
        ),
    ] = None,
    shard_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The largest shard. 512MB by default.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be added, replaced or left waiting.")
    ] = False,
    reread: Annotated[
        bool, typer.Option("--reread", help="Also bring samples of an older recipe up to date.")
    ] = False,
    replace: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="Take a held run, though it has less. May be a pattern."),
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Add new and changed runs to a dataset."""
    with command(as_json, debug) as show:
        from simshard.cli.commands import summaries
        from simshard.cli.commands.orchestration import preview_ingest, run_ingest
        from simshard.config.loader import load_config, read_yaml, validated
        from simshard.config.settings import Config
        from simshard.model.handoffs import IngestOptions
        from simshard.store.tar_paths import names_shards

        source = Path(given)
        table = parameters and (parameters if is_url(parameters) else local_path(parameters))
        flags: dict[str, Any] = {
            "output": output and local_path(output),
            "parameters": {"file": table} if table else None,
            "hub": None if hub is None else {"repo": hub},
            "workers": workers,
            "shard_size": shard_size,
        }
        flags = {key: value for key, value in flags.items() if value is not None}
        if output and not (source.is_file() and source.suffix in (".yaml", ".yml")):
            config = validated(Config, {"runs": given, **flags}, "simshard ingest")
        elif is_url(given):
            raise UsageError("Give the dataset's folder too: simshard ingest URL OUTPUT.")
        elif names_shards(source):
            raise UsageError(f"Give the dataset's folder too: simshard ingest '{source}' OUTPUT.")
        elif source.is_file():
            named = read_yaml(source, typed=True).get("hub") if hub else None
            if isinstance(named, dict) and named.get("repo", hub) != hub:
                flags["hub"]["private"] = True  # The file's choice is for its own repository.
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
        # With these, the file alone would mean another dataset or other samples.
        advice = {"reread_with": None if output or parameters else source}
        options = IngestOptions(reread=reread, replace=replace or [])
        if dry_run:
            preview = preview_ingest(config, options).model_copy(update=advice)
            show(preview, preview.lines())
        else:
            report = run_ingest(config, options).model_copy(update=advice)
            show(report, summaries.ingest_lines(report))


@app.command()
def serve(
    configs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[CONFIG]...", help="One for each dataset. simshard.yaml by default."
        ),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Beyond 127.0.0.1 it needs a password of your own."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="4200 by default, if free.")
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Keep datasets up to date: a Prefect server with its UI, schedules and triggers."""
    with command(as_json, debug):
        from simshard.cli.server.serve import serve

        def print_ready(result: Any, lines: list[str]) -> None:
            print(as_text(result, lines, as_json), flush=True)

        serve(configs or [Path("simshard.yaml")], host, port, print_ready)


@app.command()
def notify(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Each run's file or folder.")
    ],
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Mark runs as finished, and wake the flow."""
    with command(as_json, debug) as show:
        from simshard.cli.server.notify import mark_all, unserved_warning, wake

        markers = mark_all(runs)
        folders = dict.fromkeys(marker.parent.resolve() for marker in markers)
        # A server that did not take one event is not waited for again.
        if problem := next(filter(None, map(wake, folders)), None):
            logging.getLogger("simshard").warning(
                "warning: no event was sent: %s. The marker is enough: `simshard serve` or the "
                "next ingest will find it.",
                problem,
            )
        if warning := unserved_warning(markers):
            logging.getLogger("simshard").warning("warning: %s", warning)
        paths = list(map(str, markers))
        result = {"marker": paths[0], "markers": paths, "event_sent": problem is None}
        show(result, [f"Marked {listed(marker.stem for marker in markers)} as finished."])
