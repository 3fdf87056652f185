"""Subsets of points: in step, fair, repeatable, and read with few bytes."""

import json
from itertools import islice

import numpy as np
import pytest
from batches import whole
from networks import tar_bytes, tar_requests
from samples import flip, sample
from shapes import box, linear, ring, sample_of

import simshard
from simshard.transforms import geometry, grid, point_cloud

pytestmark = [
    pytest.mark.filterwarnings("ignore:This process.*is multi-threaded"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
]
READS_WHOLE = "ignore:points= reads the whole"
LARGE = 200_000


def points(count, seed=0, **more):
    """Each point's fields follow from its position."""
    xyz = np.random.default_rng(seed).random((count, 3), np.float32)
    named = {"points": xyz, "U": 2 * xyz, "p": xyz[:, 0] + seed, "mach": seed / 10}
    return simshard.Sample.from_arrays(named | more)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    simshard.save_to_disk(folder, lambda n: point_cloud(points(LARGE, n)), {"train": range(3)})
    return folder


def assert_in_step(batch, split):
    for item, run in enumerate(batch.runs):
        stored, own = split[int(run)], batch.indices[item]
        assert len(set(own)) == len(own)
        assert (batch["U"][item] == stored["U"][own]).all()
        assert (batch["U"][item] == 2 * batch.points[item]).all()
        assert (batch["p"][item] == batch.points[item, :, 0] + int(run)).all()


@pytest.mark.parametrize("k", [1, 4096, LARGE - 1])
def test_positions_and_fields_are_in_step(large, k):
    train = simshard.open_dataset(large)["train"]
    batch = whole(train, points=k, features=["U", "p"])
    assert (batch.points.shape, batch.weights.tolist()) == ((3, k, 3), [LARGE / k] * 3)
    assert_in_step(batch, train)
    assert_in_step(whole(simshard.open_dataset(large, verify=False)["train"], points=k), train)


@pytest.mark.parametrize("k", [3, 511, 1024, 1500, 16_999])
def test_a_range_is_right_wherever_it_lies_in_the_chunks(saved, k):
    train = saved(point_cloud(points(17_000)))
    stored = train[0]["p"]
    batch = whole(simshard.mix([train] * 40), points=k, features="p")
    assert (batch["p"] == stored[batch.indices]).all()


def test_few_bytes_are_fetched_and_no_whole_shard(large, hub, tmp_path):
    local = simshard.open_dataset(large)["train"]
    remote = simshard.open_dataset(hub.serve(large), cache=tmp_path)["train"]
    batch = whole(remote, points=4096)
    assert (batch["U"] == whole(local, points=4096)["U"]).all()
    used = 3 * 4096 * 7 * 4
    assert used < tar_bytes(hub) < 1.7 * used
    assert not any(each.range.startswith("bytes=0-") for each in tar_requests(hub))
    before = tar_bytes(hub)
    assert remote.read(0, "p", points=4096)["p"].shape == (4096,)
    assert tar_bytes(hub) - before < 2 * 4096 * 4 * 4


def test_damage_is_found_in_the_chunks_that_are_read(saved):
    made = point_cloud(points(LARGE))
    train = saved(made)
    chosen = whole(train, points=100).indices[0]
    (shard,) = train.folder.glob("data/train/*")
    start = shard.read_bytes().index(made["U_1"].tobytes())
    flip(shard, start + 4 * ((chosen[0] + LARGE // 2) % LARGE))
    assert (whole(train, points=100)["U"][0] == made["U"][chosen]).all()
    flip(shard, start + 4 * chosen[-1])
    with pytest.raises(simshard.DamageError, match='U_1" does not match its checksum'):
        whole(train, points=100)


@pytest.mark.filterwarnings(READS_WHOLE)
@pytest.mark.parametrize("prepare", [point_cloud, lambda made: made], ids=["cloud", "other"])
def test_every_point_has_the_same_chance(saved, prepare):
    train = saved(prepare(points(10)))
    loader = simshard.mix([train] * 100).loader(100, points=4, features="p")
    counts = np.bincount(np.concatenate([b.indices.ravel() for _ in range(15) for b in loader]))
    # Each count has a mean of 600, and a deviation of 19.
    assert (counts.sum(), len(counts)) == (6000, 10)
    assert abs(counts - 600).max() < 65


def drawn(batches):
    return {
        run: batch.indices[item].tolist()
        for batch in batches
        for item, run in enumerate(batch.runs)
        if batch.valid[item]
    }


def test_the_choice_is_new_each_epoch_follows_the_seed_and_survives_a_resume(saved, torch):
    train = saved(*(point_cloud(points(5000, n)) for n in range(9)))
    loader = train.loader(2, points=5)
    first, second = drawn(loader), drawn(loader)
    assert all(first[run] != second[run] for run in first)
    assert len({tuple(each) for each in first.values()}) == 9
    assert first == drawn(train.loader(4, points=5)) != drawn(train.loader(2, points=5, seed=1))

    loader.set_epoch(1)
    found = drawn(islice(loader, 1))
    state = json.loads(json.dumps(loader.state_dict()))
    for rank in range(3):
        resumed = train.loader(1, points=5, rank=rank, world_size=3, num_workers=rank)
        resumed.load_state_dict(state)
        found |= drawn(resumed)
    assert found == second
    with pytest.raises(ValueError, match="with points=5"):
        train.loader(2, points=6).load_state_dict(state)


@pytest.mark.filterwarnings(READS_WHOLE)
@pytest.mark.parametrize("prepare", [point_cloud, lambda made: made], ids=["cloud", "other"])
@pytest.mark.parametrize("collate", ["pad", "concat"])
def test_pieces_have_every_point_once(saved, prepare, collate):
    train = saved(*(prepare(points(count, n)) for n, count in enumerate([20_001, 5, 8000])))
    found = {run: [] for run in "012"}
    for rank in range(2):
        loader = train.loader(3, points=4000, pieces=True, collate=collate, rank=rank, world_size=2)
        for batch in loader:
            for item in np.flatnonzero(batch.valid):
                own = (
                    (item, batch.masks["p"][item])
                    if collate == "pad"
                    else slice(*batch.offsets["p"][item : item + 2])
                )
                assert (
                    batch["p"][own] == train[int(batch.runs[item])]["p"][batch.indices[own]]
                ).all()
                found[batch.runs[item]].append(batch.indices[own])
    assert [sorted(map(len, each)) for each in found.values()] == [
        [3333] * 3 + [3334] * 3,
        [5],
        [4000] * 2,
    ]
    for pieces in found.values():
        assert sorted(np.concatenate(pieces)) == list(range(sum(map(len, pieces))))


def test_another_dataset_is_read_whole_and_says_so_once(saved):
    for train in (
        saved(points(50), points(50, 1)),
        saved(point_cloud(points(20_000)), compression="gzip"),
    ):
        loader = train.loader(1, points=7)
        with pytest.warns(UserWarning, match="the transform point_cloud") as said:
            batches = [*loader, *loader]
        assert len(said) == 1
        assert_in_step(batches[-1], train)
    with pytest.warns(UserWarning, match="the transform point_cloud") as said:
        assert [len(train.read(0, points=7)["p"]) for _ in range(3)] == [7] * 3
    assert len(said) == 1


def test_a_read_gives_clouds_that_follow_the_seed(large):
    train = simshard.open_dataset(large)["train"]
    read = train.read(1, points=50, seed=3)
    assert (read.run, read["mach"].item(), read["Shuffled"].tobytes()) == (
        "1",
        0.1,
        b"50 of 200000",
    )
    assert (read["U_1"] == 2 * read["CoordinateY"]).all()
    assert (read["p"] == train.read(1, "p", points=50, seed=3)["p"]).all()
    assert (read["p"] != train.read(1, "p", points=50, seed=4)["p"]).any()
    assert len({train.read(1, "p", points=50)["p"][0] for _ in range(4)}) > 1
    assert whole(train, points=50, collate=None).samples[2]["U"].shape == (50, 3)
    for options, message in [
        ({"seed": 1}, "needs points"),
        ({"points": 5, "seed": -1}, "from 0"),
        ({"points": -5}, "positive"),
    ]:
        with pytest.raises(ValueError, match=message):
            train.read(0, **options)


@pytest.mark.filterwarnings(READS_WHOLE)
def test_cell_fields_come_with_their_centres_and_point_fields_are_not_mixed_in(saved):
    train = saved(geometry(sample_of(box("mixed"))))
    with pytest.warns(UserWarning, match="takes the cells of Base_3_3/Zone, and leaves out T"):
        batch = whole(train, points=9)
    assert (batch.points == batch["centre"]).all()
    read = train.read(0, ["centre"], points=9)
    assert (read["CoordinateZ"] == read["CellCenterFields/centre_2"]).all()
    batch = whole(train, points=9, features="T")
    assert batch["T"] == pytest.approx(linear(batch.points))
    with pytest.raises(ValueError, match='"T" has no value for each of those'):
        train.loader(points=9, features=["T", "volume"])
    with pytest.raises(ValueError, match="has no cells"):
        _ = batch.node_types


@pytest.mark.filterwarnings(READS_WHOLE)
def test_a_grids_points_are_counted_as_its_arrays_are_flattened(saved):
    train = saved(grid(sample_of(box()), [5, 4, 3]))
    batch = whole(train, points=20, features="T")
    assert (batch["T"][0] == train[0]["T"].reshape(-1)[batch.indices[0]]).all()
    assert batch["T"] == pytest.approx(linear(batch.points))


def test_each_zone_has_its_own_points_and_weight(saved):
    wing = ring(space=3)
    wing.name = "wing"
    train = saved(point_cloud(sample_of(box(), wing), keep=0.5))
    batch = whole(train, points={"wing": 12, "Zone": 1000})
    for name, shape, weight in [("wing", (1, 12, 3), 96 / 12), ("Zone", (1, 62, 3), 125 / 62)]:
        part = batch.part(name)
        assert (part.points.shape, part.weights.tolist()) == (shape, [weight])
        assert part["T"] == pytest.approx(linear(part.points))
    with pytest.raises(ValueError, match=r"batch\.part"):
        _ = batch.points
    assert whole(train, points={"wing": 12}, features="wing/VertexFields").points.shape == (
        1,
        12,
        3,
    )
    with pytest.raises(ValueError, match="has taken none of the points of Base_3_3/Zone"):
        _ = whole(train, points={"wing": 12}, features="wing").part("Zone").weights
    pieces = whole(train, points=20, pieces=True)
    assert pieces.part("wing").masks["T"].sum(axis=1).tolist() == [12] * 4


def test_a_window_has_the_same_points_at_each_step(saved):
    made = point_cloud(sample(0, side=100, steps=4))
    batch = whole(saved(made), points=300, window=2, gap=2)
    assert (batch["pressure"].shape, batch.points.shape) == ((2, 2, 300), (2, 300, 2))
    for item, times in enumerate(batch.times):
        expected = [made["pressure", time][batch.indices[item]] for time in times]
        assert (batch["pressure"][item] == expected).all()


def test_joined_labels_are_taken_at_the_same_points(saved):
    cloud = point_cloud(points(20_000))
    labels = simshard.Sample(cloud.data)
    labels["q"] = -cloud["p"]
    batch = whole(saved(cloud).join(saved(labels)), points=64, features=["p", "q"])
    assert (batch["q"] == -batch["p"]).all()


def test_points_need_coordinates(saved):
    with pytest.raises(ValueError, match="needs a mesh or a cloud"):
        saved(simshard.Sample.from_arrays({"u": np.ones((20, 20))})).loader(points=5)


def test_a_field_that_samples_have_in_different_places_is_not_dropped(saved):
    on_cells = sample(0, pressure=np.ones(18))
    on_points = simshard.Sample(point_cloud(on_cells).data)
    for split in (saved(on_cells, on_points), simshard.mix([saved(on_cells), saved(on_points)])):
        with pytest.raises(ValueError, match='Some samples have "pressure" on their points'):
            split.loader(points=5, features="pressure")


def test_a_cloud_of_a_thinned_cloud_keeps_the_runs_size(saved):
    train = saved(point_cloud(point_cloud(points(300), keep=0.5), seed=1))
    assert whole(train, points=10).weights.tolist() == [30]


def test_a_cloud_that_grows_in_time_is_read_in_chunks_too(saved):
    steps = {float(n): point_cloud(points(20_000 + 9 * n)).data[0] for n in range(2)}
    batch = whole(saved(simshard.Sample(steps)), points=100, window=1)
    assert (batch["U"] == 2 * batch.points).all()
    assert batch.weights.tolist() == [200, 200.09]


@pytest.mark.filterwarnings(READS_WHOLE)
def test_the_coordinates_that_points_bring_may_move_in_a_later_sample(saved):
    moving = sample(1, steps=2, points=np.random.default_rng(0).random((2, 16, 2)))
    batch = whole(saved(sample(0, steps=2), moving), points=5, features="pressure")
    assert (batch.points[1, 1, :, 0] == moving["CoordinateX", 0.25][batch.indices[1]]).all()


def test_a_lost_shard_is_damage_and_no_lack_of_coordinates(saved):
    train = saved(point_cloud(points(10)))
    next(train.folder.glob("data/train/*")).unlink()
    with pytest.raises(simshard.DamageError, match="is missing"):
        train.loader(points=3)
