"""What Prefect costs an ingest, and how its tasks grow with the runs."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx2
import numpy as np

from benchmarks.measuring import clear, medians, seconds, serving, show

_WITHOUT_PREFECT = (
    "import sys; from benchmarks.stages import ingest_without_prefect as f; f(*sys.argv[1:])"
)


def _write_runs(folder: Path, numbers: range, values: int) -> None:
    folder.mkdir(exist_ok=True)
    for number in numbers:
        np.savez(folder / f"run_{number}.npz", u=np.random.default_rng(number).random(values))


@contextmanager
def idle_server(scratch: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """A server's address, and the environment in which commands find it."""
    (scratch / "idle").mkdir()
    (scratch / "idle.yaml").write_text("runs: idle\noutput: unused\nschedule: {ingest: never}\n")
    env = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")}
    env["PREFECT_HOME"] = str(scratch / "prefect")
    with serving("simshard", "serve", scratch / "idle.yaml", "--port", 0, env=env) as url:
        yield url, env


@contextmanager
def _server(scratch: Path) -> Iterator[tuple[str, Callable[..., float]]]:
    """Its address, and what times a Python command from `runs` to a new `dataset` beside it."""

    def timed(*arguments: str) -> float:
        clear(scratch / "dataset")
        command = [sys.executable, *arguments, scratch / "runs", scratch / "dataset"]
        return seconds(partial(subprocess.run, command, env=env, check=True, capture_output=True))

    with idle_server(scratch) as (url, env):
        yield url, timed


def ingest(scratch: Path) -> None:
    _write_runs(scratch / "runs", range(100), 2_500_000)
    with _server(scratch) as (_, timed):
        times = medians(
            {
                "The stages without Prefect": partial(timed, "-c", _WITHOUT_PREFECT),
                "`simshard ingest`": partial(timed, "-m", "simshard", "ingest"),
            }
        )
    rows = [[what, f"{elapsed:.1f}"] for what, elapsed in times.items()]
    show("Ingesting 2 GB against a running server, each as a whole command", ["", "seconds"], rows)


def scale(scratch: Path) -> None:
    rows, written, counted = [], 0, 0
    with _server(scratch) as (url, timed):
        for count in (10_000, 100_000):
            _write_runs(scratch / "runs", range(written, count), 1024)
            elapsed = timed("-m", "simshard", "ingest")
            time.sleep(10)  # the server records task runs a little after they end
            (password,) = scratch.glob("prefect/simshard-*/password-*")
            login = tuple(password.read_text().strip().split(":"))
            answer = httpx2.post(f"{url}/api/task_runs/count", json={}, auth=login)
            tasks = answer.raise_for_status().json()
            shards = len(list(scratch.glob("dataset/data/*/*.tar")))
            rows.append([f"{count:,}", f"{elapsed:.1f}", shards, tasks - counted])
            written, counted = count, tasks
    show("Ingesting runs of 8 kB", ["runs", "seconds", "shards", "Prefect tasks"], rows)
