"""python -m benchmarks [SECTION...]"""

import argparse
import logging
import os
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

os.environ.update(DO_NOT_TRACK="1", HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")

from benchmarks import (
    batches,
    compression,
    flows,
    growth,
    hub_ranks,
    limits,
    ordinary_shards,
    peers,
    readers,
    runs_at_a_url,
    storage,
    streaming,
    structural,
    transforms,
)

logging.disable(logging.INFO)  # which importing PLAID switches on
# Imports are not timed.
for _module in (
    "simshard.writing.save_to_disk",
    "simshard.reading.dataset",
    "simshard.remote.openers",
):
    import_module(_module)

SECTIONS = {
    "peers": partial(storage.run, names=list(peers.PEERS)),
    "floor": partial(storage.run, names=["floor", "simshard", "simshard, unchecked"]),
    "ingest": flows.ingest,
    "scale": flows.scale,
    "growth": growth.run,
    "stream": streaming.run,
    "hub": hub_ranks.run,
    "url": runs_at_a_url.run,
    "limits": limits.run,
    "readers": readers.speed,
    "structural": structural.run,
    "memory": readers.memory,
    "clouds": transforms.clouds,
    "transforms": transforms.built_ins,
    "points": batches.points,
    "windows": batches.windows,
    "shards": ordinary_shards.run,
    "compression": compression.run,
}

parser = argparse.ArgumentParser(description="Print tables of medians and ratios, in Markdown.")
parser.add_argument(
    "sections", nargs="*", help=f"of {', '.join(SECTIONS)}; floor is peers without the others"
)
parser.add_argument("--scratch", type=Path, help="a folder on the disk to measure, with 15 GB free")
arguments = parser.parse_args()
if unknown := set(arguments.sections) - SECTIONS.keys():
    parser.error(f"there is no section {', '.join(unknown)}")
for _name in arguments.sections or [name for name in SECTIONS if name != "floor"]:
    with tempfile.TemporaryDirectory(dir=arguments.scratch or ".", prefix=".benchmark-") as folder:
        SECTIONS[_name](Path(folder).absolute())
