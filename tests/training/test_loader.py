"""Epochs: exactly once, even on all ranks, resumable, and local when remote."""

import json
import pickle
import shutil
import subprocess
import sys
from collections import Counter
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from networks import tar_bytes, tar_requests
from samples import arrays, flip, sample

import simshard

COUNT = 23
RUNS = sorted(map(str, range(COUNT)))

pytestmark = [
    pytest.mark.filterwarnings("ignore:This process.*is multi-threaded"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
]


def build(i):
    return sample(i, side=4 + 9 * (i % 5 == 0), heat=np.full((4 + 9 * (i % 5 == 0)) ** 2, i + 0.5))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    simshard.save_to_disk(root, build, {"train": range(COUNT), "none": []}, shard_size="36kB")
    shards = json.loads((root / "manifest.json").read_bytes())["splits"]["train"]["shards"]
    assert len(shards) > 6
    assert len({shard["num_samples"] for shard in shards}) > 1
    return root


@pytest.fixture
def train(root):
    return simshard.open_dataset(root)["train"]


def runs_of(batches):
    return [run for b in batches for run, valid in zip(b.runs, b.valid, strict=True) if valid]


def job(split, world_size, batch_size=2, **options):
    ranks = range(world_size)
    return [split.loader(batch_size, rank=r, world_size=world_size, **options) for r in ranks]


@pytest.mark.parametrize("world_size", [1, 3, 25])
def test_every_rank_has_len_batches_and_all_have_each_sample_once(train, world_size):
    loaders = job(train, world_size, features="heat")
    epochs = [list(loader) for loader in loaders]
    assert {len(each) for each in epochs + loaders} == {-(-COUNT // (2 * world_size))}
    assert sorted(runs_of(batch for epoch in epochs for batch in epoch)) == RUNS
    for batch in epochs[-1]:
        assert batch["heat"][:, 0].tolist() == [int(run) + 0.5 for run in batch.runs]


def test_drop_last_gives_only_full_batches_and_drops_others_each_epoch(train):
    loaders = job(train, 3, drop_last=True)
    epochs = [runs_of(batch for loader in loaders for batch in loader) for _ in range(2)]
    assert [len(set(runs)) for runs in epochs] == [18, 18]
    assert set(epochs[0]) != set(epochs[1])


def test_an_empty_split_has_no_batches(root):
    loader = simshard.open_dataset(root)["none"].loader()
    assert (len(loader), list(loader)) == (0, [])


def test_each_iteration_is_the_next_epoch_unless_the_last_was_broken_off(train):
    loader = train.loader(5)
    next(iter(loader))
    first, second = runs_of(loader), runs_of(islice(loader, len(loader)))
    third = runs_of(loader)
    assert len({tuple(first), tuple(second), tuple(third)}) == loader.epoch == 3
    assert first == runs_of(train.loader(3)) != runs_of(train.loader(3, seed=1))
    loader.set_epoch(1)
    assert runs_of(loader) == second
    assert runs_of(train.loader(5, shuffle=False)) == list(map(str, range(COUNT)))


def test_the_rank_comes_from_the_launchers_variables(train, monkeypatch):
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert runs_of(train.loader(2)) == runs_of(job(train, 3)[2])
    assert len(runs_of(train.loader(world_size=1))) == COUNT


@pytest.mark.parametrize("taken", [0, 2, 4])
def test_a_state_resumes_at_the_exact_sample_and_goes_on_to_the_next_epoch(train, taken):
    loader = train.loader(5)
    expected = [runs_of(loader) for _ in range(3)]
    loader.set_epoch(1)
    before = runs_of(islice(loader, taken))
    resumed = train.loader(5)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    resumed.set_epoch(resumed.epoch)
    assert [before + runs_of(resumed), runs_of(resumed)] == expected[1:]


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_state_after_the_last_batch_is_the_start_of_the_next_epoch(train, drop_last):
    loader, resumed = (train.loader(5, drop_last=drop_last) for _ in range(2))
    list(islice(loader, len(loader)))
    state = loader.state_dict()
    assert (state["epoch"], state["remaining"]) == (1, None)
    resumed.load_state_dict(state)
    assert runs_of(resumed) == runs_of(loader) != []


def test_a_process_group_that_is_made_after_the_loader_counts(train, monkeypatch):
    loader, pipeline = train.loader(2), train.webdataset()
    next(iter(loader))
    group = SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        get_rank=lambda: 2,
        get_world_size=lambda: 3,
    )
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch.distributed", group)
        expected = job(train, 3)[2]
        assert len(loader) == len(expected) == 4
        assert runs_of(islice(loader, 2)) == runs_of(islice(expected, 2))
        assert loader.state_dict() == expected.state_dict()
        for_a_worker = pickle.dumps(pipeline)
        assert len(list(pipeline)) == 7
    assert len(list(pickle.loads(for_a_worker))) == 7


def test_workers_have_seeds_of_their_own_and_leave_torchs_generator_alone(train, torch):
    def drawn(epoch):
        loader = train.loader(COUNT, num_workers=1, transform=lambda _: torch.rand(1).item())
        loader.set_epoch(epoch)
        return list(loader)

    before = torch.get_rng_state()
    assert drawn(0) == drawn(0) != drawn(1)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (lambda i: {"points": arrays(0, 60)["points"] + i}, {"features": "pressure"}),
        (lambda i: {"steps": 21}, {"window": 1, "stride": 20}),
        (lambda i: {"steps": 21}, {"features": "GridCoordinates"}),
    ],
    ids=["large meshes", "few steps", "a shared mesh"],
)
def test_a_small_share_of_the_bytes_brings_no_whole_shard(hub, out, tmp_path, shape, options):
    simshard.save_to_disk(out, lambda i: sample(i, side=60, **shape(i)), {"train": range(2)})
    list(simshard.open_dataset(hub.serve(out), cache=tmp_path / "c")["train"].loader(1, **options))
    assert 0 < tar_bytes(hub) < 0.4 * sum(tar.stat().st_size for tar in out.glob("data/train/*"))


