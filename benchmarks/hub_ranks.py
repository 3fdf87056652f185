"""Eight ranks of one node, on the tests' stand-in for the Hub, with its latency and its quotas."""

import multiprocessing
import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import simshard
from benchmarks.clouds import cloud
from benchmarks.measuring import clear, hub_variables, seconds, show

RANKS, LATENCY_SECONDS = 8, 0.05
SHARDS, PER_SHARD, POINTS = 128, 8, 32_768
SAMPLE_BYTES = POINTS * 8 * 4
SHARD_BYTES = int(PER_SHARD * SAMPLE_BYTES * 1.05)
# In shards: what the default cache holds of the default size, and what its warning asks for.
DEFAULT_ROOM, ADVISED_ROOM = 39, 80

# The loader's arguments, the cache's room, and the bytes that a sample gives the model.
CASES = {
    "whole samples, default room": ({}, DEFAULT_ROOM, SAMPLE_BYTES),
    "whole samples, advised room": ({}, ADVISED_ROOM, SAMPLE_BYTES),
    "one field": ({"features": "p"}, DEFAULT_ROOM, POINTS * 4),
    "one field, 2 workers a rank": ({"features": "p", "num_workers": 2}, DEFAULT_ROOM, POINTS * 4),
    "`points=2048`": ({"points": 2048}, DEFAULT_ROOM, 2048 * 8 * 4),
}


def _publish() -> None:
    ids = {"train": range(SHARDS * PER_SHARD)}
    simshard.save_to_disk(
        "dataset", partial(cloud, POINTS), ids, shard_size=SHARD_BYTES, num_proc=2
    )
    simshard.push_to_hub("me/cfd", "dataset", num_workers=5)


def _epoch(case: str) -> None:
    """Take one epoch on all ranks, which wait for each other after each batch as in training."""
    arguments, room, _ = CASES[case]
    context = multiprocessing.get_context("fork")
    in_step = context.Barrier(RANKS, timeout=600)

    def train(rank: int) -> None:
        warnings.simplefilter("ignore")
        dataset = simshard.open_dataset(
            "hf://datasets/me/cfd", cache="cache", cache_size=room * SHARD_BYTES
        )
        for _ in dataset["train"].loader(rank=rank, world_size=RANKS, **arguments):
            in_step.wait()

    ranks = [context.Process(target=train, args=(rank,)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))


def run(scratch: Path) -> None:
    root = Path(__file__).parents[1]
    sys.path.append(str(root / "tests" / "support"))
    from hub_standin import Hub

    rows, samples = [], SHARDS * PER_SHARD
    with Hub() as hub:
        variables = hub_variables(hub, scratch)

        def call(statement: str) -> None:
            """In a new process, since the Hub client reads its endpoint when it is imported."""
            command = [sys.executable, "-c", f"import {__name__} as this; this.{statement}"]
            subprocess.run(command, cwd=scratch, env=os.environ | variables, check=True)

        call("_publish()")
        hub.latency = LATENCY_SECONDS
        for case, (_, _, used) in CASES.items():
            clear(scratch / "cache")
            for counted in (hub.log, *hub.counted.values()):
                counted.clear()
            elapsed = seconds(lambda case=case: call(f"_epoch({case!r})"))
            moved = sum(each.size for each in hub.log) / samples
            resolves = sum("/resolve/" in each.path for each in hub.log)
            rows.append(
                [
                    case,
                    f"{len(hub.log) / samples:.2f}",
                    f"{resolves / samples:.2f} ({resolves})",
                    f"{moved / 1000:,.0f} ({moved / used:.2f})",
                    sum(each.status >= 400 for each in hub.log),
                    f"{samples / elapsed:.0f}",
                ]
            )
    columns = [
        "",
        "requests",
        "resolves (in all)",
        "kB (times those used)",
        "refusals",
        "samples/s",
    ]
    show(f"{RANKS} ranks on the Hub's stand-in, for each of {samples:,} samples", columns, rows)
