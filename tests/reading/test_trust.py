"""A dataset's files cannot run a command or exhaust the memory."""

import io
import json
import os
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
import webdataset
from networks import skip_waits
from samples import assert_same, sample

import simshard
from simshard.codec.checksums import checksum, to_json
from simshard.codec.description import npy_header
from simshard.codec.extras import StoredExtras
from simshard.model.manifest import Manifest
from simshard.store.base import manifest_bytes
from simshard.store.local import LocalStore
from simshard.store.shard_writer import tar_header


@pytest.fixture
def saved(out, monkeypatch, tmp_path):
    monkeypatch.setenv("SIMSHARD_CACHE", str(tmp_path / "cache"))
    simshard.save_to_disk(out, sample, {"train": range(3)})
    return out


def forge(folder, manifest=None, description=None):
    """Edit the manifest, or the first description, and make every checksum fit again."""
    document = LocalStore(folder).manifest().model_dump()
    shard = document["splits"]["train"]["shards"][0]
    if description:
        tar, index = (folder / shard[kind]["path"] for kind in ("tar", "index"))
        entries = json.loads(index.read_bytes())
        data, entry = tar.read_bytes(), entries["samples"][0]
        described = json.loads(data[512 : 512 + entry["json_size"]])
        description(described)
        text = to_json(described)
        entry.update(start=len(data) - 512, json_size=len(text), json_xxh3=checksum(text))
        entry["end"] = len(data + text)
        for kind, content in (("tar", data + text), ("index", to_json(entries))):
            (folder / shard[kind]["path"]).write_bytes(content)
            shard[kind].update(size=len(content), xxh3=checksum(content))
    if manifest:
        manifest(shard)
        document["splits"]["train"]["num_samples"] = shard["num_samples"]
    (folder / "manifest.json").write_bytes(manifest_bytes(Manifest.model_validate(document)))


def test_a_pipe_runs_only_when_the_caller_opts_in(saved, tmp_path, monkeypatch):
    url = f"pipe:touch {tmp_path}/ran; cat {saved}/{{}}"
    with pytest.raises(ValueError, match="pass gopen=True"):
        simshard.open_dataset(url)
    with monkeypatch.context() as patch:
        patch.setattr(webdataset.utils, "enforce_security", True)
        with pytest.raises(ValueError, match="WDS_SECURE"):
            simshard.open_dataset(url, gopen=True)
    assert not (tmp_path / "ran").exists()
    for cache in (False, True):
        train = simshard.open_dataset(url, gopen=True, cache=cache)["train"]
        assert_same(sample(2), train[2])
        assert [each.run for each in train] == ["0", "1", "2"]


def test_a_pipe_that_fails_or_ends_early_is_an_error_that_hides_the_command(saved, monkeypatch):
    skip_waits(monkeypatch)
    url = f"pipe:case {{}} in *.tar) head -c 6000;; *) cat;; esac < {saved}/{{}} # secret"
    with pytest.raises(simshard.DamageError, match="cut short"):
        list(simshard.open_dataset(url, gopen=True)["train"])
    with pytest.raises(simshard.SimshardError, match="the pipe: URL") as caught:
        simshard.open_dataset("pipe:exit 3 # secret {}", gopen=True)
    assert "secret" not in str(caught.value)


def test_a_custom_scheme_also_needs_the_callers_word(saved, monkeypatch):
    opened = []

    def opener(url, mode, bufsize):
        opened.append(url)
        return (saved / url.removeprefix("vault://cfd/")).open(mode)

    monkeypatch.setitem(webdataset.gopen_schemes, "vault", opener)
    with pytest.raises(ValueError, match="pass gopen=True"):
        simshard.open_dataset("vault://cfd")
    assert opened == []
    assert_same(sample(1), simshard.open_dataset("vault://cfd", gopen=True)["train"][1])


@pytest.mark.parametrize("path", ["pipe:touch ran", "data/x;touch ran", "data/$(touch ran)"])
def test_a_manifest_cannot_put_a_command_into_the_callers_pipe(saved, monkeypatch, path):
    monkeypatch.chdir(saved)
    document = json.loads((saved / "manifest.json").read_bytes())
    document["splits"]["train"]["shards"][0]["index"]["path"] = path
    (saved / "manifest.json").write_text(json.dumps(document))
    with pytest.raises(simshard.DamageError, match="not a path inside"):
        simshard.open_dataset("pipe:cat {}", gopen=True)["train"][0]
    assert not (saved / "ran").exists()


