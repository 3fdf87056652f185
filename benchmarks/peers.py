"""How each contender writes a workload with two processes, and reads it in a given order."""

import json
import multiprocessing
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import litdata
import numpy as np
from plaid import storage

import simshard
from benchmarks.workloads import Workload, arrays_of, total
from simshard.model.tree import Array

PROCESSES = 2


class Peer(NamedTuple):
    write: Callable[[Workload, Path], None]
    read: Callable[[Path, list[int]], float]  # the sum of every field


def _dump(workload: Workload, folder: Path, process: int) -> None:
    """One file and one sync for each process."""
    layout = {}
    with (folder / f"{process}.raw").open("wb") as file:
        for index in range(process, workload.count, PROCESSES):
            start, arrays = file.tell(), list(arrays_of(workload.build(index)))
            file.writelines(np.ascontiguousarray(value).data for _, value in arrays)
            layout[index] = start, [(name, value.dtype.str, value.size) for name, value in arrays]
        file.flush()
        os.fsync(file.fileno())
    (folder / f"{process}.json").write_text(json.dumps(layout))


def _write_floor(workload: Workload, folder: Path) -> None:
    folder.mkdir()
    with multiprocessing.get_context("fork").Pool(PROCESSES) as pool:
        pool.map(partial(_dump, workload, folder), range(PROCESSES))


def _read_floor(folder: Path, order: list[int]) -> float:
    layouts = [json.loads((folder / f"{each}.json").read_text()) for each in range(PROCESSES)]

    def arrays(index: int) -> Iterator[tuple[str, Array]]:
        start, contents = layouts[index % PROCESSES][str(index)]
        with (folder / f"{index % PROCESSES}.raw").open("rb", buffering=0) as file:
            file.seek(start)
            data = file.read(sum(np.dtype(dtype).itemsize * size for _, dtype, size in contents))
        offset = 0
        for name, dtype, size in contents:
            yield name, (value := np.frombuffer(data, dtype, size, offset))
            offset += value.nbytes

    return sum(total(arrays(index)) for index in order)


def _write_simshard(workload: Workload, folder: Path) -> None:
    ids = {"train": range(workload.count)}
    simshard.save_to_disk(folder, workload.build, ids, num_proc=PROCESSES)


def _read_simshard(verify: bool, folder: Path, order: list[int]) -> float:
    train = simshard.open_dataset(folder, verify=verify)["train"]
    return sum(total(arrays_of(train[index].to_plaid())) for index in order)


def _write_plaid(backend: str, workload: Workload, folder: Path) -> None:
    ids = {"train": list(range(workload.count))}
    storage.save_to_disk(folder, workload.build, ids, backend=backend, num_proc=PROCESSES)


def _read_plaid(folder: Path, order: list[int]) -> float:
    splits, converters = storage.init_from_disk(folder)
    return sum(total(arrays_of(converters["train"].to_plaid(splits["train"], i))) for i in order)


def _flat(workload: Workload, index: int) -> dict[str, Any]:
    steps: dict[str, list[Array]] = {}
    for name, value in arrays_of(workload.build(index)):
        steps.setdefault(name, []).append(value.ravel())
    return {name: np.concatenate(values) for name, values in steps.items()}


def _write_litdata(workload: Workload, folder: Path) -> None:
    litdata.optimize(
        partial(_flat, workload),
        list(range(workload.count)),
        str(folder),
        chunk_bytes="64MB",
        num_workers=PROCESSES,
        start_method="fork",
    )


def _read_litdata(folder: Path, order: list[int]) -> float:
    dataset = litdata.StreamingDataset(str(folder))
    return sum(total(iter(dataset[index].items())) for index in order)


PEERS = {
    "floor": Peer(_write_floor, _read_floor),
    "simshard": Peer(_write_simshard, partial(_read_simshard, True)),
    "simshard, unchecked": Peer(_write_simshard, partial(_read_simshard, False)),
    **{
        f"PLAID {backend}": Peer(partial(_write_plaid, backend), _read_plaid)
        for backend in ("cgns", "hf_datasets", "zarr")
    },
    "litdata": Peer(_write_litdata, _read_litdata),
}
