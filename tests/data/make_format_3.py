"""Write format-3.tar.xz, a dataset with a restored run.

The archive stands for what users have on their disks, so it is never made again.
"""

import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from simshard.config.settings import Config
from simshard.flows.order import Tasks, run_stages
from simshard.maintenance.restore import restore
from simshard.model.handoffs import IngestOptions
from simshard.writing.workspace import workspace


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


with tempfile.TemporaryDirectory() as scratch:
    runs, output = Path(scratch, "runs"), Path(scratch, "dataset")
    runs.mkdir()
    config = Config(runs=runs, output=output, workers=0)
    for values in ({"run_0": 0, "run_1": 1}, {"run_0": 50}):
        for run, value in values.items():
            np.savez(runs / f"{run}.npz", u=[value, value + 0.5])
        with workspace(config) as executor:
            run_stages(Tasks(), config, IngestOptions(), executor)
    restore(config, 1)
    (output / ".simshard/settings.json").unlink()  # it has this machine's paths
    shutil.rmtree(output / ".simshard/writer")  # and this its name
    with tarfile.open(Path(__file__).with_name("format-3.tar.xz"), "w:xz") as archive:
        archive.add(output, "dataset", filter=anonymous)
