"""What `save_to_disk` says of odd samples, and of copies of a random generator."""

import random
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
import functools, itertools, os, random, sys, threading, warnings
import numpy as np, simshard

rng, legacy, plain = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
kept = functools.cache(lambda: np.random.default_rng(5))
folders = map(str, itertools.count())

def outcome(build=None, **options):
    folder, ids = next(folders), {"train": range(6), "test": [6, 7]} if build else None
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            simshard.save_to_disk(folder, build, ids, num_proc=2, **options)
        except simshard.SampleError as error:
            assert not os.path.exists(folder + "/manifest.json")
            assert "np.random.default_rng([seed, id])" in str(error), error
            return str(error)
    return "stored" + "".join(str(w.message) for w in said if "random" in str(w.message))

def reseeded(number):
    plain.seed(0)
    return {"u": [plain.random(), 1]}

def once(number):
    os.mkdir(f"built{number}")
    np.random.seed(0)
    return {"u": np.random.rand(2), "v": np.random.default_rng(0).random(2)}

def yielding(shards_ids):
    yield {"u": np.ones(2) * shards_ids[0][0]}
    yield {"u": rng.random(2)}

equal = "The samples 0 in train and 1 in train are equal, because each process has its own copy"
for source in (lambda: rng, lambda: legacy, lambda: rng.spawn(1)[0], kept):
    assert (said := outcome(lambda _: {"u": source().random(3)})).startswith(equal), said
seed = lambda: np.random.seed(0)
assert outcome(lambda _: {"u": np.random.rand(3)}, worker_initializer=seed).startswith(equal)
seed = lambda: random.seed(0)
assert outcome(lambda _: {"u": [random.random(), 1]}, worker_initializer=seed).startswith(equal)
assert 'have the same "u"' in outcome(lambda n: {"u": rng.random(3), "number": n})
assert "drew the same random numbers" in outcome(lambda n: {"u": n + rng.random(3)})
lists = {"train": {"shards_ids": [[0, 1], [2, 3]]}}
assert "train/1 and train/3 are equal" in outcome(generators={"train": yielding}, gen_kwargs=lists)

assert outcome(reseeded) == outcome(once) == "stored"
assert outcome(lambda _: {"coin": np.random.randint(2)}) == "stored"

threading.Thread(target=threading.Event().wait, daemon=True).start()
assert outcome(lambda _: {"u": [plain.random(), 1]}).startswith(equal)
"""


def test_copies_of_a_generator_are_refused_and_truly_equal_samples_stored(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True)


def test_the_search_finds_the_generators_of_torch_and_passes_over_the_systems():
    from simshard.writing.random_copies import find_generators

    torch = pytest.importorskip("torch", reason="torch is not installed")
    own = [torch.Generator(), torch.default_generator, random.SystemRandom()]
    found = set(map(id, find_generators()))
    assert [id(generator) in found for generator in own] == [True, True, False]
