"""Write release-a4c73ae.tar.xz. Run it with an interpreter that has that commit installed:

    python make_release_a4c73ae.py

Never make the archive again with later code: it is the record of what the release wrote. It holds

    runs/, parameters.csv, physics.py   a campaign, and its own transform and check
    archive/   the runs as they are, after two ingests and a removal. run_02 was replaced, run_04
               has a NaN and is in quarantine, run_05 is accepted, and run_07 is removed
    cloud/     the runs as shuffled points, large enough to be checked in chunks
    edges/     derived from the archive, and read again after a change of its recipe
    excerpt/   two runs, by a recipe whose `exclude` has an absolute path
    *.yaml     the configuration of each of these datasets
    spare/     further runs, and another result for run_01
    expected.json   loaders' states, a record of damage, and the shards at each later step

The tests import `arrays_of`, `parameters_of`, `loader_of` and `summary_of` from here.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import simshard

ARCHIVE = Path(__file__).with_name("release-a4c73ae.tar.xz")
# The datasets' state records this path.
BUILD_FOLDER = Path("/tmp/simshard-release")
# With fewer, a float64 field of a cloud has no chunks.
NUM_POINTS = 8192
PHYSICS = '''\
import simshard


def add_load(sample):
    """Multiply the pressure by a parameter."""
    sample["load"] = sample["pressure"] * sample["mach"]
    return sample


def is_subsonic(sample):
    if sample["mach"] >= 1:
        raise simshard.Reject("supersonic")
'''
# A parent comes before the dataset that is derived from it.
CONFIGS = {
    "archive": """\
runs: runs
parameters: parameters.csv
shard_samples: 6
splits:
  fractions: {train: 0.75, test: 0.25}
checks:
  fields: {heat: {min: 0}}
  functions: [physics:is_subsonic]
  accept: [run_05]
retention: {versions: 2}
infos: {owner: lab, license: cc0-1.0, data_description: Three squares in a row.}
""",
    "cloud": """\
runs: runs
parameters: parameters.csv
exclude: [run_04.npz]
fields: [pressure]
times: {last: 1}
shard_samples: 8
transforms:
  - physics:add_load
  - point_cloud: {seed: 3}
""",
    "edges": """\
runs: archive
where: mach > 0.1
fields: {include: [pressure, heat], rename: {pressure: p}}
transforms: [surface, geometry]
""",
    "excerpt": """\