def test_connectivity_counts_towards_a_whole_shard(hub, out, tmp_path):
    def own_cells(i):
        return sample(i, side=60, triangles=np.roll(arrays(0, 60)["triangles"], i).astype("i8"))

    simshard.save_to_disk(out, own_cells, {"train": range(2)})
    remote = simshard.open_dataset(hub.serve(out), cache=tmp_path / "c")["train"]
    list(remote.loader(features=["pressure", "ElementConnectivity"]))
    assert tar_bytes(hub) >= sum(tar.stat().st_size for tar in out.glob("data/train/*"))


def test_a_state_resumes_with_other_ranks_and_reads_nothing_twice(hub, root, train):
    read, state = [], None
    remote = simshard.open_dataset(hub.serve(root), cache=False)["train"]
    for world_size, batch_size, taken in [(3, 2, 1), (2, 3, 2), (4, 1, None)]:
        loaders = job(remote if taken else train, world_size, batch_size, features="heat")
        for loader in loaders:
            if state:
                loader.load_state_dict(state)
            read += runs_of(islice(loader, taken))
        state = loaders[0].state_dict()
        assert all(loader.state_dict() == state for loader in loaders)
    assert sorted(read) == RUNS
    # A description and a field for each of the 18.
    assert (
        len({(each.path, each.range) for each in tar_requests(hub)}) == len(tar_requests(hub)) == 36
    )


def test_a_state_of_another_order_is_refused_except_between_epochs(train):
    loader = train.loader(5)
    next(iter(loader))
    state = loader.state_dict()
    for other, saved, message in [
        (train.loader(5, seed=1), state, "with seed=0"),
        (train.where("position > 0").loader(5), state, "other samples"),
        (loader, state | {"remaining": [[9, 99]]}, "out of order"),
        (loader, {}, "not a loader's state"),
    ]:
        with pytest.raises(ValueError, match=message):
            other.load_state_dict(saved)
    list(loader)
    grown = train.where("position > 0").loader(5)
    grown.load_state_dict(loader.state_dict())
    assert (grown.epoch, len(runs_of(grown))) == (1, COUNT - 1)


