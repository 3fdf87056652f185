"""The card's own code reads a dataset as simshard does."""

import ast
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
import webdataset
from meshes import read_noting, unpacked
from samples import arrays, sample, square

import simshard
from simshard.model.tree import GLOBAL, child, data_array, walk, with_globals
from simshard.publishing.card import Presentation, render_card
from simshard.store.local import LocalStore

# webdataset leaves its shards to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

ZONE = "Base_2_2/Zone"


def code_of(card):
    return re.findall(r"```python\n(.*?)```", card.split("## Reading without simshard")[1], re.S)


def decoder_of(card):
    names = {}
    exec(code_of(card)[0], names)
    return names["decode"]


def shards_of(folder, split="train"):
    return [str(folder / s.tar.path) for s in LocalStore(folder).manifest().splits[split].shards]


def assert_decodes(decode, folder, name="train"):
    """Each step has the fields and the mesh that hold there, and no other value."""
    split, shards = simshard.open_dataset(folder)[name], shards_of(folder, name)
    found = list(webdataset.WebDataset(shards[::-1], shardshuffle=False).compose(decode))
    assert len(found) == len(split)
    for position, given in enumerate(split):
        (decoded,) = (own for own in found if own["run"] == given.run)
        assert decoded["times"] == given.times
        outline, filled = split.view.subsets[0].split.read(
            position, lambda stored: (stored.outline, stored.load(fill=True))
        )
        data = {feature.path for feature in outline.features if feature.kind != "structure"}
        for time, step in zip(given.times, decoded["steps"], strict=True):
            nodes = walk(filled.data[time])
            expected = {path: node[1] for path, node in nodes if node[1] is not None}
            assert data & expected.keys() <= step.keys() <= expected.keys(), (given.run, time)
            for path, array in step.items():
                wanted = expected[path].astype(expected[path].dtype.newbyteorder("<"))
                assert (array.dtype, array.shape) == (wanted.dtype, wanted.shape), path
                assert array.tobytes() == wanted.tobytes(), (given.run, time, path)


def series(*steps):
    return simshard.Sample({n / 3: step.data[0.0] for n, step in enumerate(steps)})


def without(made, *paths):
    for path in paths:
        above, _, name = path.rpartition("/")
        holder = dict(walk(made.data[0.0]))[above]
        holder[2].remove(child(holder, name))
    return made


def awkward_arrays(seed):
    """Escaped names, other byte orders, column-major arrays, and steps of unlike shape or dtype."""
    made, random = sample(seed, side=48, steps=3, mach=seed / 7), np.random.default_rng(seed)
    for step, (time, tree) in enumerate(made.data.items()):
        values = {
            "P": random.normal(size=3).astype(">f4" if step else "f8"),
            "p": np.asfortranarray(random.normal(size=(2, 3, 4))),
            "größe [m]": np.asfortranarray(random.normal(size=(2 + step, 3 + step))),
            "empty": np.zeros((step, 0)),
            "single": np.array(step + 1j),
        }
        if not step:
            values["block"] = np.asfortranarray(np.arange(24).reshape(2, 3, 4).astype(">i8"))
            values["words"] = np.array(["a", "ü" * 3])
        if step < 2:
            values["instant_Cd"] = np.array([0.5])
        if step == 2:
            values["Cd"] = np.array([0.5])
        made.data[time] = with_globals(tree, time, values)
    child(made.data[0.0], GLOBAL)[2].append(data_array("nothing", None))
    made.extras = {"log.txt": "done"}
    return made


def moving(seed):
    points = square(48)[0] * np.arange(1, 4)[:, None, None]
    return sample(seed, side=48, steps=3, points=points)


def moving_with_its_cells_stored_once(seed):
    later = (sample(seed + n, points=square(4)[0] * n) for n in (2, 3))
    return series(sample(seed), *(without(step, f"{ZONE}/Elements_TRI_3") for step in later))


def remeshed(seed):
    """Steps 1 and 3 have only fields, and from step 2 on the triangles are gone."""
    quads = {"triangles": None, "quads": np.array([[0, 1, 5, 4]] * 18)}
    grid = f"{ZONE}/GridCoordinates"
    return series(
        sample(seed, wall=np.arange(16.0)),
        without(sample(seed + 1), grid, f"{ZONE}/Elements_TRI_3"),
        without(sample(seed + 2, **quads), grid),
        without(sample(seed + 3, **quads), grid, f"{ZONE}/Elements_QUAD_4"),
    )


def losing_cells(seed):
    fewer = sample(seed + 1, triangles=square(4)[1][:5])
    return series(sample(seed), without(fewer, f"{ZONE}/GridCoordinates"))


def a_zone_that_is_missing_at_a_step(seed, sides):
    gone = simshard.Sample.from_arrays({"mach": 1.0})
    return series(sample(seed, side=sides[0]), gone, sample(seed + 1, side=sides[1]))


CASES = [
    awkward_arrays,
    moving,
    lambda seed: sample(seed, side=48),
    lambda seed: sample(seed, side=49),
    lambda seed: sample(seed, side=48),
    moving_with_its_cells_stored_once,
    remeshed,
    losing_cells,
    lambda seed: a_zone_that_is_missing_at_a_step(seed, (4, 4)),
    lambda seed: a_zone_that_is_missing_at_a_step(seed, (4, 5)),
]


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"layout": "single"}])
def test_the_cards_decoder_gives_what_holds_at_each_step(out, options):
    ids = {"train": range(2 * len(CASES))}
    build = lambda number: CASES[number % len(CASES)](number)  # noqa: E731
    simshard.save_to_disk(out, build, ids, shard_size="500kB", **options)
    assert "layout" in options or len(shards_of(out)) > 1
    assert_decodes(decoder_of((out / "README.md").read_text()), out)


def test_the_cards_decoder_reads_an_openfoam_case(out, tmp_path):
    case, _ = read_noting(unpacked("ramp", tmp_path) / "runs" / "case_01")
    simshard.save_to_disk(out, lambda _: case, {"train": [0]})
    assert_decodes(decoder_of((out / "README.md").read_text()), out)


def test_the_cards_decoder_reads_a_released_dataset(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "data" / "format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    for folder in (tmp_path / "gzip", tmp_path / "ingested"):
        card = render_card(LocalStore(folder).manifest(), None, Presentation())
        assert_decodes(decoder_of(card.body), folder)


def test_a_mesh_that_the_decoder_did_not_see_is_an_error(out):
    simshard.save_to_disk(out, lambda seed: arrays(seed, side=48), {"train": range(2)})
    _, second = webdataset.WebDataset(shards_of(out), shardshuffle=False)
    with pytest.raises(KeyError, match="coordinatex"):
        list(decoder_of((out / "README.md").read_text())([second]))


@pytest.mark.parametrize("build", [sample, lambda key: {"__key__": key, "u.npy": np.ones(2)}])
def test_the_cards_example_needs_no_simshard_and_notices_a_cut_shard(out, monkeypatch, build):
    simshard.save_to_disk(out, build, {"train": range(3)})
    code = "".join(code_of((out / "README.md").read_text()))
    imports = [n for n in ast.walk(ast.parse(code)) if isinstance(n, ast.Import | ast.ImportFrom)]
    assert {node.names[0].name for node in imports} <= {"gzip", "json", "numpy", "webdataset"}
    monkeypatch.chdir(out)
    exec(code, {})
    (shard,) = LocalStore(out).manifest().shards
    start = LocalStore(out).index(shard)[2]["start"]
    (out / shard.tar.path).write_bytes((out / shard.tar.path).read_bytes()[:start])
    with pytest.raises(AssertionError):
        exec(code, {})