runs: runs
exclude: [/scratch/campaign/runs/junk, "run_0[2-9].npz", "run_1[1-9].npz", run_00.npz]
fields: [heat]
""",
}
LOADERS = {
    "points": {"batch_size": 2, "seed": 5, "points": 100},
    "pieces": {"batch_size": 4, "seed": 1, "points": 3000, "pieces": True},
    "windows": {"batch_size": 2, "window": 2, "gap": 2, "features": ["pressure"]},
    "mixture": {"batch_size": 3, "times": -1, "features": ["mach"], "rank": 1, "world_size": 2},
}


def arrays_of(number):
    """Return a run's arrays: three squares, among many points. Every value is exact in binary."""
    index, time = np.arange(NUM_POINTS), np.array([0.0, 0.25, 0.5, 0.75])
    return {
        "points": np.stack([index % 64, index // 64], axis=1) / 64,
        "quads": np.array([0, 1, 65, 64], np.int32) + np.arange(3, dtype=np.int32)[:, None],
        "time": time,
        "pressure": index % 4 / 8 + number + time[:, None],
        "heat": np.array([-1 if number == 5 else 1, 2, number], np.float32),
    }


def parameters_of(number):
    """Return a run's row of the parameter table."""
    return {"mach": (2 * number + 1) / 32, "material": ("сталь", "béton", "铝")[number % 3]}


def loader_of(folder, name):
    """Return one of `LOADERS`, on the datasets in `folder`."""
    archive, cloud, edges = (
        simshard.open_dataset(folder / dataset)["train"]
        for dataset in ("archive", "cloud", "edges")
    )
    splits = {"windows": archive, "mixture": simshard.mix([archive, edges], weights=[3, 1])}
    return splits.get(name, cloud).loader(**LOADERS[name])


def summary_of(batch, name):
    """Return which items and which points a batch of one of `LOADERS` has."""
    summary = {
        "runs": list(batch.runs),
        "times": batch.times.tolist(),
        "valid": batch.valid.tolist(),
        "sources": batch.sources.tolist(),
    }
    if "points" in LOADERS[name]:
        summary["indices"] = batch.indices[:, :100].tolist()
    return summary


def interrupted_epoch(name):
    loader = loader_of(BUILD_FOLDER, name)
    loader.set_epoch(2)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    rest = [summary_of(batch, name) for batch in batches]
    return {"state": state, "rest": rest, "next": [summary_of(batch, name) for batch in loader]}


def write_run(folder, number, variant=0):
    path, arrays = folder / f"run_{number:02d}.npz", arrays_of(number + variant)
    if number == 4:
        arrays["pressure"][-1, 5] = np.nan
    np.savez_compressed(path, **arrays)
    # Whole seconds, which a tar keeps exactly. A run's fingerprint includes this time.
    modified = 1_700_000_000 + number + variant
    os.utime(path, (modified, modified))


def main(home):
    # Beside this script, which the tests import by another name.
    from make_release import shards_of, without_owner

    def command(*arguments, status=0):
        env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        env |= {"PREFECT_HOME": home, "XDG_DATA_HOME": home}
        program = Path(sys.executable).with_name("simshard")
        done = subprocess.run([program, *arguments], cwd=BUILD_FOLDER, env=env, check=False)
        assert done.returncode == status

    def state_of_all():
        return {name: shards_of(BUILD_FOLDER / name) for name in CONFIGS}

    runs, spare = BUILD_FOLDER / "runs", BUILD_FOLDER / "spare"
    for folder in (BUILD_FOLDER, runs, spare):
        folder.mkdir()
    (BUILD_FOLDER / "physics.py").write_text(PHYSICS)
    for name, text in CONFIGS.items():
        (BUILD_FOLDER / f"{name}.yaml").write_text(f"{text}output: {name}\nworkers: 0\n")
    rows = [["run", *parameters_of(0)]]
    rows += [[f"run_{number:02d}", *parameters_of(number).values()] for number in range(13)]
    table = "".join(",".join(map(str, row)) + "\n" for row in rows)
    (BUILD_FOLDER / "parameters.csv").write_text(table, encoding="utf-8")

    for number in range(9):
        write_run(runs, number)
    command("ingest", "archive.yaml")
    for number, variant in ((2, 100), (9, 0), (10, 0)):
        write_run(runs, number, variant)
    command("ingest", "archive.yaml")
    command("remove", "archive", "run_07")
    for name in ("cloud", "edges", "excerpt"):
        command("ingest", f"{name}.yaml")
    with (BUILD_FOLDER / "edges.yaml").open("a") as file:
        file.write("float32: true\n")
    command("ingest", "edges.yaml", "--reread")
    for number, variant in ((1, 100), (11, 0), (12, 0)):
        write_run(spare, number, variant)

    packed = Path(shutil.copytree(BUILD_FOLDER, Path(home) / "packed"))
    expected = {
        "release": simshard.__version__,
        "runs": {
            name: {
                split_name: [sample.run for sample in split]
                for split_name, split in simshard.open_dataset(BUILD_FOLDER / name).items()
            }
            for name in CONFIGS
        },
        "loaders": {name: interrupted_epoch(name) for name in LOADERS},
        "stored": state_of_all(),
    }

    (BUILD_FOLDER / "cloud" / expected["stored"]["cloud"][0]["tar"][0]).unlink()
    command("verify", "cloud.yaml", status=1)
    expected["damage.json"] = (BUILD_FOLDER / "cloud/.simshard/damage.json").read_text()
    command("verify", "cloud.yaml", "--repair")

    shutil.copytree(spare, runs, dirs_exist_ok=True)
    for name in CONFIGS:
        command("ingest", f"{name}.yaml")
    expected["grown"] = state_of_all()
    for name in CONFIGS:
        command("compact", name)
    expected["compacted"] = state_of_all()
    (packed / "expected.json").write_text(json.dumps(expected))

    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(packed.iterdir()):
            archive.add(path, path.name, filter=without_owner)
    shutil.rmtree(BUILD_FOLDER)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
