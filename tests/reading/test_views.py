"""`where`, `join`, and a split as a webdataset pipeline."""

import numpy as np
import pytest
import webdataset
from samples import PRESSURE, arrays, assert_same, flip, sample

import simshard


def build(i):
    more = {"wing": f"naca`{i % 2}", "lambda": i % 3, "re": 1e6 * i if i % 2 else None}
    return sample(i, side=40, steps=3, mach=i / 10, heat=np.full(1600, float(i)), **more)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    simshard.save_to_disk(root, build, {"train": range(6)}, shard_size="220kB")
    return root


@pytest.fixture
def train(root):
    return simshard.open_dataset(root)["train"]


def derived(folder, ids, **options):
    def build(i):
        return sample(i, **{"side": 40, "pressure": None, "drag": 2.0 * i} | options)

    simshard.save_to_disk(folder, build, {"train": ids})
    return simshard.open_dataset(folder)["train"]


@pytest.mark.parametrize(
    ("condition", "runs"),
    [
        ("mach > 0.25", "345"),
        (" 0.1 <= `Global/mach` < 0.3", "12"),
        ("wing == 'naca`1' and not mach == 0.3", "15"),
        ("`lambda` == 0 or heat.max >= 5", "035"),
        ("run in ['4', '1'] or `lambda` not in (0, 1, -mach)", "1245"),
        ("-mach * 10 + 1 > position / 2", "0"),
        ("re > 2e6", "35"),
        ("not re > 2e6", "1"),
        ("re not in [1e6]", "35"),
        ("re is None\nand steps == 3", "024"),
        ("1 / position > 0.5", "1"),
        ("mach in []", ""),
    ],
)
def test_where_selects_by_the_catalog_alone(hub, root, condition, runs):
    chosen = simshard.open_dataset(hub.serve(root), cache=False)["train"].where(condition)
    assert "".join(chosen.catalog["run"]) == runs
    assert not any(".tar" in each.path for each in hub.log)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("open('ran', 'w')", "is not allowed"),
        ("__import__('os').getcwd() == 1", "is not allowed"),
        ("mach.__class__ == 1", "no column"),
        ("9 ** 9 ** 9 > 1", "is not allowed"),
        ("wing * 1000000000000 == 'a'", "no arithmetic on text"),
        ("(mach > 1) & (mach < 2)", "and, or, not"),
        ("mahc > 1", 'Did you mean "mach"'),
        ("wing == naca", "Text goes in quotes"),
        ("run == 3", "text cannot be compared with a number"),
        ("run in [3]", "text cannot be compared with a number"),
        ("mach", "neither true nor false"),
        ("mach = 1", "cannot be read"),
        ("lambda > 1", "backticks"),
        ("-" * 5000 + "1", "cannot be read"),
        (len, "as text"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_where_runs_no_code_and_names_mistakes(train, condition, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        train.where(condition)
    assert not any(tmp_path.iterdir())


def test_a_filtered_split_is_a_split_with_statistics_of_its_own(train):
    chosen = train.where("mach > 0.15").where("position != 3")
    assert ([each.run for each in chosen], chosen.catalog["position"].tolist()) == (
        list("245"),
        [2, 4, 5],
    )
    assert_same(build(5), chosen[-1])
    values = np.array([arrays(i, 40, 3)["pressure"] for i in (2, 4, 5)])
    stats = chosen.stats[PRESSURE]
    assert (stats["count"], stats["num_samples"], stats["max"]) == (values.size, 3, values.max())
    assert (stats["mean"], stats["variance"]) == pytest.approx((values.mean(), values.var()))
    assert train.where("mach >= 0").stats.keys() == train.stats.keys()


def test_a_join_reads_columns_that_are_stored_apart_together(train, out):
    both = train.join(derived(out, [7, 5, 4, 3, 2, 1, 0], wear=np.arange(1600.0)))
    assert [(each["drag"], each["mach"]) for each in both] == [(2 * i, i / 10) for i in range(6)]
    assert both[2]["pressure", 0.5].tobytes() == build(2)["pressure", 0.5].tobytes()
    part = both.read(3, ["wear", "pressure"], slice(0, 2))
    assert (part.times, "wear" in part, "heat" in part) == ([0, 0.25], True, False)
    assert both.where("drag > 5 and mach < 0.45").catalog["run"].tolist() == ["3", "4"]
    assert both.stats["Global/drag"]["max"] == 10

    for batch in both.loader(4, window=2, features=["drag", "wear", "heat"]):
        assert (batch["wear"].shape, batch["heat"].shape) == ((4, 1600), (4, 2, 1600))
        assert batch["drag"][:, 0].tolist() == (2 * batch["heat"][:, 1, 0]).tolist()
    assert [each["global__drag.npy"] for each in both.webdataset().decode()] == list(
        range(0, 12, 2)
    )


def test_a_join_matches_steps_by_their_times(train, out):
    later = derived(
        out, range(6), time=np.array([0.25, 0.5]), wear=np.arange(3200.0).reshape(2, -1)
    )
    assert train.join(later).read(0, "wear", 1)["wear", 0.25][0] == 0
    with pytest.raises(ValueError, match=r'wear" changes in time, but has no value at t=0\.'):
        list(train.join(later).loader(window=2, features="wear"))
    with pytest.warns(UserWarning, match="Some steps have no value for .*wear"):
        batch = next(iter(train.join(later).loader(window=2, shuffle=False)))
    assert batch.masks["wear"][0].all(axis=1).tolist() == [False, True]


def test_a_join_that_would_lose_or_confuse_samples_is_refused(train, tmp_path):
    few = derived(tmp_path / "few", [4, 1])
    assert [each["drag"] for each in train.join(few, missing="drop")] == [2, 8]
    with pytest.warns(UserWarning, match="the same run id"):
        twice = derived(tmp_path / "twice", [*range(6), 1])
    for other, message in [
        (few, "lacks 4 runs: 0, 2, 3, 5"),
        (twice, 'the run "1" twice'),
        (derived(tmp_path / "other", range(6), mach=0.0), r'"Global/mach", with other .* run 1'),
        ({"train": few}, "takes a split"),
    ]:
        with pytest.raises(ValueError, match=message):
            train.join(other)


def test_a_pipeline_composes_and_each_sample_has_its_mesh(train, root):
    pipeline = train.webdataset()
    assert isinstance(pipeline, webdataset.DataPipeline)
    composed = (
        pipeline.decode()
        .select(lambda each: each["global__mach.npy"] > 0.05)
        .map(lambda each: each | {"run": each["json"]["run"]})
        .to_tuple("run", "base_2_2__zone__elements_tri_3__elementconnectivity.npy")
        .batched(3)
    )
    found = [(runs, cells.shape) for runs, cells in composed]
    assert found == [(list("123"), (3, 9126)), (list("45"), (2, 9126))]
    for each in pipeline.shuffle(6).compose(simshard.decode_samples):
        assert_same(build(int(each.run)), each)


@pytest.mark.filterwarnings("ignore:This process.*is multi-threaded")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_ranks_and_workers_of_a_web_loader_share_even_one_shard(train):
    pytest.importorskip("torch", reason="torch is not installed")
    few = train.where("position < 3")
    keys = []
    for rank in range(2):
        pipeline = few.webdataset(shardshuffle=True, rank=rank, world_size=2).to_tuple("__key__")
        keys += webdataset.WebLoader(pipeline, batch_size=None, num_workers=2)
    assert sorted(key for (key,) in keys) == [f"sample_00000000{i}" for i in range(3)]


def test_a_pipeline_checks_even_the_headers_and_can_skip(out):
    simshard.save_to_disk(out, sample, {"train": range(3)})
    shard = next(out.glob("data/train/*"))
    flip(shard, shard.read_bytes().index(b"'shape': (16") + 10)
    with pytest.raises(simshard.DamageError, match=r"sample_000000000.*checksum"):
        list(simshard.open_dataset(out)["train"].webdataset())
    split = simshard.open_dataset(out, on_error="skip")["train"]
    with pytest.warns(UserWarning, match="Skipped"):
        assert (len(list(split.webdataset())), split.skipped) == (2, 1)


def test_a_join_has_the_first_splits_times_and_a_label_at_the_first_that_is_read(tmp_path):
    runs = derived(tmp_path / "runs", [1], time=np.arange(1.0, 4), drag=None, lift=np.arange(3.0))
    both = runs.join(derived(tmp_path / "labels", [1]))
    assert (both[0].times, both[0]["drag"]) == ([1, 2, 3], 2)
    part = both.read(0, times=slice(1, 3))
    assert (part.times, part["drag"]) == ([2, 3], 2)
    (batch,) = both.loader(window=2, collate=None)
    assert [each["drag"] for each in batch.samples] == [2, 2]
    longer = runs.join(derived(tmp_path / "more", [1], time=np.arange(5.0), wear=np.arange(5.0)))
    for each in (longer[0], longer.read(0, "wear")):
        assert [each["wear", time] for time in each.times] == [1, 2, 3]
