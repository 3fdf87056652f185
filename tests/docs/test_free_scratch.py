"""docs/free-scratch.md, block by block: each runs, and prints what the page shows."""

import os
import re
import subprocess
import tarfile

from commands import SIMSHARD
from configs import ingest_file
from manual import ROOT, assert_printed, text_of

import simshard


def test_the_page_deletes_the_stored_cases_and_keeps_their_samples(tmp_path):
    page = re.sub("/(scratch|data)/ramp", rf"{tmp_path}\g<0>", text_of("docs/free-scratch.md"))
    folder, printed = tmp_path / "scratch/ramp", ""
    with tarfile.open(ROOT / "tests/data/ramp.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    environment = os.environ | {"PATH": f"{SIMSHARD.parent}{os.pathsep}{os.environ['PATH']}"}
    pipes = {"stderr": subprocess.STDOUT, "text": True}

    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if language == "yaml":
            (folder / "simshard.yaml").write_text(block + "workers: 0\n")
            ingest_file(folder / "simshard.yaml")  # so that the page's ingest needs no server
        elif language == "sh":
            command = ["sh", "-ec", block]
            printed = subprocess.check_output(command, cwd=folder, env=environment, **pipes)
        else:
            assert_printed(block, printed)

    assert [path.name for path in (folder / "runs").iterdir()] == ["case_04"]
    assert len(simshard.open_dataset(tmp_path / "data/ramp")["train"]) == 3
