"""`simshard verify`."""

import json

from in_process import invoke
from samples import flip, sample

import simshard


def test_verify_names_the_shard_and_the_sample(out, tmp_path):
    simshard.save_to_disk(out, sample, {"train": range(3)})
    assert "all 3 samples in 1 shard" in invoke("verify", "out", cwd=tmp_path).stdout
    (shard,) = out.glob("data/train/*")
    flip(shard, -1400)
    shown = invoke("verify", "out", cwd=tmp_path, status=1).stdout
    assert shard.name in shown
    assert "affected: sample_000000002 (run 2)\n" in shown
    assert not json.loads(invoke("verify", "out", "--json", cwd=tmp_path, status=1).stdout)["ok"]
