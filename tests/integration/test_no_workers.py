"""`--workers 0` reads where a debugger can reach."""

import json

from commands import finish, start
from samples import write_runs

READER = """
import os, threading, numpy

print("imported")

def read(path):
    is_main = threading.current_thread() is threading.main_thread()
    print(f"reading {path.stem} in process {os.getpid()}, main thread: {is_main}")
    return dict(numpy.load(path))
"""


def test_the_reader_runs_in_the_commands_main_thread_and_prints_beside_the_json(
    prefect_server, runs, tmp_path
):
    write_runs(runs, range(2))
    (tmp_path / "my_reader.py").write_text(READER)
    (tmp_path / "simshard.yaml").write_text("runs: runs\noutput: out\nreader: my_reader:read\n")
    command = start("ingest", "--workers", 0, "--json", cwd=tmp_path)
    result = finish(command)
    assert json.loads(result.stdout)["added"] == 2
    assert "imported" in result.stderr
    assert [line for line in result.stderr.splitlines() if line.startswith("reading")] == [
        f"reading run_{number} in process {command.pid}, main thread: True" for number in range(2)
    ]
