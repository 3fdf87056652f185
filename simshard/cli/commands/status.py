"""The command that lists the runs' states, and the files that can be deleted."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from simshard.cli.commands.options import Debug, Json
from simshard.cli.output import as_text, command
from simshard.model.errors import UsageError

app = typer.Typer()


@app.command()
def status(
    target: Annotated[
        Path,
        typer.Argument(
            metavar="[CONFIG | DATASET]", help="A configuration, or a dataset's folder."
        ),
    ] = Path("simshard.yaml"),
    states: Annotated[
        list[str] | None,
        typer.Option("--state", metavar="STATE", help="List only these runs. May be repeated."),
    ] = None,
    deletable: Annotated[
        bool,
        typer.Option("--deletable", help="Verify shards, and print the paths that can be deleted."),
    ] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """List every run with its state and the reason, or the runs whose files can be deleted."""
    with command(as_json, debug) as show, _output_on_standard_error():
        if not deletable:
            from simshard.maintenance.status import status as run_states

            report = run_states(target, states or ())
            show(report, report.lines())
            return
        from simshard.maintenance.deletable.find import find_deletable

        if states:
            raise UsageError("--deletable lists only stored runs, so it takes no --state.")
        found = find_deletable(target, for_shell=not as_json)
        # Not even an empty line, which would be an argument of the next command.
        if as_json or found.paths:
            show(found.as_json(), found.paths)
    print(as_text(None, found.lines(), False), file=sys.stderr)
    raise typer.Exit(0 if found.ok else 1)


@contextmanager
def _output_on_standard_error() -> Iterator[None]:
    """Keep what a reader or its libraries print out of a list that may be deleted."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
