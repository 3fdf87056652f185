"""Files attached to samples."""

import io
import json
import pickle

import numpy as np
import PIL.Image
import pytest
from samples import contents, flip, sample, write_runs

import simshard

RGB = np.random.default_rng(0).integers(0, 256, (8, 6, 3), dtype=np.uint8)
EXTRAS = {
    "preview.png": RGB,
    "Mask.PNG": RGB[..., 0],
    "overlay.png": np.dstack([RGB, RGB[..., 0]]),
    "photo.jpg": PIL.Image.new("RGB", (4, 4), "white"),
    "solver.log.txt": "résidu 1e-9\n",
    "settings.json": {"cfl": 0.1 + 0.2, "scheme": None},
    "residuals.npy": np.geomspace(1, 1e-9, 5),
    "probes.npz": {"lift": np.arange(3)},
}


def save(out, extras):
    simshard.save_to_disk(
        out, lambda _: simshard.Sample(sample(0).data, extras=extras), {"train": [0]}
    )
    return simshard.open_dataset(out)["train"]


def test_each_kind_comes_back_decoded(out):
    train = save(out, EXTRAS)
    extras = train[0].extras
    assert set(extras) == set(EXTRAS)
    for name in ("preview.png", "Mask.PNG", "overlay.png", "residuals.npy"):
        assert (extras[name].dtype, extras[name].tolist()) == (
            EXTRAS[name].dtype,
            EXTRAS[name].tolist(),
        )
    assert all(extras[name] == EXTRAS[name] for name in ("solver.log.txt", "settings.json"))
    assert (extras["photo.jpg"].shape, extras["photo.jpg"].min()) == ((4, 4, 3), 255)
    assert extras["probes.npz"]["lift"].tolist() == [0, 1, 2]
    assert len(train.read(0, ["pressure"]).extras) == 0


def test_a_copied_sample_keeps_its_extras_byte_for_byte(out, tmp_path):
    train = save(out, {"photo.jpg": RGB})
    simshard.save_to_disk(tmp_path / "copy", train.__getitem__, {"train": [0]})
    assert contents(tmp_path / "copy" / "data") == contents(out / "data")


def test_a_damaged_extra_is_named(out):
    train = save(out, {"log.txt": "converged"})
    (shard,) = out.glob("data/train/*")
    flip(shard, shard.read_bytes().index(b"converged"))
    with pytest.raises(simshard.DamageError, match=r'sample_000000000.*"log\.txt"'):
        train[0]


def test_a_string_in_a_json_extra_comes_back_as_that_string(out):
    texts = {"number.json": "123", "word.json": "hello"}
    save(out, texts)
    assert dict(simshard.open_dataset(out)["train"][0].extras) == texts


def deep_png():
    buffer = io.BytesIO()
    PIL.Image.fromarray(np.full((2, 2), 999, np.uint16)).save(buffer, "PNG")
    return buffer.getvalue()


def test_bytes_are_stored_under_any_extension_and_text_and_labels_are_encoded(out):
    given = {"geo.stl": b"solid", "probes.csv": "t,p\n", "case.yaml": b"a: 1", "label.cls": 3}
    train = save(out, given | {"log.txt.gz": "é", "depth.png": deep_png(), "bad.json": b"{"})
    extras = train[0].extras
    assert [extras[name] for name in given] == [b"solid", b"t,p\n", b"a: 1", 3]
    assert (extras["log.txt.gz"], extras["depth.png"].tolist()) == ("é", [[999, 999]] * 2)
    with pytest.raises(simshard.SampleError, match=r'"bad.json" cannot be decoded as .json'):
        extras["bad.json"]
    assert next(iter(train.webdataset()))["bad.json"] == b"{"


@pytest.mark.parametrize(
    ("name", "version"), [("a.txt", 1), ("a.JPG", 1), ("a.stl", 2), ("a.txt.gz", 2)]
)
def test_only_an_extra_that_version_1_lacks_raises_the_format_version(out, name, version):
    save(out, {name: b""})
    assert json.loads((out / "manifest.json").read_bytes())["format_version"] == version


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        *(({f"model.{e}": b""}, "Pickle and torch") for e in ("pkl", "pickle", "pyd", "pth", "pt")),
        ({"model.PKL.gz": b""}, "Pickle and torch"),
        ({"table.csv": [1, 2]}, "no encoder for that extension, so give bytes or text"),
        ({"label.cls": 2.5}, "cannot be stored as .cls"),
        ({"a.npy": np.array([{}], dtype=object)}, "allow_pickle"),
        ({"a.npz": {"x": np.array([{}], dtype=object)}}, "allow_pickle"),
        ({"a.npy": pickle.dumps([1])}, "cannot be stored as .npy"),
        ({"../a.txt": ""}, "needs a name"),
        ({"json": {}}, "name of another member"),
        ({"a.txt": "", "A.txt": ""}, "name of another member"),
        (["a.txt"], "must map file names"),
    ],
)
def test_what_could_run_code_or_would_not_read_back_is_refused(out, extras, message):
    with pytest.raises(simshard.SimshardError, match=message):
        save(out, extras)


def test_a_readers_extras_are_ingested(stages, reader, runs, out):
    write_runs(runs, [0])
    source = (
        "import simshard\ndef read(path):\n    sample = simshard.read_run(path)\n"
        "    sample.extras = {'log.txt': path.name}\n    return sample"
    )
    stages.ingest(reader=reader(source))
    assert dict(simshard.open_dataset(out)["train"][0].extras) == {"log.txt": "run_0.npz"}
