"""A reader that counts its calls, and short views of what an ingest did."""

import numpy as np

import simshard

NAN = np.full(16, np.nan)

COUNTING_READER = """
import numpy

def read(path):
    with open(path.parents[1] / "reads", "a") as log:
        log.write(path.stem + "\\n")
    tries = (path.parents[1] / "reads").read_text().split().count(path.stem)
    {fault}
    with numpy.load(path) as arrays:
        return dict(arrays)
"""


def reads(runs):
    return sorted((runs.parent / "reads").read_text().split())


def stored(out, split="train"):
    return [sample.run for sample in simshard.open_dataset(out)[split]]


def reasons(report):
    return {held.run: held.reason for held in report.quarantined}
