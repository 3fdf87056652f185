"""Commands that look at a dataset, or maintain it."""

import json
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from simshard.cli.commands.options import DatasetFolder, DatasetOrConfig, Debug, Json
from simshard.cli.output import command
from simshard.model.errors import UsageError
from simshard.model.paths import is_url

app = typer.Typer()

DatasetAnywhere = Annotated[
    str, typer.Argument(metavar="DATASET", help="The dataset's folder, simshard.yaml or URL.")
]


def _recording_damage(dataset: Path | str) -> AbstractContextManager[None]:
    """Record the damage that a command meets in a dataset's folder, and advise its repair."""
    from simshard.store.integrity.damage import recording_damage
    from simshard.store.local import LocalStore

    return nullcontext() if is_url(dataset) else recording_damage(LocalStore(dataset))


@app.command()
def info(dataset: DatasetAnywhere, as_json: Json = False, debug: Debug = False) -> None:
    """Show a dataset's splits, schema, recipes and quarantine."""
    with command(as_json, debug) as show:
        from simshard.cli.commands import inspection, summaries

        if is_url(dataset):
            facts = inspection.describe_published(dataset)
        else:
            facts = inspection.describe_dataset(Path(dataset))
        document = json.loads(facts.model_dump_json(by_alias=True)) if as_json else {}
        show(document, summaries.info_lines(facts))


@app.command()
def log(
    dataset: DatasetFolder,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="List the versions that changed this run."),
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """List a dataset's versions, newest first."""
    with command(as_json, debug) as show:
        from simshard.maintenance.log import read_log, read_run_log
        from simshard.store.local import LocalStore

        folder = LocalStore(dataset)
        with _recording_damage(dataset):
            result = read_log(folder) if run is None else read_run_log(folder, run)
        show(result, result.lines())


@app.command()
def report(
    dataset: DatasetFolder,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="DATASET-report.html by default."),
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Write one HTML page on a dataset: coverage, distributions, outliers and history."""
    with command(as_json, debug) as show:
        from simshard.report.page import write_report

        with _recording_damage(dataset):
            written = write_report(dataset, output)
        show(written, written.lines())


@app.command()
def verify(
    dataset: DatasetAnywhere,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild what is damaged from the runs.")
    ] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Check every byte of a dataset, and of the older versions that it keeps."""
    with command(as_json, debug) as show:
        from simshard.cli.commands import inspection
        from simshard.maintenance.repair import repair as repair_dataset
        from simshard.store.state.saved_settings import config_for_repair

        if is_url(dataset) and repair:
            raise UsageError("--repair needs the dataset's folder. Publish it again afterwards.")
        if is_url(dataset):
            result = inspection.audit_published(dataset)
        else:
            config = config_for_repair(Path(dataset))
            file = Path(dataset) if Path(dataset).is_file() else None
            if repair:
                result = repair_dataset(config, file)
            else:
                result = inspection.audit_dataset(config.output, file)
        show(result, result.lines())
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def check(
    config: Annotated[Path, typer.Argument(help="The configuration with the checks.")] = Path(
        "simshard.yaml"
    ),
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Apply today's checks to the stored samples, and list those that fail. It changes nothing."""
    with command(as_json, debug) as show, redirect_stdout(sys.stderr):
        from simshard.config.loader import load_config
        from simshard.maintenance.check import check

        if config.is_dir():
            raise UsageError(f"{config} is a folder. Give the simshard.yaml that has the checks.")
        settings = load_config(config)
        with _recording_damage(settings.output):
            result = check(settings)
        show(result, result.lines())
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def diff(
    dataset: DatasetFolder,
    first: Annotated[int, typer.Argument(metavar="FROM", help="A version's number.")],
    second: Annotated[int, typer.Argument(metavar="TO", help="Another version's number.")],
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Name the runs, fields and settings that differ between two versions."""
    with command(as_json, debug) as show:
        from simshard.maintenance.diff import diff
        from simshard.store.local import LocalStore

        with _recording_damage(dataset):
            result = diff(LocalStore(dataset), first, second)
        show(result, result.lines())


@app.command()
def export(
    dataset: Annotated[str, typer.Argument(help="The dataset's folder, or its URL.")],
    run: Annotated[str, typer.Argument(help="The run's id.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="RUN.vtm by default.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed only if several splits have the id.")
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Write a stored sample for ParaView, with its patches as blocks and its times as a series."""
    with command(as_json, debug) as show:
        from simshard.maintenance.export import export
        from simshard.reading.dataset import open_dataset

        with _recording_damage(dataset):
            result = export(open_dataset(dataset), run, split, output)
        show(result, result.lines())


@app.command()
def remove(
    dataset: DatasetOrConfig,
    runs: Annotated[list[str], typer.Argument(metavar="RUN_ID...", help="The runs' ids.")],
    undo: Annotated[
        bool, typer.Option("--undo", help="Let the next ingest take removed runs again.")
    ] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Take runs out of a dataset, and keep them out."""
    with command(as_json, debug) as show:
        from simshard.maintenance.remove import allow_again, remove
        from simshard.store.state.saved_settings import load_dataset_config

        removal = (allow_again if undo else remove)(load_dataset_config(dataset), runs)
        show(removal, removal.lines())


@app.command()
def restore(
    dataset: DatasetOrConfig,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="An earlier version.")],
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN", help="The runs' ids. By default, all that it has."),
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Make a new version in which runs are as they were in an earlier one."""
    with command(as_json, debug) as show:
        from simshard.maintenance.restore import restore
        from simshard.store.state.saved_settings import load_dataset_config

        restoration = restore(load_dataset_config(dataset), version, runs or ())
        show(restoration, restoration.lines())


@app.command()
def compact(
    dataset: DatasetOrConfig,
    keep_versions: Annotated[
        int | None, typer.Option(metavar="N", help="Keep the last N versions.")
    ] = None,
    keep_days: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Keep the versions of the last DAYS.")
    ] = None,
    shard_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The largest shard to make.")
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Merge small shards and prune old versions, by default as the last ingest was set to."""
    with command(as_json, debug) as show:
        from simshard.config.loader import validated
        from simshard.config.settings import DatasetConfig
        from simshard.maintenance.compact import compact
        from simshard.store.state.saved_settings import load_dataset_config

        settings = load_dataset_config(dataset).model_dump(include=set(DatasetConfig.model_fields))
        if keep_versions is not None or keep_days is not None:
            settings["retention"] = {"versions": keep_versions, "days": keep_days}
        if shard_size is not None:
            settings["shard_size"] = shard_size
        compaction = compact(validated(DatasetConfig, settings, "simshard compact"))
        show(compaction, compaction.lines())


@app.command()
def urls(
    dataset: Annotated[str, typer.Argument(help="The dataset's folder, or its URL in a bucket.")],
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default train, or the only split.")
    ] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Print a split's shards, one a line, for any WebDataset tool."""
    with command(as_json, debug) as show:
        from simshard.cli.commands import inspection

        shards = inspection.list_shards(dataset, split)
        show(shards, shards.urls)