SECURE = """
import sys, simshard
simshard.save_to_disk("copy", generators={"train": lambda: simshard.open_dataset("out")["train"]})
for where in ("copy", sys.argv[1]):
    train = simshard.open_dataset(where)["train"]
    print(len(list(train)), len(list(train.webdataset().decode())), len(list(train.loader(1))))
try:
    simshard.open_dataset("pipe:cat out/{}", gopen=True)
except ValueError as error:
    print(error)
"""


def test_under_wds_secure_all_works_but_gopen(hub, saved):
    command = [sys.executable, "-c", SECURE, hub.serve(saved)]
    printed = subprocess.check_output(
        command, cwd=saved.parent, env=os.environ | {"WDS_SECURE": "1"}, text=True
    )
    assert printed == "3 3 3\n3 3 3\nWDS_SECURE is set, which forbids gopen=True.\n"


@pytest.mark.parametrize(
    "edit",
    [
        lambda shard: shard.update(num_samples=10**15),
        lambda shard: shard.update(num_samples=10**6),
        lambda shard: shard["tar"].update(size=10**18),
        lambda shard: shard["index"].update(size=10**12),
    ],
)
def test_a_manifest_that_claims_absurd_sizes_is_refused_at_once(hub, saved, edit):
    forge(saved, manifest=edit)
    for where in (saved, hub.serve(saved)):
        with pytest.raises(simshard.DamageError, match="cannot be true"):
            simshard.open_dataset(where)


def huge_block(description):
    description["members"][0]["blocks"][0][1] = 10**11


def huge_shape(description):
    next(f for f in description["features"] if f["kind"] == "field")["arrays"][0]["shape"] = [
        10**11
    ]


@pytest.mark.parametrize("edit", [huge_block, huge_shape])
def test_a_description_that_claims_absurd_sizes_allocates_nothing(hub, saved, edit):
    forge(saved, lambda shard: shard["tar"].update(size=10**12), edit)
    splits = [simshard.open_dataset(where)["train"] for where in (saved, hub.serve(saved))]
    tracemalloc.start()
    try:
        for split in splits:
            with pytest.raises(simshard.DamageError, match=r"cut short|claims the shape"):
                split[0]
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_an_npy_header_that_claims_absurd_sizes_is_refused():
    claim = npy_header("<f8", [10**12], False) + bytes(8)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("x.npy", claim)
    for name, data in (("a.npy", claim), ("a.npz", archive.getvalue())):
        with pytest.raises(simshard.DamageError, match="claims to hold 8,000,000,000,000"):
            StoredExtras({name: data})[name]
    honest = io.BytesIO()
    np.savez_compressed(honest, x=np.zeros(10**6))
    assert StoredExtras({"a.npz": honest.getvalue()})["a.npz"]["x"].size == 10**6


def test_a_dataset_in_plaids_flat_form_cannot_claim_absurd_sizes_either(tmp_path):
    claim = npy_header("<f8", [10**12], False)
    files = {
        "cgns_types.yaml": b"p: DataArray_t",
        "constants/train/layout.json": b"{}",
        "data/train.tar": tar_header("sample_000000000.p.npy", len(claim))
        + claim.ljust(1536, b"\0"),
    }
    for count, message in [(10**12, "no valid num_samples"), (1, "claims to hold")]:
        infos = b"{storage_backend: webdataset, num_samples: {train: %d}}" % count
        for name, data in (files | {"infos.yaml": infos}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        with pytest.raises(simshard.DamageError, match=message):
            simshard.open_dataset(tmp_path)["train"][0]


def test_a_pipeline_never_hands_a_pickle_to_webdatasets_decoder(saved):
    forge(saved, description=lambda described: described["members"][0].update(name="x.pkl"))
    with pytest.raises(simshard.DamageError, match="never stores"):
        next(iter(simshard.open_dataset(saved)["train"].webdataset().decode()))
