"""What `data/format-2.tar.gz` holds: datasets as the first release of format version 2 wrote them.

The archive is never made again, and the samples here never change: every later release must open
it as it is. `python tests/support/format_2.py FOLDER` is how its folders were written.
"""

import io
import sys
import tarfile
from pathlib import Path

import numpy as np
from plain import Stages

import simshard

KEYS = ["s0", "v1.0/Flügel", "long/" * 25 + "key"]
EXTRAS = {"geo.stl": b"solid", "label.cls": 3}
# Shorter than the header that numpy or simshard would write.
HEADER = b"\x93NUMPY\x01\x00\x46\x00" + b"{'shape':(2,),'descr':'>i4','fortran_order':False}".ljust(
    69
)


def members(number):
    return {
        "U.npy": HEADER + b"\n" + np.array([number, -1], ">i4").tobytes(),
        "json": b'{"number": %d}' % number,
        "geo.stl": b"solid",
    }


def write_shard(path, first):
    with tarfile.open(path, "w") as tar:
        for number, key in enumerate(KEYS, first):
            for name, content in members(number).items():
                header = tarfile.TarInfo(f"{key}.{name}")
                header.size = len(content)
                tar.addfile(header, io.BytesIO(content))


if __name__ == "__main__":
    root = Path(sys.argv[1])
    ids = {"train": range(len(KEYS))}
    simshard.save_to_disk(root / "keyed", lambda n: {"__key__": KEYS[n], **members(n)}, ids)
    with_extras = simshard.Sample.from_arrays({"p": [1.5, 2.5]}, "a", EXTRAS)
    simshard.save_to_disk(root / "extras", lambda _: with_extras, {"train": [0]})
    (root / "shards").mkdir()
    write_shard(root / "shards" / "a.tar", 0)
    write_shard(root / "shards" / "b.tar", 3)
    Stages(root / "shards", root / "adopted").ingest()
    # It names the folder that it was made in.
    (root / "adopted" / ".simshard" / "settings.json").unlink()
