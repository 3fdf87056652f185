"""A restore that is killed at any step leaves the old version or the new, and all the history."""

import itertools
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from plain import Stages
from samples import contents, write_run, write_runs

from simshard.maintenance.restore import restore
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER

# Forks, so that dying at each step costs one start of Python.
KILLER = """
import os, sys
from kills import die_at
from simshard.config.settings import DatasetConfig
from simshard.maintenance.restore import restore

config = DatasetConfig(output=sys.argv[1], workers=0)
restore(config, 1)  # which imports everything
print("ready", flush=True)
for line in sys.stdin:
    if not os.fork():
        die_at(int(line))
        restore(config, 1)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def shard_files(out: Path):
    """The files of the current version and the retired ones, and the names of the public others."""
    found = contents(out, "[di]*/**/*") | contents(out, ".simshard/retired/**/*")
    return found, [name for name in contents(out) if not name.startswith(".simshard")]


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_sigkill_at_every_step_of_a_restore_loses_nothing(runs, out, tmp_path, layout):
    """The restore replaces one run and brings one back, which makes a retired shard again."""
    stages, start = Stages(runs, out), tmp_path / "start"
    write_runs(runs, range(3))
    stages.ingest(layout=layout)
    for _ in range(2):  # the second time, the ledger confirms the files
        write_run(runs, "run_0", 50)
        stages.ingest(layout=layout)
    stages.remove("run_1")
    assert list(LEDGER.require(LocalStore(out)).confirmed) == ["run_0"]
    shutil.copytree(out, start)
    versions = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    support = Path(__file__).parents[1] / "support"
    with subprocess.Popen([sys.executable, "-c", KILLER, out], cwd=support, **pipes) as killer:
        assert killer.stdout.readline() == "ready\n"
        undisturbed = shard_files(out)
        for step in itertools.count():
            shutil.rmtree(out)
            shutil.copytree(start, out)
            print(step, file=killer.stdin, flush=True)
            if (status := int(killer.stdout.readline())) == 0:
                break
            assert status == -signal.SIGKILL
            assert stages.audit().ok, step
            manifest = LocalStore(out).committed()
            versions.append(manifest.version)
            if manifest.version == 4:
                assert manifest.restored == {"run_0": 1, "run_1": 1}
                assert not LEDGER.require(LocalStore(out)).confirmed
            assert restore(stages.saved_config(), 1).version == 4
            assert shard_files(out) == undisturbed, step
    assert [version for version, _ in itertools.groupby(versions)] == [3, 4]
    assert min(versions.count(3), versions.count(4)) > 5
