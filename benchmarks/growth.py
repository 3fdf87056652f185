"""How the cost of an ingest of one run, and the size of the history, grow with the dataset."""

import resource
import statistics
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import apart, bytes_in, show
from simshard.config.settings import Config
from simshard.flows.order import Tasks, run_stages
from simshard.maintenance.compact import compact
from simshard.model.handoffs import IngestOptions
from simshard.writing.workspace import workspace

_REPORTED = (30, 300, 1000, 3000)
# By default `serve` ingests every 10 minutes, and compacts once a day.
_INGESTS_IN_A_DAY = 144
# A figure is the mean of this many ingests, so that it includes what only some of them do.
_AVERAGED = 16


def _ingest(config: Config) -> float:
    """Ingest without Prefect or workers, and return the CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_SELF)
    with workspace(config) as executor:
        run_stages(Tasks(), config, IngestOptions(), executor)
    after = resource.getrusage(resource.RUSAGE_SELF)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _add_run(config: Config, number: int) -> None:
    config.runs.mkdir(parents=True, exist_ok=True)
    np.savez(config.runs / f"run_{number}.npz", u=np.random.default_rng(number).random(1024))


def _config_in(folder: Path) -> Config:
    return Config.model_validate({"runs": folder / "runs", "output": folder / "out", "workers": 0})


def trickle(folder: Path, compacts: bool, reported: tuple[int, ...] = _REPORTED) -> None:
    """Each ingest is in a fork of its own, so that it finds nothing of the last one in memory."""
    config, rows, times = _config_in(folder), [], []
    for count in range(1, reported[-1] + 1):
        _add_run(config, count)
        # The first does the imports, which the forks then have.
        times.append(_ingest(config) if count == 1 else apart(partial(_ingest, config)))
        if compacts and count % _INGESTS_IN_A_DAY == 0:
            apart(partial(compact, config))
        if count in reported:
            data, index, versions, private = (
                bytes_in(config.output / name) / 1e6
                for name in ("data", "index", "versions", ".simshard")
            )
            shards = len(list(config.output.glob("data/*/*.tar")))
            sizes = (f"{size:.2f}" for size in (data + index, versions, private))
            rows.append(
                [f"{count:,}", f"{statistics.mean(times[-_AVERAGED:]):.2f}", shards, *sizes]
            )
    show(
        f"One run of 8 kB for each ingest, {'compacted daily' if compacts else 'never compacted'}",
        ["ingests", "CPU seconds", "shards", "data and index, MB", "`versions/`", "`.simshard/`"],
        rows,
    )


def run(scratch: Path) -> None:
    trickle(scratch / "served", compacts=True)
    trickle(scratch / "scripted", compacts=False)
