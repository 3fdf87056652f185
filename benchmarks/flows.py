"""What Prefect costs an ingest, and streaming beside stock webdataset."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import simshard
from benchmarks.measuring import apart, clear, median, seconds, show
from benchmarks.workloads import WORKLOADS, arrays_of, total

_WITHOUT_PREFECT = (
    "import sys; from benchmarks.stages import ingest_without_prefect as f; f(*sys.argv[1:])"
)


@contextmanager
def _serving(*arguments: object, **options: object) -> Iterator[str]:
    """The first address that the server prints."""
    command = [sys.executable, "-u", "-m", *map(str, arguments)]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, **quiet, **options) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


def ingest(scratch: Path) -> None:
    runs, out = scratch / "campaign", scratch / "dataset"
    runs.mkdir()
    for number in range(100):
        np.savez(runs / f"run_{number}.npz", u=np.random.default_rng(number).random(2_500_000))
    (scratch / "idle").mkdir()
    (scratch / "idle.yaml").write_text("runs: idle\noutput: unused\nschedule: {ingest: never}\n")
    env = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")}
    env["PREFECT_HOME"] = str(scratch / "prefect")

    def timed(*arguments: object) -> float:
        clear(out)
        command = [sys.executable, *map(str, arguments), runs, out]
        return seconds(partial(subprocess.run, command, env=env, check=True, capture_output=True))

    with _serving("simshard", "serve", scratch / "idle.yaml", "--port", 0, env=env):
        plain = median(partial(timed, "-c", _WITHOUT_PREFECT))
        whole = median(partial(timed, "-m", "simshard", "ingest"))
    clear(runs)
    clear(out)
    rows = [["The stages without Prefect", f"{plain:.1f}"], ["`simshard ingest`", f"{whole:.1f}"]]
    show("Ingesting 2 GB against a running server, each as a whole command", ["", "seconds"], rows)


def stream(scratch: Path) -> None:
    import webdataset

    folder, rows = scratch / "dataset", [["stock webdataset"], ["simshard, checked"]]

    def stock(url: str) -> float:
        shards = [f"{url}/{tar.relative_to(folder)}" for tar in sorted(folder.glob("data/*/*"))]
        samples = webdataset.WebDataset(shards, shardshuffle=False).decode()
        return sum(v.sum() for each in samples for k, v in each.items() if "field_" in k)

    def ours(url: str) -> float:
        train = simshard.open_dataset(url, cache=False)["train"]
        return sum(total(arrays_of(sample)) for sample in train)

    with _serving("http.server", 0, "--bind", "127.0.0.1", "--directory", folder) as url:
        for workload in WORKLOADS.values():
            clear(folder)
            ids = {"train": range(workload.count)}
            apart(partial(simshard.save_to_disk, folder, workload.build, ids, num_proc=2))
            for row, read in zip(rows, (stock, ours), strict=True):
                row.append(f"{median(partial(apart, partial(seconds, partial(read, url)))):.2f}")
    clear(folder)
    show("Streaming from a loopback HTTP server: seconds", ["", *WORKLOADS], rows)
