"""Write release-a4c73ae-tables.tar.xz. Run it with an interpreter that has that commit installed:

    python make_release_tables.py

Never make the archive again with later code. It holds datasets of the case `fast`, which is in
functions.tar.gz. The release stored each table whole, and its last row as the single value.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

DATA = Path(__file__).parent
# The datasets' state records this path.
BUILD_FOLDER = Path("/tmp/simshard-release")
SETTINGS = {
    "steps": {"post_processing": ["drag", "sensors"], "times": {"end": 0.25}},
    "one": {"post_processing": ["drag"], "times": {"end": 0.25, "last": 1}},
    "end": {"post_processing": ["drag", "sensors"], "times": {"last": 1}},
    "rare": {"post_processing": ["rare"]},
}


def main(home):
    # Beside this script, which the tests import by another name.
    from make_release import without_owner

    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= {"PREFECT_HOME": home, "XDG_DATA_HOME": home}
    with tarfile.open(DATA / "functions.tar.gz") as cases:
        cases.extractall(home, filter="data")
    with tarfile.open(DATA / "release-a4c73ae-tables.tar.xz", "w:xz") as archive:
        for name, settings in SETTINGS.items():
            folder = BUILD_FOLDER / name
            shutil.copytree(Path(home, "fast"), folder / "runs/fast")
            usual = {"runs": "runs", "output": "dataset", "workers": 0}
            (folder / "simshard.yaml").write_text(json.dumps(usual | settings))
            command = [sys.executable, "-m", "simshard", "ingest"]
            subprocess.run(command, cwd=folder, env=env, check=True)
            archive.add(folder, name, filter=without_owner)
    shutil.rmtree(BUILD_FOLDER)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
