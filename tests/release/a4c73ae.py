"""What the tests of release a4c73ae share."""

import json
import tarfile

from data.make_release_a4c73ae import ARCHIVE, BUILD_FOLDER
from in_process import invoke


def unpack(folder):
    """Unpack the released campaign into `folder`, and return what the release made of it.

    The files in each `.simshard/` that name the folder that the archive was built in get the new
    one instead, so that a repair finds the runs. Nothing else is changed.
    """
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(folder, filter="data")
    for file in [*folder.glob("*/.simshard/*.json"), folder / "expected.json"]:
        file.write_bytes(file.read_bytes().replace(bytes(BUILD_FOLDER), bytes(folder)))
    return json.loads((folder / "expected.json").read_bytes())


def result_of(line, folder, status=0):
    """Run a command in `folder`, and return its JSON."""
    return json.loads(invoke(*line.split(), "--json", cwd=folder, status=status).stdout)
