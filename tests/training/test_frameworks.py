"""The loader under Lightning, with persistent workers, and with pinned memory."""

import os
import pickle
import random
from itertools import islice

import numpy as np
import pytest
from samples import sample

import simshard
from simshard.transforms import point_cloud

pytestmark = [
    pytest.mark.filterwarnings("ignore:This process.*is multi-threaded"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:.*LeafSpec"),
    pytest.mark.filterwarnings("ignore:You defined a `validation_step`"),
]


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    simshard.save_to_disk(folder, lambda n: sample(n, number=float(n)), {"train": range(22)})
    return simshard.open_dataset(folder)["train"]


@pytest.fixture
def fit(torch, tmp_path):
    """Trains, and returns the runs of each epoch and the trainer."""
    lightning = pytest.importorskip("lightning", reason="Lightning is not installed")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), {}

        def training_step(self, batch):
            self.seen.setdefault(self.current_epoch, []).extend(batch.runs)
            self.log("number", batch["number"].mean(), on_step=False, on_epoch=True)
            return (self.weight * batch.points).mean()

        def validation_step(self, batch):
            self.log("validated", batch["number"].mean())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(loader, checkpoint=None, validation=None, **options):
        quiet = dict.fromkeys(
            ["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False
        )
        trainer = lightning.Trainer(default_root_dir=tmp_path, **quiet | options)
        trainer.fit(model := Model(), loader, validation, ckpt_path=checkpoint)
        return model.seen, trainer

    return fit


def epochs_of(loader, count, batches=None):
    found = {}
    for epoch in range(count):
        loader.set_epoch(epoch)
        found[epoch] = [run for batch in islice(loader, batches) for run in batch.runs]
    return found


def test_lightning_moves_the_epoch_on_when_it_cuts_one_short(train, fit):
    seen, _ = fit(train.loader(2), max_epochs=5, limit_train_batches=3)
    assert seen == epochs_of(train.loader(2), 5, 3)
    assert len({run for runs in seen.values() for run in runs}) > 15


@pytest.mark.parametrize("collate", ["pad", "concat"])
def test_lightning_weighs_a_logged_value_by_the_number_of_items(train, fit, collate):
    training, validation = (train.loader(10, shuffle=False, collate=collate) for _ in range(2))
    _, trainer = fit(training, validation=validation, max_epochs=1)
    for name in ("number", "validated"):
        assert trainer.callback_metrics[name].item() == pytest.approx(np.mean(range(22)))


def test_a_batch_of_tensors_passes_through_torchs_own_loader(train, torch):
    batch = next(iter(train.loader(4))).to()
    (passed,) = torch.utils.data.DataLoader([batch], batch_size=None)
    assert (passed.runs, passed.points.shape) == (batch.runs, (4, 16, 2))
    assert torch.equal(passed["pressure"], batch["pressure"])


@pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")
@pytest.mark.parametrize(("steps", "limit"), [(2, None), (8, None), (6, None), (6, 3)])
def test_lightning_resumes_from_its_checkpoint(train, fit, tmp_path, steps, limit):
    from lightning.pytorch.callbacks import ModelCheckpoint

    options = {"max_epochs": 3, "limit_train_batches": limit}
    saving = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=steps, save_top_k=-1)
    seen, _ = fit(train.loader(4), callbacks=[saving], enable_checkpointing=True, **options)
    rest, _ = fit(train.loader(4), tmp_path / f"step={steps}.ckpt", **options)
    epoch, batches = divmod(steps, limit or 6)
    expected = {n: runs[4 * batches * (n == epoch) :] for n, runs in seen.items() if n >= epoch}
    assert rest == expected


def test_lightning_can_go_through_a_batch_to_change_its_precision(saved, fit):
    clouds = saved(*(point_cloud(sample(n, number=float(n))) for n in range(4)))
    seen, _ = fit(clouds.loader(2, points=5), max_epochs=1, precision="64-true")
    assert sorted(seen[0]) == list("0123")


def process_and_draws(batch):
    import torch

    return os.getpid(), batch.runs, random.random(), np.random.rand(), torch.rand(1).item()


def test_persistent_workers_stay_and_give_the_same_batches(train, torch):
    options = {"num_workers": 2, "transform": process_and_draws}
    lasting, fresh = train.loader(4, persistent_workers=True, **options), train.loader(4, **options)
    abandoned = iter(lasting)
    next(abandoned)
    epochs = [list(lasting) for _ in range(2)]
    assert len({each[0] for epoch in epochs for each in epoch}) == 2
    for epoch in epochs:
        assert [each[1:] for each in epoch] == [each[1:] for each in fresh]
    assert len({each[2] for epoch in epochs for each in epoch}) == 12
    with pytest.raises(ValueError, match="one iteration at a time"):
        next(abandoned)
    assert pickle.loads(pickle.dumps(lasting)).epoch == 2


def test_a_batch_from_a_worker_finds_its_mesh(train, torch):
    ours, plain = (
        next(iter(train.loader(4, collate="concat", features="pressure", num_workers=n)))
        for n in (1, 0)
    )
    assert (ours.edge_index == plain.edge_index).all()
    assert torch.equal(ours.to(torch.float32).points, plain.to().points.float())


@pytest.mark.filterwarnings("ignore:'pin_memory' argument is set as true but no accelerator")
@pytest.mark.parametrize("workers", [0, 1])
def test_with_pin_memory_batches_are_tensors(train, torch, workers):
    batch = next(iter(train.loader(4, pin_memory=True, num_workers=workers)))
    assert torch.equal(batch["pressure"], next(iter(train.loader(4))).to()["pressure"])
    assert batch["pressure"].is_pinned() == torch.accelerator.is_available()
    assert batch.points.shape == (4, 16, 2)


def test_every_tensor_is_pinned_where_torch_has_an_accelerator(train, torch, monkeypatch):
    """The accelerator is pretended, and so a pinned tensor is a marked copy."""

    def pinned(tensor):
        copy = tensor.clone()
        copy.marked = True
        return copy

    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pinned)
    batch = next(iter(train.loader(4, pin_memory=True)))
    assert all(each.marked for each in (*batch.arrays.values(), *batch.masks.values(), batch.valid))
    loader = train.loader(
        4, pin_memory=True, transform=lambda b: ({"x": b.to()["pressure"]}, b.runs)
    )
    assert next(iter(loader))[0]["x"].marked
