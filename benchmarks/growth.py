"""How the cost of an ingest of one run, and the size of the history, grow with the dataset."""

import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.flows import idle_server
from benchmarks.measuring import apart, bytes_in, seconds, show
from simshard.config.settings import Config
from simshard.flows.order import Tasks, run_stages
from simshard.maintenance.compact import compact
from simshard.model.handoffs import IngestOptions
from simshard.writing.workspace import workspace

_REPORTED = (30, 300, 1000, 3000)
# By default `serve` ingests every 10 minutes, and compacts once a day.
_INGESTS_IN_A_DAY = 144
# The stages' figure is the mean of this many ingests, so that it has what only some of them do.
_AVERAGED = 16
# So many of the ingests before each report are whole commands, and their median is shown.
_COMMANDS = 3


def _seconds(who: int, step: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds of CPU, and those on the clock."""
    before = resource.getrusage(who)
    clock = seconds(step)
    after = resource.getrusage(who)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, clock


def _stages(config: Config) -> tuple[float, float]:
    """Ingest without Prefect or workers, and time that."""

    def ingest() -> None:
        with workspace(config) as executor:
            run_stages(Tasks(), config, IngestOptions(), executor)

    return _seconds(resource.RUSAGE_SELF, ingest)


def _command(config: Config, env: dict[str, str]) -> tuple[float, float]:
    """Run `simshard ingest`, and time it with its workers."""
    command = [sys.executable, "-m", "simshard", "ingest", config.runs, config.output]
    ingest = partial(subprocess.run, command, env=env, check=True, capture_output=True)
    return _seconds(resource.RUSAGE_CHILDREN, ingest)


def _sizes(dataset: Path) -> list[str]:
    names = ("data", "index", "versions", ".simshard")
    return [f"{bytes_in(dataset / name) / 1e6:.2f}" for name in names]


def trickle(folder: Path, env: dict[str, str], compacts: bool, last: int = _REPORTED[-1]) -> None:
    """Each ingest is a process of its own, so that it finds nothing of the last one in memory."""
    config = Config(runs=folder / "runs", output=folder / "dataset", workers=0)
    config.runs.mkdir(parents=True)
    rows, stages, commands = [], [], []
    for count in range(1, last + 1):
        np.savez(config.runs / f"run_{count}.npz", u=np.random.default_rng(count).random(1024))
        if count == 1:
            _stages(config)  # for the imports, which the forks then have
        elif any(0 <= reported - count < _COMMANDS for reported in _REPORTED):
            commands.append(_command(config, env))
        else:
            stages.append(apart(partial(_stages, config)))
        if compacts and count % _INGESTS_IN_A_DAY == 0:
            apart(partial(compact, config))
        if count in _REPORTED:
            times = np.median(commands[-_COMMANDS:], axis=0), np.mean(stages[-_AVERAGED:], axis=0)
            shards = len(list(config.output.glob("data/*/*.tar")))
            row = [
                f"{count:,}",
                *(f"{cpu:.2f} ({clock:.2f})" for cpu, clock in times),
                f"{shards:,}",
            ]
            rows.append(row + _sizes(config.output))
    show(
        f"One run of 8 kB for each ingest, {'compacted daily' if compacts else 'never compacted'}, "
        "in seconds of CPU (on the clock) and MB",
        ["ingests", "command", "stages", "shards", "data", "index", "versions", ".simshard"],
        rows,
    )


def run(scratch: Path) -> None:
    with idle_server(scratch) as (_, env):
        trickle(scratch / "served", env, compacts=True)
        trickle(scratch / "scripted", env, compacts=False)
