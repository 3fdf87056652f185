"""What `save_to_disk` says of odd samples, and of copies of a random generator."""

import subprocess
import sys
import warnings

import numpy as np
import pytest

import simshard

IDS = {"train": range(6), "test": [6, 7]}


def said(out, build, ids=IDS, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        simshard.save_to_disk(out, build, ids, **options)
    assert sum(map(len, simshard.open_dataset(out).values())) == sum(map(len, ids.values()))
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def test_ordinary_samples_get_no_warning_even_if_some_of_one_split_are_equal(out):
    assert said(out, lambda n: {"u": np.full(3, max(n, 2.0)), "Re": 10.0 ** (4 * max(n, 2))}) == []


def test_nans_outliers_and_shared_samples_are_stored_and_named(out):
    values = {1: [np.nan, 1], 2: [np.nan, np.inf], 3: [1e9, 1], 7: [1.0, 0]}
    not_finite, outliers, shared = said(out, lambda n: {"u": np.array(values.get(n, [1.0, n]))})
    assert '"u" has NaN values in 2 samples (1 in train, 2 in train)' in not_finite
    assert '"u" has infinite values in 1 sample (2 in train)' in not_finite
    assert '3 in train: "u" reaches 1e+09, and only 6 in the others' in outliers
    assert "share 1 sample: 7 in test equals 0 in train" in shared
    assert simshard.open_dataset(out)["train"][3]["u"][0] == 1e9


def test_what_a_conversion_leaves_out_is_said_once_and_stored(out):
    xarray = pytest.importorskip("xarray")
    ragged = np.array([[1], [1, 2]], object)
    (note,) = said(out, lambda n: xarray.Dataset({"u": ("x", [1.0, n]), "lists": ("k", ragged)}))
    assert note.startswith("0 in train: ")
    assert "lists" in note
    assert b"lists" in simshard.open_dataset(out)["test"][1]["Global/ReaderNotes"].tobytes()


# A process of its own, which has no thread that would keep it from forking.
SCRIPT = """
import itertools, os, random, warnings
import numpy as np, simshard

rng, plain = np.random.default_rng(0), random.Random(0)
folders = map(str, itertools.count())

def outcome(build=None, ids={"train": range(6), "test": [6, 7]}, **options):
    folder, ids = next(folders), ids if build else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            simshard.save_to_disk(folder, build, ids, num_proc=2, **options)
        except simshard.SampleError as error:
            assert not os.path.exists(folder + "/manifest.json")
            assert "np.random.default_rng([seed, id])" in str(error), error
            return str(error)
    return "stored"

def reseeded(number):
    plain.seed(0)
    return {"u": [plain.random(), 1]}

def once(number):
    os.mkdir(f"built{number}")
    return {"u": np.ones(2)}

def logged(number):
    with open("log", "a") as log:
        log.write("x")
    return {"x": np.arange(3.0), "u": np.arange(3.0) * number, "angle": number // 2 * 0.1}

def yielding(shards_ids):
    yield {"u": np.ones(2)}
    yield {"u": rng.random(2)}

equal = " are equal, because each process has its own copy"
assert equal in outcome(lambda _: {"u": rng.random()}, {"train": [0, 1]})
assert equal in outcome(lambda n: {"u": rng.random(2) if n else 0}, {"a": [0], "b": range(1, 7)})
seed = lambda: np.random.seed(0)
assert equal in outcome(lambda _: {"u": np.random.rand(3)}, worker_initializer=seed)
assert 'have the same "Global/u"' in outcome(lambda n: {"u": rng.random(3), "Re": n / 2})
assert "have the same floating-point" in outcome(lambda n: {"a": rng.random(), "number": n})
lists = {"train": {"shards_ids": [[0, 1], [2, 3]]}}
assert "train/1 and train/3 are equal" in outcome(generators={"train": yielding}, gen_kwargs=lists)

two = {"train": [0, 1]}
assert outcome(reseeded, two) == outcome(once, two) == "stored"
assert outcome(lambda _: {"coin": rng.integers(2)}, two) == "stored"
assert outcome(logged) == "stored" and os.path.getsize("log") == 8
"""


def test_copies_of_a_generator_are_refused_and_truly_equal_samples_stored(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True)