def test_workers_change_neither_the_batches_nor_a_state(hub, out, torch, tmp_path):
    def small_or_large(i):
        # A large array travels through shared memory, and a small one through a pipe.
        return sample(i, side=4, heat=np.full(16, i + 0.5), history=np.arange(20_000.0) + i)

    simshard.save_to_disk(out, small_or_large, {"train": range(COUNT)}, shard_size="500kB")
    train = simshard.open_dataset(out)["train"]
    remote = simshard.open_dataset(hub.serve(out), cache=tmp_path / "cache")["train"]
    loader, resumed = remote.loader(4, num_workers=3), remote.loader(4, num_workers=1)
    batches = list(islice(loader, 2))
    resumed.load_state_dict(loader.state_dict())
    # As it reaches workers where they are spawned.
    resumed = pickle.loads(pickle.dumps(resumed))
    for ours, plain in zip([*batches, *resumed], train.loader(4), strict=True):
        assert (ours.runs, type(ours["heat"])) == (plain.runs, np.ndarray)
        for name in ("pressure", "history"):
            assert ours[name].tobytes() == plain[name].tobytes()


def test_remote_reads_stay_within_a_few_shards(hub, root, tmp_path):
    remote = simshard.open_dataset(hub.serve(root), cache=tmp_path)["train"]
    shards = list(root.glob("data/train/*"))
    list(remote.loader(2, rank=0, world_size=4, shuffle_shards=2))
    assert 0 < len(tar_requests(hub)) <= 4 < len(shards)
    assert all(each.range.startswith("bytes=0-") for each in tar_requests(hub))


def test_a_shard_that_cannot_be_prefetched_is_an_error_and_not_a_wait(hub, root, tmp_path):
    remote = simshard.open_dataset(hub.serve(root), cache=tmp_path)["train"]
    hub.fail("GET", r"train-000002.*\.tar", status=403)
    with pytest.raises(simshard.SimshardError, match="403 for data/train/train-000002"):
        list(remote.loader())


def test_a_small_part_of_each_sample_is_fetched_by_range_and_only_once(hub, out, tmp_path):
    def wide(i):
        return sample(i, side=60, **{name: arrays(i, 60)["pressure"] for name in "abcd"})

    simshard.save_to_disk(out, wide, {"train": range(4)})
    loader = simshard.open_dataset(hub.serve(out), cache=tmp_path / "c")["train"].loader(
        features="a"
    )
    for _ in range(2):
        assert [batch["a"].shape for batch in loader] == [(4, 3600)]
    assert tar_bytes(hub) < 1.2 * 4 * 3600 * 8


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_skipped_sample_is_counted_and_its_place_is_kept(root, out, batch_size):
    shutil.copytree(root, out)
    shard = min(out.glob("data/train/*"))
    flip(shard, shard.read_bytes().index(build(0)["pressure"].tobytes()))
    with pytest.raises(simshard.DamageError, match=r"train-000000.*\(run 0\)"):
        list(simshard.open_dataset(out)["train"].loader(batch_size))
    loader = simshard.open_dataset(out, on_error="skip")["train"].loader(batch_size)
    with pytest.warns(UserWarning, match=r"Skipped a damaged sample.*\(run 0\)"):
        batches = list(loader)
    assert (len(batches), sum(map(len, batches)), loader.skipped) == (len(loader), COUNT, 1)
    assert sorted(runs_of(batches)) == RUNS[1:]


