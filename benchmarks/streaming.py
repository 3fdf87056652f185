"""Streaming beside stock webdataset."""

from functools import partial
from pathlib import Path

import webdataset

import simshard
from benchmarks.measuring import apart, clear, medians, serving, show
from benchmarks.storage import facts_of, timed_read
from benchmarks.workloads import WORKLOADS, arrays_of, total


def _stock(url: str, folder: Path) -> float:
    shards = [f"{url}/{tar.relative_to(folder)}" for tar in sorted(folder.glob("data/*/*"))]
    samples = webdataset.WebDataset(shards, shardshuffle=False).decode()
    return sum(v.sum() for each in samples for k, v in each.items() if "field_" in k)


def _ours(url: str) -> float:
    train = simshard.open_dataset(url, cache=False)["train"]
    return sum(total(arrays_of(sample)) for sample in train)


def run(scratch: Path) -> None:
    folder = scratch / "dataset"
    with serving("http.server", 0, "--bind", "127.0.0.1", "--directory", folder) as url:
        reads = {
            "stock webdataset": partial(_stock, url, folder),
            "simshard, checked": partial(_ours, url),
        }
        rows = {name: [name] for name in reads}
        for workload in WORKLOADS.values():
            clear(folder)
            ids = {"train": range(workload.count)}
            apart(partial(simshard.save_to_disk, folder, workload.build, ids, num_proc=2))
            fields, _ = apart(partial(facts_of, workload))
            timed = {name: partial(timed_read, read, fields) for name, read in reads.items()}
            for name, time in medians(timed).items():
                rows[name].append(f"{time:.2f}")
    clear(folder)
    show("Streaming from a loopback HTTP server: seconds", ["", *WORKLOADS], rows.values())
