"""What `data/format-1.tar.gz` holds: datasets as the first release of format version 1 wrote them.

The archive is never made again, and the samples here never change: every later release must open
it as it is. `python tests/support/format_1.py FOLDER` is how its folders were written.
"""

import sys
from pathlib import Path

import numpy as np
from plain import Stages

import simshard

INFOS = {"owner": "simshard", "license": "BSD-3-Clause"}
PROBLEM = {
    "input_features": ["Global/mach"],
    "output_features": ["Base/Zone/Fields/p"],
    "train_split": {"train": [0, 1]},
    "test_split": {"test": [0]},
}
IDS = {"train": [0, 1], "test": [2]}
WAYS = {"sharded": {}, "single": {"layout": "single"}, "gzip": {"compression": "gzip"}}
INGESTED = {"ingested": {"shard_samples": 2}, "ingested_single": {"layout": "single"}}
# For each version of those, its runs in order, with the number that gives their values.
HISTORY = {1: {"a": 1, "b": 2, "c": 3}, 2: {"a": 1, "b": 5, "c": 3}, 3: {"b": 5, "c": 3}}


def saved(i):
    """Arrays of many dtypes, orders and histories, as members, shared and inline."""

    def tree(step):
        fields = {
            "p": np.arange(3) / 3 + i + step,
            "P": np.array([i, step], ">i2"),
            "still": np.asfortranarray(np.arange(6, dtype="f4").reshape(2, 3)),
            "turning": np.asfortranarray(np.arange(6.0).reshape(2, 3) + step),
            "growing": np.arange((step + 2) ** 2, dtype="u1").reshape(step + 2, -1),
            "retyped": np.ones(2, ("f2", "c8")[step]),
            "words": np.array(["a", "né"]),
            "dates": np.array([i, step], "M8[ms]"),
            "é/x": np.array([np.nan, -0.0, np.inf]),
            "late": np.array(True) if step else None,
            "empty": np.zeros((0, 3)),
        }
        mesh = {"CoordinateX": np.repeat([0.0, 1.0], 1100), "CoordinateY": np.arange(2.0) + step}
        zone = [_holding("Grid", mesh, "GridCoordinates_t"), _holding("Fields", fields)]
        zone.append(["Wall", np.arange(3, dtype="i4").reshape(1, 3), [], "IndexArray_t"])
        zone.append(["Notes", np.frombuffer(b"long " * 60, "S1"), [], "Descriptor_t"])
        zone.append(["Range", np.asfortranarray([[1, 2], [3, 4]], ">i4"), [], "IndexRange_t"])
        scalars = {"mach": np.array([0.1 * i]), "wing": np.frombuffer(b"naca", "S1")}
        base = ["Base", np.array([2, 2], "i4"), [["Zone", None, zone, "Zone_t"]], "CGNSBase_t"]
        bases = [base] if step else [base, _holding("Global", scalars, "CGNSBase_t")]
        return ["CGNSTree", None, bases, "CGNSTree_t"]

    trees = {0: tree(0), 0.1 + 0.2: tree(1), np.inf: tree(1)}
    return simshard.Sample(trees, f"run {i}", {"log.txt": f"done {i}"})


def _holding(name, arrays, label="FlowSolution_t"):
    return [name, None, [[*named, [], "DataArray_t"] for named in arrays.items()], label]


def pressure(number):
    return np.arange(3) / 7 + number


def write_run(folder, name, values):
    folder.mkdir(parents=True, exist_ok=True)
    mesh = {"points": np.eye(3)[:, :2], "triangles": np.array([[0, 1, 2]], "i4")}
    np.savez(folder / f"{name}.npz", **mesh, pressure=values, mach=0.5)


def write(folder):
    for name, options in WAYS.items():
        simshard.save_to_disk(folder / name, saved, IDS, INFOS, pb_defs={"p": PROBLEM}, **options)
    for dataset, settings in INGESTED.items():
        stages = Stages(folder / "runs", folder / dataset)
        for name, number in {**HISTORY[1], "diverged": np.nan}.items():
            write_run(stages.runs, name, pressure(number))
        stages.ingest(**settings)
        write_run(stages.runs, "b", pressure(HISTORY[2]["b"]))
        stages.ingest(**settings)
        stages.remove("a")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
