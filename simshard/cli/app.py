"""The `simshard` command. Each of its commands imports what it needs, so that `--help` is quick."""

import atexit
import gc
from typing import Annotated

import typer

from simshard.cli.commands import dataset, hub, ingest, init, status
from simshard.model.release import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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

    Exit status: 0 done, also with runs in quarantine; 1 failed, or damage or a failing sample
    found; 2 wrong usage or configuration.
    """
    # Else the collector spends over a second on Prefect's modules, as they load and at the exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


for _module in (init, ingest, status, dataset, hub):
    app.add_typer(_module.app)
