"""Writes the demo's runs, parameter table and configuration, as a user would have them."""

import itertools
import shlex
from pathlib import Path

import numpy as np

from simshard.cli.demo_solver import END_TIME, solve
from simshard.execution import progress
from simshard.model.errors import UsageError

_DIVERGES, _CUT_SHORT = "run_013", "run_027"
_HEADING = "# The simshard demo: a hot spot that drifts and spreads over a plate.\n"
_CONFIG = f"""{_HEADING}
runs: runs                  # each entry of this folder is one run
output: dataset
parameters: parameters.csv  # joined by run id, into each sample's Global
shard_size: 2MB             # small, to show several shards; the default is 512MB

splits:
  fractions: {{train: 0.8, test: 0.2}}

checks:
  required: [temperature]
  end_time: {END_TIME}             # a run that stops before this is cut short

infos:
  license: cc0-1.0
  data_description: Advection and diffusion of heat on the unit square.
"""


def write_campaign(folder: Path) -> Path:
    """Write whatever the folder lacks, and return the configuration's path."""
    config, table = folder / "simshard.yaml", folder / "parameters.csv"
    is_demo = config.is_file() and config.read_bytes().startswith(_HEADING.encode())
    if folder.is_file() or (any(folder.glob("[!.]*")) and not is_demo):
        raise UsageError(f"{folder} holds other files. Give the demo a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if not is_demo:
        config.write_text(_CONFIG)

    grid = itertools.product((0.005, 0.01, 0.02), (0.1, 0.2, 0.3), (0, 45, 135, 250))
    runs = {f"run_{number:03d}": values for number, values in enumerate(grid)}
    # A slipped decimal point, which takes the scheme past its stability limit.
    runs[_DIVERGES] = (1.0, *runs[_DIVERGES][1:])
    if not table.exists():
        rows = [("run", "diffusivity", "speed", "angle"), *((run, *v) for run, v in runs.items())]
        table.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))

    (folder / "runs").mkdir(exist_ok=True)
    unsolved = [run for run in runs if not (folder / "runs" / f"{run}.npz").exists()]
    progress.expect("simulate", len(unsolved), "runs")
    for run in unsolved:
        arrays = solve(*runs[run], until=0.4 * END_TIME if run == _CUT_SHORT else END_TIME)
        # Hidden until it is whole, as a run must be.
        unfinished = folder / "runs" / ".unfinished.npz"
        np.savez(unfinished, **arrays)  # type: ignore[arg-type]
        unfinished.replace(folder / "runs" / f"{run}.npz")
        progress.advance("simulate")
    return config


def next_steps(folder: Path, quarantined: set[str]) -> list[str]:
    """Return the lines that tell the user what to try after the demo."""
    planned = f"That is as planned: {_DIVERGES} diverged, and {_CUT_SHORT} stopped early. "
    dataset, config = (shlex.quote(str(folder / name)) for name in ("dataset", "simshard.yaml"))
    return [
        "",
        f"{planned if quarantined == {_DIVERGES, _CUT_SHORT} else ''}Try next:",
        f"  simshard status {config}",
        f"  simshard info {dataset}",
        f"  simshard verify {dataset}",
        f"  simshard report {dataset}",
        f"  simshard serve {config}",
        f"  simshard publish {dataset} YOUR_NAME/demo",
        f"  Set end_time to 0.4 in {config}, which lets {_CUT_SHORT} in:",
        f"    simshard ingest {config}",
        "  In Python:",
        "    import simshard",
        f'    sample = simshard.open_dataset({str(folder / "dataset")!r})["train"][0]',
        '    sample["temperature", 0.5], sample["diffusivity"]',
    ]
