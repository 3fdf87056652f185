"""Write release-a4c73ae-misread.tar.xz. Run it with an interpreter that has that commit installed:

    python make_release_misread.py

Never make the archive again with later code. It holds runs that the release read otherwise than
today's code does, each folder with its dataset and its configuration:

    jobs/    run_1 has a job's log, whose local path the release stored in a note
    grids/   netCDF-4 files, which the release read as plain HDF5
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

ARCHIVE = Path(__file__).with_name("release-a4c73ae-misread.tar.xz")
# The datasets' state records this path.
BUILD_FOLDER = Path("/tmp/simshard-release")
# A whole second, which the archive keeps exactly.
WRITTEN = 1_700_000_000


def pressure_of(number):
    return np.arange(12.0).reshape(3, 4) + 100 * number


def write_job(folder, number):
    folder.mkdir(parents=True)
    points = np.column_stack([np.arange(4.0), np.zeros(4)])
    np.savez(folder / "flow.npz", time=[0.0, 1.0, 2.0], points=points, p=pressure_of(number))
    if number == 1:
        (folder / "job.e").write_text("/home/bob/job.sh: line 3: a warning")


def write_grid(path, number):
    import netCDF4

    path.parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", 3)
        file.createDimension("x", 4)
        file.createVariable("time", "f8", "time")[:] = [0, 1, 2]
        file.createVariable("p", "f8", ("time", "x"))[:] = pressure_of(number)


def main(home):
    # Beside this script, which the tests import by another name.
    from make_release import without_owner

    for number in range(3):
        write_job(BUILD_FOLDER / f"jobs/runs/run_{number}", number)
        write_grid(BUILD_FOLDER / f"grids/runs/run_{number}.nc", number)
    for path in BUILD_FOLDER.rglob("*"):
        os.utime(path, (WRITTEN, WRITTEN))
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= {"PREFECT_HOME": home, "XDG_DATA_HOME": home}
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for folder in sorted(BUILD_FOLDER.iterdir()):
            (folder / "simshard.yaml").write_text("runs: runs\noutput: dataset\nworkers: 0\n")
            program = Path(sys.executable).with_name("simshard")
            subprocess.run([program, "ingest"], cwd=folder, env=env, check=True)
            archive.add(folder, folder.name, filter=without_owner)
    shutil.rmtree(BUILD_FOLDER)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