def test_a_mixture_draws_by_weight_and_resumes(train, out):
    simshard.save_to_disk(out, lambda i: sample(i, q=np.ones(16)), {"train": range(100, 105)})
    other = simshard.open_dataset(out)["train"]
    assert len(set(runs_of(simshard.mix([train, other]).loader()))) == 28
    mixture = simshard.mix([train, other], [1, 3])
    batches = list(mixture.loader(4))
    assert Counter(source for batch in batches for source in batch.sources) == {0: 7, 1: 21}
    assert {count for run, count in Counter(runs_of(batches)).items() if len(run) == 3} == {4, 5}
    assert all(b.masks["q"].any(axis=1).tolist() == (b.sources == 1).tolist() for b in batches)

    loader, resumed = mixture.loader(4), mixture.loader(3)
    before = runs_of(islice(loader, 3))
    resumed.load_state_dict(loader.state_dict())
    assert before + runs_of(resumed) == runs_of(batches)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda split: split.loader(0), "batch_size: input should be greater than 0"),
        (lambda split: split.loader(rank=1), "both rank and world_size"),
        (lambda split: split.loader(rank=2, world_size=2), "no rank 2"),
        (lambda split: split.loader(collate="stack"), "'pad' or 'concat'"),
        (lambda split: split.loader(stride=2), "needs window"),
        (lambda split: split.loader(window=2), "fewer time steps than window=2. The longest has 1"),
        (lambda split: split.loader(normalize=[split]), "a split's stats"),
        (lambda split: split.loader(normalize="minmax"), "`scaling` says how"),
        (lambda split: split.loader(scaling="minmax"), "needs normalize"),
        (lambda split: split.loader(gap=2), "needs window"),
        (lambda split: split.loader(times=slice(0.5, 2)), "time_range takes times"),
        (lambda split: split.loader(times=slice(None, None, -1)), "counts steps forwards"),
        (lambda split: split.loader(times=0, time_range=(0, 1)), "not both"),
        (lambda split: split.loader(time_range=(5, 6)), "no step in the chosen range"),
        (lambda split: split.loader(times=-2), "no step in the chosen range"),
        (lambda split: split.loader(points=0), "a positive integer"),
        (lambda split: split.loader(points=0.5), "a positive integer"),
        (lambda split: split.loader(points=True), "a positive integer"),
        (lambda split: split.loader(points={}), "a positive integer"),
        (lambda split: split.loader(points={"Zoen": 5}), 'no zone "Zoen".*Did you mean "Zone"'),
        (lambda split: split.loader(pieces=True), "needs points"),
        (lambda split: split.loader(points=4, pieces=True, drop_last=True), "leave some out"),
        (lambda split: split.loader(persistent_workers=True), "needs num_workers"),
        (lambda split: split.loader(normalize=True, collate=None), "normalize needs arrays"),
        (lambda split: split.loader(problem="fit"), 'No problem definition is called "fit"'),
        (lambda split: split.loader(features=["ElementRange"]), "no field or mesh array"),
        (lambda split: simshard.mix(split), "a list of splits"),
        (lambda split: simshard.mix([split], [1, 2]), "a weight for each"),
        (lambda split: simshard.mix([split, split], [2, -1]), "none negative"),
        (lambda s: simshard.mix([s, s.where("1 > 2")], [1, 1]).loader(), "nothing to load"),
        (lambda s: simshard.mix([s, s], [0.995, 0.005]).loader(), "never be drawn"),
        (lambda split: split.loader(role="test"), "needs problem"),
    ],
)
def test_wrong_arguments_are_named_before_any_batch(train, make, message):
    with pytest.raises(ValueError, match=message):
        make(train)


DDP = """
import json, os, sys
import torch
import simshard

def train(rank):
    torch.distributed.init_process_group(
        "gloo", f"file://{os.path.abspath('store')}", rank=rank, world_size=2
    )
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    loader = simshard.open_dataset(sys.argv[1])["train"].loader(3, num_workers=rank + 1)
    epochs = []
    for _ in range(2):
        epochs.append([])
        for batch in loader:
            batch = batch.to("cpu", torch.float32)
            optimizer.zero_grad()
            (model(batch["heat"][:, :1])[:, 0] ** 2 * batch.valid).mean().backward()
            optimizer.step()
            epochs[-1].append([run for run, valid in zip(batch.runs, batch.valid) if valid])
    with open(f"{rank}.json", "w") as file:
        json.dump([len(loader), epochs, model.module.weight.item()], file)
    torch.distributed.destroy_process_group()

import torch._dynamo  # once, not in each rank
torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
"""


def test_two_ddp_processes_stay_in_step_on_uneven_shards(root, torch, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    subprocess.run([sys.executable, "-c", DDP, root], cwd=tmp_path, check=True, timeout=300)
    lengths, epochs, weights = zip(
        *(json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)), strict=True
    )
    assert (lengths, weights[0]) == ((4, 4), weights[1])
    for one, other in zip(*epochs, strict=True):
        assert len(one) == len(other) == 4
        assert sorted(run for batch in one + other for run in batch) == RUNS
    assert epochs[0][0] != epochs[0][1]
