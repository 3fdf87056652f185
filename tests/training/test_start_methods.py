"""A user's functions reach loader workers that are not forked."""

import pickle
import subprocess
import sys
import threading

import pytest
from samples import sample

import simshard

SCRIPT = """
import multiprocessing, sys, threading
from typing import NamedTuple
import simshard, torch, webdataset

LOCK = threading.Lock()

class Scaled(NamedTuple):
    run: str
    value: int

def locked(batch):
    with LOCK:
        return batch.runs[0]

if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[2])
    multiprocessing.set_forkserver_preload(["torch", "simshard.training.workers", "webdataset"])
    split = simshard.open_dataset(sys.argv[1])["train"]
    calls, seen = multiprocessing.Value("i", 0), torch.zeros(1).share_memory_()

    def scale(batch, factor):
        calls.value += 1
        seen.add_(1)
        return Scaled(batch.runs[0], factor * int(batch.runs[0]))

    def load(transform):
        return list(split.loader(1, shuffle=False, num_workers=1, transform=transform))

    print(load(lambda batch: scale(batch, 7)), calls.value, int(seen))
    if sys.argv[2] == "forkserver":
        print(load(locked))
        pipeline = split.webdataset().decode().map(lambda each: each["__key__"][-1])
        print(list(webdataset.WebLoader(pipeline, batch_size=None, num_workers=1)))
"""
SCALED = "[Scaled(run='0', value=0), Scaled(run='1', value=7)] 2 2"


@pytest.mark.parametrize(
    ("method", "expected"),
    [("spawn", [SCALED]), ("forkserver", [SCALED, "['0', '1']", "['0', '1']"])],
)
def test_a_lambda_reaches_the_workers(saved, torch, tmp_path, method, expected):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, script, saved(sample(0), sample(1)).folder, method]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == expected, done.stderr


def test_a_transform_that_cannot_be_sent_is_explained(saved):
    lock = threading.Lock()
    loader = saved(sample(0)).loader(transform=lambda batch: lock)
    with pytest.raises(simshard.UsageError, match=r"cannot be sent to a worker process.*lock"):
        pickle.dumps(loader)
